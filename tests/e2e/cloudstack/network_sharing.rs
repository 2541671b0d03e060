//! Tests of clusters that share a network, and of the tags that say which of them still use it.

use super::topology::*;

scenarios!(
    the_last_cluster_to_leave_a_network_deletes_it,
    a_moved_cluster_keeps_its_network_and_still_cleans_up,
    an_address_without_a_clusters_tag_gets_none_and_goes_with_its_last_cluster,
);

async fn the_last_cluster_to_leave_a_network_deletes_it(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let first = w.provision("first", [w.vpc_domain(FD1)]).await;
    let second = w.provision("second", [w.vpc_domain(FD1)]).await;
    assert_ne!(endpoint_host(&first), endpoint_host(&second));
    let cloud = w.sim.cloud();
    let shared = [&only(isolated_networks(&cloud)).id, &only(&cloud.vpcs).id];
    for id in shared {
        assert_eq!(cloud.tags_of(id), tags_for(&[&first, &second]));
    }

    w.remove_cluster("first").await;
    let cloud = w.sim.cloud();
    for id in shared {
        assert_eq!(cloud.tags_of(id), tags_for(&[&second]));
    }
    assert_eq!(endpoint_address(&cloud, &first).owner, None);
    assert_eq!(
        only(&cloud.balancer_rules).address,
        endpoint_address(&cloud, &second).id
    );

    w.assert_leaves_nothing("second", &before).await;
}

async fn an_address_without_a_clusters_tag_gets_none_and_goes_with_its_last_cluster(
    flavour: Flavour,
) {
    let w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let first = w.provision(MAIN, [w.vpc_domain(FD1)]).await;
    let id = endpoint_address(&w.sim.cloud(), &first).id.clone();
    w.sim.edit(|cloud| {
        cloud
            .tags
            .retain(|tag| tag.resource != id || tag.key == CREATED_TAG)
    });
    let changes = w.sim.changes().len();
    w.host.run_pass(ISOLATED_NETWORK, MAIN_NETWORK).await;
    assert_eq!(w.sim.changes().len(), changes);

    let second = cloudstack_cluster(endpoint_host(&first), [w.vpc_domain(FD1)]);
    let other_port = json!({"spec": {"controlPlaneEndpoint": {"port": 7443}}});
    w.create(CS_CLUSTER, "second", merged(second, other_port))
        .await;
    w.capi.add_cluster(&w, "second", CS_CLUSTER).await;
    w.wait_provisioned("second").await;
    w.remove_cluster("second").await;
    assert!(endpoint_address(&w.sim.cloud(), &first).owner.is_some());

    w.assert_leaves_nothing(MAIN, &before).await;
}

async fn a_moved_cluster_keeps_its_network_and_still_cleans_up(flavour: Flavour) {
    let mut w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let original = w.provision(MAIN, [w.vpc_domain(FD1)]).await;
    let control = w.add_control_plane(1).await;
    w.add_replica(&control, "control-0", FD1, json!({"affinity": "anti"}))
        .await;
    w.join("control-0").await;
    let running = w.sim.cloud().holdings();

    let target = w.bed.twin().await;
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
