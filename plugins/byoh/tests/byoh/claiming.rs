//! Which host a machine gets, and when.

use super::*;

#[test]
fn a_claim_tells_the_agent_all_that_it_needs_after_the_finalizer_is_stored() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    let pass = fixture.reconcile_web();
    let finalizers = &pass.writes[0].body["metadata"]["finalizers"];
    assert_eq!(finalizers[0], "byomachine.infrastructure.cluster.x-k8s.io");

    let host = fixture.get("ByoHost", "h1");
    let machine = fixture.get("ByoMachine", "web");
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
    assert_eq!(fixture.host_ready()["reason"], AWAITING_SCRIPTS);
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
    let mut fixture = Fixture::with(&["h1"], with_installer());
    let provisioned =
        |is: bool| json!({"status": {"initialization": {"infrastructureProvisioned": is}}});
    fixture.patch("Cluster", "demo", provisioned(false));
    fixture.patch("Machine", "web", json!({"spec": {"bootstrap": null}}));
    for reason in [
        "WaitingForClusterInfrastructure",
        "WaitingForBootstrapDataSecret",
    ] {
        assert_waits_without_timer(&fixture.reconcile_web(), reason);
        let condition = fixture.host_ready();
        assert_eq!(
            [&condition["reason"], &condition["severity"]],
            [reason, "Info"]
        );
        assert!(!fixture.get(CONFIG, "web").is_null());
        fixture.patch("Cluster", "demo", provisioned(true));
    }
    assert_eq!(fixture.claimed(), NONE);
}

#[test]
fn a_machine_waits_quietly_for_its_byo_cluster() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    fixture.delete("ByoCluster", "infra");
    let pass = fixture.reconcile_web();
    assert_waits_without_timer(&pass, "WaitingForClusterInfrastructure");
    assert_eq!((fixture.claimed().len(), pass.events.len()), (0, 0));
    assert_eq!(pass.message(), "ByoCluster infra does not exist");
    fixture.add(INFRASTRUCTURE, "ByoCluster", "infra", json!({}));
    assert!(fixture.host.wakes(&pass));
    fixture.assert_provisions_on("h1");
}

#[test]
fn missing_or_invalid_input_is_named_and_claims_nothing() {
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "Near"}]});
    for (kind, name, spec, reason, words) in [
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
        let mut fixture = Fixture::with(&["h1"], json!({}));
        let valid = fixture.get(kind, name)["spec"].take();
        fixture.patch(kind, name, json!({"spec": spec}));
        let failed = fixture.reconcile_web();
        assert_fails(&failed, reason, words);
        assert_eq!(fixture.claimed(), NONE);

        fixture.patch(kind, name, json!({"spec": null}));
        fixture.patch(kind, name, json!({"spec": valid}));
        assert!(fixture.host.wakes(&failed), "{words}");
        fixture.assert_provisions_on("h1");
    }
}

#[test]
fn only_a_host_that_matches_the_selector_is_taken() {
    let selector = json!({
        "matchLabels": {"rack": "7"},
        "matchExpressions": [{"key": "spare", "operator": "DoesNotExist"}],
    });
    let mut fixture = Fixture::with(&["h0", "h1", "h2"], json!({"selector": selector}));
    fixture.patch(
        "ByoHost",
        "h0",
        labelled(json!({"rack": "7", "spare": "yes"})),
    );
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");

    fixture.patch("ByoHost", "h2", labelled(json!({"rack": "7"})));
    assert!(fixture.host.wakes(&waiting));
    fixture.assert_provisions_on("h2");
    assert_eq!(fixture.claimed(), ["h2"]);
}

