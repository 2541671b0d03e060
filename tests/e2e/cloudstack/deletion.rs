//! Tests of a deletion that cannot tell whether its machine has a VM.

use super::world::*;

scenarios!(a_search_that_fails_keeps_the_finalizer);

async fn assert_held(w: &World, name: &str) {
    w.host.run_pass(CS_MACHINE, name).await;
    let machine = w.get(CS_MACHINE, name).await;
    assert_eq!(machine.finalizers(), [MACHINE_FINALIZER]);
}

async fn a_search_that_fails_keeps_the_finalizer(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("unmade", json!({"offering": {"name": "Huge"}}))
        .await;
    w.wait_shown(CS_MACHINE, "unmade", &["Huge"]).await;

    let failure = w.sim.inject(Calls::to(LIST_VMS), Effect::Fail(530));
    w.delete(w.machines(), "unmade").await;
    let lost = "Warning/Deleting: Deleting CloudStack Machine unmade instanceID not found";
    w.wait_machine_event("unmade", lost).await;
    let advises = |machine: &Object| machine.text("/status/reason").contains("finalizer");
    let machine = w.wait(CS_MACHINE, "unmade", advises).await;
    assert_eq!(machine.text("/status/status"), "Failure");
    assert_mentions(machine.text("/status/reason"), &["530"]);
    assert_held(&w, "unmade").await;
    drop(failure);
    w.wait_removed("unmade").await;
}
