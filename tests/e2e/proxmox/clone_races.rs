//! Tests of a clone whose ID is taken, whose task fails, or whose host crashes.

use super::world::*;

scenarios!(upstream_shapes: a_disturbed_clone_ends_in_one_vm);

/// More than the six periods for which an unanswered clone is awaited.
const MANY_POLLS: usize = 10;

async fn a_disturbed_clone_ends_in_one_vm(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    let before = w.holdings();
    the_host_dies_before_the_reply(&mut w).await;
    let (near, far, ()) = tokio::join!(
        somebody_takes_the_id(&w, "near", NODES[0]),
        somebody_takes_the_id(&w, "far", NODES[1]),
        the_task_fails(&w),
    );

    w.remove_cluster(MAIN).await;
    let mut expected = before;
    expected.guests.extend([near, far].map(|vm| (vm.id, vm)));
    assert_eq!(w.holdings(), expected);
}

async fn the_host_dies_before_the_reply(w: &mut World) {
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
}

/// Has another VM take the clone's ID, and returns that VM.
async fn somebody_takes_the_id(w: &World, name: &str, node: &'static str) -> Guest {
    let _fault = w.inject_once(name, "clone", Effect::TakeId(node));
    w.add_machine(name, json!({})).await;
    let machine = w.wait_ready(name).await;
    let first = w.calls_about(name, "clone").remove(0);
    let rival = w.vm(&format!("rival-{}", first.params["newid"]));
    assert_eq!(vm_id(&machine), w.vm(name).id);
    assert_ne!(vm_id(&machine), rival.id);
    assert_eq!(w.changes_to(rival.name().expect("a name")), [""; 0]);
    rival
}

async fn the_task_fails(w: &World) {
    let _failure = w.inject_once("retried", "clone", Effect::FailTask);
    w.add_machine("retried", json!({})).await;
    assert_eq!(vm_id(&w.wait_ready("retried").await), w.vm("retried").id);
    assert_eq!(w.calls_about("retried", "clone").len(), 2);
}
