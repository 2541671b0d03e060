//! Credentials serve another namespace only if their owner shares them.

use capwasm_testbed::{Api, Object, PLUGIN_NAMESPACE, assert_mentions, eventually, kinds::*};
use serde_json::{Value, json};

use super::world::{ALLOWED_NAMESPACES, Provider, World};

const EXAMPLE: Provider = Provider::Example;
const KEYS: &str = "example-credentials";
const HOLD: &str = "capwasm.cluster.x-k8s.io/credentials";

fn borrowing(secret: &str) -> Value {
    json!({"spec": {"credentials": {"name": secret, "namespace": "team-a"}}})
}

/// The example may ask for any namespace's Secrets, and team b has a cluster of its own.
async fn start(settings: Value) -> World {
    let w = World::start(&[]).await;
    grant(&w, settings).await;
    w.install(&w.plugin(EXAMPLE)).await;
    w.add_cluster(&w.b, EXAMPLE).await;
    w
}

async fn grant(w: &World, mut grants: Value) {
    grants["management"] = json!([
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "namespaces": ["*"]},
    ]);
    let site = json!({"grants": grants}).to_string();
    w.fleet.bed.write_site("example", &site).await;
}

async fn wait_held(owner: &Api, is_held: bool) {
    let check = |secret: &Object| secret.finalizers().contains(&HOLD) == is_held;
    owner.wait(SECRET, KEYS, check).await;
}

/// The machine `old` runs on team a's Secret, which has just been closed to team b.
async fn assert_only_its_deletion_uses_the_secret(w: &World) {
    let event = w
        .admin
        .within("team-b")
        .wait_event(EXAMPLE.machine(), "old", "NotShared")
        .await;
    assert_mentions(event.text("/message"), &["team-a/", ALLOWED_NAMESPACES]);
    assert!(w.b.get(EXAMPLE.machine(), "old").await.holds("Ready"));
    wait_held(&w.a, false).await;

    let machines = w.fleet.bed.flavour.shape.machine();
    w.add_machine_with(&w.b, EXAMPLE, "new", borrowing(KEYS))
        .await;
    w.b.wait_reason(EXAMPLE.machine(), "new", "NotGranted")
        .await;
    assert_eq!(w.vms.holdings("vms").len(), 1);

    w.b.delete(machines, "old").await;
    w.b.wait_gone(machines, "old").await;
    assert_eq!(w.vms.holdings("vms").len(), 0);
    wait_held(&w.a, false).await;
}

#[tokio::test]
async fn a_secret_serves_another_namespace_while_it_is_shared_and_then_only_for_deletions() {
    let w = start(json!({})).await;
    let mut refusals = Vec::new();
    for (machine, secret) in [("old", KEYS), ("guess", "missing")] {
        w.add_machine_with(&w.b, EXAMPLE, machine, borrowing(secret))
            .await;
        let refused = w.b.wait_reason(EXAMPLE.machine(), machine, "NotGranted");
        refusals.push(refused.await.message("Ready").replace(secret, "NAME"));
    }
    assert_eq!(refusals[0], refusals[1]);
    let untouched = w.a.get(SECRET, KEYS).await;
    assert_eq!(untouched["metadata"]["annotations"], Value::Null);
    assert!(untouched.finalizers().is_empty());

    let share = async |with| w.a.annotate(SECRET, KEYS, ALLOWED_NAMESPACES, with).await;
    share(Some("team-b")).await;
    w.wait_ready(&w.b, EXAMPLE, "old").await;
    wait_held(&w.a, true).await;

    share(None).await;
    assert_only_its_deletion_uses_the_secret(&w).await;
}

#[tokio::test]
async fn a_machine_from_before_secrets_were_closed_keeps_running_and_can_be_deleted() {
    let mut w = start(json!({"crossNamespace": true})).await;
    w.add_machine_with(&w.b, EXAMPLE, "old", borrowing(KEYS))
        .await;
    let old = w.wait_ready(&w.b, EXAMPLE, "old").await;

    // An earlier release left no records. Those of the next host must be younger than the machine.
    w.host.kill();
    let system = w.admin.within(PLUGIN_NAMESPACE);
    system.delete(CONFIG_MAP, "capwasm-records").await;
    let created = |object: &Object| object.text("/metadata/creationTimestamp").to_owned();
    eventually("the API server's clock to move on", async || {
        let later = system.create(CONFIG_MAP, "clock", json!({})).await;
        system.delete(CONFIG_MAP, "clock").await;
        (created(&later) > created(&old))
            .then_some(())
            .ok_or_else(|| created(&later))
    })
    .await;
    grant(&w, json!({})).await;
    w.host.restart();
    assert_only_its_deletion_uses_the_secret(&w).await;
}
