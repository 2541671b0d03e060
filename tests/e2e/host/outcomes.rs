//! How the end of a pass shows on its subject, and when the next one runs.

use super::world::*;

#[tokio::test]
async fn each_outcome_shows_in_ready_and_schedules_as_documented() {
    let w = World::start(widget_probe()).await;
    let cases = [
        ("done", json!("lane"), "Ready", "none", true),
        (
            "later",
            json!({"requeueAfterMs": 60_000}),
            "Ready",
            "60s",
            true,
        ),
        (
            "waits",
            json!({"wait": ["Booting", "soon"]}),
            "Booting",
            "none",
            true,
        ),
        (
            "polls",
            json!({"poll": ["Booting", 60_000]}),
            "Booting",
            "60s",
            true,
        ),
        (
            "fails",
            json!({"fail": ["Full", "no room"]}),
            "Full",
            "backoff",
            false,
        ),
        (
            "gives-up",
            json!({"failWithoutRetry": ["Wrong", "no such image"]}),
            "Wrong",
            "none",
            false,
        ),
    ];
    for (name, step, reason, requeue, succeeds) in cases {
        w.add_probe(name, json!([{"edit": {"status": {"note": "kept"}}}, step]))
            .await;
        let probe = w.wait_reason(PROBE, name, reason).await;
        assert_eq!(probe.holds("Ready"), reason == "Ready");
        assert_eq!(probe.text("/status/note"), "kept");
        assert_eq!(
            probe["status"]["observedGeneration"],
            json!(succeeds.then_some(1)),
            "{name}"
        );
        w.wait_passes(PROBE, name, 1).await;
        assert_eq!(
            w.host.passes_of(PROBE, name)[0].field("requeue"),
            Some(requeue),
            "{name}"
        );
        if !succeeds {
            let event = w.wait_event(PROBE, name, reason).await;
            assert_eq!(
                [event.text("/type"), event.text("/source/component")],
                ["Warning", "capwasm-probe"]
            );
        }
    }
    w.add_probe("timer", json!([{"poll": ["Booting", 50]}]))
        .await;
    w.wait_passes(PROBE, "timer", 3).await;
    w.wait_passes(PROBE, "fails", 3).await;
    assert_eq!(
        w.events(PROBE, "fails").await.len(),
        1,
        "repeated events are merged"
    );
    for name in ["done", "waits", "gives-up"] {
        assert_eq!(w.passes(PROBE, name), 1, "{name}");
    }
}

#[tokio::test]
async fn a_plugin_sets_and_removes_conditions_and_may_override_ready() {
    let w = World::start(widget_probe()).await;
    let set = |status, reason| json!({"condition": {"type": "Disk", "status": status, "reason": reason, "message": "m"}});
    w.add_probe("p", json!([set("False", "Empty")])).await;
    let probe = w.wait(PROBE, "p", |probe| probe.holds("Ready")).await;
    assert_eq!(probe.reason("Disk"), "Empty");

    w.set_steps(PROBE, "p", json!([set("True", "Fine")])).await;
    let probe = w.wait(PROBE, "p", |probe| probe.holds("Disk")).await;
    assert_eq!(
        probe.condition("Disk")["observedGeneration"],
        probe["metadata"]["generation"]
    );

    let ready = json!({"type": "Ready", "status": "False", "reason": "Degraded"});
    w.set_steps(
        PROBE,
        "p",
        json!([{"removeCondition": "Disk"}, {"condition": ready}]),
    )
    .await;
    assert!(
        w.wait_reason(PROBE, "p", "Degraded")
            .await
            .condition("Disk")
            .is_null()
    );
    w.expect(&[(set("Maybe", "Odd"), "Invalid")]).await;
}

#[tokio::test]
async fn a_controller_without_a_ready_condition_gets_one_event_instead() {
    let w = World::start(probe_with(json!({"kind": "Probe", "reportsReady": false}))).await;
    w.add_probe("p", json!([{"wait": ["Booting", "soon"]}]))
        .await;
    let event = w.wait_event(PROBE, "p", "Booting").await;
    assert_eq!(
        [event.text("/type"), event.text("/message")],
        ["Normal", "soon"]
    );
    let audit = w.bed.audit();
    w.host.run_pass(PROBE, "p").await;
    assert!(audit.writes().is_empty(), "{:#?}", audit.writes());
    assert!(w.get(PROBE, "p").await["status"].is_null());
}

#[tokio::test]
async fn a_resync_runs_settled_objects_again_and_writes_nothing() {
    let w = World::on(
        lease(Shape::V1Beta2).await,
        widget_probe(),
        &["--sync-period=300ms"],
    )
    .await;
    let healthy = json!({"condition": {"type": "Disk", "status": "True"}});
    w.add_probe("p", json!([healthy, {"edit": {"spec": {"note": "n"}}}]))
        .await;
    w.wait_passes(PROBE, "p", 2).await;
    let audit = w.bed.audit();
    w.wait_passes(PROBE, "p", w.passes(PROBE, "p") + 3).await;
    assert!(audit.requests().is_empty(), "{:#?}", audit.requests());
}
