//! What must be in place before a machine takes a Server, and pausing.

use super::world::*;

scenarios!(
    both_shapes: nothing_is_allocated_until_every_gate_is_open,
    a_paused_cluster_keeps_its_bindings_and_finalizers_as_they_are,
);
scenarios!(
    a_machine_waits_while_its_owner_or_cluster_cannot_be_found,
    a_paused_machine_keeps_its_binding_and_finalizer_as_they_are,
    a_machine_that_vanishes_before_its_first_pass_leaves_no_trace,
);

async fn assert_untouched(w: &World, name: &str) {
    let machine = w.get(METAL_MACHINE, name).await;
    assert!(
        machine.finalizers().is_empty() && server_of(&machine).is_empty(),
        "{machine:?}"
    );
    assert_eq!(w.list(BINDING).await, []);
    let events = w.events(METAL_MACHINE, name).await;
    assert!(
        events.iter().all(|event| event["type"] == "Normal"),
        "{events:#?}"
    );
}

async fn nothing_is_allocated_until_every_gate_is_open(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let infrastructure = w.capi.pace().hold(capi::Step::ClusterInfrastructure);
    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    w.add_servers(&["s1"]).await;
    w.add_cluster(MAIN).await;
    w.add_machine("web", from_class("any")).await;

    w.wait_reason(METAL_MACHINE, "web", "WaitingForClusterInfrastructure")
        .await;
    assert_untouched(&w, "web").await;
    drop(infrastructure);
    w.wait_reason(METAL_MACHINE, "web", "WaitingForBootstrapData")
        .await;
    assert_untouched(&w, "web").await;
    drop(bootstrap);
    assert_eq!(w.wait_server_of("web").await, "s1");
}

async fn a_machine_waits_while_its_owner_or_cluster_cannot_be_found(flavour: Flavour) {
    let w = World::empty(flavour).await;
    w.add_servers(&["s1"]).await;
    let api_version = w.machines().api_version;
    let set = json!({"apiVersion": api_version, "kind": "MachineSet", "name": "set", "uid": "1", "controller": true});
    let fresh = json!({"metadata": {"ownerReferences": [set]}, "spec": from_class("any")});
    w.create(METAL_MACHINE, "web", fresh).await;
    w.wait_event(METAL_MACHINE, "web", "WaitingForOwner").await;
    assert_untouched(&w, "web").await;

    // Cluster API adopts nothing for a Machine without a Cluster, so the test does.
    w.capi
        .add_machine(&w, MAIN, "web", METAL_MACHINE, json!({}))
        .await;
    let uid = w.get(w.machines(), "web").await.uid().to_owned();
    let owner = json!({"apiVersion": api_version, "kind": "Machine", "name": "web", "uid": uid});
    w.patch(
        METAL_MACHINE,
        "web",
        json!({"metadata": {"ownerReferences": [owner]}}),
    )
    .await;
    w.wait_reason(METAL_MACHINE, "web", "WaitingForCluster")
        .await;
    assert_untouched(&w, "web").await;

    w.patch(
        w.machines(),
        "web",
        json!({"metadata": {"labels": {capi::CLUSTER_NAME: MAIN}}}),
    )
    .await;
    w.wait(METAL_MACHINE, "web", |machine| {
        machine.reason("Ready") == "WaitingForCluster" && machine.message("Ready").contains(MAIN)
    })
    .await;
    assert_untouched(&w, "web").await;

    w.add_cluster(MAIN).await;
    assert_eq!(w.wait_server_of("web").await, "s1");
}

async fn a_paused_cluster_keeps_its_bindings_and_finalizers_as_they_are(flavour: Flavour) {
    pausing_freezes_machines(flavour, async |w, paused| {
        w.capi.set_paused(MAIN, paused).await
    })
    .await;
}

async fn a_paused_machine_keeps_its_binding_and_finalizer_as_they_are(flavour: Flavour) {
    pausing_freezes_machines(flavour, async |w, paused| {
        for name in w.names(METAL_MACHINE).await {
            w.annotate(METAL_MACHINE, &name, capi::PAUSED, paused.then_some(""))
                .await;
        }
    })
    .await;
}

async fn pausing_freezes_machines(flavour: Flavour, set_paused: impl AsyncFn(&World, bool)) {
    let w = World::start(flavour).await;
    tokio::join!(
        w.add_running("stripped", "s1"),
        w.add_running("deleted", "s2")
    );
    w.add_machine("waiting", from_class("any")).await;
    w.wait_reason(METAL_MACHINE, "waiting", "WaitingForServer")
        .await;
    set_paused(&w, true).await;
    w.wait_list(METAL_MACHINE, |all| {
        all.iter().all(|machine| machine.holds("Paused"))
    })
    .await;

    let audit = w.bed.audit();
    w.patch(
        METAL_MACHINE,
        "stripped",
        json!({"metadata": {"finalizers": null}}),
    )
    .await;
    w.delete(METAL_MACHINE, "deleted").await;
    w.add_servers(&["s3"]).await;
    w.barrier().await;
    assert_eq!(
        (
            audit.count("create", BINDING),
            audit.count("delete", BINDING)
        ),
        (0, 0)
    );
    assert!(
        w.get(METAL_MACHINE, "stripped")
            .await
            .finalizers()
            .is_empty()
    );
    assert_eq!(
        w.get(METAL_MACHINE, "deleted").await.finalizers(),
        [MACHINE_FINALIZER]
    );

    let _wipe = w.manager.pace().hold(metal::Step::Wipe);
    set_paused(&w, false).await;
    w.wait(METAL_MACHINE, "stripped", |machine| {
        machine.finalizers() == [MACHINE_FINALIZER]
    })
    .await;
    w.wait_gone(METAL_MACHINE, "deleted").await;
    assert_eq!(w.wait_server_of("waiting").await, "s3");
    assert_eq!(w.names(BINDING).await, ["s1", "s3"]);
}

async fn a_machine_that_vanishes_before_its_first_pass_leaves_no_trace(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_servers(&["s1"]).await;
    let first_write = w
        .proxy
        .inject(Calls::to(METAL_MACHINE).verb("patch"), Effect::HoldRequest);
    w.add_machine("gone", from_class("any")).await;
    first_write.wait_hits(1).await;
    w.destroy(METAL_MACHINE, "gone").await;
    drop(first_write);

    w.add_machine("next", from_class("any")).await;
    assert_eq!(server_of(&w.wait_running("next").await), "s1");
    assert_eq!(w.events(METAL_MACHINE, "gone").await, []);
    assert!(w.host.passes_of(METAL_MACHINE, "gone").is_empty());
}
