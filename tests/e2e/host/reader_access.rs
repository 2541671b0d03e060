//! A plugin can give a user read access to its subject and to some Secrets.

use super::world::*;

const RBAC_NAME: &str = "capwasm:probe:probes.probe.capwasm.test:p";

async fn start() -> World {
    let needs = json!({"management": [rule("", &["secrets"], &["get"])], "readers": ["agent:*"]});
    World::start_real(probe(
        json!({"controllers": [{"kind": "Probe"}], "needs": needs}),
    ))
    .await
}

fn reader(user: &str, secrets: &[&str]) -> Value {
    json!([{"reader": [user, secrets]}])
}

/// Waits until `user` may get exactly the `expected` ones of some Secrets and Probes.
async fn wait_readable(w: &World, user: &str, expected: &[&str]) {
    let api = w.bed.api_as(user, "agents");
    eventually(&format!("{user} to read {expected:?}"), async || {
        let mut readable = Vec::new();
        for (kind, name) in [
            (PROBE, "p"),
            (PROBE, "other"),
            (SECRET, "one"),
            (SECRET, "two"),
            (SECRET, "main-kubeconfig"),
        ] {
            if api.try_get(kind, name).await.is_ok() {
                readable.push(name);
            }
        }
        if readable == expected {
            Ok(())
        } else {
            Err(format!("{readable:?}"))
        }
    })
    .await;
}

#[tokio::test]
async fn a_reader_gets_what_the_last_pass_named_and_nothing_that_is_refused() {
    let w = start().await;
    w.add_cluster("main").await;
    w.add_probe("p", reader("agent:1", &["one"])).await;
    wait_readable(&w, "agent:1", &["p", "one"]).await;
    let audit = w.bed.audit();
    w.host.run_pass(PROBE, "p").await;
    let is_on_rbac = |write: &Request| write.concerns(ROLE) || write.concerns(ROLE_BINDING);
    assert!(!audit.writes().iter().any(is_on_rbac));

    for kind in [ROLE, ROLE_BINDING] {
        let deleted = w.get(kind, RBAC_NAME).await;
        w.delete(kind, RBAC_NAME).await;
        w.wait(kind, RBAC_NAME, |restored| restored.uid() != deleted.uid())
            .await;
    }

    w.set_steps(PROBE, "p", reader("agent:2", &["main-kubeconfig", "two"]))
        .await;
    w.wait_report("p", |report| report[0]["error"] == "Protected")
        .await;
    wait_readable(&w, "agent:2", &["p", "two"]).await;
    wait_readable(&w, "agent:1", &[]).await;
    w.set_steps(PROBE, "p", reader("agent:2", &[])).await;
    wait_readable(&w, "agent:2", &["p"]).await;

    w.set_steps(PROBE, "p", reader("stranger", &["one"])).await;
    let report = w
        .wait_report("p", |report| report[0]["error"] == "NotGranted")
        .await;
    assert_mentions(message(&report[0]), &["stranger", "grants.readers"]);
    wait_readable(&w, "stranger", &[]).await;
    wait_readable(&w, "agent:2", &[]).await;

    let theirs = json!({"rules": [rule("", &["secrets"], &["get"])]});
    let theirs = w.create(ROLE, RBAC_NAME, theirs).await;
    w.set_steps(PROBE, "p", reader("agent:1", &["one"])).await;
    w.wait_report("p", |report| report[0]["error"] == "NotOwner")
        .await;
    assert_eq!(w.find(ROLE_BINDING, RBAC_NAME).await, None);
    w.set_steps(PROBE, "p", json!(["noReader"])).await;
    w.wait_report("p", |report| report[0].get("ok").is_some())
        .await;
    assert_eq!(w.get(ROLE, RBAC_NAME).await, theirs);
}

#[tokio::test]
async fn a_reader_loses_access_on_request_or_when_the_subject_or_the_plugin_is_deleted() {
    let mut w = start().await;
    let steps = reader("agent:1", &["one"]);
    let wait_removed = async |w: &World| {
        w.wait_gone(ROLE_BINDING, RBAC_NAME).await;
        w.wait_gone(ROLE, RBAC_NAME).await;
    };
    w.add_probe("p", steps.clone()).await;
    wait_readable(&w, "agent:1", &["p", "one"]).await;
    w.set_steps(PROBE, "p", json!(["noReader"])).await;
    wait_removed(&w).await;

    w.set_steps(PROBE, "p", steps.clone()).await;
    wait_readable(&w, "agent:1", &["p", "one"]).await;
    w.delete(PROBE, "p").await;
    wait_removed(&w).await;

    w.add_probe("p", steps).await;
    wait_readable(&w, "agent:1", &["p", "one"]).await;
    w.host.kill();
    w.delete(CLUSTER_ROLE, "capwasm-plugin-probe").await;
    wait_readable(&w, "agent:1", &[]).await;
}
