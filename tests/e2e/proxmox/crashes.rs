//! Tests of a host that crashes while a VM is being cloned.

use super::world::*;

scenarios!(upstream_shapes: a_crash_before_the_reply_to_a_clone_ends_in_one_vm);

/// More than the six periods for which an unanswered clone is awaited.
const MANY_POLLS: usize = 10;

async fn a_crash_before_the_reply_to_a_clone_ends_in_one_vm(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    let before = w.holdings();
    let reply = w.inject("web", "clone", Effect::HoldReply);
    let task = w.inject("web", "clone", Effect::HoldTask);
    w.add_machine("web", json!({})).await;
    reply.wait_hits(1).await;
    w.host.restart();
    reply.lift();

    let polls = || w.host.passes_of(w.px_machines(), "web").len();
    let wanted = polls() + MANY_POLLS;
    eventually("the nameless VM to be polled", async || {
        (polls() >= wanted).then_some(()).ok_or(polls().to_string())
    })
    .await;
    assert_eq!(w.sim.changes().len(), 1);
    task.lift();
    assert_eq!(vm_id(&w.wait_ready("web").await), w.vm("web").id);
    assert_eq!(w.calls_about("web", "clone").len(), 1);

    w.remove_cluster(MAIN).await;
    assert_eq!(w.holdings(), before);
}
