//! A ByoCluster's readiness and deletion.

use super::*;

#[test]
fn a_cluster_is_ready_at_once_and_only_a_missing_port_is_filled_in() {
    for (given, stored) in [
        (Value::Null, json!({"host": "", "port": 6443})),
        (
            json!({"host": "a", "port": 0}),
            json!({"host": "a", "port": 6443}),
        ),
        (
            json!({"host": "a", "port": 443}),
            json!({"host": "a", "port": 443}),
        ),
    ] {
        let mut fixture = Fixture::new(json!({}));
        fixture.patch(
            "ByoCluster",
            "infra",
            json!({"spec": {"controlPlaneEndpoint": given}}),
        );
        fixture.pass("ByoCluster", "infra");
        let cluster = fixture.get("ByoCluster", "infra");
        assert_eq!(cluster["spec"]["controlPlaneEndpoint"], stored);
        assert_eq!(cluster["status"]["ready"], true);
        assert_eq!(
            cluster["metadata"]["finalizers"],
            json!(["byocluster.infrastructure.cluster.x-k8s.io"])
        );
    }
}

#[test]
fn a_cluster_outlasts_the_machines_that_carry_its_owners_name() {
    let mut fixture = Fixture::with(&[], json!({}));
    fixture.add_machine("other", json!({}));
    fixture.patch("ByoMachine", "other", labelled(json!({CLUSTER: "infra"})));
    fixture.pass("ByoCluster", "infra");
    fixture.delete("Cluster", "demo");
    fixture.delete("ByoCluster", "infra");
    let waiting = fixture.pass("ByoCluster", "infra");
    assert_waits_without_timer(&waiting, "WaitingForMachines");

    fixture.delete("ByoMachine", "web");
    assert!(fixture.host.wakes(&waiting));
    fixture.pass("ByoCluster", "infra");
    assert!(fixture.get("ByoCluster", "infra").is_null());
}
