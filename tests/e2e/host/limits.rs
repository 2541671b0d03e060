//! A plugin that misbehaves fails its own pass, and nothing else.

use super::{guest, world::*};

const EXCEEDED: &str = "PluginLimitExceeded";

/// Waits for a failure on the subject and in a Warning event.
async fn assert_fails(w: &World, kind: Kind, name: &str, reason: &str, words: &[&str]) {
    let subject = w
        .wait(kind, name, |subject| !subject.reason("Ready").is_empty())
        .await;
    assert_eq!(subject.reason("Ready"), reason, "{subject:?}");
    assert_mentions(subject.message("Ready"), words);
    assert_eq!(w.wait_event(kind, name, reason).await["type"], "Warning");
}

#[tokio::test]
async fn a_plugin_past_a_limit_fails_its_own_pass_while_another_keeps_running() {
    let w = World::start(widget_probe()).await;
    w.add_plugin(&probe_with(json!({"kind": "SecondProbe"})).named("calm"))
        .await;
    let limits = json!({"cpuTime": "1s", "memory": "16Mi", "hostCalls": 60, "subscriptions": 10, "logVolume": "2Ki"});
    w.configure(json!({"limits": limits})).await;
    let reads = |count| {
        (0..count)
            .map(|index| get(WIDGET, &format!("w{index}")))
            .collect::<Vec<_>>()
    };
    let line = "x".repeat(200);
    let cases = [
        ("spins", vec![json!("spin")], EXCEEDED, "limits.cpuTime"),
        ("grows", vec![json!("grow")], EXCEEDED, "limits.memory"),
        (
            "traps",
            vec![json!({"panic": "the disk is square"})],
            "PluginTrapped",
            "the disk is square",
        ),
        (
            "logs",
            vec![json!({"repeat": [50, {"log": line}]})],
            EXCEEDED,
            "limits.logVolume",
        ),
        (
            "events",
            vec![json!({"repeat": [50, {"event": ["Noise", line]}]})],
            EXCEEDED,
            "limits.logVolume",
        ),
        (
            "calls",
            vec![json!({"repeat": [61, get(WIDGET, "w")]})],
            EXCEEDED,
            "limits.hostCalls",
        ),
        ("reads", reads(11), EXCEEDED, "limits.subscriptions"),
    ];
    for (name, mut steps, reason, word) in cases {
        steps.insert(
            0,
            json!({"condition": {"type": "Staged", "status": "True"}}),
        );
        w.add_probe(name, steps.into()).await;
        ask(&w, SECOND_PROBE, json!({}), reads(11).into()).await;
        assert_fails(&w, PROBE, name, reason, &["probe", word]).await;
        assert!(
            !w.get(PROBE, name).await.holds("Staged"),
            "{name} kept what it staged"
        );

        w.set_steps(PROBE, name, json!([{"repeat": [20, get(WIDGET, "w")]}]))
            .await;
        w.wait(PROBE, name, |probe| probe.holds("Ready")).await;
    }
}

#[tokio::test]
async fn a_guest_that_sleeps_or_floods_stdout_is_stopped() {
    let w = World::start(widget_probe()).await;
    w.bed
        .write_site("tiny", "limits: {wallTime: 300ms, logVolume: 1Ki}")
        .await;
    for (name, body, limit) in [
        ("sleeps", guest::SLEEP, "limits.wallTime"),
        ("floods", guest::FLOOD, "limits.logVolume"),
    ] {
        w.add_plugin(&Plugin::from_bytes("tiny", &guest::tiny(name, body)))
            .await;
        w.create(SECOND_PROBE, name, json!({})).await;
        w.expect(&[(get(WIDGET, "w"), "ok")]).await;
        assert_fails(&w, SECOND_PROBE, name, EXCEEDED, &["tiny", limit]).await;
        w.delete(SECOND_PROBE, name).await;
    }
    assert_mentions(&w.host.log(), &["tiny guest speaking"]);
    assert!(w.host.log().len() < 100_000);
}

#[tokio::test]
async fn a_body_past_the_limit_fails_only_its_call() {
    let w = World::start(widget_probe()).await;
    w.configure(json!({"limits": {"bodySize": "16Ki"}})).await;
    for (name, size) in [("a", 9_000), ("b", 9_000), ("huge", 17_000)] {
        w.create(WIDGET, name, json!({"spec": {"text": "x".repeat(size)}}))
            .await;
    }
    let download = |size: usize| json!({"http": {"url": w.web.url(&format!("/bytes/{size}"))}});
    let narrow = json!({"fields": ["metadata.labels"]});
    w.expect(&[
        (download(16_384), "ok"),
        (download(16_385), "TooLarge"),
        (get(WIDGET, "huge"), "TooLarge"),
        (call("get", WIDGET, "huge", narrow.clone()), "ok"),
        (call("list", WIDGET, "", json!({"limit": 2})), "TooLarge"),
        (call("list", WIDGET, "", narrow), "ok"),
    ])
    .await;
}

