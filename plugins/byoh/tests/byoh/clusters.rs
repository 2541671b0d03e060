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

#[test]
fn a_cluster_becomes_the_owner_only_of_the_installer_templates_that_name_it() {
    let mut fixture = Fixture::new(json!({}));
    let label = "byoh.capwasm.cluster.x-k8s.io/owner-cluster";
    for name in ["demo", "other"] {
        fixture.add(
            INFRASTRUCTURE,
            TEMPLATE,
            name,
            labelled(json!({label: name})),
        );
    }
    fixture.pass("ByoCluster", "infra");
    fixture.pass("ByoCluster", "infra");

    let uid = fixture.get("Cluster", "demo")["metadata"]["uid"].clone();
    let mut owners = |name| fixture.get(TEMPLATE, name)["metadata"]["ownerReferences"].clone();
    let owned = owners("demo");
    assert_eq!(json!([owned[0]["uid"], owned[1]]), json!([uid, null]));
    assert!(owners("other").is_null() && owners("ubuntu").is_null());
}
