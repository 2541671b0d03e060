//! The host keeps a Secret with a backend's credentials until no object needs it.

use super::{core_objects::*, world::*};

const CREDENTIALS: &str = "capwasm.cluster.x-k8s.io/credentials";
const MOVE: &str = "clusterctl.cluster.x-k8s.io/move";

/// A subject whose normal and delete passes both read the Secret before a request.
fn subject_using(w: &World, secret: &str) -> Value {
    let read = |name| json!({"must": get(SECRET, name)});
    let steps = |path| json!([read(secret), read("bootstrap"), w.web.post_results(path)]);
    json!({"spec": {"steps": steps("/create"), "onDelete": steps("/destroy")}})
}

async fn start() -> World {
    let w = World::start(ungated_provider()).await;
    w.add_cluster(MAIN).await;
    for name in ["keys", "bootstrap"] {
        w.add_secret(name, "hunter2").await;
    }
    w
}

async fn add_user(w: &World, name: &str, secret: &str) {
    w.add_probe_machine(w, name, subject_using(w, secret)).await;
    w.wait(PROBE_MACHINE, name, |it| !report(it).is_null())
        .await;
}

#[tokio::test]
async fn a_deleted_secret_stays_until_its_users_are_gone_even_across_a_restart() {
    let mut w = start().await;
    for name in ["a", "b"] {
        add_user(&w, name, "keys").await;
    }
    let keys = w.get(SECRET, "keys").await;
    assert_eq!(keys.finalizers(), [CREDENTIALS]);
    assert!(keys.label(MOVE).is_some() && keys.items("/metadata/ownerReferences").is_empty());
    assert!(w.get(SECRET, "bootstrap").await.finalizers().is_empty());

    // A paused object gets no pass, so only its record says that it needs the Secret.
    w.annotate(PROBE_MACHINE, "b", PAUSED, Some("")).await;
    w.host.kill();
    w.delete(SECRET, "keys").await;
    w.delete(PROBE_MACHINE, "a").await;
    w.host.restart();
    w.wait_gone(PROBE_MACHINE, "a").await;

    w.delete(PROBE_MACHINE, "b").await;
    w.annotate(PROBE_MACHINE, "b", PAUSED, None).await;
    w.wait_gone(SECRET, "keys").await;
    let visits = w.web.visits("/destroy");
    assert_eq!(visits.len(), 2);
    for visit in visits {
        assert_eq!(visit.posted_results()[0]["ok"]["metadata"]["name"], "keys");
    }
}

#[tokio::test]
async fn a_secret_that_is_no_longer_needed_is_left_as_it_was() {
    let w = start().await;
    let before = w.get(SECRET, "keys").await;
    w.add_secret("newer", "hunter3").await;
    add_user(&w, "a", "keys").await;

    w.patch(PROBE_MACHINE, "a", subject_using(&w, "newer"))
        .await;
    w.wait(SECRET, "newer", |it| it.finalizers() == [CREDENTIALS])
        .await;
    let after = w
        .wait(SECRET, "keys", |it| it.finalizers().is_empty())
        .await;
    for field in ["labels", "annotations", "deletionTimestamp"] {
        assert_eq!(after["metadata"][field], before["metadata"][field]);
    }

    // The host learns of this object's deletion only from the watch.
    w.annotate(PROBE_MACHINE, "a", PAUSED, Some("")).await;
    w.destroy(PROBE_MACHINE, "a").await;
    let newer = w
        .wait(SECRET, "newer", |it| it.finalizers().is_empty())
        .await;
    assert!(!newer.is_terminating());
}

#[tokio::test]
async fn no_request_is_sent_before_its_secret_is_held() {
    let w = start().await;
    let held_patch = w
        .proxy
        .inject(Calls::to(SECRET).verb("patch"), Effect::HoldRequest);
    w.add_probe_machine(&w, "a", subject_using(&w, "keys"))
        .await;
    held_patch.wait_hits(1).await;
    let record = format!("{}/keys", w.namespace());
    assert_eq!(
        w.get(PROBE_MACHINE, "a").await.annotation(CREDENTIALS),
        Some(&*record)
    );
    assert!(w.web.visits("/create").is_empty());
    drop(held_patch);
    w.web.wait_visits("/create", 1).await;
}

#[tokio::test]
async fn a_secret_stays_held_without_its_plugin_until_an_administrator_releases_it() {
    let w = start().await;
    add_user(&w, "a", "keys").await;
    w.system().delete(CONFIG_MAP, "probe").await;
    w.system().wait_gone(WASM_PLUGIN, "probe").await;
    assert_eq!(
        w.annotate(SECRET, "keys", "nudge", Some(""))
            .await
            .finalizers(),
        [CREDENTIALS]
    );

    w.patch(SECRET, "keys", json!({"metadata": {"finalizers": null}}))
        .await;
    let keys = w.wait(SECRET, "keys", |it| it.label(MOVE).is_none()).await;
    assert!(keys.finalizers().is_empty());
}

#[tokio::test]
async fn a_secret_stays_behind_in_a_move_while_other_namespaces_need_it() {
    let w = start().await;
    let rule = merged(
        rule("", &["secrets"], &["get"]),
        json!({"namespaces": ["*"]}),
    );
    let grants = json!({"management": [rule], "crossNamespace": true});
    w.configure(json!({"grants": grants})).await;
    add_user(&w, "a", "keys").await;
    let other = w.add_namespace(&format!("{}-other", w.namespace())).await;
    w.add_cluster_in(&other, MAIN).await;
    let read = call("get", SECRET, "keys", json!({"namespace": w.namespace()}));
    let steps = json!([{"must": read}, w.web.post_results("/create")]);
    w.add_probe_machine(&other, "b", json!({"spec": {"steps": steps}}))
        .await;
    w.wait(SECRET, "keys", |it| it.label(MOVE).is_none()).await;

    other.delete(PROBE_MACHINE, "b").await;
    let keys = w.wait(SECRET, "keys", |it| it.label(MOVE).is_some()).await;
    assert_eq!(keys.finalizers(), [CREDENTIALS]);
}

#[tokio::test]
async fn a_pass_that_reads_fewer_secrets_releases_none() {
    let w = start().await;
    w.add_secret("seldom", "hunter3").await;
    let read = |name| json!({"must": get(SECRET, name)});
    let steps = json!([read("keys"), read("seldom"), w.web.post_results("/create")]);
    let spec = json!({"steps": steps, "onDelete": [{"wait": ["Draining", ""]}]});
    w.add_probe_machine(&w, "a", json!({"spec": spec})).await;
    w.wait(PROBE_MACHINE, "a", |it| report(it)[2].is_object())
        .await;
    let record = async || {
        w.get(PROBE_MACHINE, "a")
            .await
            .annotation(CREDENTIALS)
            .map(String::from)
    };
    let both = record().await.unwrap();
    assert_mentions(&both, &["/keys", "/seldom"]);

    w.set_steps(
        PROBE_MACHINE,
        "a",
        json!([read("keys"), w.web.post_results("/look")]),
    )
    .await;
    w.wait(PROBE_MACHINE, "a", |it| report(it)[2].is_null())
        .await;
    w.delete(PROBE_MACHINE, "a").await;
    w.wait_reason(PROBE_MACHINE, "a", "Draining").await;
    assert_eq!(record().await.as_ref(), Some(&both));
}
