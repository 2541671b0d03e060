//! Tests of a host that crashes while VMs or networks are being created.

use super::topology::*;

scenarios!(
    a_crash_during_a_deploy_leaks_nothing,
    what_was_made_just_before_a_crash_is_reused_and_tagged,
);

async fn a_crash_during_a_deploy_leaks_nothing(flavour: Flavour) {
    let mut w = World::empty(flavour).await;
    // The Secret's user sees this account's VMs only by asking for them.
    w.sim.edit(|cloud| {
        cloud.add_domain("ROOT", "acme");
        cloud.add_tenant("ROOT/acme", "tenant");
    });
    let before = w.sim.cloud().holdings();
    let tenant = json!({"account": "tenant", "domain": "acme"});
    w.add_cluster(MAIN, [merged(w.shared_domain(FD1, 0), tenant)])
        .await;
    let reply = w.sim.inject(Calls::to(DEPLOY), Effect::HoldReply);
    for name in ["kept", "dropped"] {
        w.add_machine(name, with_disk(json!({"name": FIXED_DISK})))
            .await;
    }
    reply.wait_hits(2).await;
    w.host.kill();
    drop(reply);
    for name in ["kept", "dropped"] {
        let machine = w.get(CS_MACHINE, name).await;
        assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
        assert_eq!(instance_id(&machine), "");
    }
    w.delete(w.machines(), "dropped").await;
    w.wait(CS_MACHINE, "dropped", Object::is_terminating).await;

    w.host.restart();
    assert_eq!(instance_id(&w.wait_ready("kept").await), w.vm("kept").id);
    w.wait_removed("dropped").await;
    assert_eq!(w.vm_names(), ["kept"]);
    assert_eq!(w.sim.calls_to(DEPLOY).len(), 2);

    let start = w.sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    w.add_machine("starting", json!({})).await;
    start.wait_hits(1).await;
    w.delete(w.machines(), "starting").await;
    w.wait(CS_MACHINE, "starting", Object::is_terminating).await;
    w.wait_machine_event("starting", "Normal/Deleting").await;
    drop(start);
    w.remove_cluster(MAIN).await;
    assert_eq!(w.sim.cloud().holdings(), before);
}

async fn what_was_made_just_before_a_crash_is_reused_and_tagged(flavour: Flavour) {
    const CREATIONS: [&str; 3] = ["createVPC", "createNetwork", "associateIpAddress"];
    let mut w = World::empty(flavour).await;
    let before = w.sim.cloud().holdings();
    let replies = CREATIONS.map(|command| w.sim.inject(Calls::to(command), Effect::HoldReply));
    w.add_cluster_at(MAIN, "", [w.vpc_domain(FD1)]).await;
    for reply in replies {
        reply.wait_hits(1).await;
        w.host.restart();
    }
    let cluster = w.wait_provisioned(MAIN).await;

    for command in CREATIONS {
        only(w.sim.calls_to(command));
    }
    let cloud = w.sim.cloud();
    let vpc = only(&cloud.vpcs);
    let network = only(isolated_networks(&cloud));
    for id in [&vpc.id, &network.id, &endpoint_address(&cloud, &cluster).id] {
        assert_eq!(cloud.tags_of(id), tags_for(&[&cluster]));
    }
    w.assert_leaves_nothing(MAIN, &before).await;

    // Here the cluster is deleted before the plugin has learnt what it made.
    for command in CREATIONS {
        let name = command.to_lowercase();
        let reply = w.sim.inject(Calls::to(command), Effect::HoldReply);
        w.add_cluster_at(&name, "", [w.vpc_domain(FD1)]).await;
        reply.wait_hits(1).await;
        w.host.kill();
        reply.lift();
        w.delete(w.clusters(), &name).await;
        w.wait(CS_CLUSTER, &name, Object::is_terminating).await;
        w.delete(ISOLATED_NETWORK, &format!("{name}-{NETWORK}"))
            .await;
        w.host.restart();
        w.assert_leaves_nothing(&name, &before).await;
    }
}
