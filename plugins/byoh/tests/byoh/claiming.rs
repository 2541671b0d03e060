//! Which host a machine gets, and when.

use super::*;

#[test]
fn a_claim_tells_the_agent_all_that_it_needs_after_the_finalizer_is_stored() {
    let mut site = Site::with(&["h1"], json!({}));
    let pass = site.web();
    let finalizers = &pass.writes[0].body["metadata"]["finalizers"];
    assert_eq!(finalizers[0], "byomachine.infrastructure.cluster.x-k8s.io");

    let (host, machine) = (site.get("ByoHost", "h1"), site.get("ByoMachine", "web"));
    assert_eq!(
        host["metadata"]["labels"],
        json!({CLUSTER: "demo", MACHINE: "default.web"})
    );
    let annotations = json!({
        "byoh.infrastructure.cluster.x-k8s.io/endpointip": "192.0.2.10",
        "byoh.infrastructure.cluster.x-k8s.io/bundle-registry": "example.com/lookup",
        VERSION: "v1.34.3",
        MACHINE_MARK: machine["metadata"]["annotations"]["capwasm.cluster.x-k8s.io/mark"],
        NEEDS_RESET: "",
    });
    assert_eq!(host["metadata"]["annotations"], annotations);
    let secret = json!({"kind": "Secret", "namespace": "default", "name": "boot"});
    assert_eq!(host["spec"], json!({"bootstrapSecret": secret}));
    let reference = json!({
        "apiVersion": INFRASTRUCTURE, "kind": "ByoMachine",
        "namespace": "default", "name": "web", "uid": machine["metadata"]["uid"],
    });
    assert_eq!(host["status"]["machineRef"], reference);
    assert_eq!(machine["status"]["hostinfo"], host["status"]["hostinfo"]);
    assert_eq!(site.condition()["reason"], AWAITING);
    assert_eq!(
        events(&pass)[..2],
        [
            "ByoMachine ByoHostAttachSucceeded",
            "ByoHost ByoHostAttachSucceeded"
        ]
    );
}

#[test]
fn nothing_is_claimed_before_the_infrastructure_and_the_bootstrap_data() {
    let mut site = Site::with(&["h1"], with_installer());
    let provisioned =
        |is: bool| json!({"status": {"initialization": {"infrastructureProvisioned": is}}});
    site.patch("Cluster", "demo", provisioned(false));
    site.patch("Machine", "web", json!({"spec": {"bootstrap": null}}));
    for reason in [
        "WaitingForClusterInfrastructure",
        "WaitingForBootstrapDataSecret",
    ] {
        assert_waits_without_timer(&site.web(), reason);
        let condition = site.condition();
        assert_eq!(
            [&condition["reason"], &condition["severity"]],
            [reason, "Info"]
        );
        assert!(!site.get(CONFIG, "web").is_null());
        site.patch("Cluster", "demo", provisioned(true));
    }
    assert_eq!(site.claimed(), NONE);
}

#[test]
fn a_machine_waits_quietly_for_its_byo_cluster() {
    let mut site = Site::with(&["h1"], json!({}));
    site.delete("ByoCluster", "ground");
    let pass = site.web();
    assert_waits_without_timer(&pass, "WaitingForClusterInfrastructure");
    assert_eq!((site.claimed().len(), pass.events.len()), (0, 0));
    assert_eq!(pass.message(), "ByoCluster ground does not exist");
    site.add(INFRASTRUCTURE, "ByoCluster", "ground", json!({}));
    assert!(site.host.wakes(&pass));
    site.assert_provisions_on("h1");
}

#[test]
fn missing_or_invalid_input_is_named_and_claims_nothing() {
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "Near"}]});
    for (kind, name, spec, reason, naming) in [
        (
            "Machine",
            "web",
            json!({"version": null}),
            "InvalidSpec",
            "spec.version",
        ),
        (
            "Cluster",
            "demo",
            json!({"infrastructureRef": null}),
            "InvalidSpec",
            "infrastructureRef",
        ),
        (
            "Cluster",
            "demo",
            json!({"infrastructureRef": {"kind": "OtherCluster"}}),
            "InvalidSpec",
            "no ByoCluster",
        ),
        (
            "ByoMachine",
            "web",
            json!({"selector": selector}),
            "InvalidSelector",
            "Near",
        ),
        (
            "ByoMachine",
            "web",
            json!({"providerID": "aws://i"}),
            "InvalidSpec",
            "aws://i",
        ),
    ] {
        let mut site = Site::with(&["h1"], json!({}));
        let valid = site.get(kind, name)["spec"].take();
        site.patch(kind, name, json!({"spec": spec}));
        let failed = site.web();
        assert_fails(&failed, reason, naming);
        assert_eq!(site.claimed(), NONE);

        site.patch(kind, name, json!({"spec": null}));
        site.patch(kind, name, json!({"spec": valid}));
        assert!(site.host.wakes(&failed), "{naming}");
        site.assert_provisions_on("h1");
    }
}

