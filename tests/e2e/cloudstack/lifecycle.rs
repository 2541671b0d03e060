//! Tests of a machine from creation to deletion.

use super::world::*;

scenarios!(both_shapes: a_machine_deploys_a_vm_and_destroys_it);
scenarios!(a_refused_checker_is_reported_until_one_exists);

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

async fn a_machine_deploys_a_vm_and_destroys_it(flavour: Flavour) {
    let w = World::start(flavour).await;
    let before = w.sim.cloud().holdings();
    let start = w.sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    w.add_machine("web", json!({})).await;

    w.wait_machine_event("web", "Warning/Starting: Instance not ready, is Starting")
        .await;
    let starting = w
        .wait(CS_MACHINE, "web", |machine| {
            machine.text("/status/instanceState") == "Starting"
        })
        .await;
    let vm = w.vm("web");
    assert_eq!(instance_id(&starting), vm.id);
    assert_eq!(starting.text("/status/status"), "Success");
    assert_eq!(starting.finalizers(), [MACHINE_FINALIZER]);
    assert!(!starting.is("/status/ready"));
    assert_eq!(w.list(CHECKER).await, []);
    let aged = json!({"instanceStateLastUpdated": LONG_AGO});
    w.patch_status(CS_MACHINE, "web", aged).await;
    w.wait_passes(CS_MACHINE, "web", 3).await;
    assert_eq!(state_since(&w).await, LONG_AGO);

    drop(start);
    let machine = w.join("web").await;
    assert_eq!(
        machine.text("/spec/providerID"),
        format!("cloudstack:///{}", vm.id)
    );
    assert_eq!(machine.text("/status/instanceState"), "Running");
    assert!(*state_since(&w).await > *LONG_AGO);
    assert_eq!(
        machine["status"]["addresses"],
        json!([{"type": "InternalIP", "address": vm.nics[0].ip}])
    );
    let checker = w
        .wait(CHECKER, &vm.id, |checker| checker.is("/status/ready"))
        .await;
    assert_eq!(instance_id(&checker), vm.id);
    assert_eq!(checker.label(CLUSTER_NAME), Some(MAIN));
    assert_eq!(checker.finalizers(), [""; 0]);
    assert_controlled_by(&checker, &machine);
    for event in [
        "Normal/Running: Machine instance is Running...",
        "Normal/Machine State Checker: CloudStackMachineStateChecker created",
    ] {
        w.wait_machine_event("web", event).await;
    }
    assert_settles(&w, &vm.id).await;

    let stop = w.sim.inject(Calls::to(DESTROY), Effect::HoldJob);
    w.delete(w.machines(), "web").await;
    w.wait_machine_event("web", "Normal/Deleting: Deleting CloudStack Machine web")
        .await;
    stop.wait_hits(1).await;
    w.wait_passes(CS_MACHINE, "web", 3).await;
    let leaving = w.get(CS_MACHINE, "web").await;
    assert_eq!(leaving.finalizers(), [MACHINE_FINALIZER]);
    drop(stop);
    w.wait_removed("web").await;
    w.wait_gone(CHECKER, &vm.id).await;

    assert_eq!(w.sim.cloud().holdings(), before);
    let changes = Vec::from_iter(w.sim.changes().into_iter().map(|call| call.command));
    assert_eq!(changes, [DEPLOY, DESTROY]);
    let created = "Normal/Created: CloudStack instance Created";
    assert_eq!(w.wait_machine_event("web", created).await["count"], 1);
}

async fn state_since(w: &World) -> String {
    let machine = w.get(CS_MACHINE, "web").await;
    machine.text("/status/instanceStateLastUpdated").into()
}

/// Checks that polling by the checker triggers no pass over a running machine, and that a pass
/// which something else triggers makes no write and no call about the VM.
async fn assert_settles(w: &World, id: &str) {
    w.wait_passes(CHECKER, id, 10).await;
    let passes = || w.host.passes_of(CS_MACHINE, "web").len();
    let audit = w.bed.audit();
    let earlier_passes = passes();
    let earlier_calls = w.sim.calls().len();
    w.wait_passes(CHECKER, id, 5).await;
    assert_eq!(passes(), earlier_passes);

    let aged = json!({"instanceStateLastUpdated": LONG_AGO});
    w.patch_status(CS_MACHINE, "web", aged).await;
    w.host.run_pass(CS_MACHINE, "web").await;
    let mut writes = audit.writes();
    writes.retain(|write| write.concerns(CS_MACHINE) || write.concerns(CHECKER));
    assert!(writes.is_empty(), "{writes:#?}");
    let mut calls = w.sim.calls().split_off(earlier_calls);
    calls.retain(|call| call.param("id") == Some(id) || call.param("name") == Some("web"));
    assert_eq!(calls, []);
}

async fn a_refused_checker_is_reported_until_one_exists(flavour: Flavour) {
    let w = World::start(flavour).await;
    let creates = KubeCalls::to(CHECKER).verb("create");
    let refusal = w.proxy.inject(creates, KubeEffect::Fail(503));
    w.add_machine("web", json!({})).await;
    let failed = "Warning/Machine State Checker: \
                  error encountered when creating CloudStackMachineStateChecker";
    w.wait_machine_event("web", failed).await;
    // What a failing pass has learnt is saved.
    let machine = w
        .wait(CS_MACHINE, "web", |machine| machine.is("/status/ready"))
        .await;
    assert_eq!(w.list(CHECKER).await, []);

    // The next attempt finds the checker there already.
    let lag = w
        .proxy
        .inject(KubeCalls::to(CHECKER), KubeEffect::HoldEvents);
    let checker = json!({"spec": {"instanceID": instance_id(&machine)}});
    w.create(CHECKER, instance_id(&machine), checker).await;
    drop(refusal);
    let created = "Normal/Machine State Checker: CloudStackMachineStateChecker created";
    w.wait_machine_event("web", created).await;
    drop(lag);
    w.join("web").await;
    assert_eq!(w.names(CHECKER).await, [instance_id(&machine)]);
    assert_eq!(w.sim.changes().len(), 1);
}
