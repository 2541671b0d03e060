//! Tests of a VM between its start and readiness: power states, the guest agent and cloud-init.

use super::{vm_helpers::*, world::*};

scenarios!(upstream_shapes: a_machine_is_ready_once_its_guest_has_booted);

const WAITING: &str = "WaitingForCloudInit";
/// A template whose agent does not run, and whose cloud-init has not started.
const SILENT: u32 = 900;

async fn a_machine_is_ready_once_its_guest_has_booted(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.sim.edit(|dc| {
        let template = dc.add_template(SILENT, NODES[0], "silent", &[]);
        template.agent = Agent::NotRunning;
        template.cloud_init = CloudInit::NotStarted;
    });
    tokio::join!(
        each_stage_is_awaited(&w),
        an_error_fails_the_machine(&w),
        checks_can_be_skipped(&w),
        an_idle_vm_is_started_again(&w, "stopped", "start", |vm| vm.power = Power::Stopped),
        an_idle_vm_is_started_again(&w, "hibernated", "start", Guest::hibernate),
        an_idle_vm_is_started_again(&w, "paused", "resume", |vm| vm.power = Power::Paused),
    );
}

async fn add_silent(w: &World, name: &str, spec: Value) {
    w.add_machine(name, merged(spec, json!({"templateID": SILENT})))
        .await;
    w.wait_shown(name, WAITING, &[]).await;
}

/// Starts the guest's agent, and makes cloud-init report this status.
fn report(w: &World, name: &str, status: CloudInit) {
    w.sim.edit(|dc| {
        let vm = dc.vm_mut(name);
        vm.agent = Agent::Running;
        vm.cloud_init = status;
    });
}

async fn each_stage_is_awaited(w: &World) {
    add_silent(w, "slow", json!({})).await;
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
        eventually("cloud-init to be asked", async || {
            (runs() >= wanted)
                .then_some(())
                .ok_or(format!("{status:?}"))
        })
        .await;
        let machine = w.get(w.px_machines(), "slow").await;
        assert_eq!(machine.reason(w.vm_condition()), WAITING);
        assert!(!w.is_ready(&machine), "{status:?}");
    }
    report(w, "slow", CloudInit::DoneWithWarnings);
    w.wait_ready("slow").await;

    let checks = || (runs(), w.calls_about("slow", "agent-osinfo").len());
    let earlier = checks();
    report(w, "slow", CloudInit::Error);
    assert!(w.after_pass("slow").await.holds("Ready"));
    assert_eq!(checks(), earlier);
}

async fn an_error_fails_the_machine(w: &World) {
    add_silent(w, "broken", json!({})).await;
    report(w, "broken", CloudInit::Error);
    w.wait_failed("broken", "BootstrapFailed").await;
    report(w, "broken", CloudInit::Done);
    assert!(!w.is_ready(&w.after_pass("broken").await));
    w.remove_machine("broken").await;
    assert!(!w.has_vm("broken"));
}

async fn checks_can_be_skipped(w: &World) {
    let spec = json!({"templateID": SILENT, "checks": {"skipQemuGuestAgent": true}});
    w.add_machine("no-agent", spec).await;
    let spec = json!({"checks": {"skipCloudInitStatus": true}});
    add_silent(w, "flatcar", spec).await;
    report(w, "flatcar", CloudInit::Missing);
    for name in ["no-agent", "flatcar"] {
        w.wait_ready(name).await;
        assert_eq!(w.calls_about(name, "agent-exec"), []);
    }
    assert_eq!(w.calls_about("no-agent", "agent-osinfo"), []);
}

/// Checks that the VM is started again, even if the reply to that call is lost.
async fn an_idle_vm_is_started_again(w: &World, name: &str, command: &str, idle: fn(&mut Guest)) {
    add_silent(w, name, json!({})).await;
    let earlier = w.changes_to(name).len();
    let loss = w.inject_once(name, command, Effect::LoseReply);
    w.sim.edit(|dc| idle(dc.vm_mut(name)));
    loss.wait_hits(1).await;
    report(w, name, CloudInit::Done);
    assert_not_failed(&w.wait_ready(name).await);
    assert_eq!(w.vm(name).power, Power::Running);
    assert_eq!(w.changes_to(name)[earlier..], [command]);
}
