//! Tests of what a ProxmoxMachine waits for before it calls Proxmox.

use super::{vm_helpers::*, world::*};

scenarios!(upstream_shapes: a_machine_waits_for_its_owners_and_while_paused);

async fn a_machine_waits_for_its_owners_and_while_paused(flavour: Flavour) {
    let w = World::empty(flavour).await;
    let before = w.holdings();
    let infrastructure = w.capi.pace().hold(capi::Step::ClusterInfrastructure);
    let bootstrap = w.capi.pace().hold(capi::Step::Bootstrap);
    needs_a_machine_and_both_clusters(&w).await;

    w.add_cluster(MAIN, json!({})).await;
    let reason = w.pick(
        "WaitingForClusterInfrastructure",
        "WaitingForClusterInfrastructureReady",
    );
    for name in ["web", "brief"] {
        w.add_machine(name, json!({})).await;
        w.wait_shown(name, reason, &[]).await;
    }
    drop(infrastructure);
    for name in ["web", "brief"] {
        w.wait_shown(name, "WaitingForBootstrapData", &[]).await;
    }
    w.assert_only_probed();
    w.remove_machine("brief").await;
    // A deletion searches for a VM with the machine's mark.
    let searched = w.calls_besides_probes();

    w.while_paused("web", async || {
        drop(bootstrap);
        w.wait(w.machines(), "web", |owner| {
            !owner.text("/spec/bootstrap/dataSecretName").is_empty()
        })
        .await;
        add_orphan(&w, "barrier").await;
        assert_eq!(w.calls_besides_probes(), searched);
    })
    .await;
    w.wait_ready("web").await;
    w.remove_machine("web").await;

    pausing_the_cluster_suspends_deletion(&w).await;
    assert_eq!(w.holdings(), before);
}

/// Adds a ProxmoxMachine without a Machine, and waits until that is reported. By then the
/// controller has seen every earlier change.
async fn add_orphan(w: &World, name: &str) -> Object {
    let kind = w.px_machines();
    let spec = json!({"spec": w.machine_spec(json!({}))});
    w.create(kind, name, spec).await;
    w.wait_event(kind, name, "WaitingForOwner").await;
    w.get(kind, name).await
}

async fn needs_a_machine_and_both_clusters(w: &World) {
    w.capi.add_cluster(w, "hollow", w.px_clusters()).await;
    let owner = json!({"spec": {"bootstrap": {"dataSecretName": "data"}}});
    w.add_machine_to("hollow", "early", json!({}), owner).await;
    assert_eq!(add_orphan(w, "orphan").await.finalizers(), [""; 0]);
    assert_not_failed(&w.get(w.px_machines(), "early").await);
    w.remove_machine("early").await;
}

async fn pausing_the_cluster_suspends_deletion(w: &World) {
    w.add_machine("held", json!({})).await;
    w.wait_ready("held").await;
    w.capi.set_paused(MAIN, true).await;
    w.wait_paused("held").await;
    let changes = w.sim.changes();
    w.delete(w.px_machines(), "held").await;
    add_orphan(w, "last-barrier").await;
    assert!(w.get(w.px_machines(), "held").await.is_terminating());
    assert_eq!(w.sim.changes(), changes);
    w.capi.set_paused(MAIN, false).await;
    w.wait_gone(w.px_machines(), "held").await;
}
