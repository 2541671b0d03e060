//! What a plugin's reads return, and which changes to the objects read trigger another pass.

use futures::future::join_all;

use super::world::*;

/// Returns once the host has seen every earlier change to a Widget, and has run the passes that
/// they triggered. This relies on one pass at a time and on a queue in order of arrival.
async fn barrier(w: &World) {
    let mark = fastrand::u32(..);
    w.patch(WIDGET, "barrier", json!({"spec": {"mark": mark}}))
        .await;
    w.wait_report("barrier", |seen| seen[0]["ok"]["spec"]["mark"] == mark)
        .await;
    w.ask(json!([])).await;
}

async fn one_at_a_time() -> World {
    let w = World::start(probe_with(json!({"kind": "Probe", "concurrency": 1}))).await;
    w.create(WIDGET, "barrier", json!({})).await;
    w.add_probe("barrier", json!([get(WIDGET, "barrier")]))
        .await;
    w
}

#[tokio::test]
async fn a_change_wakes_exactly_those_whose_reads_it_changes() {
    let w = one_at_a_time().await;
    let red = json!({"colour": "red"});
    for name in ["a", "b"] {
        w.create(
            WIDGET,
            name,
            json!({"metadata": {"labels": red}, "spec": {"size": 1, "rack": 1}}),
        )
        .await;
    }
    let readers = [
        ("whole", get(WIDGET, "a")),
        (
            "size",
            call("get", WIDGET, "a", json!({"fields": ["spec.size"]})),
        ),
        (
            "live",
            call(
                "get",
                WIDGET,
                "a",
                json!({"fields": ["spec.size"], "live": true}),
            ),
        ),
        ("absent", get(WIDGET, "c")),
        (
            "red",
            call(
                "list",
                WIDGET,
                "",
                json!({"labels": red, "fields": ["spec.size"]}),
            ),
        ),
        (
            "first",
            call(
                "list",
                WIDGET,
                "",
                json!({"labels": red, "fields": ["spec.size"], "limit": 1}),
            ),
        ),
        (
            "rack",
            call(
                "list",
                WIDGET,
                "",
                json!({"having": {"spec.rack": 2}, "fields": ["spec.rack"]}),
            ),
        ),
    ];
    for (name, step) in &readers {
        w.add_probe(name, json!([step])).await;
    }
    let projected = w.wait_report("size", Value::is_array).await;
    assert_eq!(projected[0]["ok"]["spec"], json!({"size": 1}));
    assert!(projected[0]["ok"]["metadata"]["uid"].is_string());
    barrier(&w).await;

    let wakes = async |change: &str, name: &str, body: Value, wanted: &[&str]| {
        let before = readers.each_ref().map(|(name, _)| w.passes(PROBE, name));
        match change {
            "create" => drop(w.create(WIDGET, name, body).await),
            "patch" => drop(w.patch(WIDGET, name, body).await),
            _ => w.delete(WIDGET, name).await,
        }
        let counted = || {
            readers
                .iter()
                .zip(before)
                .map(|((name, _), count)| (*name, count))
        };
        for (name, count) in counted().filter(|(name, _)| wanted.contains(name)) {
            w.wait_passes(PROBE, name, count + 1).await;
        }
        barrier(&w).await;
        for (reader, count) in counted() {
            let woken = usize::from(wanted.contains(&reader));
            assert_eq!(
                w.passes(PROBE, reader) - count,
                woken,
                "{reader} after the {change} of {name}"
            );
        }
    };
    wakes("patch", "a", json!({"spec": {"note": "n"}}), &["whole"]).await;
    wakes(
        "patch",
        "a",
        json!({"spec": {"size": 2}}),
        &["whole", "size", "live", "red", "first"],
    )
    .await;
    wakes("patch", "b", json!({"spec": {"size": 2}}), &["red"]).await;
    wakes("patch", "b", json!({"spec": {"rack": 2}}), &["rack"]).await;
    wakes("create", "c", json!({}), &["absent"]).await;
    wakes(
        "patch",
        "b",
        json!({"metadata": {"labels": null}}),
        &["red"],
    )
    .await;
    wakes(
        "delete",
        "a",
        json!({}),
        &["whole", "size", "live", "red", "first"],
    )
    .await;
}

#[tokio::test]
async fn a_pass_does_not_wake_itself_and_a_failed_one_keeps_earlier_reads() {
    let w = one_at_a_time().await;
    w.create(WIDGET, "old", json!({})).await;
    let note = json!({"body": {"spec": {"note": "n"}}});
    let steps = json!([
        call("list", WIDGET, "", json!({"having": {"spec.note": "n"}})),
        get(WIDGET, "new"),
        get(WIDGET, "old"),
        call("create", WIDGET, "new", note),
        call("patch", WIDGET, "new", json!({"body": {"spec": {"size": 1}}})),
        call("delete", WIDGET, "old", json!({})),
        {"edit": {"metadata": {"labels": {"seen": "yes"}}, "spec": {"note": "n"}}},
    ]);
    w.add_probe("p", steps).await;
    w.wait_passes(PROBE, "p", 1).await;
    barrier(&w).await;
    assert_eq!(w.passes(PROBE, "p"), 1);

    for (ending, wakes) in [
        (json!({"failWithoutRetry": ["No", "no"]}), 1),
        (json!("lane"), 0),
    ] {
        let before = w.passes(PROBE, "p");
        w.set_steps(PROBE, "p", json!([ending])).await;
        w.wait_passes(PROBE, "p", before + 1).await;
        w.patch(WIDGET, "new", json!({"spec": {"size": 10 + wakes}}))
            .await;
        w.wait_passes(PROBE, "p", before + 1 + wakes).await;
        barrier(&w).await;
        assert_eq!(w.passes(PROBE, "p"), before + 1 + wakes);
    }
}

