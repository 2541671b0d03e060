//! Hosts of other namespaces: when they serve a machine, and what forged ones cannot do.

use super::*;

const NAMESPACE: &str = "byoh.capwasm.cluster.x-k8s.io/namespace";
const SELECTOR: &str = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";
const GONE: &str = "byoh.capwasm.cluster.x-k8s.io/machine-gone";
const HOST_LOST: &str = "byoh.capwasm.cluster.x-k8s.io/host-lost";
const FAR: &str = "pool/far";

fn asking_for(namespaces: &[&str]) -> Value {
    let test = json!({"key": NAMESPACE, "operator": "In", "values": namespaces});
    json!({"selector": {"matchExpressions": [test]}})
}

/// With `web` provisioned on [`FAR`] as the first release left it: with no mark and no record.
fn attached_before_the_upgrade() -> Site {
    let mut site = Site::with(&[FAR], asking_for(&["pool"]));
    site.patch("ByoHost", FAR, shared_with("default"));
    site.web();
    site.report(FAR, BOOTSTRAPPED, TRUE);
    site.add_node("far", None);
    assert_eq!(site.web().outcome, Outcome::Done);
    let closed = json!({"metadata": {"annotations": {ALLOWED: null}}});
    site.patch("ByoHost", FAR, closed);
    site.unmark(FAR);
    let annotations = json!({HOST_NAMESPACE: null});
    let plain = json!({"metadata": {"annotations": annotations}, "spec": {"selector": null}});
    site.patch("ByoMachine", "web", plain);
    site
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
        let mut site = Site::with(&[FAR], spec.clone());
        site.patch("ByoHost", FAR, shared_with(allowed));
        // The key stands for the namespace, whatever a host's labels say.
        site.patch("ByoHost", FAR, labelled(json!({NAMESPACE: "yard"})));
        site.web();
        assert_eq!(site.claimed() == [FAR], is_taken, "{allowed} {spec}");
    }
}

#[test]
fn a_waiting_machine_says_what_to_share_whether_or_not_there_is_a_host_and_is_woken_by_sharing() {
    let without_hosts = Site::with(&[], asking_for(&["pool"])).web();
    assert!(without_hosts.message().contains(ALLOWED));

    let mut site = Site::with(&[FAR, "pool/used"], asking_for(&["pool"]));
    let used = json!({"metadata": {"annotations": {NEEDS_RESET: "why"}}});
    site.patch("ByoHost", "pool/used", used);
    let waiting = site.web();
    assert_eq!(waiting.outcome, without_hosts.outcome);
    site.patch("ByoHost", FAR, shared_with("default"));
    assert!(site.host.wakes(&waiting));
}

#[test]
fn the_machines_namespace_comes_first_unless_its_selector_leaves_that_out() {
    for (is_open, spec, hosts, expected) in [
        (false, asking_for(&["a", "default"]), 2, "near"),
        (false, asking_for(&["a"]), 2, "a/far"),
        (true, json!({}), 2, "near"),
        (true, json!({}), 1, "a/far"),
    ] {
        let mut site = Site::new(json!({"crossNamespace": is_open}));
        for name in &["a/far", "near"][..hosts] {
            site.add_host(name);
        }
        if !is_open {
            site.patch("ByoHost", "a/far", shared_with("*"));
        }
        site.add_machine("web", spec);
        site.web();
        assert_eq!(site.claimed(), [expected]);
    }
}

#[test]
fn namespaces_can_only_be_listed() {
    let test = json!({"key": NAMESPACE, "operator": "Exists"});
    let mut site = Site::with(&["h1"], json!({"selector": {"matchExpressions": [test]}}));
    assert_fails(&site.web(), "InvalidSelector", NAMESPACE);
    site.delete("ByoMachine", "web");
    assert_eq!(site.web().outcome, Outcome::Done);
}

#[test]
fn a_host_that_stops_being_shared_during_the_claim_is_not_taken() {
    let mut site = Site::with(&[FAR], asking_for(&["pool"]));
    site.patch("ByoHost", FAR, shared_with("default"));
    site.interfere(FAR, shared_with("other"));
    site.web();
    assert_eq!(site.claimed(), NONE);
}

#[test]
fn a_host_that_was_attached_across_namespaces_stays_says_what_to_share_and_is_released() {
    let mut site = attached_before_the_upgrade();
    let first = site.web();
    assert_eq!(first.outcome, Outcome::Done);
    assert_eq!(events(&first), ["ByoMachine NotShared"]);
    assert_eq!(events(&site.web()), NONE);
    let condition = site.condition();
    let message = condition["message"].as_str().unwrap();
    assert_eq!(condition["status"], TRUE);
    assert!(message.contains(ALLOWED) && message.contains(NAMESPACE));

    site.patch("ByoHost", FAR, shared_with("default"));
    site.patch("ByoMachine", "web", json!({"spec": asking_for(&["pool"])}));
    site.web();
    assert_ne!(site.condition()["reason"], "NotShared");

    // It may also be deleted before its first pass.
    for mut site in [site, attached_before_the_upgrade()] {
        site.delete("ByoMachine", "web");
        site.web();
        assert_eq!(site.annotation(FAR, UNREGISTERING), "");
    }
}

