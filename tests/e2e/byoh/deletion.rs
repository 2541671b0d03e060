//! Giving hosts back, losing them, and the end of a cluster.

use super::world::*;

scenarios!(
    every_host_of_a_machine_is_released_whatever_else_is_gone,
    a_recreated_machine_does_not_adopt_the_host_that_its_namesake_released,
    a_provisioned_machine_without_its_host_keeps_its_id_and_claims_nothing,
    a_byo_cluster_gets_a_port_and_outlives_the_machines_of_its_cluster,
);

async fn every_host_of_a_machine_is_released_whatever_else_is_gone(flavour: Flavour) {
    let w = World::start(flavour).await;
    let gone = [
        ("no-machine", w.machines()),
        ("no-cluster", w.clusters()),
        ("no-byocluster", BYO_CLUSTER),
    ];
    let pool = w.add_namespace("pool").await;
    let mut agents = Vec::new();
    for (name, _) in gone {
        w.add_cluster(name).await;
        agents.push(w.add_host(name).await);
        w.add_machine_to(name, name, on_host(name)).await;
    }
    for (name, kind) in gone {
        let machine = w.wait_running(name).await;
        // A second host, such as a double claim by the original provider leaves.
        let labels = json!({CLUSTER_NAME: name, MACHINE_NAME: format!("tenant.{name}")});
        let secret = json!({"namespace": "tenant", "name": format!("{name}-bootstrap")});
        pool.create(
            BYO_HOST,
            "second",
            json!({"metadata": {"labels": labels}, "spec": {"bootstrapSecret": secret}}),
        )
        .await;
        let holder = json!({"namespace": "tenant", "name": name, "uid": machine.uid()});
        pool.patch_status(BYO_HOST, "second", json!({"machineRef": holder}))
            .await;
        wait_cached(&pool, "second").await;
        w.host.run_pass(BYO_MACHINE, name).await;
        assert!(w.get(BYO_MACHINE, name).await.holds(HOST_READY));

        if kind == BYO_CLUSTER {
            w.destroy(kind, name).await;
            w.delete(w.machines(), name).await;
        } else {
            w.capi.force_remove(kind, name).await;
            w.delete(BYO_MACHINE, name).await;
        }
        w.wait_gone(BYO_MACHINE, name).await;
        assert!(is_released(&pool.get(BYO_HOST, "second").await));
        w.wait_free(name).await;
        pool.delete(BYO_HOST, "second").await;
    }
}

async fn a_recreated_machine_does_not_adopt_the_host_that_its_namesake_released(flavour: Flavour) {
    let w = World::start(flavour).await;
    let agent = w.add_running("web", "box").await;
    w.wait(BYO_HOST, "box", |host| host.holds(BOOTSTRAPPED))
        .await;
    let offline = agent.go_offline().await;
    w.delete(w.machines(), "web").await;
    w.wait_gone(w.machines(), "web").await;
    let released = w.get(BYO_HOST, "box").await;

    w.add_machine("web", on_any_host()).await;
    w.assert_finds_no_host("web").await;
    assert_eq!(w.get(BYO_HOST, "box").await, released);

    drop(offline);
    let machine = w.wait_running("web").await;
    assert_eq!(
        w.get(BYO_HOST, "box").await.text("/status/machineRef/uid"),
        machine.uid()
    );
}

async fn a_provisioned_machine_without_its_host_keeps_its_id_and_claims_nothing(flavour: Flavour) {
    let source = World::start(flavour).await;
    let _agent = source.add_running("web", "box").await;
    let before = source.get(BYO_MACHINE, "web").await;
    let target = World::on(source.bed.twin().await, Plugin::built("byoh")).await;
    let _spare = target.add_host("spare").await;
    source.capi.move_cluster(MAIN, &target.bed).await;

    // Status does not travel, so the provider ID alone says that it is provisioned.
    target
        .wait(target.machines(), "web", |owner| {
            owner.text("/status/phase") == "Running"
        })
        .await;
    target.host.run_pass(BYO_MACHINE, "web").await;
    let after = target.get(BYO_MACHINE, "web").await;
    assert_eq!(after["spec"], before["spec"]);
    assert!(after.is("/status/ready"), "{after:?}");
    assert_eq!(after.reason(HOST_READY), "ByoHostNotFound");
    assert!(!is_released(&source.get(BYO_HOST, "box").await));

    target
        .patch(BYO_MACHINE, "web", json!({"spec": {"selector": null}}))
        .await;
    target.host.run_pass(BYO_MACHINE, "web").await;
    assert_eq!(target.claimed().await, [""; 0]);
    target.delete(target.machines(), "web").await;
    target.wait_gone(BYO_MACHINE, "web").await;
}

async fn a_byo_cluster_gets_a_port_and_outlives_the_machines_of_its_cluster(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let mut paused = byo_cluster(0);
    paused["metadata"] = json!({"annotations": {PAUSED: ""}});
    w.create(BYO_CLUSTER, "ground", paused).await;
    let other_name = json!({"spec": {"infrastructureRef": {"name": "ground"}}});
    w.capi
        .add_cluster_with(&w, MAIN, BYO_CLUSTER, other_name)
        .await;
    let paused = w
        .wait(BYO_CLUSTER, "ground", |it| {
            it.holds("Paused") && it.owner("Cluster").is_some()
        })
        .await;
    assert!(
        paused.finalizers().is_empty() && !paused.is("/status/ready"),
        "{paused:?}"
    );

    w.annotate(BYO_CLUSTER, "ground", PAUSED, None).await;
    let ready = w
        .wait(BYO_CLUSTER, "ground", |it| it.is("/status/ready"))
        .await;
    assert_eq!(ready.finalizers(), [CLUSTER_FINALIZER]);
    assert_eq!(ready["spec"], byo_cluster(6443)["spec"]);

    // Another Cluster has this ByoCluster's name, a port of its own and a machine.
    w.create(BYO_CLUSTER, "other", byo_cluster(8443)).await;
    let other_name = json!({"spec": {"infrastructureRef": {"name": "other"}}});
    w.capi
        .add_cluster_with(&w, "ground", BYO_CLUSTER, other_name)
        .await;
    w.add_machine_to("ground", "stranger", on_host("absent"))
        .await;
    w.wait_unready("stranger", "BYOHostsUnavailable").await;
    assert_eq!(
        w.get(BYO_CLUSTER, "other").await["spec"],
        byo_cluster(8443)["spec"]
    );

    let _agent = w.add_running("web", "box").await;
    w.delete(BYO_CLUSTER, "ground").await;
    w.host
        .assert_waits_without_timer(BYO_CLUSTER, "ground")
        .await;
    w.delete(w.machines(), "web").await;
    w.wait_gone(BYO_CLUSTER, "ground").await;
}
