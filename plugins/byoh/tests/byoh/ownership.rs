//! Which machine owns a host after copies, restores, handovers and upgrades.

use super::*;

/// Stores an object again under a new UID, without its status, as a restore does.
pub fn restore(fixture: &mut Fixture, kind: &str, name: &str, changes: Value) {
    let mut object = fixture.get(kind, name);
    object["metadata"]["uid"].take();
    object["status"].take();
    fixture.host.management().insert(object);
    fixture.patch(kind, name, changes);
}

/// Copies `web` and its Machine, Cluster and ByoCluster to the namespace `other`.
fn copy_web(fixture: &mut Fixture, changes: Value) {
    for (kind, name) in [
        ("Cluster", "demo"),
        ("ByoCluster", "infra"),
        ("Machine", "web"),
        ("ByoMachine", "web"),
    ] {
        let mut object = fixture.get(kind, name);
        object["metadata"]["uid"].take();
        object["metadata"]["namespace"] = "other".into();
        fixture.host.management().insert(object);
    }
    fixture.patch("ByoMachine", "other/web", changes);
}

fn without_annotations() -> Value {
    json!({"metadata": {"annotations": null}})
}

/// Runs the machine's passes up to its deletion, and checks that `h1` and its Node stay as they are.
fn assert_touches_nothing(fixture: &mut Fixture, machine: &str) -> Report {
    let snapshot = |fixture: &mut Fixture| {
        (
            fixture.get("ByoHost", "h1"),
            fixture.host.workload().get("Node", "h1").clone(),
        )
    };
    let before = snapshot(fixture);
    fixture.pass("ByoMachine", machine);
    fixture.patch("ByoMachine", machine, annotated(PAUSED));
    fixture.pass("ByoMachine", machine);
    fixture.patch(
        "ByoMachine",
        machine,
        json!({"metadata": {"annotations": {PAUSED: null}}}),
    );
    fixture.delete("ByoMachine", machine);
    let deletion = fixture.pass("ByoMachine", machine);
    assert!(fixture.get("ByoMachine", machine).is_null());
    assert_eq!(snapshot(fixture), before);
    deletion
}

/// The real host gives no pass to the copies that keep the mark or share a provider ID.
#[test]
fn a_copy_in_another_namespace_touches_nothing_and_can_be_deleted() {
    for is_marked in [true, false] {
        for changes in [
            json!({}),
            json!({"status": null}),
            json!({"spec": null}),
            json!({"spec": null, "status": null}),
        ] {
            let mut fixture = Fixture::provisioned();
            if !is_marked {
                fixture.remove_mark("h1");
            }
            copy_web(&mut fixture, without_annotations());
            fixture.patch("ByoMachine", "other/web", changes);
            assert_touches_nothing(&mut fixture, "other/web");
        }
    }
}

#[test]
fn a_later_machine_of_the_same_name_leaves_its_predecessors_host_alone() {
    for (is_marked, spec) in [(true, json!({})), (true, Value::Null), (false, Value::Null)] {
        let mut fixture = Fixture::provisioned();
        if !is_marked {
            fixture.remove_mark("h1");
        }
        restore(&mut fixture, "ByoMachine", "web", without_annotations());
        fixture.patch("ByoMachine", "web", json!({"spec": spec}));
        let deletion = assert_touches_nothing(&mut fixture, "web");
        assert!(events(&deletion).contains(&"ByoMachine NotOwner".to_owned()));
    }
}

#[test]
fn a_label_alone_does_not_give_a_machine_a_host() {
    for secret in [Value::Null, json!({"namespace": "other", "name": "boot"})] {
        let mut fixture = Fixture::with(&["h1"], json!({}));
        fixture.patch("ByoHost", "h1", labelled(json!({MACHINE: "default.web"})));
        fixture.patch(
            "ByoHost",
            "h1",
            json!({"spec": {"bootstrapSecret": secret}}),
        );
        assert_touches_nothing(&mut fixture, "web");
    }
}

#[test]
fn a_host_without_a_mark_is_kept_unchanged_and_can_be_released() {
    let mut fixture = Fixture::provisioned();
    fixture.remove_mark("h1");
    let before = fixture.get("ByoHost", "h1");
    fixture.reconcile_web();
    fixture.pass("ByoHost", "h1");
    assert_eq!(fixture.host_ready()["status"], "True");
    assert_eq!(fixture.get("ByoHost", "h1"), before);
    fixture.delete("ByoMachine", "web");
    fixture.reconcile_web();
    assert_eq!(fixture.annotation("h1", UNREGISTERING), "");
}

#[test]
fn half_a_claim_without_a_mark_is_completed() {
    for holder in [
        Value::Null,
        json!({"namespace": "default", "name": "earlier", "uid": "other"}),
    ] {
        let mut fixture = Fixture::attached(json!({}));
        fixture.remove_mark("h1");
        fixture.patch("ByoHost", "h1", json!({"status": {"machineRef": holder}}));
        fixture.reconcile_web();
        assert_eq!(fixture.claimed(), ["h1"]);
        assert_eq!(
            fixture.get("ByoHost", "h1")["status"]["machineRef"]["name"],
            "web"
        );
        assert!(fixture.host_condition("h1", BOOTSTRAPPED).is_null());
    }
}

