//! Tests of changes to VMs that come from outside: administrators, backups and failed nodes.

use capwasm_sdk::secs;

use crate::world::*;

fn on(node: &str) -> Value {
    json!({"allowedNodes": [node]})
}

#[test]
fn a_vm_that_is_started_early_is_neither_stopped_nor_ready() {
    for w in &World::both_versions() {
        let refusal = w.inject("early", "upload", Effect::Fail(403));
        w.add_machine("early", on(NODES[0]));
        w.wait_hits(&refusal, 1);
        w.sim.edit(|dc| dc.vm_mut("early").power = Power::Running);
        w.wait_shown("early", "StartedEarly", &["stop it"]);
        refusal.lift();
        assert!(!w.is_ready(&w.after_pass("early")));

        w.sim.edit(|dc| dc.vm_mut("early").power = Power::Stopped);
        w.wait_ready("early");
        assert!(w.calls_about("early", "stop").is_empty());
        assert!(w.vm("early").boots[0].iso.is_some());
    }
}

#[test]
fn a_vm_is_not_started_during_its_backup() {
    for w in &World::both_versions() {
        w.add_machine("saved", on(NODES[0]));
        w.wait_ready("saved");
        w.sim.edit(|dc| {
            dc.vm_mut("saved").set("lock", "backup");
        });
        w.sim.edit(|dc| dc.vm_mut("saved").power = Power::Stopped);
        assert!(w.after_pass("saved").holds("Ready"));
        assert_eq!(w.calls_about("saved", "start").len(), 1);

        w.sim.edit(|dc| {
            dc.vm_mut("saved").unset("lock");
        });
        w.wait_until("the VM to run again", || {
            w.vm("saved").power == Power::Running
        });
    }
}

#[test]
fn a_dead_node_halts_no_machine_and_holds_no_deletion() {
    for w in &World::both_versions() {
        let dead = NODES[2];
        w.add_machine("evacuated", on(dead));
        w.wait_ready("evacuated");
        w.sim.edit(|dc| {
            dc.add_template(900, dead, "remote", &["remote"]);
            dc.vm_mut("evacuated").node = NODES[0].into();
            dc.node_mut(dead).online = false;
        });
        w.add_machine("choosy", selecting(&["remote"]));
        w.wait_blocked("choosy", "VMTemplateNotFound");

        w.remove_machine("evacuated");
        assert!(!w.has_vm("evacuated"));
        w.wait_event(w.px_machines(), "evacuated", &["ISONotRemoved"]);

        w.sim.edit(|dc| dc.node_mut(dead).online = true);
        w.wait_ready("choosy");
    }
}

#[test]
fn a_destroyed_vm_is_noticed_within_a_period_with_one_list_for_all_machines() {
    for w in &World::both_versions() {
        for name in ["destroyed", "replaced", "healthy"] {
            w.add_ready(name);
        }
        w.sim.edit(Datacenter::report_statistics);
        w.after_pass("healthy");
        let (started, earlier) = (w.elapsed(), w.sim.calls().len());
        w.wait_passes(w.px_clusters(), MAIN, 2);
        let calls = w.sim.calls().split_off(earlier);
        let commands = Vec::from_iter(calls.iter().map(|call| &*call.command));
        assert_eq!(commands, ["certificates", "resources"].repeat(2));
        assert!(w.elapsed() - started <= secs(20));

        let passes = w.passes_of(w.px_machines(), "healthy").len();
        let [destroyed, replaced] = ["destroyed", "replaced"].map(|name| w.vm(name));
        w.sim.edit(|dc| {
            dc.guests.remove(&destroyed.id);
            dc.add_vm(replaced.id, NODES[0], "stranger");
        });
        let started = w.elapsed();
        w.wait_shown("destroyed", "NotFound", &[]);
        w.wait_shown("replaced", "NotOwner", &[]);
        assert!(w.elapsed() - started <= secs(10));
        assert_eq!(w.passes_of(w.px_machines(), "healthy").len(), passes);
    }
}