#[test]
fn a_host_that_was_attached_across_namespaces_is_found_again_after_a_restore() {
    let mut site = attached_before_the_upgrade();
    site.web();
    ownership::restore(&mut site, "ByoMachine", "web", json!({}));
    site.pass("ByoHost", FAR);
    assert!(site.annotation(FAR, GONE).is_null());
    ownership::restore(&mut site, "ByoHost", FAR, json!({}));
    site.web();
    assert_eq!(site.condition()["status"], TRUE);
}

/// A host of the namespace `evil` that shows every sign of being attached to `web`.
fn forge(site: &mut Site, name: &str, knows_secrets: bool) -> Value {
    let metadata = site.get("ByoMachine", "web")["metadata"].take();
    let mut forged = shared_with("*");
    forged["metadata"]["labels"] = json!({MACHINE: "default.web"});
    forged["spec"] = json!({"bootstrapSecret": {"namespace": "default", "name": "boot"}});
    if knows_secrets {
        let mark = &metadata["annotations"]["capwasm.cluster.x-k8s.io/mark"];
        forged["metadata"]["annotations"][MACHINE_MARK] = mark.clone();
        forged["status"] = json!({"machineRef": {"uid": metadata["uid"]}});
    }
    site.add(INFRASTRUCTURE, "ByoHost", name, forged);
    site.get("ByoHost", name)
}

#[test]
fn a_forged_claim_gets_nothing_from_a_machine_and_hears_nothing_of_its_deletion() {
    for spec in [json!({}), json!({"providerID": "byoh://h1/abc123"})] {
        let mut site = Site::with(&[], spec);
        let forged = forge(&mut site, "evil/h1", false);
        site.web();
        assert_eq!(site.condition()["status"], "False");
        site.delete("ByoMachine", "web");
        let deletion = format!("{:?}", site.web().events);
        assert!(!deletion.contains("evil"), "{deletion}");
        assert_eq!(site.get("ByoHost", "evil/h1"), forged);
    }
}

#[test]
fn not_even_its_mark_and_uid_push_a_host_on_a_machine_that_waits_or_has_lost_its_own() {
    let mut waiting = Site::with(&[], json!({}));
    waiting.web();
    let mut lost = Site::provisioned();
    lost.delete("ByoHost", "h1");
    for mut site in [waiting, lost] {
        let forged = forge(&mut site, "evil/h1", true);
        site.web();
        assert_eq!(site.get("ByoHost", "evil/h1"), forged);
        let reason = site.condition()["reason"].take();
        assert!(reason == "BYOHostsUnavailable" || reason == "ByoHostNotFound");
    }
}

#[test]
fn a_forged_machine_ref_does_not_show_which_machines_another_namespace_has() {
    let mut site = Site::provisioned();
    for name in ["web", "absent"] {
        let reference = json!({
            "apiVersion": INFRASTRUCTURE, "kind": "ByoMachine",
            "namespace": "default", "name": name, "uid": "guess",
        });
        forge(&mut site, "evil/h1", false);
        let status = json!({"status": {"machineRef": reference}});
        site.patch("ByoHost", "evil/h1", status);
        site.pass("ByoHost", "evil/h1");
        assert_eq!(site.annotation("evil/h1", GONE), "guess");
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
        let mut site = Site::with(&["h1"], json!({}));
        let namespace = json!({"name": "other", "labels": {"tier": "silver"}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace});
        site.host.management().insert(namespace);
        site.patch(
            "ByoHost",
            "h1",
            json!({"metadata": {"annotations": sharing}}),
        );
        let mut moved = labelled(json!({HOST_LOST: "h1"}));
        moved["metadata"]["annotations"] = json!({HOST_NAMESPACE: recorded});
        site.add(INFRASTRUCTURE, "ByoMachine", "other/moved", moved);

        let pass = site.web();
        assert_eq!(site.claimed().is_empty(), is_withheld, "{sharing}");
        assert!(!pass.message().contains("moved"));
        site.pass("ByoHost", "h1");
        assert_eq!(site.annotation("h1", NEEDS_RESET) != "", is_withheld);
    }
}

#[test]
fn an_installer_template_of_another_namespace_reads_as_missing_until_it_is_shared() {
    let mut spec = with_installer();
    spec["installerRef"]["namespace"] = "pool".into();
    let mut site = Site::with(&["h1"], spec);
    let missing = site.web();
    assert_fails(&missing, "InstallerTemplateNotFound", ALLOWED);
    let template = json!({"spec": site.get(TEMPLATE, "ubuntu")["spec"]});
    site.add(INFRASTRUCTURE, TEMPLATE, "pool/ubuntu", template);
    let closed = site.web();
    assert_eq!(closed.outcome, missing.outcome);

    site.patch(TEMPLATE, "pool/ubuntu", shared_with("default"));
    assert!(site.host.wakes(&closed));
    site.web();
    assert_eq!(site.claimed(), ["h1"]);
}

#[test]
fn an_installer_config_cannot_point_a_host_at_another_namespaces_secret() {
    let mut site = Site::attached(with_installer());
    let secret = json!({"namespace": "other", "name": "keys"});
    let status = json!({"ready": true, "installationSecret": secret});
    site.patch(CONFIG, "web", json!({"status": status}));
    assert_fails(&site.web(), "InvalidInstallerConfig", "another namespace");
    assert!(site.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
}
