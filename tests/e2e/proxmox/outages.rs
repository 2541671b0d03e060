//! Tests of an unreachable Proxmox, and of credentials that lead to another installation.

use super::network_helpers::*;

const WEB: &str = "web";

scenarios!(trouble_with_proxmox_shows_on_the_cluster_and_harms_no_machine);

async fn trouble_with_proxmox_shows_on_the_cluster_and_harms_no_machine(flavour: Flavour) {
    let w = World::start(flavour).await;
    for name in [WEB, "doomed"] {
        w.add_machine(name, json!({"allowedNodes": [NODES[1]]}))
            .await;
        w.wait_ready(name).await;
    }
    let status = w.after_pass(WEB).await["status"].clone();
    w.wait_locations(MAIN, "workers", &[(WEB, NODES[1]), ("doomed", NODES[1])])
        .await;
    assert_probes_write_nothing(&w).await;

    // Nothing in Kubernetes changes in these two.
    w.sim.stop().await;
    assert_only_the_cluster_shows(&w, "certificates/info", &status).await;
    w.sim.resume().await.unwrap();
    wait_recovered(&w).await;

    let token = w.sim.edit(|dc| dc.tokens.remove(TOKEN)).unwrap();
    assert_only_the_cluster_shows(&w, "401", &status).await;
    w.sim.edit(|dc| dc.tokens.insert(TOKEN.into(), token));
    wait_recovered(&w).await;

    // Only a machine can notice this one.
    w.sim.edit(|dc| dc.node_mut(NODES[1]).online = false);
    w.after_pass(WEB).await;
    assert_only_the_cluster_shows(&w, "595", &status).await;
    w.sim.edit(|dc| dc.node_mut(NODES[1]).online = true);
    wait_recovered(&w).await;

    let name_secret = async |name: &str| {
        let reference = json!({"spec": {"credentialsRef": {"name": name}}});
        w.patch(w.px_clusters(), MAIN, reference).await;
    };
    name_secret("missing").await;
    assert_only_the_cluster_shows(&w, "does not exist", &status).await;
    name_secret(CREDENTIALS).await;
    wait_recovered(&w).await;

    another_proxmox_gets_no_change_and_ends_no_deletion(&w, &status).await;
    let events = w.events(w.px_machines(), WEB).await;
    assert!(
        events.iter().all(|it| it["type"] != "Warning"),
        "{events:#?}"
    );
}

async fn another_proxmox_gets_no_change_and_ends_no_deletion(w: &World, status: &Value) {
    let other = Proxmox::start(Options::default()).await.unwrap();
    // It has a backup of one VM, with the same ID, UUID and mark.
    let mut backup = w.vm(WEB);
    backup.power = Power::Stopped;
    other.edit(|dc| dc.guests.insert(backup.id, backup));
    write_secret(w, CREDENTIALS, other.secret()).await;
    assert_only_the_cluster_shows(w, "capwasm.cluster.x-k8s.io/backend", status).await;

    w.add_machine("late", json!({})).await;
    w.begin_removal("doomed").await;
    w.wait_shown("late", "WrongBackend", &[]).await;
    w.wait_shown("doomed", "DeletionFailed", &["backend"]).await;

    write_secret(w, CREDENTIALS, w.sim.secret()).await;
    w.wait_removed("doomed").await;
    w.wait_ready("late").await;
    wait_recovered(w).await;
    assert!(w.has_vm("late") && !w.has_vm("doomed"));
    assert_eq!(other.changes(), []);
}

async fn assert_only_the_cluster_shows(w: &World, words: &str, status: &Value) {
    w.wait(w.px_clusters(), MAIN, |cluster| {
        !cluster.holds("Ready") && cluster.message("Ready").contains(words)
    })
    .await;
    assert_eq!(w.after_pass(WEB).await["status"], *status);
}

async fn wait_recovered(w: &World) {
    w.wait(w.px_clusters(), MAIN, |cluster| {
        cluster.holds("Ready") && cluster.holds(w.cluster_condition())
    })
    .await;
}

async fn assert_probes_write_nothing(w: &World) {
    w.host.run_pass(w.px_clusters(), MAIN).await;
    let passes = || w.host.passes_of(w.px_clusters(), MAIN).len();
    let audit = w.bed.audit();
    let wanted = passes() + 2;
    eventually("the cluster to ask twice more", async || {
        (passes() >= wanted)
            .then_some(())
            .ok_or(passes().to_string())
    })
    .await;
    let mut writes = audit.requests();
    writes.retain(|request| request.is_write() && !request.concerns(LEASE));
    assert!(writes.is_empty(), "{writes:#?}");
}
