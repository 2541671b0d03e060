//! Tests of a clone whose ID is taken, or whose task fails.

use crate::world::*;

/// Has another VM take the clone's ID, and returns that VM.
fn somebody_takes_the_id(w: &World, name: &str, node: &'static str) -> Guest {
    let _fault = w.inject_once(name, "clone", Effect::TakeId(node));
    w.add_machine(name, json!({}));
    let machine = w.wait_ready(name);
    let first = w.calls_about(name, "clone").remove(0);
    let rival = w.vm(&format!("rival-{}", first.params["newid"]));
    assert_eq!(vm_id(&machine), w.vm(name).id);
    assert_ne!(vm_id(&machine), rival.id);
    assert_eq!(w.changes_to(rival.name().expect("a name")), [""; 0]);
    rival
}

#[test]
fn a_clone_whose_task_fails_is_repeated_once() {
    for w in &World::both_versions() {
        let before = w.holdings();
        let _failure = w.inject_once("retried", "clone", Effect::FailTask);
        w.add_machine("retried", json!({}));
        assert_eq!(vm_id(&w.wait_ready("retried")), w.vm("retried").id);
        assert_eq!(w.calls_about("retried", "clone").len(), 2);
        w.remove_cluster(MAIN);
        assert_eq!(w.holdings(), before);
    }
}

#[test]
fn a_machine_whose_id_is_taken_chooses_another_and_leaves_that_vm_alone() {
    for w in &World::both_versions() {
        let mut expected = w.holdings();
        for (name, node) in [("near", NODES[0]), ("far", NODES[1])] {
            let other = somebody_takes_the_id(w, name, node);
            expected.guests.insert(other.id, other);
        }
        w.remove_cluster(MAIN);
        assert_eq!(w.holdings(), expected);
    }
}
