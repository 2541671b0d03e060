//! Tests of what the state checker reports.

use super::world::*;

scenarios!(a_vm_that_stops_or_vanishes_is_reported_and_its_machine_stays);

async fn wait_state(w: &World, name: &str, state: &str) -> Object {
    let has_it = |machine: &Object| machine.text("/status/instanceState") == state;
    w.wait(CS_MACHINE, name, has_it).await
}

async fn assert_not_deleted(w: &World, machine: &Object) {
    w.wait_passes(CHECKER, instance_id(machine), 3).await;
    assert!(!w.get(w.machines(), machine.name()).await.is_terminating());
}

async fn a_vm_that_stops_or_vanishes_is_reported_and_its_machine_stays(flavour: Flavour) {
    let w = World::start(flavour).await;
    let audit = w.bed.audit();
    w.add_machine("web", json!({})).await;
    let machine = w.join("web").await;

    // A restore may drop the owner references.
    let domain = w.domain_object(MAIN, FD1).await;
    let cluster = w.get(CS_CLUSTER, MAIN).await;
    for (kind, name, owner) in [
        (CHECKER, instance_id(&machine), &machine),
        (FAILURE_DOMAIN, domain.name(), &cluster),
    ] {
        let orphan = json!({"metadata": {"ownerReferences": null}});
        w.patch(kind, name, orphan).await;
        let is_owned = |it: &Object| !it.items("/metadata/ownerReferences").is_empty();
        assert_controlled_by(&w.wait(kind, name, is_owned).await, owner);
    }

    for (state, reason) in [
        (VmState::Stopped, "InstanceNotRunning"),
        (VmState::Shutdown, "InstanceNotRunning"),
        (VmState::Error, "InstanceNotRunning"),
        (VmState::Destroyed, "InstanceGone"),
    ] {
        w.sim.edit(|cloud| cloud.set_vm_state("web", state));
        w.wait_machine_event("web", &format!("Warning/{state:?}: "))
            .await;
        w.wait_shown(CS_MACHINE, "web", &[reason]).await;
        w.sim
            .edit(|cloud| cloud.set_vm_state("web", VmState::Running));
        wait_state(&w, "web", "Running").await;
        if flavour.origin == Origin::Ours {
            w.wait(CS_MACHINE, "web", |it| it.holds("Ready")).await;
        }
    }

    // After a restore without status, `Error` is still not the end of a deployment.
    w.sim
        .edit(|cloud| cloud.set_vm_state("web", VmState::Error));
    lose_status(&w, "web").await;
    wait_state(&w, "web", "Error").await;
    w.host.run_pass(CS_MACHINE, "web").await;
    w.sim
        .edit(|cloud| cloud.set_vm_state("web", VmState::Running));
    w.wait_ready("web").await;
    w.annotate(w.machines(), "web", PAUSED, None).await;

    let same_named = w.sim.edit(|cloud| {
        cloud.remove_vm("web");
        cloud.add_vm(ADMIN, SHARED_NETWORKS[0], "web")
    });
    w.wait_machine_event("web", "Warning/Missing: ").await;
    w.wait_shown(CS_MACHINE, "web", &["InstanceGone"]).await;
    assert_not_deleted(&w, &machine).await;
    assert_eq!(w.get(CS_MACHINE, "web").await["spec"], machine["spec"]);

    // This one goes before it has a checker.
    let start = w.sim.inject(Calls::to(DEPLOY), Effect::HoldJob);
    w.add_machine("early", json!({})).await;
    wait_state(&w, "early", "Starting").await;
    w.sim.edit(|cloud| cloud.remove_vm("early"));
    drop(start);
    w.wait_shown(CS_MACHINE, "early", &["InstanceGone"]).await;

    // This one runs for years, and never becomes a Node.
    w.add_machine("slow", json!({})).await;
    let slow = w.wait_ready("slow").await;
    w.patch_status(CS_MACHINE, "slow", long_ago()).await;
    w.wait_shown(CHECKER, instance_id(&slow), &["WaitingForNode"])
        .await;
    assert_not_deleted(&w, &slow).await;

    assert_eq!(audit.count("delete", w.machines()), 0);
    w.remove_cluster(MAIN).await;
    assert_eq!(w.sim.calls_to(DEPLOY).len(), 3);
    assert_eq!(w.vm_names(), ["web"]);
    assert_eq!(w.vm(&same_named).state, VmState::Running);
}

fn long_ago() -> Value {
    json!({"instanceStateLastUpdated": "2020-01-01T00:00:00Z"})
}

/// Leaves a machine as a restore without status does, before Cluster API has found its Node.
async fn lose_status(w: &World, name: &str) {
    w.annotate(w.machines(), name, PAUSED, Some("")).await;
    let nodeless = json!({"phase": "Provisioned", "nodeRef": null});
    w.patch_status(w.machines(), name, nodeless).await;
    let unready = json!({"ready": false, "instanceState": null});
    let machine = w.patch_status(CS_MACHINE, name, unready).await;
    w.patch_status(CHECKER, instance_id(&machine), json!({"ready": false}))
        .await;
}
