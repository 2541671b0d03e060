//! `clusterctl move`, which takes a machine to another management cluster and leaves its host
//! behind.

use super::world::*;

scenarios!(a_provisioned_machine_without_its_host_keeps_its_id_and_claims_nothing,);

async fn a_provisioned_machine_without_its_host_keeps_its_id_and_claims_nothing(flavour: Flavour) {
    let source = World::start(flavour).await;
    let _agent = source.add_running("web", "box").await;
    let before = source.get(BYO_MACHINE, "web").await;
    let target = World::on(
        source.bed.second_management_cluster().await,
        Plugin::built("byoh"),
    )
    .await;
    let _spare = target.add_host("spare").await;
    source.capi.move_cluster(MAIN, &target.bed).await;

    // A move drops the status, so the provider ID alone shows that the machine is provisioned.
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