#[test]
fn a_host_that_is_taken_paused_released_or_deleting_is_skipped() {
    let deleting =
        json!({"metadata": {"finalizers": ["f"], "deletionTimestamp": "2026-01-01T00:00:00Z"}});
    let taken = labelled(json!({CLUSTER: "other"}));
    for state in [taken, annotated(PAUSED), annotated(UNREGISTERING), deleting] {
        let mut fixture = Fixture::with(&["h1"], json!({}));
        fixture.patch("ByoHost", "h1", state);
        let pass = fixture.reconcile_web();
        assert_waits_without_timer(&pass, "BYOHostsUnavailable");
        assert_eq!(events(&pass), ["ByoMachine ByoHostSelectionFailed"]);
        assert_eq!(pass.events[0].type_, EventType::Warning);
        assert_eq!(fixture.host_ready()["reason"], "BYOHostsUnavailable");
        assert_eq!(fixture.host_ready()["severity"], "Info");
        assert_eq!(fixture.claimed(), NONE);
    }
}

#[test]
fn the_loser_of_a_race_picks_again() {
    let mut fixture = Fixture::with(&["h1", "h2"], json!({}));
    fixture.patch_before_next_write(
        "h1",
        labelled(json!({CLUSTER: "demo", MACHINE: "default.rival"})),
    );
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h2"]);
    assert!(fixture.get("ByoHost", "h1")["spec"].is_null());
}

#[test]
fn an_agents_write_during_a_claim_survives_and_costs_no_host() {
    let mut fixture = Fixture::with(&["h1", "h2"], json!({}));
    let conditions = json!([{"type": "K8sNodeBootstrapSucceeded", "status": "False"}]);
    let report =
        json!({"spec": {"uninstallationScript": "undo"}, "status": {"conditions": conditions}});
    fixture.patch_before_next_write("h1", report);
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h1"]);
    let host = fixture.get("ByoHost", "h1");
    assert_eq!(host["spec"]["uninstallationScript"], "undo");
    assert_eq!(host["status"]["conditions"], conditions);
}

#[test]
fn a_claim_whose_reply_is_lost_is_completed_and_not_repeated() {
    let mut fixture = Fixture::with(&["h1", "h2"], json!({}));
    fixture
        .host
        .management()
        .fail_next(Verb::Patch, "ByoHost", Fault::ReplyLost);
    assert_fails(&fixture.reconcile_web(), "UnknownOutcome", "default/h1");
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h1"]);
    assert_eq!(
        fixture.get("ByoHost", "h1")["status"]["machineRef"]["name"],
        "web"
    );
    assert_eq!(fixture.host_ready()["reason"], AWAITING_SCRIPTS);
}

#[test]
fn concurrent_passes_start_at_different_hosts() {
    for (lane, expected) in [(0, "h1"), (2, "h3"), (4, "h2")] {
        let mut fixture = Fixture::with(&["h1", "h2", "h3"], json!({}));
        fixture.host.set_lane(lane);
        fixture.reconcile_web();
        assert_eq!(fixture.claimed(), [expected]);
    }
}

#[test]
fn a_waiting_machine_is_woken_by_a_freed_host_and_by_no_other_change() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    fixture.add_machine("first", json!({}));
    fixture.pass("ByoMachine", "first");
    let waiting = fixture.reconcile_web();

    fixture.delete("ByoMachine", "first");
    fixture.pass("ByoMachine", "first");
    assert!(!fixture.host.wakes(&waiting));
    fixture.report("h1", INSTALLED, NODE_ABSENT);
    fixture.patch("ByoHost", "h1", cleaned_up());
    assert!(!fixture.host.wakes(&waiting));
    fixture.pass("ByoHost", "h1");
    assert!(fixture.host.wakes(&waiting));
    fixture.reconcile_web();
    assert_eq!(
        fixture.get("ByoHost", "h1")["status"]["machineRef"]["name"],
        "web"
    );
}

#[test]
fn twice_as_many_machines_as_hosts_take_one_each_at_a_fixed_cost() {
    let mut fixture = Fixture::new(json!({}));
    (0..100).for_each(|n| fixture.add_host(&format!("h{n}")));
    let mut claims = 0;
    for n in 0..200 {
        let name = format!("m{n}");
        fixture.add_machine(&name, json!({}));
        fixture.host.set_lane(n % 10);
        let pass = fixture.pass("ByoMachine", &name);
        assert!(pass.reads() <= 12, "{}", pass.reads());
        claims += pass.writes.iter().filter(|w| w.kind == "ByoHost").count();
    }
    let holder =
        |n| fixture.get("ByoHost", &format!("h{n}"))["status"]["machineRef"]["name"].to_string();
    let holders: std::collections::BTreeSet<_> = (0..100).map(holder).collect();
    assert_eq!((holders.len(), claims), (100, 200));
}