#[tokio::test]
async fn lists_are_sorted_paged_and_never_older_than_a_write() {
    let w = World::start(widget_probe()).await;
    for name in ["d", "b", "e", "a", "c"] {
        w.create(WIDGET, name, json!({})).await;
    }
    let pages = |limit, live| call("pages", WIDGET, "", json!({"limit": limit, "live": live}));
    let results = w
        .ask(json!([pages(2, false), pages(2, true), pages(5, false)]))
        .await;
    assert_eq!(results[0]["ok"], json!([["a", "b"], ["c", "d"], ["e"]]));
    assert_eq!(results[1], results[0]);
    assert_eq!(results[2]["ok"], json!([["a", "b", "c", "d", "e"], []]));

    let lag = w.proxy.inject(Calls::to(WIDGET), Effect::HoldEvents);
    let note = json!({"body": {"spec": {"note": "n"}}});
    w.expect(&[
        (call("create", WIDGET, "f", note.clone()), "ok"),
        (call("patch", WIDGET, "b", note), "ok"),
        (call("delete", WIDGET, "a", json!({})), "ok"),
    ])
    .await;
    w.create(WIDGET, "unseen", json!({})).await;
    let results = w
        .ask(json!([
            call("list", WIDGET, "", json!({"having": {"spec.note": "n"}})),
            get(WIDGET, "a"),
            get(WIDGET, "unseen"),
            call("get", WIDGET, "unseen", json!({"live": true})),
        ]))
        .await;
    lag.wait_hits(1).await;
    assert_eq!(names(&results[0]), ["b", "f"]);
    assert_eq!(results[1..3], [json!({"ok": null}), json!({"ok": null})]);
    assert_eq!(results[3]["ok"]["metadata"]["name"], "unseen");
}

#[tokio::test]
async fn a_secret_that_was_just_deleted_does_not_end_paging_early() {
    let needs = json!({"management": [rule("", &["secrets"], &["list"])]});
    let w = World::start(probe(
        json!({"controllers": [{"kind": "Probe"}], "needs": needs}),
    ))
    .await;
    for name in ["a", "b", "c", "d"] {
        w.add_secret(name, "hush").await;
    }
    let names_alone = json!({"fields": ["metadata.name"], "live": true});
    let listed = w.ask(json!([call("list", SECRET, "", names_alone)])).await;
    assert_eq!(names(&listed[0]), ["a", "b", "c", "d"]);

    let lag = w.proxy.inject(Calls::to(SECRET), Effect::HoldEvents);
    w.delete(SECRET, "a").await;
    lag.wait_hits(1).await;
    let pages = call("pages", SECRET, "", json!({"limit": 2}));
    let results = w.ask(json!([pages])).await;
    assert_eq!(results[0]["ok"], json!([["b", "c"], ["d"]]));
}

#[tokio::test]
async fn one_free_object_does_not_cost_a_pass_for_each_waiter() {
    const WAITERS: usize = 40;
    let w = World::start(widget_probe()).await;
    let free =
        json!({"having": {"spec.free": true}, "limit": 1, "body": {"spec": {"free": false}}});
    let spec = json!({"steps": [call("claim", WIDGET, "", free)], "once": true});
    let add = async |index| {
        w.create(PROBE, &format!("p{index}"), json!({"spec": spec}))
            .await
    };
    join_all((0..WAITERS).map(add)).await;
    w.wait_list(PROBE, |all| {
        all.iter()
            .all(|probe| probe.reason("Ready") == "NothingToClaim")
    })
    .await;
    let served = |all: &[Object]| all.iter().filter(|probe| probe.holds("Ready")).count();

    let before = w.host.passes().len();
    w.create(WIDGET, "first", json!({"spec": {"free": true}}))
        .await;
    w.wait_list(PROBE, |all| served(all) == 1).await;
    w.ask(json!([])).await;
    let cost = w.host.passes().len() - before;
    assert!(cost < WAITERS / 2, "{cost} passes");

    // Those that were skipped are still subscribed.
    let offer = async |index| {
        w.create(
            WIDGET,
            &format!("w{index}"),
            json!({"spec": {"free": true}}),
        )
        .await
    };
    join_all((1..WAITERS).map(offer)).await;
    w.wait_list(PROBE, |all| served(all) == all.len()).await;
}
