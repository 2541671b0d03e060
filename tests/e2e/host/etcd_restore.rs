//! After etcd is restored from a backup, the host trusts the API server and not its own cache.

use capwasm_testbed::Revision;

use super::world::*;

#[tokio::test]
async fn a_restore_with_a_bumped_revision_undoes_deletions_and_creations() {
    restore_undoes_deletions_and_creations(Revision::Bumped).await;
}

#[tokio::test]
async fn a_restore_with_a_rewound_revision_undoes_deletions_and_creations() {
    restore_undoes_deletions_and_creations(Revision::Rewound).await;
}

async fn restore_undoes_deletions_and_creations(revision: Revision) {
    let mut w =
        World::start_real(probe_with(json!({"kind": "Probe", "finalizer": FINALIZER}))).await;
    let unfinished = json!([w.web.post_results("/delete"), {"poll": ["Draining", 200]}]);
    for (name, on_delete) in [("terminating", unfinished), ("gone", json!([]))] {
        let spec = json!({"onDelete": on_delete});
        w.create(PROBE, name, json!({"spec": spec})).await;
        w.wait_report(name, Value::is_array).await;
    }
    for name in ["deleted", "edited"] {
        w.create(WIDGET, name, note("old")).await;
    }
    let backup = w.bed.back_up_etcd().await;

    w.delete(WIDGET, "deleted").await;
    w.patch(WIDGET, "edited", note("new")).await;
    w.create(WIDGET, "late", note("new")).await;
    wait_cached_widgets(&w, json!({"edited": "new", "late": "new"})).await;
    w.add_probe(
        "late",
        json!([w.web.post_results("/late"), {"poll": ["Busy", 200]}]),
    )
    .await;
    w.wait_reason(PROBE, "late", "Busy").await;
    for name in ["terminating", "gone"] {
        w.delete(PROBE, name).await;
    }
    w.wait_reason(PROBE, "terminating", "Draining").await;
    w.wait_gone(PROBE, "gone").await;

    // The watch stays open and silent, as behind a load balancer. So only the read before
    // the next delete pass can tell the host of the restore.
    let silence = w.proxy.inject(Calls::to(PROBE), Effect::HoldEvents);
    let read = Calls::to(PROBE).verb("get").named("terminating");
    let read = w.proxy.inject(read, Effect::HoldRequest);
    read.wait_hits(1).await;
    let delete_passes = w.web.visits("/delete").len();
    w.bed.restore_etcd(&backup, revision).await;
    let audit = w.bed.audit();
    drop(read);
    eventually("the read to be answered", async || {
        let reads = audit.matching("get", PROBE);
        let is_answered = |read: &Request| read.name == "terminating" && read.code == Some(200);
        reads
            .iter()
            .any(is_answered)
            .then_some(())
            .ok_or(format!("{reads:?}"))
    })
    .await;
    drop(silence);

    for name in ["terminating", "gone"] {
        let path = format!("/live/{name}");
        w.set_steps(PROBE, name, json!([w.web.post_results(&path)]))
            .await;
        let probe = w.wait(PROBE, name, |probe| report(probe)[0].is_object());
        assert_eq!(probe.await.finalizers(), [FINALIZER]);
        assert!(!w.web.visits(&path).is_empty());
    }
    let late_passes = w.web.visits("/late").len();
    wait_cached_widgets(&w, json!({"deleted": "old", "edited": "old"})).await;
    w.host.run_pass(PROBE, "terminating").await;
    assert_eq!(w.web.visits("/delete").len(), delete_passes);
    assert_eq!(w.web.visits("/late").len(), late_passes);

    // A deletion that the API server does show still goes ahead.
    w.delete(PROBE, "gone").await;
    w.wait_gone(PROBE, "gone").await;
    assert!(w.host.is_running());
}

fn note(text: &str) -> Value {
    json!({"spec": {"note": text}})
}

/// Waits until a plugin that lists Widgets from the cache sees these notes, by name.
async fn wait_cached_widgets(w: &World, expected: Value) {
    let name = format!("reader-{}", fastrand::u32(..));
    w.add_probe(&name, json!([call("list", WIDGET, "", json!({}))]))
        .await;
    w.wait_report(&name, |seen| {
        let widgets = seen[0]["ok"].as_array().into_iter().flatten();
        let notes = widgets.filter_map(|widget| {
            Some((
                widget["metadata"]["name"].as_str()?,
                widget["spec"]["note"].clone(),
            ))
        });
        Value::from_iter(notes) == expected
    })
    .await;
}
