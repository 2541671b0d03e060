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
        let mut site = Site::new(json!({}));
        site.patch(
            "ByoCluster",
            "ground",
            json!({"spec": {"controlPlaneEndpoint": given}}),
        );
        site.pass("ByoCluster", "ground");
        let cluster = site.get("ByoCluster", "ground");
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
    let mut site = Site::with(&[], json!({}));
    site.add_machine("other", json!({}));
    site.patch("ByoMachine", "other", labelled(json!({CLUSTER: "ground"})));
    site.pass("ByoCluster", "ground");
    site.delete("Cluster", "demo");
    site.delete("ByoCluster", "ground");
    let waiting = site.pass("ByoCluster", "ground");
    assert_waits_without_timer(&waiting, "WaitingForMachines");

    site.delete("ByoMachine", "web");
    assert!(site.host.wakes(&waiting));
    site.pass("ByoCluster", "ground");
    assert!(site.get("ByoCluster", "ground").is_null());
}
