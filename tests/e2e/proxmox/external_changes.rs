//! Tests of changes to VMs that come from outside: administrators, backups and failed nodes.

use super::{vm_helpers::*, world::*};

scenarios!(a_machine_waits_for_outside_work_but_not_for_a_dead_node);

async fn a_machine_waits_for_outside_work_but_not_for_a_dead_node(flavour: Flavour) {
    let w = World::start(flavour).await;
    tokio::join!(
        a_vm_that_is_started_early_is_neither_stopped_nor_ready(&w),
        a_vm_is_not_started_during_its_backup(&w),
        a_dead_node_halts_no_machine_and_holds_no_deletion(&w),
    );
}

fn on(node: &str) -> Value {
    json!({"allowedNodes": [node]})
}

async fn a_vm_that_is_started_early_is_neither_stopped_nor_ready(w: &World) {
    let refusal = w.inject("early", "upload", Effect::Fail(403));
    w.add_machine("early", on(NODES[0])).await;
    refusal.wait_hits(1).await;
    w.sim.edit(|dc| dc.vm_mut("early").power = Power::Running);
    w.wait_shown("early", "StartedEarly", &["stop it"]).await;
    refusal.lift();
    assert!(!w.is_ready(&w.after_pass("early").await));

    w.sim.edit(|dc| dc.vm_mut("early").power = Power::Stopped);
    w.wait_ready("early").await;
    assert!(w.calls_about("early", "stop").is_empty());
    assert!(w.vm("early").boots[0].iso.is_some());
}

async fn a_vm_is_not_started_during_its_backup(w: &World) {
    w.add_machine("saved", on(NODES[0])).await;
    w.wait_ready("saved").await;
    w.sim.edit(|dc| {
        dc.vm_mut("saved").set("lock", "backup");
    });
    // A pass that is under way may have found no lock, and must not find the VM stopped.
    w.after_pass("saved").await;
    w.sim.edit(|dc| dc.vm_mut("saved").power = Power::Stopped);
    assert!(w.after_pass("saved").await.holds("Ready"));
    assert_eq!(w.calls_about("saved", "start").len(), 1);

    w.sim.edit(|dc| {
        dc.vm_mut("saved").unset("lock");
    });
    eventually("the VM to run again", async || match w.vm("saved").power {
        Power::Running => Ok(()),
        power => Err(format!("{power:?}")),
    })
    .await;
}

async fn a_dead_node_halts_no_machine_and_holds_no_deletion(w: &World) {
    let dead = NODES[2];
    w.add_machine("evacuated", on(dead)).await;
    w.wait_ready("evacuated").await;
    w.sim.edit(|dc| {
        dc.add_template(900, dead, "remote", &["remote"]);
        dc.vm_mut("evacuated").node = NODES[0].into();
        dc.node_mut(dead).online = false;
    });
    w.add_machine("choosy", selecting(&["remote"])).await;
    w.wait_blocked("choosy", "VMTemplateNotFound").await;

    w.remove_machine("evacuated").await;
    assert!(!w.has_vm("evacuated"));
    eventually("a warning about the ISO", async || {
        let events = w.events(w.px_machines(), "evacuated").await;
        let has_event = events.iter().any(|it| it["reason"] == "ISONotRemoved");
        has_event.then_some(()).ok_or(format!("{events:#?}"))
    })
    .await;

    w.sim.edit(|dc| dc.node_mut(dead).online = true);
    w.wait_ready("choosy").await;
}
