//! Tests of deployments that fail, or whose outcome is unknown.

use capwasm_sdk::plugin::Verb;
use capwasm_sdk::secs;

use crate::world::*;

fn deploy_of(name: &str) -> Calls {
    Calls::to(DEPLOY).with("name", name)
}

#[test]
fn a_deploy_without_a_clear_answer_makes_one_vm() {
    let w = World::start();
    // The name, what happens to its first deploy, and how many it takes.
    let cases = [
        ("denied", Effect::FailAfter(530), 1),
        ("lost", Effect::LoseReply, 1),
        ("maintenance", Effect::Fail(503), 2),
        ("refused", Effect::Fail(533), 2),
        ("throttled", Effect::Throttle, 2),
    ];
    let _faults = cases.map(|(name, effect, _)| w.sim.inject(deploy_of(name).once(), effect));
    for (name, ..) in cases {
        w.add_machine(name, json!({}));
    }
    for (name, _, deploys) in cases {
        let machine = w.wait_ready(name);
        assert_eq!(instance_id(&machine), w.vm(name).id);
        assert_eq!(w.deploys_of(name).len(), deploys, "{name}");
        w.wait_machine_event(name, "Normal/Created: CloudStack instance Created");
    }
    assert_eq!(w.vm_names(), cases.map(|case| case.0));
    let failed = "Warning/Creating: Creating CloudStack machine failed: ";
    assert_mentions(&w.wait_machine_event("refused", failed), &["533"]);

    let start = w.sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    w.add_machine("forgotten", json!({}));
    w.wait_hits(&start, 1);
    w.sim.forget_jobs();
    w.wait_passes(CS_MACHINE, "forgotten", 3);
    drop(start);
    w.wait_ready("forgotten");
    assert_eq!(w.deploys_of("forgotten").len(), 1);
}

#[test]
fn a_deploy_that_arrives_late_is_neither_repeated_nor_leaked() {
    let w = World::start();
    let slow = w.sim.inject(Calls::to(DEPLOY), Effect::HoldRequest);
    for name in ["kept", "dropped"] {
        w.add_machine(name, json!({}));
    }
    w.wait_hits(&slow, 2);
    w.delete(MACHINE, "dropped");
    w.wait(CS_MACHINE, "dropped", Object::is_terminating);
    // The plugin gives an unanswered deploy twelve periods to take effect.
    for name in ["kept", "dropped"] {
        w.wait_passes(CS_MACHINE, name, 3);
    }
    assert_eq!(w.vm_names(), [""; 0]);

    drop(slow);
    w.wait_ready("kept");
    w.wait_removed("dropped");
    assert_eq!(w.vm_names(), ["kept"]);
    assert_eq!(w.sim.calls_to(DEPLOY).len(), 2);
}

#[test]
fn a_vm_that_fails_to_start_is_destroyed_with_its_machine() {
    let w = World::start();
    let before = w.sim.cloud().holdings();

    let _failure = w.sim.inject(Calls::to(DEPLOY), Effect::FailJob(533));
    w.add_machine("web", with_disk(json!({"name": FIXED_DISK})));
    let doomed = "Warning/Error: CloudStackMachine VM in error state. Deleting associated Machine";
    w.wait_machine_event("web", doomed);
    w.wait_event(CS_MACHINE, "web", &["533"]);
    w.wait_removed("web");

    w.wait_cloud("the VM to be expunged", |cloud| cloud.holdings() == before);
    assert_eq!(w.deploys_of("web").len(), 1);
    for write in w
        .passes_of(CS_MACHINE, "web")
        .iter()
        .flat_map(|pass| &pass.report.writes)
    {
        assert_ne!(write.verb, Verb::Create, "{write:?}");
        assert_ne!(write.body["status"]["ready"], true, "{write:?}");
    }
}

#[test]
fn refused_deployments_are_held_back_and_leave_no_vms() {
    let w = World::empty();
    w.sim.edit(|cloud| {
        // Its subnet has room for five addresses of the range.
        cloud.add_shared_network(ZONES[0], "tiny", "10.30.2.0/28");
        for index in 0..5 {
            cloud.add_vm(ADMIN, "tiny", &format!("filler-{index}"));
        }
        // Someone else's deployment under the same name has failed too.
        cloud.add_vm(ADMIN, SHARED_NETWORKS[0], "web");
        cloud.vms[5].nics.clear();
        cloud.vms[5].state = VmState::Error;
    });
    let before = w.sim.cloud().vms;
    w.add_cluster(MAIN, [w.domain(FD1, ZONES[0], "tiny")]);
    for name in ["web", "dropped"] {
        w.add_machine(name, json!({}));
    }
    w.wait_until("a deployment", || w.deploys_of("web").len() == 1);
    let first = w.elapsed();
    w.wait_passes(CS_MACHINE, "web", 1);
    w.wait_outcome(
        CS_MACHINE,
        "web",
        &["InsufficientCapacity:", "Guest IP address"],
    );
    w.wait_until("two more", || w.deploys_of("web").len() == 3);
    assert!(w.elapsed() - first >= secs(120));
    assert!(w.sim.cloud().vms.len() <= before.len() + 2);

    w.remove_machine("dropped");
    w.sim.edit(|cloud| cloud.remove_vm("filler-0"));
    let machine = w.wait_ready("web");
    let mut vms = w.sim.cloud().vms;
    vms.retain(|vm| vm.id != instance_id(&machine));
    assert_eq!(vms, before[1..]);
}

#[test]
fn a_vm_whose_deployment_job_was_lost_is_started() {
    for is_forgotten in [false, true] {
        let w = World::start();
        let restart = w.sim.inject(Calls::to(DEPLOY), Effect::CancelJob);
        w.add_machine("web", json!({}));
        w.wait_hits(&restart, 1);
        if is_forgotten {
            w.sim.forget_jobs();
        }
        w.join("web");
        assert_eq!(w.changes(), [DEPLOY, "startVirtualMachine"]);

        // Once it has run, it stays stopped, even if a restore loses the machine's status.
        w.sim
            .edit(|cloud| cloud.set_vm_state("web", VmState::Stopped));
        w.patch_status(CS_MACHINE, "web", json!({"ready": false}));
        w.wait_passes(CS_MACHINE, "web", 3);
        assert_eq!(w.vm("web").state, VmState::Stopped);
    }
}
