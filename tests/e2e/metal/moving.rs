//! `clusterctl move` to another management cluster.

use capwasm_testbed::standin::capi::MOVE;

use super::world::*;

scenarios!(a_move_carries_bindings_along_and_wipes_nothing);

async fn a_move_carries_bindings_along_and_wipes_nothing(flavour: Flavour) {
    let source = World::start(flavour).await;
    source.add_servers(&["s1"]).await;
    source
        .patch(SERVER, "s1", json!({"metadata": {"labels": {MOVE: ""}}}))
        .await;
    source.add_machine("web", from_class("any")).await;
    let before = source.wait_running("web").await;
    let binding = source.get(BINDING, "s1").await;
    assert!(binding.label(MOVE).is_some(), "{binding:?}");

    let target = World::on(source.bed.twin().await, Plugin::built("metal")).await;
    let audits = [source.bed.audit(), target.bed.audit()];
    // The metal manager is stopped until the bindings have arrived.
    let stopped =
        [metal::Step::Wipe, metal::Step::Boot].map(|step| target.manager.pace().hold(step));
    source.capi.move_cluster(MAIN, &target.bed).await;
    drop(stopped);

    let after = target.wait_running("web").await;
    assert_ne!(after.uid(), before.uid());
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["status"]["addresses"], before["status"]["addresses"]);
    assert!(after.is("/status/ready"));
    target
        .wait(SERVER, "s1", |server| server.is("/status/inUse"))
        .await;
    assert_eq!(target.manager.wipes().await, [""; 0]);

    source.barrier().await;
    assert_eq!(source.list(METAL_MACHINE).await, []);
    assert_eq!(source.get(BINDING, "s1").await.uid(), binding.uid());
    assert_eq!(
        source.manager.wipes().await,
        ["s1"],
        "only the wipe before its first use"
    );
    for audit in audits {
        assert_eq!(
            (
                audit.count("create", BINDING),
                audit.count("delete", BINDING)
            ),
            (0, 0)
        );
    }
}
