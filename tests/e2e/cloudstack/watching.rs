//! The state checker: which Machines it deletes, and which it spares.

use std::time::{Duration, Instant};

use super::world::*;

scenarios!(
    a_machine_whose_vm_stops_or_vanishes_is_deleted,
    a_migration_or_an_outage_deletes_nothing,
    only_a_machine_that_never_got_a_node_times_out,
);

async fn wait_state(w: &World, name: &str, state: &str) -> Object {
    let has_it = |machine: &Object| machine.text("/status/instanceState") == state;
    w.wait(CS_MACHINE, name, has_it).await
}

async fn assert_spared(w: &World, machine: &Object) {
    w.wait_passes(CHECKER, instance_id(machine), 3).await;
    assert!(!w.get(w.machines(), machine.name()).await.is_terminating());
}

async fn a_machine_whose_vm_stops_or_vanishes_is_deleted(flavour: Flavour) {
    let w = World::start(flavour).await;
    let ends = [
        ("stopped", VmState::Stopped),
        ("shut-down", VmState::Shutdown),
        ("broken", VmState::Error),
        ("destroyed", VmState::Destroyed),
    ];
    let names = || ends.iter().map(|end| end.0).chain(["vanished", "healthy"]);
    for name in names() {
        w.add_machine(name, json!({})).await;
    }
    for name in names() {
        w.join(name).await;
    }
    for (name, state) in ends {
        w.sim.edit(|cloud| cloud.set_vm_state(name, state));
    }
    for (name, _) in ends {
        w.wait_removed(name).await;
    }

    // While its Node drains, the CloudStackMachine lives on beside a namesake of its VM.
    let drain = w.capi.pace().hold(capi::Step::Drain);
    let recorded = w.get(CS_MACHINE, "vanished").await;
    let namesake = w.sim.edit(|cloud| {
        cloud.remove_vm("vanished");
        cloud.add_vm(ADMIN, SHARED_NETWORKS[0], "vanished")
    });
    w.wait(w.machines(), "vanished", Object::is_terminating)
        .await;
    w.host.run_pass(CS_MACHINE, "vanished").await;
    let machine = w.get(CS_MACHINE, "vanished").await;
    assert_eq!(machine["spec"], recorded["spec"]);
    drop(drain);
    w.wait_removed("vanished").await;
    assert_eq!(w.vm(&namesake).state, VmState::Running);

    // This one goes before it has a checker.
    let start = w.sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    w.add_machine("early", json!({})).await;
    wait_state(&w, "early", "Starting").await;
    w.sim.edit(|cloud| cloud.remove_vm("early"));
    drop(start);
    w.wait_removed("early").await;

    assert_spared(&w, &w.get(CS_MACHINE, "healthy").await).await;
    for name in names().chain(["early"]) {
        assert_eq!(w.deploys_of(name).len(), 1, "{name}");
    }
    let is_live = |vm: &&Vm| !matches!(vm.state, VmState::Destroyed | VmState::Expunging);
    let cloud = w.sim.cloud();
    let live = Vec::from_iter(cloud.vms.iter().filter(is_live).map(|vm| &vm.name));
    assert_eq!(live, ["healthy", "vanished"]);
}

async fn a_migration_or_an_outage_deletes_nothing(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("web", json!({})).await;
    let machine = w.join("web").await;
    for state in [
        VmState::Migrating,
        VmState::Unknown,
        VmState::Stopping,
        VmState::Starting,
        VmState::Running,
    ] {
        w.sim.edit(|cloud| cloud.set_vm_state("web", state));
        wait_state(&w, "web", &format!("{state:?}")).await;
        assert_spared(&w, &machine).await;
    }

    let faults = [401, 431, 503, 530].map(Effect::Fail).into_iter();
    for effect in faults.chain([Effect::Throttle, Effect::LoseReply]) {
        let fault = w.sim.inject(Calls::to(LIST_VMS), effect);
        fault.wait_hits(2).await;
        drop(fault);
        assert_spared(&w, &machine).await;
    }
    w.sim.stop().await;
    assert_spared(&w, &machine).await;
    w.sim.resume().await.expect("the same port");

    // It is still watching.
    w.sim
        .edit(|cloud| cloud.vms[0].nics[0].ip = [10, 10, 1, 50].into());
    let moved = |it: &Object| it.text("/status/addresses/0/address") == "10.10.1.50";
    let machine = w.wait(CS_MACHINE, "web", moved).await;
    assert!(machine.is("/status/ready"));
    assert_eq!(w.sim.changes().len(), 1);
}

async fn only_a_machine_that_never_got_a_node_times_out(flavour: Flavour) {
    let plugin = plugin().set("nodeTimeout", "6s");
    let w = World::start_with(flavour, Options::default(), plugin).await;
    w.add_machine("healthy", json!({})).await;
    let healthy = w.join("healthy").await;
    // Cluster API leaves the phase of a paused Machine as the test sets it.
    w.annotate(w.machines(), "healthy", PAUSED, Some("")).await;
    let flicker = json!({"phase": "Provisioned"});
    w.patch_status(w.machines(), "healthy", flicker).await;

    let created = Instant::now();
    w.add_machine("lonely", json!({})).await;
    let lonely = w.wait_ready("lonely").await;
    let checker = w.get(CHECKER, instance_id(&lonely)).await;
    assert!(!checker.is("/status/ready"));
    w.wait_removed("lonely").await;
    // Timestamps are cut to whole seconds.
    assert!(created.elapsed() > Duration::from_secs(5));
    assert_spared(&w, &healthy).await;
    let owner = w.get(w.machines(), "healthy").await;
    assert_eq!(owner.text("/status/phase"), "Provisioned");
    assert_eq!(w.vm_names(), ["healthy"]);
}
