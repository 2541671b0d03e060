//! Tests of the conditions for deploying a VM, and of pausing.

use super::world::*;

scenarios!(both_shapes: no_vm_is_deployed_until_every_gate_is_open);
scenarios!(a_pause_holds_up_creation_deletion_and_the_checker);

/// A poll period longer than any test, so that only a watch can trigger a pass.
const NEVER: &str = "1h";

async fn wait_deployed(w: &World, name: &str) {
    w.wait_cloud(name, |cloud| cloud.vm(name).is_some()).await;
}

async fn no_vm_is_deployed_until_every_gate_is_open(flavour: Flavour) {
    let w = World::empty_with(flavour, Options::default(), plugin_polling(NEVER)).await;
    let spec = json!({"spec": machine_spec(json!({}))});
    for name in ["early", "unowned"] {
        w.create(CS_MACHINE, name, spec.clone()).await;
        w.wait_event(CS_MACHINE, name, "WaitingForOwner").await;
    }

    // Cluster API adopts nothing for a Machine without a Cluster, so the test does.
    w.capi
        .add_machine(&w, MAIN, "early", CS_MACHINE, json!({}))
        .await;
    let mut owner = json!({"apiVersion": w.machines().api_version, "kind": "Machine"});
    owner["name"] = "early".into();
    owner["uid"] = w.get(w.machines(), "early").await.uid().into();
    let metadata = json!({"ownerReferences": [owner], "labels": {CLUSTER_NAME: MAIN}});
    w.patch(CS_MACHINE, "early", json!({"metadata": metadata}))
        .await;
    w.wait_shown(CS_MACHINE, "early", &["WaitingForCluster:"])
        .await;

    w.capi.add_cluster(&w, MAIN, CS_CLUSTER).await;
    w.wait_shown(CS_MACHINE, "early", &["no CloudStackCluster"])
        .await;
    assert_eq!(w.sim.calls(), []);

    let lookup = w.sim.inject(Calls::to("listZones"), Effect::HoldRequest);
    let cluster = cloudstack_cluster(ENDPOINT, [w.shared_domain(FD1, 0)]);
    w.create(CS_CLUSTER, MAIN, cluster).await;
    lookup.wait_hits(1).await;
    w.add_machine("second", json!({})).await;
    w.wait_shown(CS_MACHINE, "second", &["WaitingForClusterInfrastructure"])
        .await;
    assert_eq!(w.sim.changes(), []);
    drop(lookup);
    wait_deployed(&w, "early").await;
    wait_deployed(&w, "second").await;

    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    w.add_machine("blank", json!({})).await;
    let waiting = "Normal/Creating: Bootstrap DataSecretName not yet available";
    w.wait_machine_event("blank", waiting).await;
    assert_eq!(w.vm_names(), ["early", "second"]);
    drop(bootstrap);
    wait_deployed(&w, "blank").await;

    w.capi
        .add_machine(&w, MAIN, "unowned", CS_MACHINE, json!({}))
        .await;
    wait_deployed(&w, "unowned").await;
    assert_eq!(w.sim.changes().len(), 4);
}

async fn a_pause_holds_up_creation_deletion_and_the_checker(flavour: Flavour) {
    let w = World::start(flavour).await;
    w.add_machine("stopped", json!({})).await;
    w.join("stopped").await;
    pause_and_resume(&w, "by-annotation", async |paused| {
        for name in w.names(CS_MACHINE).await {
            if name.ends_with("by-annotation") {
                w.annotate(CS_MACHINE, &name, PAUSED, paused.then_some(""))
                    .await;
            }
        }
    })
    .await;

    // The checker of another cluster serves as a clock.
    w.add_cluster("other", [w.shared_domain(FD1, 0)]).await;
    w.add_machine_to("other", "clock", json!({}), json!({}))
        .await;
    let clock = w.wait_ready("clock").await;
    pause_and_resume(&w, "by-cluster", async |paused| {
        if !paused {
            w.sim
                .edit(|cloud| cloud.set_vm_state("stopped", VmState::Stopped));
            w.wait_passes(CHECKER, instance_id(&clock), 5).await;
            let machine = w.get(CS_MACHINE, "stopped").await;
            assert_eq!(machine.text("/status/instanceState"), "Running");
        }
        w.capi.set_paused(MAIN, paused).await;
    })
    .await;
    w.wait_shown(CS_MACHINE, "stopped", &["Stopped"]).await;
}

/// Pauses one machine that is about to be deleted, and one that awaits its data.
async fn pause_and_resume(w: &World, way: &str, set_paused: impl AsyncFn(bool)) {
    let old = &*format!("old-{way}");
    let new = &*format!("new-{way}");
    w.add_machine(old, json!({})).await;
    w.wait_ready(old).await;
    let late = json!({"spec": {"bootstrap": {"dataSecretName": new}}});
    w.add_machine_to(MAIN, new, json!({}), late).await;
    w.wait_shown(CS_MACHINE, new, &["Secret", new]).await;

    set_paused(true).await;
    for name in [old, new] {
        match w.bed.flavour.origin {
            Origin::Ours => w.wait(CS_MACHINE, name, |it| it.holds("Paused")).await,
            Origin::Upstream => w.wait_event(CS_MACHINE, name, "Paused").await,
        };
    }
    let changes = w.sim.changes().len();
    write_secret(w, new, [("value".into(), "#cloud-config".into())].into()).await;
    w.delete(w.machines(), old).await;
    w.delete(CS_MACHINE, old).await;
    // Once the same controller reports on a later object, it has seen the changes above.
    w.create(CS_MACHINE, way, json!({"spec": machine_spec(json!({}))}))
        .await;
    w.wait_event(CS_MACHINE, way, "WaitingForOwner").await;
    assert_eq!(w.sim.changes()[changes..], []);
    let held = w.get(CS_MACHINE, old).await;
    assert_eq!(held.finalizers(), [MACHINE_FINALIZER]);

    set_paused(false).await;
    w.wait_removed(old).await;
    w.wait_ready(new).await;
    assert_eq!(w.sim.cloud().vm(old), None);
}
