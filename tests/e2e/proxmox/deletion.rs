//! Tests of deleting a machine, whatever state its VM is in.

use futures::future::join_all;

use super::world::*;

scenarios!(upstream_shapes: a_vm_in_any_state_is_destroyed);

type Change = fn(&mut Guest);

async fn a_vm_in_any_state_is_destroyed(flavour: Flavour) {
    let w = World::start(flavour).await;
    let before = w.holdings();
    let stop = ["stop", "delete-volume", "destroy"];
    let wake = ["start", "stop", "delete-volume", "destroy"];
    let states: [(_, Change, &[_]); 5] = [
        ("paused", |vm| vm.power = Power::Paused, &stop),
        ("stopped", |vm| vm.power = Power::Stopped, &stop[1..]),
        ("hibernated", Guest::hibernate, &wake),
        ("migrated", |vm| vm.node = NODES[2].into(), &stop),
        ("in-ha", |vm| vm.ha = true, &stop),
    ];
    tokio::join!(
        join_all(states.map(|(name, change, calls)| remove_after(&w, name, change, calls))),
        an_unfinished_clone_is_awaited(&w),
        a_failed_task_is_retried(&w, "stop"),
        a_failed_task_is_retried(&w, "delete-volume"),
        a_failed_task_is_retried(&w, "destroy"),
        protection_is_respected(&w),
    );
    assert_eq!(w.holdings(), before);
    w.wait_locations(MAIN, "workers", &[]).await;
}

async fn add_ready(w: &World, name: &str) {
    w.add_machine(name, json!({})).await;
    w.wait_ready(name).await;
}

async fn remove_after(w: &World, name: &str, change: Change, calls: &[&str]) {
    add_ready(w, name).await;
    let earlier = w.changes_to(name).len();
    w.while_paused(name, async || {
        w.sim.edit(|dc| change(dc.vm_mut(name)));
        w.begin_removal(name).await;
    })
    .await;
    w.wait_removed(name).await;
    assert!(!w.has_vm(name), "{name}");
    let mut changes = w.changes_to(name).split_off(earlier);
    changes.retain(|command| command != "set-config");
    assert_eq!(changes, calls, "{name}");
}

async fn an_unfinished_clone_is_awaited(w: &World) {
    let task = w.inject("unborn", "clone", Effect::HoldTask);
    w.add_machine("unborn", json!({})).await;
    task.wait_hits(1).await;
    w.begin_removal("unborn").await;
    w.after_pass("unborn").await;
    task.lift();
    w.wait_removed("unborn").await;
    assert_eq!(w.changes_to("unborn"), ["clone", "destroy"]);
}

async fn a_failed_task_is_retried(w: &World, command: &str) {
    let name = &format!("no-{command}");
    add_ready(w, name).await;
    let failure = w.inject(name, command, Effect::FailTask);
    w.begin_removal(name).await;
    w.wait_machine(name, |machine| {
        let message = machine.message(w.vm_condition());
        message.contains("injected failure")
    })
    .await;
    failure.wait_hits(2).await;
    assert!(w.has_vm(name), "{name}");
    failure.lift();
    w.wait_removed(name).await;
}

async fn protection_is_respected(w: &World) {
    add_ready(w, "protected").await;
    let protect = |flag| {
        w.sim.edit(|dc| {
            dc.vm_mut("protected").set("protection", flag);
        });
    };
    protect("1");
    w.begin_removal("protected").await;
    w.wait_shown("protected", "DeletionFailed", &["protection"])
        .await;
    protect("0");
    w.wait_removed("protected").await;
}