#[test]
fn a_host_that_a_machines_provider_id_names_is_not_claimed_until_that_machine_is_gone() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    fixture.report("h1", INSTALLED, NODE_ABSENT);
    fixture.add_machine("moved", json!({"providerID": "byoh://h1/abc123"}));
    fixture.pass("ByoMachine", "moved");
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");

    fixture.delete("ByoMachine", "moved");
    fixture.pass("ByoMachine", "moved");
    assert!(fixture.host.wakes(&waiting));
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h1"]);
}

#[test]
fn a_host_that_registers_again_is_withheld_before_its_machine_has_noticed() {
    let mut fixture = Fixture::provisioned();
    for name in ["h1", "h2"] {
        fixture.delete("ByoHost", name);
    }
    fixture.add_host("h1");
    fixture.add_machine("next", json!({}));
    let waiting = fixture.pass("ByoMachine", "next");
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");
    assert!(waiting.message().contains("ByoHost default/h1 is not free"));
    fixture.pass("ByoHost", "h1");
    assert!(fixture.annotation("h1", NEEDS_RESET).is_string());
}

#[test]
fn a_manifest_that_is_applied_again_without_its_provider_id_withholds_no_host() {
    let exported = Fixture::provisioned().get("ByoMachine", "web")["metadata"].take();
    let mut fixture = Fixture::with(&["h1"], json!({}));
    let annotations = &exported["annotations"];
    let host_namespace = "byoh.capwasm.cluster.x-k8s.io/host-namespace";
    let annotations = json!({host_namespace: annotations[host_namespace]});
    let metadata = json!({"labels": exported["labels"], "annotations": annotations});
    fixture.patch("ByoMachine", "web", json!({"metadata": metadata}));
    fixture.pass("ByoHost", "h1");
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h1"]);
    let labels = &fixture.get("ByoMachine", "web")["metadata"]["labels"];
    assert_eq!(*labels, json!({CLUSTER: "demo"}));
}

#[test]
fn a_running_machine_withholds_no_host_of_the_same_name_in_another_namespace() {
    let mut fixture = Fixture::new(json!({"crossNamespace": true}));
    fixture.add_host("h1");
    fixture.add_machine("web", json!({}));
    fixture.reconcile_web();
    fixture.report("h1", BOOTSTRAPPED, TRUE);
    fixture.add_node("h1", None);
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);

    fixture.add_host("other/h1");
    fixture.add_machine("next", json!({}));
    fixture.pass("ByoMachine", "next");
    let host = fixture.get("ByoHost", "other/h1");
    assert_eq!(host["status"]["machineRef"]["name"], "next");
}

#[test]
fn a_claim_forgets_the_scripts_of_the_hosts_last_machine() {
    let mut fixture = Fixture::with(&["h1"], with_installer());
    fixture.patch(
        "ByoHost",
        "h1",
        json!({"spec": {"installationSecret": {"name": "old"}}}),
    );
    fixture.reconcile_web();
    assert_eq!(fixture.claimed(), ["h1"]);
    assert!(fixture.get("ByoHost", "h1")["spec"]["installationSecret"].is_null());
}

#[test]
fn a_stray_label_does_not_keep_a_machine_from_a_free_host() {
    let mut fixture = Fixture::with(&["h1", "h2"], json!({}));
    fixture.patch("ByoHost", "h1", labelled(json!({MACHINE: "default.web"})));
    fixture.reconcile_web();
    assert_eq!(
        fixture.get("ByoHost", "h2")["status"]["machineRef"]["name"],
        "web"
    );
}
