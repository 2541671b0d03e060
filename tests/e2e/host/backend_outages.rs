//! An unavailable backend is reported on the cluster, and not on its healthy machines.

use super::{core_objects::*, world::*};

fn healthy(name: &str) -> Value {
    json!([{"setBackend": "north"}, {"providerId": format!("probe://{name}")}, "provisioned"])
}

async fn start() -> World {
    let w = World::start(ungated_provider()).await;
    let metadata = w.add_cluster(MAIN).await;
    w.add_probe_machine(&w, "m", json!({"spec": {"steps": healthy("m")}}))
        .await;
    w.wait(PROBE_MACHINE, "m", |it| it.holds("Ready")).await;
    let spec = json!({"steps": [{"endpoint": ["10.0.0.1", 6443]}, "provisioned"]});
    w.create(
        PROBE_CLUSTER,
        MAIN,
        json!({"metadata": metadata, "spec": spec}),
    )
    .await;
    w.wait(PROBE_CLUSTER, MAIN, |it| it.holds("Ready")).await;
    w
}

#[tokio::test]
async fn a_provisioned_machine_keeps_its_state_and_its_cluster_shows_the_outage() {
    let w = start().await;
    let fetch = |path| json!({"must": {"http": {"url": w.web.url(path)}}});
    let unready = json!({"condition": {"type": "Ready", "status": "False", "reason": "Down"}});
    for (steps, reason) in [
        (json!([fetch("/drop")]), "UnknownOutcome"),
        (
            json!([fetch("/busy"), unready, {"terminalFailure": "Gone"}, {"failWithoutRetry": ["Busy", ""]}]),
            "Busy",
        ),
        (json!([{"must": {"checkBackend": "south"}}]), "WrongBackend"),
        (
            json!(["backendUnavailable", {"fail": ["NoToken", ""]}]),
            "NoToken",
        ),
    ] {
        let before = w.set_steps(PROBE_MACHINE, "m", steps).await;
        assert!(before.holds("Ready"));
        let cluster = w.wait_reason(PROBE_CLUSTER, MAIN, reason).await;
        assert_mentions(cluster.message("Ready"), &["ProbeMachine m"]);
        assert!(cluster.is("/status/ready"));
        w.host.run_pass(PROBE_MACHINE, "m").await;
        let machine = w.get(PROBE_MACHINE, "m").await;
        assert_eq!(machine.condition("Ready"), before.condition("Ready"));
        assert!(machine["status"]["failureReason"].is_null());

        w.set_steps(PROBE_MACHINE, "m", healthy("m")).await;
        let recovered = |it: &Object| {
            it.condition("Ready")["observedGeneration"] == it["metadata"]["generation"]
        };
        w.wait(PROBE_CLUSTER, MAIN, |it| it.holds("Ready")).await;
        w.wait(PROBE_MACHINE, "m", recovered).await;
    }
    let events = w.events(PROBE_MACHINE, "m").await;
    assert!(
        events.iter().all(|it| it.text("/type") != "Warning"),
        "{events:?}"
    );
}

#[tokio::test]
async fn the_backend_is_recorded_before_a_request_that_may_create_something() {
    let w = start().await;
    let steps = json!([{"setBackend": "south"}, w.web.post_results("/hold/create")]);
    w.add_probe_machine(&w, "new", json!({"spec": {"steps": steps}}))
        .await;
    w.web.wait_visits("/hold/create", 1).await;
    let machine = w.get(PROBE_MACHINE, "new").await;
    assert_eq!(
        machine.annotation("capwasm.cluster.x-k8s.io/backend"),
        Some("south")
    );
}

#[tokio::test]
async fn any_other_failure_shows_on_the_machine_itself() {
    let w = start().await;
    let fetch = |path| json!({"must": {"http": {"url": w.web.url(path)}}});
    w.add_probe_machine(&w, "new", json!({"spec": {"steps": [fetch("/drop")]}}))
        .await;
    w.wait_reason(PROBE_MACHINE, "new", "UnknownOutcome").await;

    w.set_steps(
        PROBE_MACHINE,
        "m",
        json!([fetch("/"), {"fail": ["Stopped", ""]}]),
    )
    .await;
    w.wait_reason(PROBE_MACHINE, "m", "Stopped").await;
    assert!(w.get(PROBE_CLUSTER, MAIN).await.holds("Ready"));

    // With no infrastructure cluster to show it, an outage is an event on the machine.
    w.delete(PROBE_CLUSTER, MAIN).await;
    w.wait_gone(PROBE_CLUSTER, MAIN).await;
    w.set_steps(PROBE_MACHINE, "m", json!([fetch("/drop")]))
        .await;
    w.wait_event(PROBE_MACHINE, "m", "UnknownOutcome").await;

    let spec = json!({"onDelete": [{"must": {"checkBackend": "south"}}]});
    w.patch(PROBE_MACHINE, "m", json!({"spec": spec})).await;
    w.delete(PROBE_MACHINE, "m").await;
    let machine = w.wait_reason(PROBE_MACHINE, "m", "WrongBackend").await;
    assert_mentions(
        machine.message("Ready"),
        &["south", "north", "capwasm.cluster.x-k8s.io/backend"],
    );
}
