//! Tests that each set of CRDs stores a failed task and a terminal failure.

use super::{vm_helpers::*, world::*};

scenarios!(upstream_shapes: a_failed_task_is_retried_and_a_failed_bootstrap_is_terminal);

async fn a_failed_task_is_retried_and_a_failed_bootstrap_is_terminal(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.sim
        .edit(|dc| dc.guest_mut(TEMPLATE).cloud_init = CloudInit::Running);
    let failure = w.inject("web", "resize", Effect::FailTask);
    w.add_machine("web", with_disk(20)).await;
    let reason = w.pick("TaskFailure", "TaskFailed");
    let machine = w.wait_shown("web", reason, &["injected failure"]).await;
    assert_ne!(machine.text("/status/retryAfter"), "");
    assert_not_failed(&machine);

    failure.lift();
    let machine = w.wait_shown("web", "WaitingForCloudInit", &[]).await;
    assert_eq!(machine.text("/status/retryAfter"), "");

    w.sim
        .edit(|dc| dc.vm_mut("web").cloud_init = CloudInit::Error);
    w.wait_failed("web", "BootstrapFailed").await;
    w.sim
        .edit(|dc| dc.vm_mut("web").cloud_init = CloudInit::Done);
    assert!(!w.is_ready(&w.after_pass("web").await));
    w.remove_machine("web").await;
    assert!(!w.has_vm("web"));
}
