//! Giving a Server back, and nobody else's.

use super::*;

#[test]
fn a_machine_without_owner_or_cluster_releases_its_server_and_goes() {
    let mut site = Site::with_bound_machine();
    assert_eq!(site.delete_machine("web").outcome, Outcome::Done);
    assert_eq!(site.bindings(), NONE);
    assert!(site.get("MetalMachine", "web").is_null());
}

#[test]
fn a_machine_goes_only_after_its_binding() {
    let mut site = Site::with_bound_machine();
    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    site.patch("ServerBinding", "s1", finalizers(&["example.com/slow"]));
    site.patch(
        "MetalMachine",
        "web",
        finalizers(&[MACHINE_FINALIZER, "example.com/last"]),
    );
    assert_waits_without_timer(&site.delete_machine("web"), "ReleasingServer");
    let again = site.pass("MetalMachine", "web");
    assert_eq!(
        (again.reason(), again.writes.len()),
        (Some("ReleasingServer"), 0)
    );
    assert_eq!(site.server_of("web"), "s1");
    assert!(site.get("ServerBinding", "s1")["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(
        site.get("MetalMachine", "web")["metadata"]["finalizers"][0],
        MACHINE_FINALIZER
    );

    site.patch("ServerBinding", "s1", finalizers(&[]));
    assert!(site.host.wakes(&again));
    site.pass("MetalMachine", "web");
    assert!(site.server_of("web").is_null());
    assert_eq!(
        site.get("MetalMachine", "web")["metadata"]["finalizers"],
        json!(["example.com/last"])
    );
}

#[test]
fn bindings_that_were_never_recorded_are_released_too() {
    let mut site = Site::with_bound_machine();
    site.patch(
        "MetalMachine",
        "web",
        json!({"spec": {"serverRef": null, "providerID": null}}),
    );
    site.bind_to_stored("s2", "web");
    site.bind("s3", "elsewhere/web");
    site.delete_machine("web");
    assert_eq!(site.bindings(), ["s3"]);
}

#[test]
fn the_binding_of_another_machine_survives() {
    let mut site = Site::with_servers(&["s1"]);
    site.bind("s1", "default/owner");
    let before = site.get("ServerBinding", "s1");
    site.add_machine("web", on_server("s1"));
    let refused = site.pass("MetalMachine", "web");
    assert_eq!(refused.reason(), Some("ServerTaken"));
    assert_eq!(
        refused.message(),
        "Server s1 is bound to MetalMachine default/owner"
    );
    site.assert_unprovisioned("web");

    let pass = site.delete_machine("web");
    assert_eq!(
        (&pass.outcome, count(&pass, Verb::Delete)),
        (&Outcome::Done, 0)
    );
    assert!(site.get("MetalMachine", "web").is_null());
    assert_eq!(site.get("ServerBinding", "s1"), before);
}

#[test]
fn a_binding_that_changes_hands_at_the_last_moment_survives() {
    for replaced in [true, false] {
        let mut site = Site::with_bound_machine();
        site.host
            .management()
            .before_next(Verb::Delete, "ServerBinding", move |cluster| {
                let theirs = binding("s1", "default/other");
                if replaced {
                    cluster.insert(theirs)
                } else {
                    cluster.patch("ServerBinding", "s1", theirs)
                }
            });
        assert!(matches!(
            site.delete_machine("web").outcome,
            Outcome::Wait { delay: Some(_), .. }
        ));
        assert_eq!(site.pass("MetalMachine", "web").outcome, Outcome::Done);
        assert_eq!(site.bindings(), ["s1"]);
    }
}

#[test]
fn a_failed_release_keeps_the_finalizer() {
    for verb in [Verb::List, Verb::Get, Verb::Delete] {
        let mut site = Site::with_bound_machine();
        site.host
            .management()
            .fail_next(verb, "ServerBinding", Fault::Unreachable);
        assert_eq!(site.delete_machine("web").reason(), Some("Unreachable"));
        assert_eq!(site.server_of("web"), "s1");
    }
}

#[test]
fn a_live_machine_is_woken_by_the_loss_of_its_binding_and_takes_it_again() {
    let mut site = Site::with_bound_machine();
    let settled = site.pass("MetalMachine", "web");
    let lost = site.get("ServerBinding", "s1");
    site.delete("ServerBinding", "s1");
    assert!(site.host.wakes(&settled));
    site.pass("MetalMachine", "web");
    assert_eq!(site.bindings(), ["s1"]);
    assert_eq!(
        site.get("ServerBinding", "s1")["spec"]["metalMachineRef"],
        lost["spec"]["metalMachineRef"]
    );
}

#[test]
fn a_metal_cluster_is_ready_at_once_and_goes_without_its_cluster() {
    let mut site = Site::with_servers(&[]);
    site.add(INFRASTRUCTURE, "MetalCluster", "main", json!({}));
    site.pass("MetalCluster", "main");
    let cluster = site.get("MetalCluster", "main");
    assert_eq!(cluster["status"]["ready"], true);
    assert_eq!(
        cluster["metadata"]["finalizers"],
        json!(["metalcluster.infrastructure.cluster.x-k8s.io"])
    );

    site.delete("MetalCluster", "main");
    site.pass("MetalCluster", "main");
    assert!(site.get("MetalCluster", "main").is_null());
}