#[test]
fn only_a_host_that_matches_the_selector_is_taken() {
    let selector = json!({
        "matchLabels": {"rack": "7"},
        "matchExpressions": [{"key": "spare", "operator": "DoesNotExist"}],
    });
    let mut site = Site::with(&["h0", "h1", "h2"], json!({"selector": selector}));
    site.patch(
        "ByoHost",
        "h0",
        labelled(json!({"rack": "7", "spare": "yes"})),
    );
    let waiting = site.web();
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");

    site.patch("ByoHost", "h2", labelled(json!({"rack": "7"})));
    assert!(site.host.wakes(&waiting));
    site.assert_provisions_on("h2");
    assert_eq!(site.claimed(), ["h2"]);
}

#[test]
fn a_host_that_is_taken_paused_or_leaving_is_passed_over() {
    let deleting =
        json!({"metadata": {"finalizers": ["f"], "deletionTimestamp": "2026-01-01T00:00:00Z"}});
    let taken = labelled(json!({CLUSTER: "other"}));
    for state in [taken, annotated(PAUSED), annotated(UNREGISTERING), deleting] {
        let mut site = Site::with(&["h1"], json!({}));
        site.patch("ByoHost", "h1", state);
        let pass = site.web();
        assert_waits_without_timer(&pass, "BYOHostsUnavailable");
        assert_eq!(events(&pass), ["ByoMachine ByoHostSelectionFailed"]);
        assert_eq!(pass.events[0].type_, EventType::Warning);
        assert_eq!(site.condition()["reason"], "BYOHostsUnavailable");
        assert_eq!(site.condition()["severity"], "Info");
        assert_eq!(site.claimed(), NONE);
    }
}

#[test]
fn the_loser_of_a_race_picks_again() {
    let mut site = Site::with(&["h1", "h2"], json!({}));
    site.interfere(
        "h1",
        labelled(json!({CLUSTER: "demo", MACHINE: "default.rival"})),
    );
    site.web();
    assert_eq!(site.claimed(), ["h2"]);
    assert!(site.get("ByoHost", "h1")["spec"].is_null());
}

#[test]
fn an_agents_write_during_a_claim_survives_and_costs_no_host() {
    let mut site = Site::with(&["h1", "h2"], json!({}));
    let conditions = json!([{"type": "K8sNodeBootstrapSucceeded", "status": "False"}]);
    let report =
        json!({"spec": {"uninstallationScript": "undo"}, "status": {"conditions": conditions}});
    site.interfere("h1", report);
    site.web();
    assert_eq!(site.claimed(), ["h1"]);
    let host = site.get("ByoHost", "h1");
    assert_eq!(host["spec"]["uninstallationScript"], "undo");
    assert_eq!(host["status"]["conditions"], conditions);
}

#[test]
fn a_claim_whose_reply_is_lost_is_completed_and_not_repeated() {
    let mut site = Site::with(&["h1", "h2"], json!({}));
    site.host
        .management()
        .fail_next(Verb::Patch, "ByoHost", Fault::ReplyLost);
    assert_fails(&site.web(), "UnknownOutcome", "default/h1");
    site.web();
    assert_eq!(site.claimed(), ["h1"]);
    assert_eq!(
        site.get("ByoHost", "h1")["status"]["machineRef"]["name"],
        "web"
    );
    assert_eq!(site.condition()["reason"], AWAITING);
}

#[test]
fn concurrent_passes_start_at_different_hosts() {
    for (lane, expected) in [(0, "h1"), (2, "h3"), (4, "h2")] {
        let mut site = Site::with(&["h1", "h2", "h3"], json!({}));
        site.host.set_lane(lane);
        site.web();
        assert_eq!(site.claimed(), [expected]);
    }
}

#[test]
fn a_waiting_machine_is_woken_by_a_freed_host_and_by_no_other_change() {
    let mut site = Site::with(&["h1"], json!({}));
    site.add_machine("first", json!({}));
    site.pass("ByoMachine", "first");
    let waiting = site.web();

    site.delete("ByoMachine", "first");
    site.pass("ByoMachine", "first");
    assert!(!site.host.wakes(&waiting));
    site.report("h1", INSTALLED, ABSENT);
    site.patch("ByoHost", "h1", cleaned_up());
    assert!(!site.host.wakes(&waiting));
    site.pass("ByoHost", "h1");
    assert!(site.host.wakes(&waiting));
    site.web();
    assert_eq!(
        site.get("ByoHost", "h1")["status"]["machineRef"]["name"],
        "web"
    );
}

