//! A deleted machine releases its own Server, and no other machine's.

use super::*;

#[test]
fn a_machine_without_owner_or_cluster_releases_its_server_and_goes() {
    let mut fixture = Fixture::with_bound_machine();
    assert_eq!(fixture.delete_machine("web").outcome, Outcome::Done);
    assert_eq!(fixture.bindings(), NONE);
    assert!(fixture.get("MetalMachine", "web").is_null());
}

#[test]
fn a_machine_goes_only_after_its_binding() {
    let mut fixture = Fixture::with_bound_machine();
    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    fixture.patch("ServerBinding", "s1", finalizers(&["example.com/slow"]));
    fixture.patch(
        "MetalMachine",
        "web",
        finalizers(&[MACHINE_FINALIZER, "example.com/last"]),
    );
    assert_waits_without_timer(&fixture.delete_machine("web"), "ReleasingServer");
    let again = fixture.pass("MetalMachine", "web");
    assert_eq!(
        (again.reason(), again.writes.len()),
        (Some("ReleasingServer"), 0)
    );
    assert_eq!(fixture.server_of("web"), "s1");
    assert!(fixture.get("ServerBinding", "s1")["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(
        fixture.get("MetalMachine", "web")["metadata"]["finalizers"][0],
        MACHINE_FINALIZER
    );

    fixture.patch("ServerBinding", "s1", finalizers(&[]));
    assert!(fixture.host.wakes(&again));
    fixture.pass("MetalMachine", "web");
    assert!(fixture.server_of("web").is_null());
    assert_eq!(
        fixture.get("MetalMachine", "web")["metadata"]["finalizers"],
        json!(["example.com/last"])
    );
}

#[test]
fn bindings_that_were_never_recorded_are_released_too() {
    let mut fixture = Fixture::with_bound_machine();
    fixture.patch(
        "MetalMachine",
        "web",
        json!({"spec": {"serverRef": null, "providerID": null}}),
    );
    fixture.bind_by_uid("s2", "web");
    fixture.bind("s3", "elsewhere/web");
    fixture.delete_machine("web");
    assert_eq!(fixture.bindings(), ["s3"]);
}

#[test]
fn the_binding_of_another_machine_survives() {
    let mut fixture = Fixture::with_servers(&["s1"]);
    fixture.bind("s1", "default/owner");
    let before = fixture.get("ServerBinding", "s1");
    fixture.add_machine("web", on_server("s1"));
    let refused = fixture.pass("MetalMachine", "web");
    assert_eq!(refused.reason(), Some("ServerTaken"));
    assert_eq!(
        refused.message(),
        "Server s1 is bound to MetalMachine default/owner"
    );
    fixture.assert_unprovisioned("web");

    let pass = fixture.delete_machine("web");
    assert_eq!(
        (&pass.outcome, count(&pass, Verb::Delete)),
        (&Outcome::Done, 0)
    );
    assert!(fixture.get("MetalMachine", "web").is_null());
    assert_eq!(fixture.get("ServerBinding", "s1"), before);
}

#[test]
fn a_binding_that_changes_hands_at_the_last_moment_survives() {
    for replaced in [true, false] {
        let mut fixture = Fixture::with_bound_machine();
        fixture
            .host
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
            fixture.delete_machine("web").outcome,
            Outcome::Wait { delay: Some(_), .. }
        ));
        assert_eq!(fixture.pass("MetalMachine", "web").outcome, Outcome::Done);
        assert_eq!(fixture.bindings(), ["s1"]);
    }
}

#[test]
fn a_failed_release_keeps_the_finalizer() {
    for verb in [Verb::List, Verb::Get, Verb::Delete] {
        let mut fixture = Fixture::with_bound_machine();
        fixture
            .host
            .management()
            .fail_next(verb, "ServerBinding", Fault::Unreachable);
        assert_eq!(fixture.delete_machine("web").reason(), Some("Unreachable"));
        assert_eq!(fixture.server_of("web"), "s1");
    }
}

#[test]
fn a_live_machine_is_woken_by_the_loss_of_its_binding_and_takes_it_again() {
    let mut fixture = Fixture::with_bound_machine();
    let settled = fixture.pass("MetalMachine", "web");
    let lost = fixture.get("ServerBinding", "s1");
    fixture.delete("ServerBinding", "s1");
    assert!(fixture.host.wakes(&settled));
    fixture.pass("MetalMachine", "web");
    assert_eq!(fixture.bindings(), ["s1"]);
    assert_eq!(
        fixture.get("ServerBinding", "s1")["spec"]["metalMachineRef"],
        lost["spec"]["metalMachineRef"]
    );
}

#[test]
fn a_metal_cluster_is_ready_at_once_and_goes_without_its_cluster() {
    let mut fixture = Fixture::with_servers(&[]);
    fixture.add(INFRASTRUCTURE, "MetalCluster", "main", json!({}));
    fixture.pass("MetalCluster", "main");
    let cluster = fixture.get("MetalCluster", "main");
    assert_eq!(cluster["status"]["ready"], true);
    assert_eq!(
        cluster["metadata"]["finalizers"],
        json!(["metalcluster.infrastructure.cluster.x-k8s.io"])
    );

    fixture.delete("MetalCluster", "main");
    fixture.pass("MetalCluster", "main");
    assert!(fixture.get("MetalCluster", "main").is_null());
}
