//! Tests of `syncWithACS`, as far as the real host's handling of finalizers takes part.

use super::topology::*;

scenarios!(a_mirrored_cluster_with_the_original_providers_finalizers_is_deleted,);

async fn a_mirrored_cluster_with_the_original_providers_finalizers_is_deleted(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]).await;
    w.add_machine("web", json!({})).await;
    w.wait_ready("web").await;
    w.patch(CS_CLUSTER, MAIN, json!({"spec": {"syncWithACS": true}}))
        .await;
    w.wait_cloud("a mirror with the VM", |cloud| {
        cloud
            .kubernetes_clusters
            .iter()
            .any(|it| it.nodes.len() == 1)
    })
    .await;

    for (kind, name, prefix) in [
        (CS_CLUSTER, MAIN, "ckscluster"),
        (CS_MACHINE, "web", "cksMachine"),
    ] {
        let mut finalizers = Vec::from_iter(
            w.get(kind, name)
                .await
                .items("/metadata/finalizers")
                .iter()
                .cloned(),
        );
        finalizers.push(format!("{prefix}.infrastructure.cluster.x-k8s.io").into());
        w.patch(kind, name, json!({"metadata": {"finalizers": finalizers}}))
            .await;
    }
    w.assert_leaves_nothing(MAIN, &before).await;
}