#[test]
fn twice_as_many_machines_as_hosts_take_one_each_at_a_fixed_cost() {
    let mut site = Site::new(json!({}));
    (0..100).for_each(|n| site.add_host(&format!("h{n}")));
    let mut claims = 0;
    for n in 0..200 {
        let name = format!("m{n}");
        site.add_machine(&name, json!({}));
        site.host.set_lane(n % 10);
        let pass = site.pass("ByoMachine", &name);
        assert!(pass.reads() <= 12, "{}", pass.reads());
        claims += pass.writes.iter().filter(|w| w.kind == "ByoHost").count();
    }
    let holder =
        |n| site.get("ByoHost", &format!("h{n}"))["status"]["machineRef"]["name"].to_string();
    let holders: std::collections::BTreeSet<_> = (0..100).map(holder).collect();
    assert_eq!((holders.len(), claims), (100, 200));
}

#[test]
fn a_host_that_a_machines_provider_id_names_is_not_claimed_until_that_machine_is_gone() {
    let mut site = Site::with(&["h1"], json!({}));
    site.report("h1", INSTALLED, ABSENT);
    site.add_machine("moved", json!({"providerID": "byoh://h1/abc123"}));
    site.pass("ByoMachine", "moved");
    let waiting = site.web();
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");

    site.delete("ByoMachine", "moved");
    site.pass("ByoMachine", "moved");
    assert!(site.host.wakes(&waiting));
    site.web();
    assert_eq!(site.claimed(), ["h1"]);
}

#[test]
fn a_host_that_registers_anew_is_withheld_before_its_machine_has_noticed() {
    let mut site = Site::provisioned();
    for name in ["h1", "h2"] {
        site.delete("ByoHost", name);
    }
    site.add_host("h1");
    site.add_machine("next", json!({}));
    let waiting = site.pass("ByoMachine", "next");
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");
    assert!(waiting.message().contains("ByoHost default/h1 is not free"));
    site.pass("ByoHost", "h1");
    assert!(site.annotation("h1", NEEDS_RESET).is_string());
}

#[test]
fn a_manifest_that_is_applied_again_without_its_provider_id_withholds_no_host() {
    let exported = Site::provisioned().get("ByoMachine", "web")["metadata"].take();
    let mut site = Site::with(&["h1"], json!({}));
    let annotations = &exported["annotations"];
    let host_namespace = "byoh.capwasm.cluster.x-k8s.io/host-namespace";
    let annotations = json!({host_namespace: annotations[host_namespace]});
    let metadata = json!({"labels": exported["labels"], "annotations": annotations});
    site.patch("ByoMachine", "web", json!({"metadata": metadata}));
    site.pass("ByoHost", "h1");
    site.web();
    assert_eq!(site.claimed(), ["h1"]);
    let labels = &site.get("ByoMachine", "web")["metadata"]["labels"];
    assert_eq!(*labels, json!({CLUSTER: "demo"}));
}

#[test]
fn a_running_machine_withholds_no_namesake_of_its_host() {
    let mut site = Site::new(json!({"crossNamespace": true}));
    site.add_host("h1");
    site.add_machine("web", json!({}));
    site.web();
    site.report("h1", BOOTSTRAPPED, TRUE);
    site.add_node("h1", None);
    assert_eq!(site.web().outcome, Outcome::Done);

    site.add_host("other/h1");
    site.add_machine("next", json!({}));
    site.pass("ByoMachine", "next");
    let host = site.get("ByoHost", "other/h1");
    assert_eq!(host["status"]["machineRef"]["name"], "next");
}

#[test]
fn a_claim_forgets_the_scripts_of_the_hosts_last_machine() {
    let mut site = Site::with(&["h1"], with_installer());
    site.patch(
        "ByoHost",
        "h1",
        json!({"spec": {"installationSecret": {"name": "old"}}}),
    );
    site.web();
    assert_eq!(site.claimed(), ["h1"]);
    assert!(site.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
}

#[test]
fn a_stray_label_does_not_keep_a_machine_from_a_free_host() {
    let mut site = Site::with(&["h1", "h2"], json!({}));
    site.patch("ByoHost", "h1", labelled(json!({MACHINE: "default.web"})));
    site.web();
    assert_eq!(
        site.get("ByoHost", "h2")["status"]["machineRef"]["name"],
        "web"
    );
}
