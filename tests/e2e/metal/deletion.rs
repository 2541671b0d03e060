//! Releasing a Server when the machine's owners are gone, or its binding changes meanwhile.

use capwasm_testbed::eventually;

use super::world::*;

scenarios!(both_shapes: deletion_needs_no_owner_no_cluster_and_no_open_gate);
scenarios!(a_binding_that_changed_hands_during_its_deletion_survives,);

async fn deletion_needs_no_owner_no_cluster_and_no_open_gate(flavour: Flavour) {
    let w = World::start(flavour).await;
    tokio::join!(
        w.add_running("ownerless", "s1"),
        w.add_running("gated", "s2"),
        w.add_running("clusterless", "s3")
    );

    w.capi.force_remove(w.machines(), "ownerless").await;
    w.wait_gone(METAL_MACHINE, "ownerless").await;
    assert_eq!(w.names(BINDING).await, ["s2", "s3"]);

    let _holds = [capi::Step::Bootstrap, capi::Step::ClusterInfrastructure]
        .map(|step| w.capi.pace().hold(step));
    w.patch(
        w.machines(),
        "gated",
        json!({"spec": {"bootstrap": {"dataSecretName": null}}}),
    )
    .await;
    let unprovisioned = flavour.shape.pick(
        json!({"infrastructureReady": false}),
        json!({"initialization": {"infrastructureProvisioned": false}}),
    );
    w.patch_status(w.clusters(), MAIN, unprovisioned).await;
    w.wait_reason(METAL_MACHINE, "gated", "WaitingForClusterInfrastructure")
        .await;
    w.delete(METAL_MACHINE, "gated").await;
    w.wait_gone(METAL_MACHINE, "gated").await;
    assert_eq!(w.names(BINDING).await, ["s3"]);

    w.capi.force_remove(w.clusters(), MAIN).await;
    w.wait_gone(METAL_CLUSTER, MAIN).await;
    w.delete(METAL_MACHINE, "clusterless").await;
    w.wait_gone(METAL_MACHINE, "clusterless").await;
    assert_eq!(w.list(BINDING).await, []);
}

async fn a_binding_that_changed_hands_during_its_deletion_survives(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_running("web", "s1").await;
    let _boot = w.manager.pace().hold(metal::Step::Boot);
    let ours = w.get(BINDING, "s1").await;
    let audit = w.bed.audit();
    let deletion = w
        .proxy
        .inject(Calls::to(BINDING).verb("delete"), Effect::HoldRequest);
    w.delete(w.machines(), "web").await;
    deletion.wait_hits(1).await;
    w.delete(BINDING, "s1").await;
    let theirs = w.create(BINDING, "s1", binding_for(&w, "other")).await;
    drop(deletion);

    w.wait_gone(METAL_MACHINE, "web").await;
    assert_eq!(w.get(BINDING, "s1").await.uid(), theirs.uid());
    let refused = eventually("the refused deletion to be logged", async || {
        let deletions = audit.matching("delete", BINDING);
        deletions
            .iter()
            .find(|request| request.code == Some(409))
            .cloned()
            .ok_or(format!("{deletions:?}"))
    })
    .await;
    assert_eq!(refused.body["preconditions"]["uid"], ours.uid());
}
