//! Hosts of other namespaces: when they serve a machine, and what forged ones cannot do.

use super::*;

const NAMESPACE: &str = "byoh.capwasm.cluster.x-k8s.io/namespace";
const SELECTOR: &str = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";
const GONE: &str = "byoh.capwasm.cluster.x-k8s.io/machine-gone";
const HOST_LOST: &str = "byoh.capwasm.cluster.x-k8s.io/host-lost";
const SHARED_HOST: &str = "pool/far";

fn asking_for(namespaces: &[&str]) -> Value {
    let requirement = json!({"key": NAMESPACE, "operator": "In", "values": namespaces});
    json!({"selector": {"matchExpressions": [requirement]}})
}

/// Starts with `web` provisioned on [`SHARED_HOST`] as the first release left it, without a mark
/// and without the host's namespace.
fn attached_before_the_upgrade() -> Fixture {
    let mut fixture = Fixture::with(&[SHARED_HOST], asking_for(&["pool"]));
    fixture.patch("ByoHost", SHARED_HOST, shared_with("default"));
    fixture.reconcile_web();
    fixture.report(SHARED_HOST, BOOTSTRAPPED, TRUE);
    fixture.add_node("far", None);
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
    let closed = json!({"metadata": {"annotations": {ALLOWED: null}}});
    fixture.patch("ByoHost", SHARED_HOST, closed);
    fixture.remove_mark(SHARED_HOST);
    let annotations = json!({HOST_NAMESPACE: null});
    let plain = json!({"metadata": {"annotations": annotations}, "spec": {"selector": null}});
    fixture.patch("ByoMachine", "web", plain);
    fixture
}

#[test]
fn a_host_of_another_namespace_serves_only_if_it_is_both_shared_and_asked_for() {
    let by_label = json!({"selector": {"matchLabels": {NAMESPACE: "pool"}}});
    for (allowed, spec, is_taken) in [
        ("", json!({}), false),
        ("*", json!({}), false),
        ("*", asking_for(&["default", "yard"]), false),
        ("", asking_for(&["pool"]), false),
        ("other", asking_for(&["pool"]), false),
        ("other, default", asking_for(&["pool"]), true),
        ("*", by_label, true),
    ] {
        let mut fixture = Fixture::with(&[SHARED_HOST], spec.clone());
        fixture.patch("ByoHost", SHARED_HOST, shared_with(allowed));
        // The key stands for the namespace, whatever a host's labels say.
        fixture.patch("ByoHost", SHARED_HOST, labelled(json!({NAMESPACE: "yard"})));
        fixture.reconcile_web();
        assert_eq!(
            fixture.claimed() == [SHARED_HOST],
            is_taken,
            "{allowed} {spec}"
        );
    }
}

#[test]
fn a_waiting_machine_says_what_to_share_whether_or_not_there_is_a_host_and_is_woken_by_sharing() {
    let without_hosts = Fixture::with(&[], asking_for(&["pool"])).reconcile_web();
    assert!(without_hosts.message().contains(ALLOWED));

    let mut fixture = Fixture::with(&[SHARED_HOST, "pool/used"], asking_for(&["pool"]));
    let used = json!({"metadata": {"annotations": {NEEDS_RESET: "why"}}});
    fixture.patch("ByoHost", "pool/used", used);
    let waiting = fixture.reconcile_web();
    assert_eq!(waiting.outcome, without_hosts.outcome);
    fixture.patch("ByoHost", SHARED_HOST, shared_with("default"));
    assert!(fixture.host.wakes(&waiting));
}

#[test]
fn the_machines_namespace_comes_first_unless_its_selector_leaves_that_out() {
    for (cross_namespace, spec, hosts, expected) in [
        (false, asking_for(&["a", "default"]), 2, "near"),
        (false, asking_for(&["a"]), 2, "a/far"),
        (true, json!({}), 2, "near"),
        (true, json!({}), 1, "a/far"),
    ] {
        let mut fixture = Fixture::new(json!({"crossNamespace": cross_namespace}));
        for name in &["a/far", "near"][..hosts] {
            fixture.add_host(name);
        }
        if !cross_namespace {
            fixture.patch("ByoHost", "a/far", shared_with("*"));
        }
        fixture.add_machine("web", spec);
        fixture.reconcile_web();
        assert_eq!(fixture.claimed(), [expected]);
    }
}

