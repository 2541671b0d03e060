//! Tests of where credentials come from, and of how their Secret is protected.

use super::network_helpers::*;

scenarios!(upstream_shapes: a_secret_may_come_late_and_is_held_until_its_last_cluster_goes);

async fn a_secret_may_come_late_and_is_held_until_its_last_cluster_goes(flavour: Flavour) {
    let w = World::empty_with(flavour, Options::default(), never_polling()).await;
    let vault = w.add_namespace("vault").await;
    write_secret(&vault, "remote", w.sim.secret()).await;
    share_secret(&vault, "remote").await;
    let remote = json!({"name": "remote", "namespace": "vault"});
    let references = [
        ("one", json!({"name": "late"})),
        ("two", json!({"name": "late"})),
        ("far", remote.clone()),
        ("farther", remote),
        ("none", Value::Null),
    ];
    for (name, reference) in references {
        w.add_cluster(name, json!({"credentialsRef": reference}))
            .await;
    }
    let missing = w.pick("ProxmoxUnreachable", "CredentialsNotFound");
    for name in ["one", "two", "none"] {
        w.wait_cluster_shown(name, missing).await;
    }

    write_secret(&w, "late", w.sim.secret()).await;
    for name in ["one", "two", "far", "farther"] {
        let cluster = w.wait_provisioned(name).await;
        assert_eq!(cluster.text("/status/failureReason"), "");
    }
    for (leaving, finalizers) in [
        (&[][..], &[HELD_BY_HOST][..]),
        (&["one", "far"], &[HELD_BY_HOST]),
        (&["two", "farther"], &[]),
    ] {
        for name in leaving {
            w.remove_cluster(name).await;
        }
        for (api, name) in [(&*w, "late"), (&vault, "remote")] {
            let secret = api
                .wait(SECRET, name, |it| it.finalizers() == finalizers)
                .await;
            assert!(!secret.is_terminating(), "{secret:?}");
            assert_eq!(secret.owner("ProxmoxCluster"), None);
        }
    }

    // With operator-wide credentials, a reference still wins.
    let site = Proxmox::start(Options::default()).await.unwrap();
    w.share_credentials(&site).await;
    w.wait_provisioned("none").await;
    w.add_cluster(MAIN, json!({})).await;
    w.add_machine("own", json!({})).await;
    w.wait_ready("own").await;
    assert_eq!(site.changes(), []);
    let calls = w.sim.changes().len();
    w.add_machine_to("none", "shared", json!({}), json!({}))
        .await;
    w.wait_ready("shared").await;
    assert_ne!(site.changes(), []);
    assert_eq!(w.sim.changes().len(), calls);

    // Credentials that are deleted first last as long as they are needed.
    w.delete(SECRET, CREDENTIALS).await;
    w.remove_cluster(MAIN).await;
    assert!(!w.has_vm("own"));
    w.wait_gone(SECRET, CREDENTIALS).await;
}

#[tokio::test]
async fn a_namespace_that_is_deleted_at_once_strands_nothing() {
    let w = World::empty(Flavour::DEFAULT).await;
    let before = w.holdings();
    let tenant = w.add_tenant("doomed").await;
    let manifest = json!({"spec": w.machine_spec(json!({}))});
    let task = w.inject("cloning", "clone", Effect::HoldTask);
    for name in ["ready", "cloning"] {
        w.add_machine_in(&tenant, name, manifest.clone()).await;
    }
    tenant
        .wait(w.px_machines(), "ready", |it| it.holds("Ready"))
        .await;
    task.wait_hits(1).await;

    w.delete(NAMESPACE, tenant.namespace()).await;
    for (kind, name) in [
        (SECRET, CREDENTIALS),
        (w.px_clusters(), MAIN),
        (w.px_machines(), "cloning"),
    ] {
        tenant.wait(kind, name, Object::is_terminating).await;
    }
    task.lift();
    w.wait_gone(NAMESPACE, tenant.namespace()).await;
    assert_eq!(w.holdings(), before);
}