#[tokio::test]
async fn a_plugin_gets_at_most_half_of_the_slots_and_a_controller_at_most_its_concurrency() {
    let w = World::on(lease(Shape::V1Beta2).await, widget_probe(), &["--slots=6"]).await;
    w.add_plugin(&probe_with(json!({"kind": "SecondProbe", "concurrency": 2})).named("narrow"))
        .await;
    for (kind, allowed) in [(PROBE, 3), (SECOND_PROBE, 2)] {
        let path = format!("/hold/{}", kind.plural);
        for index in 0..6 {
            let spec = json!({"steps": ["lane", w.web.post_results(&path)]});
            w.create(kind, &format!("p{index}"), json!({"spec": spec}))
                .await;
        }
        w.web.wait_visits(&path, allowed).await;
    }
    // The last slot is free for a third plugin.
    w.add_plugin(&probe_with(json!({"kind": "Widget", "reportsReady": false})).named("third"))
        .await;
    ask(&w, WIDGET, json!({}), json!([])).await;
    let lanes = |path| {
        let mut lanes: Vec<_> = w
            .web
            .visits(path)
            .iter()
            .map(|visit| visit.posted_results()[0]["ok"].as_u64())
            .collect();
        lanes.sort();
        lanes.dedup();
        lanes
    };
    assert_eq!(w.web.visits("/hold").len(), 5);
    assert_eq!(lanes("/hold/probes").len(), 3);
    assert_eq!(lanes("/hold/second"), [Some(0), Some(1)]);

    w.web.release();
    w.web.wait_visits("/hold", 12).await;
}

#[tokio::test]
async fn the_memory_budget_and_the_memo_bound_what_a_plugin_keeps() {
    let flags = ["--memory-budget=64Mi"];
    let w = World::on(lease(Shape::V1Beta2).await, widget_probe(), &flags).await;
    w.configure(json!({"limits": {"memoSize": "4Ki"}})).await;
    w.add_probe("grows", json!(["grow"])).await;
    assert_fails(&w, PROBE, "grows", EXCEEDED, &["memory-budget"]).await;
    w.delete(PROBE, "grows").await;

    let keys = || (0..8).map(|index| format!("k{index}"));
    let adds = keys().map(|key| json!({"memoAdd": [key, "x".repeat(1000)]}));
    w.ask(adds.collect()).await;
    let found = w
        .ask(keys().map(|key| json!({"memoGet": key})).collect())
        .await;
    let kept = found.iter().filter(|entry| entry["ok"].is_string()).count();
    assert!((1..=4).contains(&kept), "{kept} entries are left");
}

#[tokio::test]
async fn a_pass_is_not_blamed_when_others_have_used_up_the_memory_budget() {
    let flags = ["--memory-budget=64Mi"];
    let w = World::on(lease(Shape::V1Beta2).await, widget_probe(), &flags).await;
    // Small passes lower the estimate, until three are admitted at once.
    for _ in 0..5 {
        w.ask(json!([])).await;
    }
    for name in ["a", "b"] {
        w.add_probe(name, json!([w.web.post_results("/hold/")]))
            .await;
    }
    w.web.wait_visits("/hold/", 2).await;
    w.add_probe("grows", json!(["grow"])).await;
    let words = ["other passes", "memory-budget"];
    assert_fails(&w, PROBE, "grows", "MemoryBudgetUsedUp", &words).await;

    w.web.release();
    w.wait_reason(PROBE, "grows", EXCEEDED).await;
}

#[tokio::test]
async fn a_plugin_whose_reads_fill_a_namespaces_share_fails_there_until_its_limit_is_raised() {
    let w = World::start(widget_probe()).await;
    w.configure(json!({"limits": {"cacheSize": "1Mi"}})).await;
    let loud = w.bed.api.clone();
    let quiet = w.add_namespace("quiet").await;
    let heavy = json!({"metadata": {"annotations": {"ballast": "x".repeat(250_000)}}});
    loud.create(WIDGET, "heavy", heavy).await;
    quiet.create(WIDGET, "light", json!({})).await;
    w.add_probe("objects", json!([get(WIDGET, "heavy")])).await;
    let refused = w.wait_report("objects", Value::is_array).await;
    assert_eq!(refused[0]["error"], "TooLarge");
    assert_mentions(message(&refused[0]), &["limits.cacheSize"]);

    let many = Vec::from_iter((0..300).map(|index| get(WIDGET, &format!("w{index}"))));
    let results = w.ask(many.into()).await;
    assert_eq!(results[299]["error"], "TooLarge");
    let seen = ask(&quiet, PROBE, json!({}), json!([get(WIDGET, "light")])).await;
    assert!(seen[0]["ok"].is_object(), "{seen:?}");

    w.set_steps(
        PROBE,
        "objects",
        json!([call("get", WIDGET, "heavy", json!({"fields": ["spec"]}))]),
    )
    .await;
    w.configure(json!({"limits": {"cacheSize": "8Mi"}})).await;
    w.wait_report("objects", |seen| seen[0]["ok"].is_object())
        .await;
}
