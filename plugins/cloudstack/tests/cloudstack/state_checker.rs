//! Tests of when the state checker deletes a Machine, and of how many calls it makes.

use capwasm_sdk::secs;

use crate::world::*;

fn wait_state(w: &World, name: &str, state: &str) -> Object {
    let has_it = |machine: &Object| machine.text("/status/instanceState") == state;
    w.wait(CS_MACHINE, name, has_it)
}

fn assert_not_deleted(w: &World, machine: &Object) {
    w.wait_passes(CHECKER, instance_id(machine), 3);
    assert!(!w.get(MACHINE, machine.name()).is_terminating());
}

fn long_ago() -> Value {
    json!({"instanceStateLastUpdated": "2020-01-01T00:00:00Z"})
}

/// Leaves a machine as a restore without status does, before Cluster API has found its Node.
fn lose_status(w: &World, name: &str) {
    let nodeless = json!({"phase": "Provisioned", "nodeRef": null});
    w.patch_status(MACHINE, name, nodeless);
    let unready = json!({"ready": false, "instanceState": null});
    w.patch_status(CS_MACHINE, name, unready);
    let machine = w.get(CS_MACHINE, name);
    w.patch_status(CHECKER, instance_id(&machine), json!({"ready": false}));
}

#[test]
fn a_migration_or_an_outage_deletes_nothing() {
    let w = World::start();
    w.add_machine("web", json!({}));
    let machine = w.join("web");
    for state in [
        VmState::Migrating,
        VmState::Unknown,
        VmState::Stopping,
        VmState::Starting,
        VmState::Running,
    ] {
        w.sim.edit(|cloud| cloud.set_vm_state("web", state));
        wait_state(&w, "web", &format!("{state:?}"));
        assert_not_deleted(&w, &machine);
    }

    let faults = [401, 431, 503, 530].map(Effect::Fail).into_iter();
    for effect in faults.chain([Effect::Throttle, Effect::LoseReply]) {
        let fault = w.sim.inject(Calls::to(LIST_VMS), effect);
        w.wait_hits(&fault, 2);
        drop(fault);
        assert_not_deleted(&w, &machine);
    }
    w.set_reachable(false);
    assert_not_deleted(&w, &machine);
    w.set_reachable(true);

    // It is still watching.
    w.sim
        .edit(|cloud| cloud.vms[0].nics[0].ip = [10, 10, 1, 50].into());
    let moved = |it: &Object| it.text("/status/addresses/0/address") == "10.10.1.50";
    let machine = w.wait(CS_MACHINE, "web", moved);
    assert!(machine.is("/status/ready"));
    assert_eq!(w.sim.changes().len(), 1);
}

#[test]
fn only_a_machine_that_never_got_a_node_times_out() {
    const AWAITS_NODE: &str = "cloudstack.capwasm.cluster.x-k8s.io/awaits-node";
    let w = World::start_with(json!({"nodeTimeout": "5m"}));
    let mut kept = Vec::new();
    for name in ["restored", "moved"] {
        w.add_machine(name, json!({}));
        let machine = w.join(name);
        w.wait(CHECKER, instance_id(&machine), |it| it.is("/status/ready"));
        lose_status(&w, name);
        w.wait_ready(name);
        w.patch_status(CS_MACHINE, name, long_ago());
        kept.push(machine);
    }
    // A backup from before the Node came has this, with the UID that the object had then.
    w.annotate(CS_MACHINE, "moved", AWAITS_NODE, Some("an-earlier-uid"));

    let created = w.elapsed();
    w.add_machine("lonely", json!({}));
    let lonely = w.wait_ready("lonely");
    let checker = w.get(CHECKER, instance_id(&lonely));
    assert!(!checker.is("/status/ready"));
    w.wait_removed("lonely");
    assert!(w.elapsed() - created > secs(5 * 60));
    for machine in &kept {
        assert_not_deleted(&w, machine);
        w.wait_outcome(CHECKER, instance_id(machine), &["WaitingForNode:"]);
    }
    assert_eq!(w.vm_names(), ["moved", "restored"]);
}

#[test]
fn refused_keys_cost_a_few_calls_a_period() {
    const PERIODS: usize = 5;
    let w = World::start();
    let names = Vec::from_iter((0..20).map(|index| format!("node-{index}")));
    for name in &names {
        w.add_machine(name, json!({}));
    }
    let machines = Vec::from_iter(names.iter().map(|name| w.join(name)));
    let checker = instance_id(&machines[0]);
    w.wait(CHECKER, checker, is_ready);
    let changes = w.sim.changes().len();

    w.sim.edit(|cloud| cloud.rotate_keys(ADMIN));
    assert!(
        w.wait_outcome(CHECKER, checker, &["401"])
            .report
            .backend_unavailable
    );
    let start = w.elapsed();
    let earlier = w.sim.calls().len();
    w.wait_until("several periods", || {
        w.elapsed() >= start + secs(5) * PERIODS as u32
    });
    let calls = w.sim.calls().split_off(earlier);
    assert!(calls.len() <= (PERIODS + 1) * 3, "{calls:#?}");

    w.write_secret(CREDENTIALS, w.sim.secret());
    w.sim
        .edit(|cloud| cloud.set_vm_state("node-19", VmState::Stopped));
    w.wait_outcome(CS_MACHINE, "node-19", &["Stopped"]);
    assert_eq!(w.sim.changes().len(), changes);
    assert!(!w.list(MACHINE).iter().any(Object::is_terminating));
}
