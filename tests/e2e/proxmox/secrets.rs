//! Where credentials come from, and what becomes of their Secret.

use super::wiring::*;

scenarios!(upstream_shapes: a_secret_may_come_late_and_is_held_until_its_last_cluster_goes);

const FINALIZER: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io/secret";

fn owners(secret: &Object) -> Vec<&str> {
    let owners = secret.items("/metadata/ownerReferences");
    assert!(owners.iter().all(|owner| owner["controller"] != true));
    let mut names = Vec::from_iter(owners.iter().filter_map(|owner| owner["name"].as_str()));
    names.sort_unstable();
    names
}

async fn a_secret_may_come_late_and_is_held_until_its_last_cluster_goes(flavour: Flavour) {
    let w = World::empty_with(flavour, Options::default(), never_polling()).await;
    let vault = w.add_namespace("vault").await;
    write_secret(&vault, "remote", w.sim.secret()).await;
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

    let keeper = w.create(CONFIG_MAP, "keeper", json!({})).await;
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "keeper", "uid": keeper.uid()});
    let secret = json!({"metadata": {"ownerReferences": [owner]}, "stringData": w.sim.secret()});
    w.create(SECRET, "late", secret).await;
    for name in ["one", "two", "far", "farther"] {
        let cluster = w.wait_provisioned(name).await;
        assert_eq!(cluster.text("/status/failureReason"), "");
    }
    let late = w.get(SECRET, "late").await;
    assert_eq!(owners(&late), ["keeper", "one", "two"]);
    assert_eq!(late.finalizers(), [FINALIZER]);
    let remote = vault.get(SECRET, "remote").await;
    assert_eq!(owners(&remote), [""; 0]);
    assert_eq!(remote.finalizers(), [FINALIZER]);

    for (leaving, are_held) in [(["one", "far"], true), (["two", "farther"], false)] {
        for name in leaving {
            w.remove_cluster(name).await;
        }
        for (api, name) in [(&*w, "late"), (&vault, "remote")] {
            let secret = api.get(SECRET, name).await;
            let is_held = secret.finalizers() == [FINALIZER];
            assert_eq!(is_held, are_held, "{secret:?}");
        }
    }

    // With operator-wide credentials, a reference still wins.
    let site = Proxmox::start(Options::default()).await.unwrap();
    w.share_credentials(&site).await;
    w.wait_provisioned("none").await;
    w.add_cluster(MAIN, json!({})).await;
    w.add_machine("own", json!({})).await;
    w.wait_ready("own").await;
    assert_eq!(site.calls(), []);
    let calls = w.sim.changes().len();
    w.add_machine_to("none", "shared", json!({}), json!({}))
        .await;
    w.wait_ready("shared").await;
    assert_ne!(site.changes(), []);
    assert_eq!(w.sim.changes().len(), calls);

    w.remove_cluster(MAIN).await;
    w.wait_gone(SECRET, CREDENTIALS).await;
}
