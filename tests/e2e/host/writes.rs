//! Writing a pass's changes while others write too, and while replies get lost.

use super::world::*;

fn condition(name: &str, reason: &str) -> Value {
    json!({"type": name, "status": "False", "reason": reason, "message": "m", "lastTransitionTime": "2020-01-01T00:00:00Z"})
}

#[tokio::test]
async fn a_conflict_is_merged_without_the_plugin_unless_edits_collide() {
    let w = World::start(probe_with(
        json!({"kind": "Probe", "conditions": ["Owned"]}),
    ))
    .await;
    let set = |name| json!({"condition": condition(name, "Ours")});
    let theirs = |name| json!({"status": {"conditions": [condition(name, "Theirs")]}});
    let append = json!({"edit": {"status": {"items": ["ours"]}}});
    let cases = [
        ("apart", set("Owned"), theirs("Other"), true),
        ("owned", set("Owned"), theirs("Owned"), true),
        ("shared", set("Shared"), theirs("Shared"), false),
        (
            "beside-array",
            append.clone(),
            json!({"status": {"note": "theirs"}}),
            true,
        ),
        (
            "same-array",
            append,
            json!({"status": {"items": ["theirs"]}}),
            false,
        ),
    ];
    for (name, step, _, _) in &cases {
        // Any second pass stops at the Widget, so that what is stored is the first one's.
        w.create(WIDGET, name, json!({"spec": {"free": true}}))
            .await;
        let ticket = call(
            "claim",
            WIDGET,
            "",
            json!({"having": {"metadata.name": name, "spec.free": true}, "body": {"spec": {"free": false}}}),
        );
        w.add_probe(name, json!([ticket, step, w.web.post_results("/hold")]))
            .await;
    }
    w.web.wait_visits("/hold", cases.len()).await;
    for (name, _, patch, _) in &cases {
        w.patch(PROBE, &format!("{name}/status"), patch.clone())
            .await;
    }
    w.web.release();

    for (name, _, _, is_merged) in cases {
        // The plugin has not seen the other writer's change, so a second pass follows.
        let probe = w.wait_reason(PROBE, name, "NothingToClaim").await;
        assert_eq!(report(&probe).is_array(), is_merged, "{probe:?}");
    }
    let apart = w.get(PROBE, "apart").await;
    assert_eq!(
        [apart.reason("Owned"), apart.reason("Other")],
        ["Ours", "Theirs"]
    );
    assert_eq!(w.get(PROBE, "owned").await.reason("Owned"), "Ours");
    assert_eq!(w.get(PROBE, "shared").await.reason("Shared"), "Theirs");
    let beside = w.get(PROBE, "beside-array").await;
    assert_eq!(
        (beside.items("/status/items"), beside.text("/status/note")),
        (&[json!("ours")][..], "theirs")
    );
    assert_eq!(
        w.get(PROBE, "same-array").await.items("/status/items"),
        ["theirs"]
    );
}

#[tokio::test]
async fn conflicts_are_retried_five_times_within_one_pass() {
    let w = World::start(widget_probe()).await;
    for (name, conflicts, passes) in [("within-limit", 5, 1), ("over-limit", 6, 2)] {
        let calls = Calls::to(PROBE).verb("patch").named(name).times(conflicts);
        let fault = w.proxy.inject(calls, Effect::Fail(409));
        w.add_probe(name, json!([w.web.post_results(&format!("/{name}"))]))
            .await;
        w.wait(PROBE, name, |probe| probe.holds("Ready")).await;
        assert_eq!(
            (fault.hits(), w.web.visits(&format!("/{name}")).len()),
            (conflicts, passes)
        );
    }
}

#[tokio::test]
async fn a_save_is_durable_and_a_dropped_field_is_an_error() {
    let w = World::start(widget_probe()).await;
    let note = |text| json!({"edit": {"spec": {"note": text}, "status": {"note": text}}});
    let steps = json!([note("saved"), {"must": "save"}, w.web.post_results("/hold"), note("lost"), {"panic": "after the side effect"}]);
    w.create(
        PROBE,
        "p",
        json!({"spec": {"steps": steps, "items": ["unknown to the script"]}}),
    )
    .await;
    w.web.wait_visits("/hold", 1).await;
    let during = w.get(PROBE, "p").await;
    w.web.release();
    for probe in [during, w.wait_reason(PROBE, "p", "PluginTrapped").await] {
        assert_eq!(
            [probe.text("/spec/note"), probe.text("/status/note")],
            ["saved"; 2]
        );
        assert_eq!(probe.items("/spec/items"), ["unknown to the script"]);
    }

    for (name, patch, field) in [
        (
            "dropped",
            json!({"status": {"colour": "red"}}),
            "status.colour",
        ),
        (
            "reserved",
            json!({"metadata": {"finalizers": [FINALIZER]}}),
            "finalizers",
        ),
    ] {
        w.add_probe(name, json!([{"edit": patch}])).await;
        let probe = w
            .wait(PROBE, name, |probe| !probe.reason("Ready").is_empty())
            .await;
        assert!(
            !probe.holds("Ready") && probe.finalizers().is_empty(),
            "{probe:?}"
        );
        assert_mentions(probe.message("Ready"), &[field]);
    }
}

#[tokio::test]
async fn after_a_lost_reply_the_next_pass_sees_what_happened() {
    let w = World::start(probe_with(json!({"kind": "Probe", "finalizer": FINALIZER}))).await;
    w.create(WIDGET, "old", json!({})).await;
    w.add_probe("warm", json!([get(WIDGET, "old")])).await;
    w.wait_report("warm", Value::is_array).await;
    let _lag = w.proxy.inject(Calls::to(WIDGET), Effect::HoldEvents);
    let marked = json!({"body": {"spec": {"note": "n"}}});
    for (verb, name, after) in [
        ("create", "new", json!({"note": "n"})),
        ("patch", "old", json!({"note": "n"})),
        ("delete", "old", Value::Null),
    ] {
        let lost = w
            .proxy
            .inject(Calls::to(WIDGET).verb(verb).times(1), Effect::LoseReply);
        let path = format!("/{verb}");
        let steps = json!([get(WIDGET, name), call(verb, WIDGET, name, marked.clone()), w.web.post_results(&path), {"fail": ["Again", "again"]}]);
        w.add_probe(verb, steps).await;
        let visits = w.web.wait_visits(&path, 2).await;
        assert_eq!(
            (lost.hits(), &visits[0].posted_results()[1]["error"]),
            (1, &json!("UnknownOutcome"))
        );
        assert_ne!(
            visits[0].posted_results()[0]["ok"],
            visits[1].posted_results()[0]["ok"],
            "{verb}"
        );
        assert_eq!(visits[1].posted_results()[0]["ok"]["spec"], after, "{verb}");
        w.delete(PROBE, verb).await;
        w.wait_gone(PROBE, verb).await;
    }

    // Now the reply to a write of the subject is lost. `once` skips the script if the next pass
    // sees the report.
    let spec = json!({"steps": [w.web.post_results("/hold")], "once": true});
    w.create(PROBE, "p", json!({"spec": spec})).await;
    w.web.wait_visits("/hold", 1).await;
    let _lag = w.proxy.inject(Calls::to(PROBE), Effect::HoldEvents);
    let lost = w
        .proxy
        .inject(Calls::to(PROBE).verb("patch").times(1), Effect::LoseReply);
    w.web.release();
    w.wait_passes(PROBE, "p", 2).await;
    assert_eq!((lost.hits(), w.web.visits("/hold").len()), (1, 1));
}