#[test]
fn namespaces_can_only_be_listed() {
    let requirement = json!({"key": NAMESPACE, "operator": "Exists"});
    let mut fixture = Fixture::with(
        &["h1"],
        json!({"selector": {"matchExpressions": [requirement]}}),
    );
    assert_fails(&fixture.reconcile_web(), "InvalidSelector", NAMESPACE);
    fixture.delete("ByoMachine", "web");
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
}

#[test]
fn a_host_that_stops_being_shared_during_the_claim_is_not_taken() {
    let mut fixture = Fixture::with(&[SHARED_HOST], asking_for(&["pool"]));
    fixture.patch("ByoHost", SHARED_HOST, shared_with("default"));
    fixture.patch_before_next_write(SHARED_HOST, shared_with("other"));
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), NONE);
}

#[test]
fn a_host_that_was_attached_across_namespaces_stays_says_what_to_share_and_is_released() {
    let mut fixture = attached_before_the_upgrade();
    let first = fixture.reconcile_web();
    assert_eq!(first.outcome, Outcome::Done);
    assert_eq!(events(&first), ["ByoMachine NotShared"]);
    assert_eq!(events(&fixture.reconcile_web()), NONE);
    let condition = fixture.host_ready();
    let message = condition["message"].as_str().unwrap();
    assert_eq!(condition["status"], TRUE);
    assert!(message.contains(ALLOWED) && message.contains(NAMESPACE));

    fixture.patch("ByoHost", SHARED_HOST, shared_with("default"));
    fixture.patch("ByoMachine", "web", json!({"spec": asking_for(&["pool"])}));
    fixture.reconcile_web();
    assert_ne!(fixture.host_ready()["reason"], "NotShared");

    // It may also be deleted before its first pass.
    for mut fixture in [fixture, attached_before_the_upgrade()] {
        fixture.delete("ByoMachine", "web");
        fixture.reconcile_web();
        assert_eq!(fixture.annotation(SHARED_HOST, UNREGISTERING), "");
    }
}

#[test]
fn a_host_that_was_attached_across_namespaces_is_found_again_after_a_restore() {
    let mut fixture = attached_before_the_upgrade();
    fixture.reconcile_web();
    ownership::restore(&mut fixture, "ByoMachine", "web", json!({}));
    fixture.pass("ByoHost", SHARED_HOST);
    assert!(fixture.annotation(SHARED_HOST, GONE).is_null());
    ownership::restore(&mut fixture, "ByoHost", SHARED_HOST, json!({}));
    fixture.reconcile_web();
    assert_eq!(fixture.host_ready()["status"], TRUE);
}

/// Adds a host that shows every sign of being attached to `web`, and returns it.
fn forge(fixture: &mut Fixture, name: &str, knows_secrets: bool) -> Value {
    let metadata = fixture.get("ByoMachine", "web")["metadata"].take();
    let mut forged = shared_with("*");
    forged["metadata"]["labels"] = json!({MACHINE: "default.web"});
    forged["spec"] = json!({"bootstrapSecret": {"namespace": "default", "name": "boot"}});
    if knows_secrets {
        let mark = &metadata["annotations"]["capwasm.cluster.x-k8s.io/mark"];
        forged["metadata"]["annotations"][MACHINE_MARK] = mark.clone();
        forged["status"] = json!({"machineRef": {"uid": metadata["uid"]}});
    }
    fixture.add(INFRASTRUCTURE, "ByoHost", name, forged);
    fixture.get("ByoHost", name)
}

#[test]
fn a_forged_claim_gets_nothing_from_a_machine_and_hears_nothing_of_its_deletion() {
    for spec in [json!({}), json!({"providerID": "byoh://h1/abc123"})] {
        let mut fixture = Fixture::with(&[], spec);
        let forged = forge(&mut fixture, "evil/h1", false);
        fixture.reconcile_web();
        assert_eq!(fixture.host_ready()["status"], "False");
        fixture.delete("ByoMachine", "web");
        let deletion = format!("{:?}", fixture.reconcile_web().events);
        assert!(!deletion.contains("evil"), "{deletion}");
        assert_eq!(fixture.get("ByoHost", "evil/h1"), forged);
    }
}

