//! Whose a host is, after copies, restores, handovers and upgrades.

use super::*;

/// Stores an object again under a new UID, without its status, as a restore does.
pub fn restore(site: &mut Site, kind: &str, name: &str, changes: Value) {
    let mut object = site.get(kind, name);
    object["metadata"]["uid"].take();
    object["status"].take();
    site.host.management().insert(object);
    site.patch(kind, name, changes);
}

/// Copies `web` and its surroundings to the namespace `other`.
fn copy_web(site: &mut Site, changes: Value) {
    for (kind, name) in [
        ("Cluster", "demo"),
        ("ByoCluster", "ground"),
        ("Machine", "web"),
        ("ByoMachine", "web"),
    ] {
        let mut object = site.get(kind, name);
        object["metadata"]["uid"].take();
        object["metadata"]["namespace"] = "other".into();
        site.host.management().insert(object);
    }
    site.patch("ByoMachine", "other/web", changes);
}

fn without_annotations() -> Value {
    json!({"metadata": {"annotations": null}})
}

/// Runs the machine's passes up to its deletion, and checks that `h1` and its Node stay as they are.
fn assert_touches_nothing(site: &mut Site, machine: &str) -> Report {
    let look = |site: &mut Site| {
        (
            site.get("ByoHost", "h1"),
            site.host.workload().get("Node", "h1").clone(),
        )
    };
    let before = look(site);
    site.pass("ByoMachine", machine);
    site.patch("ByoMachine", machine, annotated(PAUSED));
    site.pass("ByoMachine", machine);
    site.patch(
        "ByoMachine",
        machine,
        json!({"metadata": {"annotations": {PAUSED: null}}}),
    );
    site.delete("ByoMachine", machine);
    let deletion = site.pass("ByoMachine", machine);
    assert!(site.get("ByoMachine", machine).is_null());
    assert_eq!(look(site), before);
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
            let mut site = Site::provisioned();
            if !is_marked {
                site.unmark("h1");
            }
            copy_web(&mut site, without_annotations());
            site.patch("ByoMachine", "other/web", changes);
            assert_touches_nothing(&mut site, "other/web");
        }
    }
}

#[test]
fn a_later_machine_of_the_same_name_leaves_its_predecessors_host_alone() {
    for (is_marked, spec) in [(true, json!({})), (true, Value::Null), (false, Value::Null)] {
        let mut site = Site::provisioned();
        if !is_marked {
            site.unmark("h1");
        }
        restore(&mut site, "ByoMachine", "web", without_annotations());
        site.patch("ByoMachine", "web", json!({"spec": spec}));
        let deletion = assert_touches_nothing(&mut site, "web");
        assert!(events(&deletion).contains(&"ByoMachine NotOwner".to_owned()));
    }
}

#[test]
fn a_label_alone_makes_no_host_a_machines() {
    for secret in [Value::Null, json!({"namespace": "other", "name": "boot"})] {
        let mut site = Site::with(&["h1"], json!({}));
        site.patch("ByoHost", "h1", labelled(json!({MACHINE: "default.web"})));
        site.patch(
            "ByoHost",
            "h1",
            json!({"spec": {"bootstrapSecret": secret}}),
        );
        assert_touches_nothing(&mut site, "web");
    }
}

#[test]
fn a_host_without_a_mark_is_kept_unchanged_and_can_be_released() {
    let mut site = Site::provisioned();
    site.unmark("h1");
    let before = site.get("ByoHost", "h1");
    site.web();
    site.pass("ByoHost", "h1");
    assert_eq!(site.condition()["status"], "True");
    assert_eq!(site.get("ByoHost", "h1"), before);
    site.delete("ByoMachine", "web");
    site.web();
    assert_eq!(site.annotation("h1", UNREGISTERING), "");
}

#[test]
fn half_a_claim_without_a_mark_is_completed() {
    for holder in [
        Value::Null,
        json!({"namespace": "default", "name": "earlier", "uid": "other"}),
    ] {
        let mut site = Site::attached(json!({}));
        site.unmark("h1");
        site.patch("ByoHost", "h1", json!({"status": {"machineRef": holder}}));
        site.web();
        assert_eq!(site.claimed(), ["h1"]);
        assert_eq!(
            site.get("ByoHost", "h1")["status"]["machineRef"]["name"],
            "web"
        );
        assert!(site.host_condition("h1", BOOTSTRAPPED).is_null());
    }
}

