//! Tests of which existing pools a cluster adopts, and so deletes with itself.

use crate::world::*;

const POOL: &str = "team/main-v4-icip";

#[test]
fn a_pool_without_an_owner_needs_the_clusters_label_or_its_addresses() {
    for (label, addresses, is_adopted) in [
        (Some("main"), "10.9.0.0/24", true),
        (None, "10.0.0.10-10.0.0.99", true),
        (Some("other"), "10.0.0.10-10.0.0.99", false),
        (None, "10.9.0.0/24", false),
    ] {
        let mut w = World::new(Proxmox::default());
        let pool = json!({
            "metadata": {"labels": {"cluster.x-k8s.io/cluster-name": label}},
            "spec": {"addresses": [addresses], "prefix": 24},
        });
        w.add(
            "ipam.cluster.x-k8s.io/v1alpha2",
            "InClusterIPPool",
            POOL,
            pool,
        );
        let before = w.get("InClusterIPPool", POOL);
        let pass = w.host.reconcile(CLUSTER, "team/main");
        assert_eq!(pass.reason(), (!is_adopted).then_some("PoolTaken"));
        assert_eq!(w.get("InClusterIPPool", POOL) != before, is_adopted);
    }
}