#[test]
fn not_even_its_mark_and_uid_push_a_host_on_a_machine_that_waits_or_has_lost_its_own() {
    let mut waiting = Fixture::with(&[], json!({}));
    waiting.reconcile_web();
    let mut lost = Fixture::provisioned();
    lost.delete("ByoHost", "h1");
    for mut fixture in [waiting, lost] {
        let forged = forge(&mut fixture, "evil/h1", true);
        fixture.reconcile_web();
        assert_eq!(fixture.get("ByoHost", "evil/h1"), forged);
        let reason = fixture.host_ready()["reason"].take();
        assert!(reason == "BYOHostsUnavailable" || reason == "ByoHostNotFound");
    }
}

#[test]
fn a_forged_machine_ref_does_not_show_which_machines_another_namespace_has() {
    let mut fixture = Fixture::provisioned();
    for name in ["web", "absent"] {
        let reference = json!({
            "apiVersion": INFRASTRUCTURE, "kind": "ByoMachine",
            "namespace": "default", "name": name, "uid": "guess",
        });
        forge(&mut fixture, "evil/h1", false);
        let status = json!({"status": {"machineRef": reference}});
        fixture.patch("ByoHost", "evil/h1", status);
        fixture.pass("ByoHost", "evil/h1");
        assert_eq!(fixture.annotation("evil/h1", GONE), "guess");
    }
}

#[test]
fn a_lost_host_is_withheld_only_for_a_namespace_that_it_is_shared_with() {
    for (sharing, recorded, is_withheld) in [
        (json!({}), Some("default"), false),
        (json!({ALLOWED: "third"}), Some("default"), false),
        (json!({SELECTOR: "tier in (gold)"}), Some("default"), false),
        (json!({ALLOWED: "*"}), Some("elsewhere"), false),
        (json!({ALLOWED: "third, other"}), Some("default"), true),
        (
            json!({SELECTOR: "tier notin (gold)"}),
            Some("default"),
            true,
        ),
        (json!({ALLOWED: "*"}), None, true),
    ] {
        let mut fixture = Fixture::with(&["h1"], json!({}));
        let namespace = json!({"name": "other", "labels": {"tier": "silver"}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace});
        fixture.host.management().insert(namespace);
        fixture.patch(
            "ByoHost",
            "h1",
            json!({"metadata": {"annotations": sharing}}),
        );
        let mut moved = labelled(json!({HOST_LOST: "h1"}));
        moved["metadata"]["annotations"] = json!({HOST_NAMESPACE: recorded});
        fixture.add(INFRASTRUCTURE, "ByoMachine", "other/moved", moved);

        let pass = fixture.reconcile_web();
        assert_eq!(fixture.claimed().is_empty(), is_withheld, "{sharing}");
        assert!(!pass.message().contains("moved"));
        fixture.pass("ByoHost", "h1");
        assert_eq!(fixture.annotation("h1", NEEDS_RESET) != "", is_withheld);
    }
}

#[test]
fn an_installer_template_of_another_namespace_reads_as_missing_until_it_is_shared() {
    let mut spec = with_installer();
    spec["installerRef"]["namespace"] = "pool".into();
    let mut fixture = Fixture::with(&["h1"], spec);
    let missing = fixture.reconcile_web();
    assert_fails(&missing, "InstallerTemplateNotFound", ALLOWED);
    let template = json!({"spec": fixture.get(TEMPLATE, "ubuntu")["spec"]});
    fixture.add(INFRASTRUCTURE, TEMPLATE, "pool/ubuntu", template);
    let closed = fixture.reconcile_web();
    assert_eq!(closed.outcome, missing.outcome);

    fixture.patch(TEMPLATE, "pool/ubuntu", shared_with("default"));
    assert!(fixture.host.wakes(&closed));
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h1"]);
}

#[test]
fn an_installer_config_cannot_point_a_host_at_another_namespaces_secret() {
    let mut fixture = Fixture::attached(with_installer());
    let secret = json!({"namespace": "other", "name": "keys"});
    let status = json!({"ready": true, "installationSecret": secret});
    fixture.patch(CONFIG, "web", json!({"status": status}));
    assert_fails(
        &fixture.reconcile_web(),
        "InvalidInstallerConfig",
        "another namespace",
    );
    assert!(fixture.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
}
