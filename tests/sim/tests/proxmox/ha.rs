//! HA resources, groups and rules, and the manager.

use crate::client::*;

const ADD: &str = "POST /cluster/ha/resources";
const ADD_RULE: &str = "POST /cluster/ha/rules";
const RULE: &str = "type=node-affinity&nodes=pve1,pve2:1&strict=1&resources=vm:200";

async fn status(sim: &Sim) -> Value {
    sim.get(&format!("{VM}/status/current")).await.data()
}

#[tokio::test]
async fn starting_and_stopping_only_file_a_request() {
    let sim = Sim::with_vm().await;
    sim.call(ADD, "sid=vm:200&state=stopped").await.data();
    for (change, before, after) in [
        ("start", "stopped", "running"),
        ("stop", "running", "stopped"),
    ] {
        sim.edit(|dc| dc.ha.is_paused = true);
        assert_eq!(sim.power(change).await, "OK");
        assert_eq!(sim.tasks().pop().unwrap().kind, format!("ha{change}"));
        assert_eq!(status(&sim).await["status"], before);
        sim.edit(|dc| dc.ha.is_paused = false);
        assert_eq!(status(&sim).await["status"], after);
    }
}

#[tokio::test]
async fn the_manager_starts_a_new_resource_and_leaves_a_removed_one_alone() {
    let sim = Sim::with_vm().await;
    sim.edit(|dc| dc.ha.is_paused = true);
    sim.call(ADD, "sid=200").await.data();
    assert_eq!(
        status(&sim).await["ha"],
        json!({"managed": 1, "state": null})
    );
    sim.edit(|dc| dc.ha.is_paused = false);
    assert_eq!(
        status(&sim).await["ha"],
        json!({"managed": 1, "state": "started"})
    );
    assert!(
        sim.call(ADD, "sid=vm:200")
            .await
            .line
            .ends_with("already defined")
    );
    sim.call("DELETE /cluster/ha/resources/vm:200", "")
        .await
        .data();
    assert_eq!(sim.power("stop").await, "OK");
    assert_eq!(sim.tasks()[0].kind, "qmstop");
    assert_eq!(status(&sim).await["ha"], json!({"managed": 0}));
}

#[tokio::test]
async fn changing_ha_needs_sys_console_on_the_root() {
    let sim = Sim::with_vm().await;
    sim.allow(&["Sys.Audit", "VM.Allocate"]);
    assert_eq!(sim.get("/cluster/ha/resources").await.data(), json!([]));
    assert_eq!(
        sim.call(ADD, "sid=vm:200").await.line,
        "403 Permission check failed (/, Sys.Console)"
    );
}

#[tokio::test]
async fn release_8_has_groups_and_9_only_until_they_are_migrated() {
    let sim = Sim::with_vm().await;
    let add_group = async || {
        sim.call("POST /cluster/ha/groups", "group=rack&nodes=pve1")
            .await
            .line
    };
    let migrated = "ha groups have been migrated to rules";
    assert!(add_group().await.ends_with(migrated));
    assert!(
        sim.call(ADD, "sid=vm:200&group=rack")
            .await
            .line
            .ends_with(migrated)
    );

    sim.configure(|options| options.release = Release::Late8);
    assert!(sim.get("/cluster/ha/rules").await.line.starts_with("501 "));
    assert_eq!(add_group().await, "200 OK");
    sim.call(ADD, "sid=vm:200&group=rack").await.data();
    assert_eq!(
        sim.get("/cluster/ha/resources/vm:200").await.data()["group"],
        "rack"
    );
    let in_use = sim.call("DELETE /cluster/ha/groups/rack", "").await;
    assert!(in_use.line.ends_with("used by service 'vm:200'"));

    sim.configure(|options| options.release = Release::New);
    let early = sim.call(ADD_RULE, &format!("rule=own&{RULE}")).await;
    assert!(early.line.ends_with("have not been migrated yet"));
}

#[tokio::test]
async fn a_rule_needs_resources_that_no_other_places_and_goes_with_the_last() {
    let sim = Sim::with_vm().await;
    let add = async |name| {
        sim.call(ADD_RULE, &format!("rule={name}&{RULE}"))
            .await
            .line
    };
    assert!(add("one").await.ends_with("unmanaged resource(s) vm:200."));
    sim.call(ADD, "sid=vm:200&state=stopped").await.data();
    assert_eq!(add("one").await, "200 OK");
    assert!(add("two").await.ends_with("400 Rule 'two' is invalid."));
    assert_eq!(
        sim.get("/cluster/ha/rules?resource=vm:200").await.data()[0]["strict"],
        1
    );
    assert_eq!(sim.run(&format!("DELETE {VM}?purge=1"), "").await, "OK");
    for list in ["resources", "rules"] {
        assert_eq!(
            sim.get(&format!("/cluster/ha/{list}")).await.data(),
            json!([])
        );
    }
}

#[tokio::test]
async fn a_change_of_a_rule_or_a_resource_refuses_a_stale_digest() {
    let sim = Sim::with_vm().await;
    sim.call(ADD, "sid=vm:200").await.data();
    sim.call(ADD_RULE, &format!("rule=own&{RULE}")).await.data();
    for (path, form) in [
        ("/cluster/ha/rules/own", "type=node-affinity&nodes=pve3"),
        ("/cluster/ha/resources/vm:200", "state=ignored"),
    ] {
        let digest = sim.get(path).await.data()["digest"].take();
        let form = format!("{form}&digest={}", digest.as_str().unwrap());
        let change = async || sim.call(&format!("PUT {path}"), &form).await.line;
        assert_eq!(change().await, "200 OK");
        assert!(change().await.contains("detected modified configuration"));
    }
}
