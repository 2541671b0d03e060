//! Tests of deleting a machine, whatever state its VM is in.

use crate::world::*;

type Change = fn(&mut Guest);

#[test]
fn a_vm_in_any_state_is_destroyed() {
    for w in &World::both_versions() {
        let before = w.holdings();
        let stop = ["stop", "delete-volume", "destroy"];
        let states: [(_, Change, &[_]); 5] = [
            ("paused", |vm| vm.power = Power::Paused, &stop),
            ("stopped", |vm| vm.power = Power::Stopped, &stop[1..]),
            ("hibernated", Guest::hibernate, &stop[1..]),
            ("migrated", |vm| vm.node = NODES[2].into(), &stop),
            ("in-ha", |vm| vm.ha = true, &stop),
        ];
        for (name, change, calls) in states {
            remove_after(w, name, change, calls);
        }
        assert_eq!(w.holdings(), before);
        w.wait_locations(MAIN, "workers", &[]);
    }
}

fn remove_after(w: &World, name: &str, change: Change, calls: &[&str]) {
    w.add_ready(name);
    let earlier = w.changes_to(name).len();
    w.while_paused(name, || {
        w.sim.edit(|dc| change(dc.vm_mut(name)));
        w.begin_removal(name);
    });
    w.wait_removed(name);
    assert!(!w.has_vm(name), "{name}");
    let mut changes = w.changes_to(name).split_off(earlier);
    changes.retain(|command| command != "set-config");
    assert_eq!(changes, calls, "{name}");
}

#[test]
fn an_unfinished_clone_is_awaited() {
    for w in &World::both_versions() {
        let before = w.holdings();
        let task = w.inject("unborn", "clone", Effect::HoldTask);
        w.add_machine("unborn", json!({}));
        w.wait_hits(&task, 1);
        w.begin_removal("unborn");
        w.after_pass("unborn");
        task.lift();
        w.wait_removed("unborn");
        assert_eq!(w.changes_to("unborn"), ["clone", "destroy"]);
        assert_eq!(w.holdings(), before);
        w.wait_locations(MAIN, "workers", &[]);
    }
}

fn assert_failed_task_is_retried(w: &World, command: &str) {
    let name = &format!("no-{command}");
    w.add_ready(name);
    let failure = w.inject(name, command, Effect::FailTask);
    w.begin_removal(name);
    w.wait_machine(name, |machine| {
        let message = machine.message(w.vm_condition());
        message.contains("injected failure")
    });
    w.wait_hits(&failure, 2);
    assert!(w.has_vm(name), "{name}");
    failure.lift();
    w.wait_removed(name);
}

#[test]
fn protection_is_respected() {
    for w in &World::both_versions() {
        let before = w.holdings();
        w.add_ready("protected");
        let protect = |flag| {
            w.sim.edit(|dc| {
                dc.vm_mut("protected").set("protection", flag);
            });
        };
        protect("1");
        w.begin_removal("protected");
        w.wait_shown("protected", "DeletionFailed", &["protection"]);
        protect("0");
        w.wait_removed("protected");
        assert_eq!(w.holdings(), before);
        w.wait_locations(MAIN, "workers", &[]);
    }
}

#[test]
fn a_failed_task_of_a_deletion_is_retried() {
    for w in &World::both_versions() {
        let before = w.holdings();
        for command in ["stop", "delete-volume", "destroy"] {
            assert_failed_task_is_retried(w, command);
        }
        assert_eq!(w.holdings(), before);
        w.wait_locations(MAIN, "workers", &[]);
    }
}
