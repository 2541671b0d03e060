//! The annotation that lets a host of a vanished machine be deleted.

use super::*;

const GONE: &str = "byoh.capwasm.cluster.x-k8s.io/machine-gone";

#[test]
fn a_host_is_marked_but_not_released_while_its_machine_is_gone() {
    let mut fixture = Fixture::provisioned();
    let settled = fixture.pass("ByoHost", "h1");
    assert_eq!(settled.writes, []);

    let uid = fixture.get("ByoMachine", "web")["metadata"]["uid"].clone();
    fixture.patch(
        "ByoMachine",
        "web",
        json!({"metadata": {"finalizers": null}}),
    );
    fixture.delete("ByoMachine", "web");
    assert!(fixture.host.wakes(&settled));
    let bodies: Vec<_> = fixture
        .pass("ByoHost", "h1")
        .writes
        .into_iter()
        .map(|w| w.body)
        .collect();
    assert_eq!(bodies, [json!({"metadata": {"annotations": {GONE: uid}}})]);

    // Only a restored machine counts, and no other of that name.
    for (id, is_gone) in [("", true), ("byoh://h1/abc123", false)] {
        fixture.add_machine("web", json!({"providerID": id}));
        fixture.pass("ByoHost", "h1");
        assert_eq!(fixture.annotation("h1", GONE).is_string(), is_gone);
    }
}

#[test]
fn a_released_host_is_marked_only_if_its_agent_stops_halfway() {
    let mut fixture = Fixture::provisioned();
    fixture.delete("ByoMachine", "web");
    fixture.reconcile_web();
    assert_eq!(fixture.pass("ByoHost", "h1").writes, []);

    fixture.patch("ByoHost", "h1", cleaned_up());
    fixture.add_machine("web", json!({}));
    fixture.pass("ByoHost", "h1");
    assert!(fixture.annotation("h1", GONE).is_string());
}

#[test]
fn a_reference_to_another_kind_is_left_alone() {
    let mut fixture = Fixture::with(&["h1"], json!({}));
    let reference = json!({"apiVersion": "example.com/v1", "kind": "ByoMachine", "name": "x"});
    fixture.patch(
        "ByoHost",
        "h1",
        json!({"status": {"machineRef": reference}}),
    );
    assert_eq!(fixture.pass("ByoHost", "h1").writes, []);
}
