//! The annotation that lets a host of a vanished machine be deleted.

use super::*;

const GONE: &str = "byoh.capwasm.cluster.x-k8s.io/machine-gone";

#[test]
fn a_host_is_marked_but_not_released_while_its_machine_is_gone() {
    let mut site = Site::provisioned();
    let settled = site.pass("ByoHost", "h1");
    assert_eq!(settled.writes, []);

    let uid = site.get("ByoMachine", "web")["metadata"]["uid"].clone();
    site.patch(
        "ByoMachine",
        "web",
        json!({"metadata": {"finalizers": null}}),
    );
    site.delete("ByoMachine", "web");
    assert!(site.host.wakes(&settled));
    let bodies: Vec<_> = (site.pass("ByoHost", "h1").writes.into_iter())
        .map(|w| w.body)
        .collect();
    assert_eq!(bodies, [json!({"metadata": {"annotations": {GONE: uid}}})]);

    // Only a restored machine counts, and no other of that name.
    for (id, is_gone) in [("", true), ("byoh://h1/abc123", false)] {
        site.add_machine("web", json!({"providerID": id}));
        site.pass("ByoHost", "h1");
        assert_eq!(site.annotation("h1", GONE).is_string(), is_gone);
    }
}

#[test]
fn a_released_host_is_marked_only_if_its_agent_stops_halfway() {
    let mut site = Site::provisioned();
    site.delete("ByoMachine", "web");
    site.web();
    assert_eq!(site.pass("ByoHost", "h1").writes, []);

    site.patch("ByoHost", "h1", cleaned_up());
    site.add_machine("web", json!({}));
    site.pass("ByoHost", "h1");
    assert!(site.annotation("h1", GONE).is_string());
}

#[test]
fn a_reference_to_another_kind_is_not_judged() {
    let mut site = Site::with(&["h1"], json!({}));
    let reference = json!({"apiVersion": "example.com/v1", "kind": "ByoMachine", "name": "x"});
    site.patch(
        "ByoHost",
        "h1",
        json!({"status": {"machineRef": reference}}),
    );
    assert_eq!(site.pass("ByoHost", "h1").writes, []);
}
