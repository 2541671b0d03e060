//! When nothing changes, nothing is written.

use capwasm_testbed::eventually;
use futures::future::join_all;

use super::world::*;

scenarios!(both_shapes: a_settled_system_makes_no_writes_even_after_a_restart);
scenarios!(two_bookkeepers_settle_on_the_same_values);

const SUBJECTS: [Kind; 5] = [METAL_CLUSTER, METAL_MACHINE, BINDING, SERVER, SERVER_CLASS];

/// Adds a running machine, a waiting machine, and Servers in several states.
async fn populate(w: &World) {
    w.add_servers(&["bound"]).await;
    w.manager.register("unaccepted", json!({})).await;
    w.create(
        SERVER_CLASS,
        "none",
        json!({"spec": {"selector": {"matchLabels": {"rack": "9"}}}}),
    )
    .await;
    w.add_machine("running", from_class("any")).await;
    w.add_machine("waiting", from_class("none")).await;
    w.wait_running("running").await;
    w.wait_reason(METAL_MACHINE, "waiting", "WaitingForServer")
        .await;
    w.add_servers(&["free"]).await;
    w.wait(SERVER_CLASS, "any", |any| {
        any["status"]["serversInUse"] == json!(["bound"])
    })
    .await;
    w.wait_event(SERVER, "bound", "Server Allocation").await;
    run_every_pass(w).await;
}

async fn subjects(w: &World) -> Vec<Object> {
    join_all(SUBJECTS.map(|kind| w.list(kind))).await.concat()
}

async fn run_every_pass(w: &World) {
    join_all(
        subjects(w)
            .await
            .iter()
            .map(|subject| w.host.run_pass(subject.kind, subject.name())),
    )
    .await;
}

fn statuses(subjects: &[Object]) -> Vec<&Value> {
    subjects.iter().map(|subject| &subject["status"]).collect()
}

async fn a_settled_system_makes_no_writes_even_after_a_restart(flavour: Flavour) {
    let mut w = World::start(flavour).await;
    populate(&w).await;
    let before = subjects(&w).await;
    let audits = [w.bed.audit(), w.bed.workload().await.audit()];
    let assert_no_writes = || {
        let writes: Vec<_> = audits.iter().flat_map(|audit| audit.writes()).collect();
        assert!(writes.is_empty(), "{writes:#?}");
    };

    run_every_pass(&w).await;
    assert_no_writes();

    assert!(w.host.stop().await.success());
    let earlier = w.host.passes().len();
    w.host.restart();
    eventually("the new host to reconcile every object", async || {
        let passes = w.host.passes().len() - earlier;
        if passes >= before.len() {
            Ok(())
        } else {
            Err(format!("{passes} passes"))
        }
    })
    .await;
    run_every_pass(&w).await;
    assert_no_writes();
    assert_eq!(statuses(&subjects(&w).await), statuses(&before));
}

async fn two_bookkeepers_settle_on_the_same_values(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.manager.start_controllers();
    populate(&w).await;
    let before = subjects(&w).await;
    let audit = w.bed.audit();

    // Each of these changes also makes the metal manager reconcile everything.
    run_every_pass(&w).await;
    assert!(audit.writes().is_empty(), "{:#?}", audit.writes());
    assert_eq!(statuses(&subjects(&w).await), statuses(&before));
}
