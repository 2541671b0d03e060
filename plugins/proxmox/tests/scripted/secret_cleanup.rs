//! Tests of removing the old finalizer and owner references from a credentials Secret.

use crate::world::*;

const OLD: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io/secret";
const HOST: &str = "capwasm.cluster.x-k8s.io/credentials";
const HELD: &str = "proxmox.capwasm.cluster.x-k8s.io/secret";
const KEYS: &str = "team/keys";

/// The clusters `one` and `two`, and their Secret, as the first release left them.
fn upgraded() -> World {
    let mut w = World::new(Proxmox::default());
    let mut owners =
        vec![json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "keeper", "uid": "1"})];
    for name in ["one", "two"] {
        let reference = json!({"spec": {"credentialsRef": {"name": "keys"}}});
        w.add_cluster(name, merged(reference, annotated(HELD, KEYS)));
        let cluster = w.get(CLUSTER, &format!("team/{name}"));
        owners.push(json!({
            "apiVersion": cluster["apiVersion"], "kind": CLUSTER, "name": name,
            "uid": cluster["metadata"]["uid"],
        }));
    }
    let metadata = json!({"metadata": {"finalizers": [OLD], "ownerReferences": owners}});
    w.add("v1", "Secret", KEYS, metadata);
    w
}

fn finalizers_after_pass(w: &mut World, cluster: &str) -> Value {
    w.host.reconcile(CLUSTER, cluster);
    let metadata = w.get("Secret", KEYS)["metadata"].take();
    assert_eq!(
        metadata["ownerReferences"].as_array().map(Vec::len),
        Some(1)
    );
    assert_eq!(metadata["ownerReferences"][0]["name"], "keeper");
    metadata["finalizers"].clone()
}

#[test]
fn the_old_finalizer_stays_until_the_host_holds_the_secret_for_every_cluster() {
    let mut w = upgraded();
    assert_eq!(finalizers_after_pass(&mut w, "team/one"), json!([OLD]));

    let both = json!({"metadata": {"finalizers": [OLD, HOST]}});
    w.host.management().patch("Secret", KEYS, both);
    w.host
        .management()
        .patch(CLUSTER, "team/one", annotated(HOST, KEYS));
    assert_eq!(
        finalizers_after_pass(&mut w, "team/one"),
        json!([OLD, HOST])
    );

    w.host
        .management()
        .patch(CLUSTER, "team/two", annotated(HOST, KEYS));
    assert_eq!(finalizers_after_pass(&mut w, "team/one"), json!([HOST]));
    assert_eq!(
        w.get(CLUSTER, "team/one")["metadata"]["annotations"][HELD],
        Value::Null
    );
}

#[test]
fn a_secret_that_was_deleted_before_the_upgrade_goes_after_the_last_machine() {
    let mut w = upgraded();
    let label = json!({"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "two"}}});
    w.add_machine(
        WEB,
        merged(label, json!({"spec": {"virtualMachineID": null}})),
    );
    w.host.management().delete("Secret", KEYS);
    for key in ["team/one", "team/two"] {
        w.host.management().delete("Cluster", key);
        w.host.management().delete(CLUSTER, key);
    }
    for key in ["team/two", "team/one"] {
        assert_eq!(finalizers_after_pass(&mut w, key), json!([OLD]));
    }
    w.delete(WEB);
    assert_eq!(w.host.reconcile(CLUSTER, "team/two").reason(), None);
    assert_eq!(w.get("Secret", KEYS), Value::Null);
}

#[test]
fn a_secret_that_no_cluster_names_any_more_is_released() {
    let mut w = upgraded();
    for key in ["team/one", "team/two"] {
        let unset = json!({"spec": {"credentialsRef": null}});
        w.host.management().patch(CLUSTER, key, unset);
    }
    let finalizers = finalizers_after_pass(&mut w, "team/one");
    assert!(
        finalizers.as_array().is_none_or(Vec::is_empty),
        "{finalizers}"
    );
}

#[test]
fn a_cluster_that_only_names_a_secret_neither_keeps_nor_removes_its_finalizer() {
    let mut w = upgraded();
    w.host.reconcile(CLUSTER, "team/one");
    let newer = json!({"spec": {"credentialsRef": {"name": "keys", "namespace": "team"}}});
    w.add_cluster_in("other", "new", merged(newer, annotated(HELD, KEYS)));
    let made = json!({"metadata": {"creationTimestamp": "2026-01-02T00:00:00Z"}});
    w.host.management().patch(CLUSTER, "other/new", made);
    for key in ["team/one", "team/two"] {
        let unset = json!({"spec": {"credentialsRef": null}});
        w.host.management().patch(CLUSTER, key, unset);
    }
    let untouched = w.get("Secret", KEYS);
    w.host.reconcile(CLUSTER, "other/new");
    assert_eq!(w.get("Secret", KEYS), untouched);

    let finalizers = finalizers_after_pass(&mut w, "team/one");
    assert!(
        finalizers.as_array().is_none_or(Vec::is_empty),
        "{finalizers}"
    );
}

#[test]
fn a_closed_secret_loses_the_finalizer_with_the_cluster_even_if_that_names_another_by_then() {
    const ALLOWED: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
    let mut w = World::new(Proxmox::default());
    let held = json!({"metadata": {"finalizers": [OLD]}});
    w.add(
        "v1",
        "Secret",
        "vault/keys",
        merged(held, annotated(ALLOWED, "team")),
    );
    let reference = json!({"spec": {"credentialsRef": {"name": "keys", "namespace": "vault"}}});
    w.add_cluster("far", reference);
    w.host.reconcile(CLUSTER, "team/far");

    w.host
        .management()
        .patch("Secret", "vault/keys", annotated(ALLOWED, ""));
    assert_eq!(
        w.host.reconcile(CLUSTER, "team/far").reason(),
        Some("NotGranted")
    );
    let own = json!({"spec": {"credentialsRef": {"name": "token", "namespace": null}}});
    w.host.management().patch(CLUSTER, "team/far", own);
    assert_eq!(w.host.reconcile(CLUSTER, "team/far").reason(), None);

    for kind in ["Cluster", CLUSTER] {
        w.host.management().delete(kind, "team/far");
    }
    assert_eq!(w.host.reconcile(CLUSTER, "team/far").reason(), None);
    let finalizers = w.get("Secret", "vault/keys")["metadata"]["finalizers"].take();
    assert!(
        finalizers.as_array().is_none_or(Vec::is_empty),
        "{finalizers}"
    );
}
