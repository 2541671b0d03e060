//! What must be in place before a machine takes a host, and pausing.

use super::world::*;

scenarios!(
    no_host_is_claimed_until_every_gate_is_open,
    a_pause_reaches_the_host_and_holds_up_even_a_deletion,
);

async fn no_host_is_claimed_until_every_gate_is_open(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let _agent = w.add_host("box").await;
    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    let infrastructure = w.capi.pace().hold(capi::Step::ClusterInfrastructure);
    let assert_untouched = async || {
        assert_eq!(w.claimed().await, [""; 0]);
        let events = w.events(BYO_MACHINE, "web").await;
        assert!(
            events.iter().all(|event| event["type"] == "Normal"),
            "{events:#?}"
        );
    };

    w.create(BYO_MACHINE, "web", json!({"spec": {}})).await;
    w.create(BYO_CLUSTER, "unowned", byo_cluster(0)).await;
    for (kind, name) in [(BYO_MACHINE, "web"), (BYO_CLUSTER, "unowned")] {
        w.wait_event(kind, name, "WaitingForOwner").await;
        let unowned = w.get(kind, name).await;
        assert!(
            unowned.finalizers().is_empty() && !unowned.is("/status/ready"),
            "{unowned:?}"
        );
    }
    assert_untouched().await;

    // Cluster API adopts nothing for a Machine without a Cluster, so the test does.
    w.add_owner(MAIN, "web").await;
    let mut owner = reference(w.machines(), "web");
    owner["uid"] = w.get(w.machines(), "web").await.uid().into();
    let metadata = json!({"ownerReferences": [owner], "labels": {CLUSTER_NAME: MAIN}});
    w.patch(BYO_MACHINE, "web", json!({"metadata": metadata}))
        .await;
    w.wait_reason(BYO_MACHINE, "web", "WaitingForCluster").await;
    assert_untouched().await;

    w.capi.add_cluster(&w, MAIN, BYO_CLUSTER).await;
    w.wait(BYO_MACHINE, "web", |machine| {
        machine.reason("Ready") != "WaitingForCluster"
    })
    .await;
    assert_untouched().await;

    add_paused_byo_cluster_and_resume_it(&w).await;
    w.wait_unready("web", "WaitingForClusterInfrastructure")
        .await;
    assert_untouched().await;
    drop(infrastructure);
    w.wait_unready("web", "WaitingForBootstrapDataSecret").await;
    assert_untouched().await;
    drop(bootstrap);
    w.wait_running("web").await;
}

/// Checks that the ByoCluster gets its finalizer and its default port only once it is unpaused.
async fn add_paused_byo_cluster_and_resume_it(w: &World) {
    let mut paused = byo_cluster(0);
    paused["metadata"] = json!({"annotations": {PAUSED: ""}});
    w.create(BYO_CLUSTER, MAIN, paused).await;
    let paused = w
        .wait(BYO_CLUSTER, MAIN, |cluster| {
            cluster.holds("Paused") && cluster.owner("Cluster").is_some()
        })
        .await;
    assert!(
        paused.finalizers().is_empty() && !paused.is("/status/ready"),
        "{paused:?}"
    );

    w.annotate(BYO_CLUSTER, MAIN, PAUSED, None).await;
    let ready = w
        .wait(BYO_CLUSTER, MAIN, |cluster| cluster.is("/status/ready"))
        .await;
    assert_eq!(ready.finalizers(), [CLUSTER_FINALIZER]);
    assert_eq!(ready["spec"], byo_cluster(6443)["spec"]);
}

async fn a_pause_reaches_the_host_and_holds_up_even_a_deletion(flavour: Flavour) {
    let w = World::start(flavour).await;
    pause_and_resume(&w, "by-cluster", async |paused| {
        w.capi.set_paused(MAIN, paused).await
    })
    .await;
    pause_and_resume(&w, "by-annotation", async |paused| {
        for name in w.names(BYO_MACHINE).await {
            w.annotate(BYO_MACHINE, &name, PAUSED, paused.then_some(""))
                .await;
        }
    })
    .await;
}

/// Pauses one machine that is about to be deleted, and one that awaits its scripts.
async fn pause_and_resume(w: &World, way: &str, set_paused: impl AsyncFn(bool)) {
    let deleted = &*format!("deleted-{way}");
    let installing = &*format!("installing-{way}");
    let _running = w.add_running(deleted, deleted).await;
    let agent = w.agent(installing).await;
    let report = agent.pace().hold(Step::Report);
    let _agent = agent.start().await;
    w.add_machine(installing, with_installer(on_host(installing)))
        .await;
    w.wait_unready(installing, "InstallationSecretNotAvailable")
        .await;

    set_paused(true).await;
    for name in [deleted, installing] {
        w.wait_unready(name, "ClusterOrResourcePaused").await;
        w.wait(BYO_HOST, name, |host| host.annotation(PAUSED) == Some(""))
            .await;
    }
    drop(report);
    w.delete(w.machines(), deleted).await;
    w.delete(BYO_MACHINE, deleted).await;
    w.host.run_pass(BYO_MACHINE, deleted).await;
    assert_eq!(
        w.get(BYO_MACHINE, deleted).await.finalizers(),
        [MACHINE_FINALIZER]
    );
    assert!(!is_released(&w.get(BYO_HOST, deleted).await));
    assert_eq!(w.find(SECRET, installing).await, None);

    set_paused(false).await;
    w.wait_gone(BYO_MACHINE, deleted).await;
    assert_eq!(w.wait_free(deleted).await.annotation(PAUSED), None);
    w.wait_running(installing).await;
    assert_eq!(w.get(BYO_HOST, installing).await.annotation(PAUSED), None);
}
