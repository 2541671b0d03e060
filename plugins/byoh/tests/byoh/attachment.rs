//! Keeping, pausing and releasing a host.

use super::*;

/// The first write of a second claim for `web`, as the original provider can make one.
fn claim_without_mark(site: &mut Site, host: &str) {
    let mut claim = labelled(json!({MACHINE: "default.web"}));
    claim["spec"] = json!({"bootstrapSecret": {"namespace": "default", "name": "boot"}});
    site.patch("ByoHost", host, claim);
}

#[test]
fn an_erased_machine_ref_wakes_the_machine_and_is_restored() {
    let mut site = Site::provisioned();
    let (settled, before) = (site.web(), site.get("ByoHost", "h1"));
    site.patch("ByoHost", "h1", json!({"status": {"machineRef": null}}));
    assert!(site.host.wakes(&settled));
    site.web();
    let after = site.get("ByoHost", "h1");
    assert_eq!(
        after["status"]["machineRef"],
        before["status"]["machineRef"]
    );
    // An agent that saw no reference must not get to turn this condition false.
    let joined = site.host_condition("h1", BOOTSTRAPPED);
    assert!(joined["status"] == TRUE && joined != before["status"]["conditions"][0]);
}

#[test]
fn a_settled_machine_writes_nothing_and_sleeps_through_its_agents_network_reports() {
    let mut site = Site::provisioned();
    let pass = site.web();
    assert_eq!((pass.writes.len(), pass.events.len()), (0, 0));
    let network = json!([{"networkInterfaceName": "eth1"}]);
    site.patch("ByoHost", "h1", json!({"status": {"network": network}}));
    assert!(!site.host.wakes(&pass));
}

#[test]
fn a_pause_reaches_the_host_and_its_end_brings_back_the_installers_cue() {
    let mut site = Site::attached(with_installer());
    site.set_paused(true);
    site.web();
    assert_eq!(site.annotation("h1", PAUSED), "");
    assert_eq!(site.condition()["reason"], "ClusterOrResourcePaused");

    site.set_paused(false);
    site.web();
    assert!(site.annotation("h1", PAUSED).is_null());
    assert_eq!(site.condition()["reason"], AWAITING);
}

#[test]
fn a_machine_deleted_while_paused_is_released_only_afterwards_and_unpauses_its_host() {
    let mut site = Site::provisioned();
    site.set_paused(true);
    site.delete("ByoMachine", "web");
    site.web();
    assert!(site.annotation("h1", UNREGISTERING).is_null());

    site.set_paused(false);
    site.web();
    assert_eq!(site.annotation("h1", UNREGISTERING), "");
    assert!(site.annotation("h1", PAUSED).is_null());
}

#[test]
fn of_several_hosts_the_recorded_one_is_used() {
    let mut site = Site::attached(json!({}));
    site.add_host("h0");
    claim_without_mark(&mut site, "h0");
    let pass = site.web();
    assert!(pass.message().contains("ByoHost h1"), "{}", pass.message());
    assert!(pass.logs[0].1.contains("default/h0, default/h1"));
}

#[test]
fn deletion_releases_every_claimed_host_though_all_owners_have_gone() {
    let mut site = Site::provisioned();
    site.add_host("twin");
    claim_without_mark(&mut site, "twin");
    for (kind, name) in [
        ("Machine", "web"),
        ("Cluster", "demo"),
        ("ByoCluster", "ground"),
        ("ByoMachine", "web"),
    ] {
        site.delete(kind, name);
    }
    let pass = site.web();
    assert!(site.get("ByoMachine", "web").is_null());
    let marks = ["h1", "twin", "h2"].map(|host| site.annotation(host, UNREGISTERING));
    assert_eq!(json!(marks), json!(["", "", null]));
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
        ("ByoCluster", "ground"),
    ] {
        let mut site = Site::provisioned();
        site.add_host("pool/second");
        claim_without_mark(&mut site, "pool/second");
        let machine_ref = site.get("ByoHost", "h1")["status"]["machineRef"].take();
        site.patch(
            "ByoHost",
            "pool/second",
            json!({"status": {"machineRef": machine_ref}}),
        );
        site.web();
        assert_eq!(site.condition()["status"], TRUE);

        site.delete(kind, name);
        site.delete("ByoMachine", "web");
        site.web();
        assert!(site.get("ByoMachine", "web").is_null(), "{kind}");
        for host in ["h1", "pool/second"] {
            assert_eq!(site.annotation(host, UNREGISTERING), "", "{kind} {host}");
        }
    }
}

