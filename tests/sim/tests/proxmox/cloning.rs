//! Clones, and races for their IDs.

use std::time::Duration;

use crate::client::*;

#[tokio::test]
async fn a_clone_waits_locked_and_nameless_beside_its_template() {
    let sim = Sim::start().await;
    let hold = sim.inject(Calls::to("clone").with("vm", "web"), Effect::HoldTask);
    let started = sim.call(CLONE, "newid=200&name=web&target=pve3").await;
    assert!(
        started
            .data()
            .as_str()
            .unwrap()
            .ends_with(":qmclone:9000:capi@pve!capwasm:")
    );
    let status = sim.get(&format!("{VM}/status/current")).await.data();
    assert_eq!([&status["name"], &status["lock"]], ["VM 200", "clone"]);
    let change = sim.call(&format!("PUT {VM}/config"), "cores=4").await;
    assert_eq!(change.line, "500 VM is locked (clone)");
    assert_eq!(
        sim.run(&format!("DELETE {VM}"), "").await,
        "VM is locked (clone)"
    );
    assert_eq!(sim.task_status(&started).await.data()["status"], "running");

    hold.lift();
    assert_eq!(sim.finish(&started).await, "OK");
    let clone = sim.guest(200);
    let template = sim.guest(TEMPLATE);
    assert_eq!(
        (&*clone.node, clone.name(), clone.get("lock")),
        ("pve3", Some("web"), None)
    );
    assert_eq!(clone.tags(), TEMPLATE_TAGS);
    assert_ne!(clone.uuid(), template.uuid());
    assert_ne!(clone.mac("net0"), template.mac("net0"));
    assert!(!clone.is_template());
}

#[tokio::test]
async fn a_clone_inherits_the_description_unless_it_is_given_one() {
    let sim = Sim::start().await;
    sim.edit(|dc| _ = dc.guest_mut(TEMPLATE).set("description", "inherited"));
    for (id, option, expected) in [
        (200, "", "inherited"),
        (201, "&description=", "inherited"),
        (202, "&description=own", "own"),
    ] {
        assert_eq!(sim.run(CLONE, &format!("newid={id}{option}")).await, "OK");
        assert_eq!(sim.guest(id).get("description"), Some(expected));
    }
}

#[tokio::test]
async fn a_running_vm_is_cloned_like_a_template_but_only_in_full() {
    let sim = Sim::start().await;
    let node = sim.guest(FOREIGN_VM).node;
    let route = &format!("POST /nodes/{node}/qemu/{FOREIGN_VM}/clone");
    assert_eq!(sim.guest(FOREIGN_VM).power, Power::Running);
    let linked = sim.call(route, "newid=200&full=0").await;
    assert!(linked.line.starts_with("500 Linked clone"), "{linked:?}");
    assert_eq!(sim.run(route, "newid=200").await, "OK");
    assert_eq!(sim.guest(200).power, Power::Stopped);
}

#[tokio::test]
async fn an_impossible_clone_is_refused_at_once() {
    let sim = Sim::start().await;
    sim.edit(|dc| {
        dc.add_template(9001, "pve1", "near", &[])
            .set("scsi0", "local-lvm:base-9001-disk-0,size=4G");
    });
    let local = &CLONE.replace("9000", "9001");
    for (route, options, words) in [
        (CLONE, "storage=shared", "not allowed for linked clones"),
        (CLONE, "full=0&format=raw", "not allowed for linked clones"),
        (
            CLONE,
            "full=1&storage=local-lvm&target=pve2",
            "non-shared storage",
        ),
        (CLONE, "full=1&storage=local", "does not support vm images"),
        (CLONE, "target=pve9", "no such cluster node"),
        (CLONE, "pool=none", "pool 'none' does not exist"),
        (CLONE, "snapname=none", "snapshot 'none' does not exist"),
        (local, "target=pve2", "VM uses local storage"),
    ] {
        let line = sim.call(route, &format!("newid=200&{options}")).await.line;
        assert!(
            line.starts_with("500 ") && line.contains(words),
            "{options}: {line}"
        );
    }
    assert_eq!(
        sim.run(local, "newid=200&target=pve1&pool=capi").await,
        "OK"
    );
}

#[tokio::test]
async fn a_lost_race_fails_the_call_or_the_task_and_spares_the_winner() {
    let sim = Sim::start().await;
    let _near = sim.inject(Calls::to("clone").once(), Effect::TakeId("pve1"));
    let _far = sim.inject(Calls::to("clone").once(), Effect::TakeId("pve2"));
    let refused = sim.call(CLONE, "newid=200").await;
    assert_eq!(
        refused.line,
        "500 unable to create VM 200: config file already exists"
    );
    assert!(
        sim.run(CLONE, "newid=201")
            .await
            .starts_with("clone failed: ")
    );
    assert_eq!(sim.guest(200).name(), Some("rival-200"));
    assert_eq!(sim.guest(201).name(), Some("rival-201"));
}

#[tokio::test]
async fn a_failed_clone_frees_its_id() {
    let sim = Sim::start().await;
    let before = sim.datacenter().holdings();
    let _fault = sim.inject(Calls::to("clone"), Effect::FailTask);
    assert_eq!(
        sim.run(CLONE, "newid=200").await,
        "clone failed: injected failure"
    );
    assert_eq!(sim.datacenter().holdings(), before);
}

#[tokio::test]
async fn the_clusters_list_is_slow_to_learn_of_a_clone() {
    let sim = Sim::start().await;
    sim.configure(|options| options.resources_lag = Duration::from_secs(3600));
    assert_eq!(sim.run(CLONE, "newid=100&name=web").await, "OK");
    let expected = json!({
        "id": "qemu/100", "vmid": 100, "type": "qemu", "node": "pve1",
        "status": "unknown", "tags": "capi;ubuntu-2404",
    });
    assert_eq!(
        sim.get("/cluster/resources?type=vm").await.data()[0],
        expected
    );
    sim.configure(|options| options.resources_lag = Duration::ZERO);
    assert_eq!(
        sim.get("/cluster/resources?type=vm").await.data()[0]["name"],
        "web"
    );
}
