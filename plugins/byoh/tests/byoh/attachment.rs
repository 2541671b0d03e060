//! Keeping, pausing and releasing a host.

use super::*;

/// Makes the first write of a second claim for `web`, as the original provider can by mistake.
fn claim_without_mark(fixture: &mut Fixture, host: &str) {
    let mut claim = labelled(json!({MACHINE: "default.web"}));
    claim["spec"] = json!({"bootstrapSecret": {"namespace": "default", "name": "boot"}});
    fixture.patch("ByoHost", host, claim);
}

#[test]
fn an_erased_machine_ref_wakes_the_machine_and_is_restored() {
    let mut fixture = Fixture::provisioned();
    let settled = fixture.reconcile_web();
    let before = fixture.get("ByoHost", "h1");
    fixture.patch("ByoHost", "h1", json!({"status": {"machineRef": null}}));
    assert!(fixture.host.wakes(&settled));
    fixture.reconcile_web();
    let after = fixture.get("ByoHost", "h1");
    assert_eq!(
        after["status"]["machineRef"],
        before["status"]["machineRef"]
    );
    // An agent that saw no reference must not get to turn this condition false.
    let joined = fixture.host_condition("h1", BOOTSTRAPPED);
    assert!(joined["status"] == TRUE && joined != before["status"]["conditions"][0]);
}

#[test]
fn a_settled_machine_writes_nothing() {
    let mut fixture = Fixture::provisioned();
    let pass = fixture.reconcile_web();
    assert_eq!((pass.writes.len(), pass.events.len()), (0, 0));
}

#[test]
fn a_pause_reaches_the_host_and_resuming_restores_the_reason_that_installers_wait_for() {
    let mut fixture = Fixture::attached(with_installer());
    fixture.set_paused(true);
    fixture.reconcile_web();
    assert_eq!(fixture.annotation("h1", PAUSED), "");
    assert_eq!(fixture.host_ready()["reason"], "ClusterOrResourcePaused");

    fixture.set_paused(false);
    fixture.reconcile_web();
    assert!(fixture.annotation("h1", PAUSED).is_null());
    assert_eq!(fixture.host_ready()["reason"], AWAITING_SCRIPTS);
}

#[test]
fn a_machine_deleted_while_paused_is_released_only_afterwards_and_unpauses_its_host() {
    let mut fixture = Fixture::provisioned();
    fixture.set_paused(true);
    fixture.delete("ByoMachine", "web");
    fixture.reconcile_web();
    assert!(fixture.annotation("h1", UNREGISTERING).is_null());

    fixture.set_paused(false);
    fixture.reconcile_web();
    assert_eq!(fixture.annotation("h1", UNREGISTERING), "");
    assert!(fixture.annotation("h1", PAUSED).is_null());
}

#[test]
fn of_several_hosts_the_recorded_one_is_used() {
    let mut fixture = Fixture::attached(json!({}));
    fixture.add_host("h0");
    claim_without_mark(&mut fixture, "h0");
    let pass = fixture.reconcile_web();
    assert!(pass.message().contains("ByoHost h1"), "{}", pass.message());
    assert!(pass.logs[0].1.contains("default/h0, default/h1"));
}

#[test]
fn deletion_releases_every_claimed_host_though_all_owners_have_gone() {
    let mut fixture = Fixture::provisioned();
    fixture.add_host("second");
    claim_without_mark(&mut fixture, "second");
    for (kind, name) in [
        ("Machine", "web"),
        ("Cluster", "demo"),
        ("ByoCluster", "infra"),
        ("ByoMachine", "web"),
    ] {
        fixture.delete(kind, name);
    }
    let pass = fixture.reconcile_web();
    assert!(fixture.get("ByoMachine", "web").is_null());
    let annotations = ["h1", "second", "h2"].map(|host| fixture.annotation(host, UNREGISTERING));
    assert_eq!(json!(annotations), json!(["", "", null]));
    let both = [
        "ByoMachine ByoHostReleaseSucceeded",
        "ByoHost ByoHostReleaseSucceeded",
    ];
    assert_eq!(events(&pass), both.repeat(2));
}

#[test]
fn a_second_host_in_another_namespace_is_released_too_whichever_owner_has_gone() {
    for (kind, name) in [
        ("Machine", "web"),
        ("Cluster", "demo"),
        ("ByoCluster", "infra"),
    ] {
        let mut fixture = Fixture::provisioned();
        fixture.add_host("pool/second");
        claim_without_mark(&mut fixture, "pool/second");
        let machine_ref = fixture.get("ByoHost", "h1")["status"]["machineRef"].take();
        fixture.patch(
            "ByoHost",
            "pool/second",
            json!({"status": {"machineRef": machine_ref}}),
        );
        fixture.reconcile_web();
        assert_eq!(fixture.host_ready()["status"], TRUE);

        fixture.delete(kind, name);
        fixture.delete("ByoMachine", "web");
        fixture.reconcile_web();
        assert!(fixture.get("ByoMachine", "web").is_null(), "{kind}");
        for host in ["h1", "pool/second"] {
            assert_eq!(fixture.annotation(host, UNREGISTERING), "", "{kind} {host}");
        }
    }
}

#[test]
fn a_recreated_machine_waits_for_the_reset_of_the_host_that_it_had_before() {
    let mut fixture = Fixture::provisioned();
    fixture.delete("ByoHost", "h2");
    fixture.delete("ByoMachine", "web");
    fixture.reconcile_web();
    let released = fixture.get("ByoHost", "h1");

    fixture.add_machine("web", json!({}));
    let waiting = fixture.reconcile_web();
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");
    assert_eq!(fixture.get("ByoHost", "h1"), released);

    fixture.report("h1", INSTALLED, NODE_ABSENT);
    fixture.report("h1", BOOTSTRAPPED, NODE_ABSENT);
    fixture.patch("ByoHost", "h1", cleaned_up());
    fixture.pass("ByoHost", "h1");
    assert!(fixture.host.wakes(&waiting));
    fixture.assert_provisions_on("h1");
    assert_eq!(
        fixture.get("ByoHost", "h1")["status"]["machineRef"]["uid"],
        fixture.get("ByoMachine", "web")["metadata"]["uid"]
    );
}

