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
            json!({"failForGood": ["Wrong", "no such image"]}),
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
        "repeats are folded"
    );
    for name in ["done", "waits", "gives-up"] {
        assert_eq!(w.passes(PROBE, name), 1, "{name}");
    }
}

#[tokio::test]
async fn conditions_keep_their_order_their_times_and_other_writers_types() {
    let w = World::start(widget_probe()).await;
    let set = |status, reason| json!({"condition": {"type": "Disk", "status": status, "reason": reason, "message": "m"}});
    w.add_probe("p", json!([set("False", "Empty")])).await;
    let probe = w.wait(PROBE, "p", |probe| probe.holds("Ready")).await;
    let long_ago = "2020-01-01T00:00:00Z";
    let mut conditions = vec![json!({"type": "Theirs", "status": "True", "reason": "Fine"})];
    conditions.extend_from_slice(probe.items("/status/conditions"));
    for condition in &mut conditions {
        condition["lastTransitionTime"] = long_ago.into();
    }
    w.patch_status(PROBE, "p", json!({"conditions": conditions}))
        .await;
    let types = |conditions: &[Value]| -> Value {
        conditions
            .iter()
            .map(|condition| condition["type"].clone())
            .collect()
    };

    for (status, reason, has_moved) in [("False", "Full", false), ("True", "Fine", true)] {
        w.set_steps(PROBE, "p", json!([set(status, reason)])).await;
        let probe = w
            .wait(PROBE, "p", |probe| probe.reason("Disk") == reason)
            .await;
        assert_eq!(
            probe.condition("Disk")["lastTransitionTime"] != long_ago,
            has_moved
        );
        assert_eq!(probe.condition("Ready")["lastTransitionTime"], long_ago);
        assert_eq!(
            probe.condition("Disk")["observedGeneration"],
            probe["metadata"]["generation"]
        );
        assert_eq!(probe.condition("Theirs"), &conditions[0]);
        assert_eq!(types(probe.items("/status/conditions")), types(&conditions));
    }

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
async fn a_controller_that_reports_no_ready_speaks_in_events_and_only_once() {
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