#[test]
fn a_mark_from_before_the_original_provider_claimed_the_host_does_not_count() {
    let mut site = Site::provisioned();
    let stale =
        json!({"metadata": {"annotations": {MACHINE_MARK: "default/earlier/0123456789abcdef"}}});
    restore(&mut site, "ByoHost", "h1", stale);
    site.web();
    assert_eq!(site.condition()["status"], "True");
}

#[test]
fn after_a_restore_without_status_the_agent_is_not_made_to_bootstrap_a_running_node() {
    for is_marked in [true, false] {
        // Without a provider ID, the backup is from before the pairing.
        for spec in [json!({}), Value::Null] {
            let mut site = Site::provisioned();
            let id = site.get("ByoMachine", "web")["spec"]["providerID"].clone();
            restore(&mut site, "ByoMachine", "web", json!({"spec": spec}));
            restore(&mut site, "ByoHost", "h1", json!({}));
            if !is_marked {
                site.unmark("h1");
                site.patch("ByoMachine", "web", without_annotations());
            }
            let pass = site.web();
            let mut writes = pass.writes.iter().map(|write| &write.body["status"]);
            let status = writes.find(|status| status["machineRef"].is_object());
            assert!(status.unwrap()["conditions"].is_array());
            assert_eq!(site.host_condition("h1", BOOTSTRAPPED)["status"], "True");
            assert_eq!(site.claimed(), ["h1"]);
            assert_eq!(site.get("ByoMachine", "web")["spec"]["providerID"], id);
        }
    }
}

#[test]
fn a_host_without_status_is_not_started_while_its_node_cannot_be_looked_up() {
    let mut site = Site::attached(json!({}));
    restore(&mut site, "ByoHost", "h1", json!({}));
    site.host.workload().set_reachable(false);
    assert_fails(&site.web(), "SetNodeProviderFailed", "restart its agent");
    assert!(site.get("ByoHost", "h1")["status"].is_null());

    site.patch("ByoHost", "h1", system("Ubuntu 20.04.6 LTS", "amd64"));
    site.web();
    assert_eq!(
        site.get("ByoHost", "h1")["status"]["machineRef"]["name"],
        "web"
    );
}

#[test]
fn an_earlier_machines_node_does_not_pass_for_a_join() {
    let mut site = Site::attached(json!({}));
    site.add_node("h1", Some("byoh://h1/former"));
    site.patch("ByoHost", "h1", json!({"status": {"machineRef": null}}));
    assert_waits_without_timer(&site.web(), "WaitingForNode");
    assert!(site.host_condition("h1", BOOTSTRAPPED).is_null());
}

#[test]
fn a_machine_that_is_handed_to_another_namespace_keeps_and_releases_its_host() {
    for is_marked in [true, false] {
        let mut site = Site::provisioned();
        if !is_marked {
            site.unmark("h1");
        }
        copy_web(&mut site, json!({"status": null}));
        assert_eq!(site.pass("ByoMachine", "other/web").outcome, Outcome::Done);
        assert_eq!(
            site.get("ByoHost", "h1")["status"]["machineRef"]["namespace"],
            "other"
        );

        // A new machine takes the old place.
        site.add_machine("web", json!({}));
        assert_touches_nothing(&mut site, "web");
        site.delete("ByoMachine", "other/web");
        site.pass("ByoMachine", "other/web");
        assert_eq!(site.annotation("h1", UNREGISTERING), "");
    }
}

#[test]
fn a_handover_before_the_join_points_the_host_at_the_new_namespace() {
    let mut site = Site::attached(json!({}));
    copy_web(&mut site, json!({"status": null}));
    site.pass("ByoMachine", "other/web");
    assert_eq!(site.claimed(), ["h1"]);
    assert_eq!(
        site.get("ByoHost", "h1")["spec"]["bootstrapSecret"]["namespace"],
        "other"
    );
}

#[test]
fn a_config_and_its_secret_whose_owners_a_restore_has_dropped_are_taken_up_again() {
    let mut site = Site::attached(with_installer());
    site.pass(CONFIG, "web");
    restore(&mut site, "ByoMachine", "web", json!({}));
    for kind in [CONFIG, "Secret"] {
        restore(
            &mut site,
            kind,
            "web",
            json!({"metadata": {"ownerReferences": null}}),
        );
    }
    site.web();
    site.pass(CONFIG, "web");
    site.web();
    assert_eq!(
        site.get("ByoHost", "h1")["spec"]["installationSecret"]["name"],
        "web"
    );
    let owner = site.get("Secret", "web")["metadata"]["ownerReferences"][0]["uid"].clone();
    assert_eq!(owner, site.get(CONFIG, "web")["metadata"]["uid"]);
}