#[test]
fn a_mark_from_before_the_original_provider_claimed_the_host_does_not_count() {
    let mut fixture = Fixture::provisioned();
    let stale =
        json!({"metadata": {"annotations": {MACHINE_MARK: "default/earlier/0123456789abcdef"}}});
    restore(&mut fixture, "ByoHost", "h1", stale);
    fixture.reconcile_web();
    assert_eq!(fixture.host_ready()["status"], "True");
}

#[test]
fn after_a_restore_without_status_the_agent_is_not_made_to_bootstrap_a_running_node() {
    for is_marked in [true, false] {
        // Without a provider ID, the backup is from before the pairing.
        for spec in [json!({}), Value::Null] {
            let mut fixture = Fixture::provisioned();
            let id = fixture.get("ByoMachine", "web")["spec"]["providerID"].clone();
            restore(&mut fixture, "ByoMachine", "web", json!({"spec": spec}));
            restore(&mut fixture, "ByoHost", "h1", json!({}));
            if !is_marked {
                fixture.remove_mark("h1");
                fixture.patch("ByoMachine", "web", without_annotations());
            }
            let pass = fixture.reconcile_web();
            let mut writes = pass.writes.iter().map(|write| &write.body["status"]);
            let status = writes.find(|status| status["machineRef"].is_object());
            assert!(status.unwrap()["conditions"].is_array());
            assert_eq!(fixture.host_condition("h1", BOOTSTRAPPED)["status"], "True");
            assert_eq!(fixture.claimed(), ["h1"]);
            assert_eq!(fixture.get("ByoMachine", "web")["spec"]["providerID"], id);
        }
    }
}

#[test]
fn a_host_without_status_is_not_started_while_its_node_cannot_be_looked_up() {
    let mut fixture = Fixture::attached(json!({}));
    restore(&mut fixture, "ByoHost", "h1", json!({}));
    fixture.host.workload().set_reachable(false);
    assert_fails(
        &fixture.reconcile_web(),
        "SetNodeProviderFailed",
        "restart its agent",
    );
    assert!(fixture.get("ByoHost", "h1")["status"].is_null());

    fixture.patch("ByoHost", "h1", system("Ubuntu 20.04.6 LTS", "amd64"));
    fixture.reconcile_web();
    assert_eq!(
        fixture.get("ByoHost", "h1")["status"]["machineRef"]["name"],
        "web"
    );
}

#[test]
fn an_earlier_machines_node_is_not_mistaken_for_a_join() {
    let mut fixture = Fixture::attached(json!({}));
    fixture.add_node("h1", Some("byoh://h1/former"));
    fixture.patch("ByoHost", "h1", json!({"status": {"machineRef": null}}));
    assert_waits_without_timer(&fixture.reconcile_web(), "WaitingForNode");
    assert!(fixture.host_condition("h1", BOOTSTRAPPED).is_null());
}

#[test]
fn a_machine_that_is_handed_to_another_namespace_keeps_and_releases_its_host() {
    for is_marked in [true, false] {
        let mut fixture = Fixture::provisioned();
        if !is_marked {
            fixture.remove_mark("h1");
        }
        copy_web(&mut fixture, json!({"status": null}));
        assert_eq!(
            fixture.pass("ByoMachine", "other/web").outcome,
            Outcome::Done
        );
        assert_eq!(
            fixture.get("ByoHost", "h1")["status"]["machineRef"]["namespace"],
            "other"
        );

        // A new machine takes the old place.
        fixture.add_machine("web", json!({}));
        assert_touches_nothing(&mut fixture, "web");
        fixture.delete("ByoMachine", "other/web");
        fixture.pass("ByoMachine", "other/web");
        assert_eq!(fixture.annotation("h1", UNREGISTERING), "");
    }
}

#[test]
fn a_handover_before_the_join_points_the_host_at_the_new_namespace() {
    let mut fixture = Fixture::attached(json!({}));
    copy_web(&mut fixture, json!({"status": null}));
    fixture.pass("ByoMachine", "other/web");
    assert_eq!(fixture.claimed(), ["h1"]);
    assert_eq!(
        fixture.get("ByoHost", "h1")["spec"]["bootstrapSecret"]["namespace"],
        "other"
    );
}

#[test]
fn a_config_and_its_secret_whose_owners_a_restore_has_dropped_are_taken_up_again() {
    let mut fixture = Fixture::attached(with_installer());
    fixture.pass(CONFIG, "web");
    restore(&mut fixture, "ByoMachine", "web", json!({}));
    for kind in [CONFIG, "Secret"] {
        restore(
            &mut fixture,
            kind,
            "web",
            json!({"metadata": {"ownerReferences": null}}),
        );
    }
    fixture.reconcile_web();
    fixture.pass(CONFIG, "web");
    fixture.reconcile_web();
    assert_eq!(
        fixture.get("ByoHost", "h1")["spec"]["installationSecret"]["name"],
        "web"
    );
    let owner = fixture.get("Secret", "web")["metadata"]["ownerReferences"][0]["uid"].clone();
    assert_eq!(owner, fixture.get(CONFIG, "web")["metadata"]["uid"]);
}