#[test]
fn a_recreated_machine_waits_for_the_reset_of_the_host_that_it_had_before() {
    let mut site = Site::provisioned();
    site.delete("ByoHost", "h2");
    site.delete("ByoMachine", "web");
    site.web();
    let released = site.get("ByoHost", "h1");

    site.add_machine("web", json!({}));
    let waiting = site.web();
    assert_waits_without_timer(&waiting, "BYOHostsUnavailable");
    assert_eq!(site.get("ByoHost", "h1"), released);

    site.report("h1", INSTALLED, ABSENT);
    site.report("h1", BOOTSTRAPPED, ABSENT);
    site.patch("ByoHost", "h1", cleaned_up());
    site.pass("ByoHost", "h1");
    assert!(site.host.wakes(&waiting));
    site.assert_provisions_on("h1");
    assert_eq!(
        site.get("ByoHost", "h1")["status"]["machineRef"]["uid"],
        site.get("ByoMachine", "web")["metadata"]["uid"]
    );
}

#[test]
fn a_machine_whose_bootstrap_fails_keeps_its_host_and_takes_no_other() {
    let mut site = Site::attached(with_installer());
    site.pass(CONFIG, "web");
    site.web();
    site.report("h1", BOOTSTRAPPED, "CloudInitExecutionFailed");
    site.web();
    site.assert_unprovisioned();
    assert_eq!(site.claimed(), ["h1"]);
}

#[test]
fn a_failed_release_keeps_the_finalizer() {
    let mut site = Site::provisioned();
    site.delete("ByoMachine", "web");
    site.host
        .management()
        .fail_next(Verb::Patch, "ByoHost", Fault::Unreachable);
    assert_fails(
        &site.web(),
        "Unreachable",
        "cannot release ByoHost default/h1",
    );
    assert!(!site.get("ByoMachine", "web").is_null());
}

#[test]
fn a_host_that_has_just_changed_hands_is_not_released() {
    let mut site = Site::provisioned();
    site.delete("ByoMachine", "web");
    site.interfere("h1", labelled(json!({MACHINE: "default.rival"})));
    assert_eq!(events(&site.web()), NONE);
    assert!(site.annotation("h1", UNREGISTERING).is_null());
}

#[test]
fn long_names_that_differ_only_at_the_end_keep_their_own_hosts() {
    let mut site = Site::with(&["h1", "h2"], json!({}));
    let names = ["a", "b"].map(|end| format!("{}{end}", "x".repeat(70)));
    for name in &names {
        site.add_machine(name, json!({}));
        site.pass("ByoMachine", name);
    }
    let hosts = ["h1", "h2"].map(|name| site.get("ByoHost", name));
    for (host, name) in hosts.iter().zip(&names) {
        assert_eq!(host["status"]["machineRef"]["name"], *name);
    }
    let labels = hosts
        .each_ref()
        .map(|host| &host["metadata"]["labels"][MACHINE]);
    assert_ne!(labels[0], labels[1]);
    assert_eq!(labels[1].as_str().unwrap().len(), 63);

    site.delete("ByoMachine", &names[1]);
    site.pass("ByoMachine", &names[1]);
    let marks = ["h1", "h2"].map(|host| site.annotation(host, UNREGISTERING));
    assert_eq!(json!(marks), json!([null, ""]));
    assert_eq!(site.get("ByoHost", "h1"), hosts[0]);
}

#[test]
fn a_moved_machine_without_its_host_stays_provisioned_and_claims_nothing() {
    let mut site = Site::with(&["h2"], json!({"providerID": "byoh://h1/abc123"}));
    assert_eq!(site.web().outcome, Outcome::Done);
    let machine = site.get("ByoMachine", "web");
    assert_eq!(machine["spec"]["providerID"], "byoh://h1/abc123");
    assert_eq!(machine["status"]["ready"], true);
    assert_eq!(site.condition()["reason"], "ByoHostNotFound");
    assert_eq!(site.claimed(), NONE);
}

#[test]
fn a_wait_that_ready_already_shows_is_not_announced_again() {
    for hosts in [&[][..], &["h1"]] {
        let mut site = Site::with(hosts, json!({}));
        for host in hosts {
            site.web();
            site.report(host, BOOTSTRAPPED, TRUE);
        }
        let first = site.web();
        assert_ne!(events(&first), NONE);
        let ready = json!({"type": "Ready", "status": "False", "message": first.message()});
        let conditions = json!([site.condition(), ready]);
        site.patch(
            "ByoMachine",
            "web",
            json!({"status": {"conditions": conditions}}),
        );
        let second = site.web();
        assert_eq!((second.writes.len(), second.events.len()), (0, 0));
    }
}
