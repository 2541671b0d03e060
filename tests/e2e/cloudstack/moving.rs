//! Tests of moving a cluster with an isolated network to another management cluster.

use super::topology::*;

scenarios!(a_moved_cluster_keeps_its_network_and_still_cleans_up);

async fn a_moved_cluster_keeps_its_network_and_still_cleans_up(flavour: Flavour) {
    let mut w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let original = w.provision(MAIN, [w.vpc_domain(FD1)]).await;
    let control = w.add_control_plane(1).await;
    w.add_replica(&control, "control-0", FD1, json!({"affinity": "anti"}))
        .await;
    w.join("control-0").await;
    let running = w.sim.cloud().holdings();

    let target = w.bed.second_management_cluster().await;
    let plugin = plugin();
    let (digest, capi) = tokio::join!(target.install(&plugin), Capi::start(&target));
    let host = target.host().start().await;
    target.wait_running("cloudstack", &digest).await;
    write_secret(&target.api, CREDENTIALS, w.sim.secret()).await;
    w.capi.move_cluster(MAIN, &target).await;
    w.host = host;
    w.capi = capi;
    w.proxy = target.proxy();
    w.bed = target;

    let moved = w.wait_provisioned(MAIN).await;
    assert_ne!(moved.uid(), original.uid());
    assert_eq!(endpoint_host(&moved), endpoint_host(&original));
    w.wait_ready("control-0").await;
    w.wait(ISOLATED_NETWORK, MAIN_NETWORK, is_ready).await;
    w.host.run_pass(CS_MACHINE, "control-0").await;
    assert_eq!(w.sim.cloud().holdings(), running);

    w.assert_leaves_nothing(MAIN, &before).await;
}