#[test]
fn a_machine_whose_bootstrap_fails_keeps_its_host_and_takes_no_other() {
    let mut fixture = Fixture::attached(with_installer());
    fixture.pass(CONFIG, "web");
    fixture.reconcile_web();
    fixture.report("h1", BOOTSTRAPPED, "CloudInitExecutionFailed");
    fixture.reconcile_web();
    fixture.assert_unprovisioned();
    assert_eq!(fixture.claimed(), ["h1"]);
}

#[test]
fn a_failed_release_keeps_the_finalizer() {
    let mut fixture = Fixture::provisioned();
    fixture.delete("ByoMachine", "web");
    fixture
        .host
        .management()
        .fail_next(Verb::Patch, "ByoHost", Fault::Unreachable);
    assert_fails(
        &fixture.reconcile_web(),
        "Unreachable",
        "cannot release ByoHost default/h1",
    );
    assert!(!fixture.get("ByoMachine", "web").is_null());
}

#[test]
fn a_host_that_has_just_changed_hands_is_not_released() {
    let mut fixture = Fixture::provisioned();
    fixture.delete("ByoMachine", "web");
    fixture.patch_before_next_write("h1", labelled(json!({MACHINE: "default.rival"})));
    assert_eq!(events(&fixture.reconcile_web()), NONE);
    assert!(fixture.annotation("h1", UNREGISTERING).is_null());
}

#[test]
fn long_names_that_differ_only_at_the_end_keep_their_own_hosts() {
    let mut fixture = Fixture::with(&["h1", "h2"], json!({}));
    let names = ["a", "b"].map(|end| format!("{}{end}", "x".repeat(70)));
    for name in &names {
        fixture.add_machine(name, json!({}));
        fixture.pass("ByoMachine", name);
    }
    let hosts = ["h1", "h2"].map(|name| fixture.get("ByoHost", name));
    for (host, name) in hosts.iter().zip(&names) {
        assert_eq!(host["status"]["machineRef"]["name"], *name);
    }
    let labels = hosts
        .each_ref()
        .map(|host| &host["metadata"]["labels"][MACHINE]);
    assert_ne!(labels[0], labels[1]);
    assert_eq!(labels[1].as_str().unwrap().len(), 63);

    fixture.delete("ByoMachine", &names[1]);
    fixture.pass("ByoMachine", &names[1]);
    let annotations = ["h1", "h2"].map(|host| fixture.annotation(host, UNREGISTERING));
    assert_eq!(json!(annotations), json!([null, ""]));
    assert_eq!(fixture.get("ByoHost", "h1"), hosts[0]);
}

#[test]
fn a_long_name_as_platform9s_manager_shortens_it_keeps_its_host_until_the_release() {
    let name = "x".repeat(70);
    let label = format!("default.{}-a011a1a1", "x".repeat(46));
    for has_machine_ref in [true, false] {
        let mut fixture = Fixture::new(json!({}));
        fixture.add_host("h1");
        fixture.add_host("h2");
        fixture.add_machine(&name, json!({}));
        let uid = &fixture.get("ByoMachine", &name)["metadata"]["uid"];
        let reference = json!({"namespace": "default", "name": name, "uid": uid});
        let claim = json!({
            "metadata": {"labels": {CLUSTER: "demo", MACHINE: label}},
            "spec": {"bootstrapSecret": {"namespace": "default", "name": "boot"}},
            "status": {"machineRef": has_machine_ref.then_some(reference)},
        });
        fixture.patch("ByoHost", "h2", claim);
        let free = fixture.get("ByoHost", "h1");

        assert_eq!(
            fixture.pass("ByoMachine", &name).reason(),
            Some("WaitingForNode")
        );
        fixture.delete("ByoMachine", &name);
        fixture.pass("ByoMachine", &name);
        assert_eq!(fixture.annotation("h2", UNREGISTERING), "");
        assert_eq!(fixture.get("ByoHost", "h1"), free);
    }
}

#[test]
fn a_moved_machine_without_its_host_stays_provisioned_and_claims_nothing() {
    let mut fixture = Fixture::with(&["h2"], json!({"providerID": "byoh://h1/abc123"}));
    assert_eq!(fixture.reconcile_web().outcome, Outcome::Done);
    let machine = fixture.get("ByoMachine", "web");
    assert_eq!(machine["spec"]["providerID"], "byoh://h1/abc123");
    assert_eq!(machine["status"]["ready"], true);
    assert_eq!(fixture.host_ready()["reason"], "ByoHostNotFound");
    assert_eq!(fixture.claimed(), NONE);
}

#[test]
fn a_wait_that_ready_already_shows_is_not_announced_again() {
    let mut without_node = Fixture::provisioned();
    without_node.host.workload().delete("Node", "h1");
    for mut fixture in [Fixture::with(&[], json!({})), without_node] {
        let first = fixture.reconcile_web();
        assert_ne!(events(&first), NONE);
        let ready = json!({"type": "Ready", "status": "False", "message": first.message()});
        let conditions = json!([fixture.host_ready(), ready]);
        fixture.patch(
            "ByoMachine",
            "web",
            json!({"status": {"conditions": conditions}}),
        );
        let second = fixture.reconcile_web();
        assert_eq!((second.writes.len(), second.events.len()), (0, 0));
    }
}
