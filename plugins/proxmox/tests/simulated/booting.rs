//! Tests of a VM between its start and readiness: power states, the guest agent and cloud-init.

use crate::world::*;

const WAITING: &str = "WaitingForCloudInit";

/// A template whose agent does not run, and whose cloud-init has not started.
const SILENT: u32 = 900;

fn add_silent(w: &World, name: &str, spec: Value) {
    add_silent_template(w);
    w.add_machine(name, merged(spec, json!({"templateID": SILENT})));
    w.wait_shown(name, WAITING, &[]);
}

/// Starts the guest's agent, and makes cloud-init report this status.
fn report(w: &World, name: &str, status: CloudInit) {
    w.sim.edit(|dc| {
        let vm = dc.vm_mut(name);
        vm.agent = Agent::Running;
        vm.cloud_init = status;
    });
}

#[test]
fn each_stage_is_awaited() {
    for w in &World::both_versions() {
        add_silent(w, "slow", json!({}));
        let runs = || w.calls_about("slow", "agent-exec").len();
        assert_eq!(runs(), 0);
        for status in [
            CloudInit::NotStarted,
            CloudInit::Running,
            CloudInit::RunningWithWarnings,
        ] {
            report(w, "slow", status);
            // By the second run, the first one's answer has been acted on.
            let wanted = runs() + 2;
            w.wait_until("cloud-init to be asked", || runs() >= wanted);
            let machine = w.get(w.px_machines(), "slow");
            assert_eq!(machine.reason(w.vm_condition()), WAITING);
            assert!(!w.is_ready(&machine), "{status:?}");
        }
        report(w, "slow", CloudInit::DoneWithWarnings);
        w.wait_ready("slow");

        let checks = || (runs(), w.calls_about("slow", "agent-osinfo").len());
        let earlier = checks();
        report(w, "slow", CloudInit::Error);
        assert!(w.after_pass("slow").holds("Ready"));
        assert_eq!(checks(), earlier);
    }
}

#[test]
fn checks_can_be_skipped() {
    for w in &World::both_versions() {
        add_silent_template(w);
        let spec = json!({"templateID": SILENT, "checks": {"skipQemuGuestAgent": true}});
        w.add_machine("no-agent", spec);
        let spec = json!({"checks": {"skipCloudInitStatus": true}});
        add_silent(w, "flatcar", spec);
        report(w, "flatcar", CloudInit::Missing);
        for name in ["no-agent", "flatcar"] {
            w.wait_ready(name);
            assert_eq!(w.calls_about(name, "agent-exec"), []);
        }
        assert_eq!(w.calls_about("no-agent", "agent-osinfo"), []);
    }
}

/// Checks that the VM is started again, even if the reply to that call is lost.
fn assert_started_again(w: &World, name: &str, command: &str, idle: fn(&mut Guest)) {
    add_silent(w, name, json!({}));
    let earlier = w.changes_to(name).len();
    let loss = w.inject_once(name, command, Effect::LoseReply);
    w.sim.edit(|dc| idle(dc.vm_mut(name)));
    w.wait_hits(&loss, 1);
    report(w, name, CloudInit::Done);
    assert_not_failed(&w.wait_ready(name));
    assert_eq!(w.vm(name).power, Power::Running);
    assert_eq!(w.changes_to(name)[earlier..], [command]);
}

#[test]
fn a_vm_that_goes_idle_while_it_boots_is_started_again() {
    for w in &World::both_versions() {
        assert_started_again(w, "stopped", "start", |vm| vm.power = Power::Stopped);
        assert_started_again(w, "hibernated", "start", Guest::hibernate);
        assert_started_again(w, "paused", "resume", |vm| vm.power = Power::Paused);
    }
}

fn add_silent_template(w: &World) {
    w.sim.edit(|dc| {
        let template = dc.add_template(SILENT, NODES[0], "silent", &[]);
        template.agent = Agent::NotRunning;
        template.cloud_init = CloudInit::NotStarted;
    });
}
