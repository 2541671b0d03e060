//! Upgrading and removing a plugin while it runs.

use std::cell::Cell;

use futures::future::join_all;

use super::world::*;

#[tokio::test]
async fn an_upgrade_under_load_loses_no_change_overlaps_no_passes_and_relists_nothing() {
    let plugin = widget_probe();
    let w = World::start(plugin.clone()).await;
    let next = plugin.revision("next").await.unwrap();
    let subjects: Vec<_> = (0..12).map(|index| format!("p{index:02}")).collect();
    join_all(subjects.iter().map(async |name| {
        w.create(WIDGET, name, json!({"spec": {"count": 0}})).await;
        let begin = format!("/slow/{name}/begin");
        let end = format!("/slow/{name}/end");
        let steps = json!([
            "settings",
            w.web.post_results(&begin),
            get(WIDGET, name),
            w.web.post_results(&end)
        ]);
        w.add_probe(name, steps).await;
        w.wait_report(name, Value::is_array).await;
    }))
    .await;

    let audit = w.bed.audit();
    let count = Cell::new(0);
    let is_upgrading = Cell::new(true);
    let load = async {
        while is_upgrading.get() {
            count.set(count.get() + 1);
            let patch = json!({"spec": {"count": count.get()}});
            join_all(
                subjects
                    .iter()
                    .map(|name| w.patch(WIDGET, name, patch.clone())),
            )
            .await;
            // Paces the load by the host's progress, so that it cannot starve the upgrade.
            w.wait_report(&subjects[0], |seen| {
                seen[2]["ok"]["spec"]["count"] == count.get()
            })
            .await;
        }
    };
    let upgrades = async {
        for (revision, version) in [(&next, "2"), (&plugin, "3"), (&next, "4")] {
            w.add_plugin(&revision.clone().set("version", version))
                .await;
            w.wait_version(version).await;
        }
        is_upgrading.set(false);
    };
    tokio::join!(load, upgrades);

    // The first round shows that nothing was lost, and the second that reads still wake.
    for last in [count.get(), -1] {
        for name in &subjects {
            w.patch(WIDGET, name, json!({"spec": {"count": last}}))
                .await;
        }
        for name in &subjects {
            w.wait_report(name, |seen| {
                seen[0]["ok"]["version"] == "4" && seen[2]["ok"]["spec"]["count"] == last
            })
            .await;
        }
    }
    for name in &subjects {
        let visits = w.web.visits(&format!("/slow/{name}/"));
        for (index, visit) in visits.iter().enumerate() {
            let edge = ["begin", "end"][index % 2];
            assert!(
                visit.path.ends_with(edge),
                "two passes over {name} overlapped at {index}"
            );
        }
    }
    for kind in [PROBE, WIDGET] {
        let requests = audit.matching("list", kind);
        assert!(requests.is_empty(), "{requests:#?}");
    }
}

#[tokio::test]
async fn a_pass_keeps_its_revision_and_the_next_one_waits_for_it() {
    let w = World::start(widget_probe().set("version", "old")).await;
    w.create(WIDGET, "w", json!({"spec": {"count": 1}})).await;
    let steps = json!([
        get(WIDGET, "w"),
        w.web.post_results("/hold/p"),
        "settings",
        w.web.post_results("/end")
    ]);
    w.add_probe("p", steps).await;
    w.web.wait_visits("/hold", 1).await;
    let memo = w
        .ask(json!([{"memoAdd": ["k", "v"]}, {"memoAdd": ["k", "w"]}]))
        .await;
    assert_eq!(memo, [json!({"ok": true}), json!({"ok": false})]);
    assert_eq!(w.ask(json!([{"memoGet": "k"}])).await[0]["ok"], "v");

    w.add_plugin(
        &widget_probe()
            .revision("next")
            .await
            .unwrap()
            .set("version", "new"),
    )
    .await;
    w.patch(WIDGET, "w", json!({"spec": {"count": 2}})).await;
    let fresh = w.ask(json!(["settings", {"memoGet": "k"}])).await;
    assert_eq!(
        (&fresh[0]["ok"]["version"], &fresh[1]["ok"]),
        (&json!("new"), &Value::Null)
    );
    assert_eq!(w.web.visits("/hold").len(), 1);

    w.web.release();
    let ends = w.web.wait_visits("/end", 2).await;
    let seen = |index: usize| {
        let posted = ends[index].posted_results();
        json!([posted[0]["ok"]["spec"]["count"], posted[2]["ok"]["version"]])
    };
    assert_eq!([seen(0), seen(1)], [json!([1, "old"]), json!([2, "new"])]);
}

#[tokio::test]
async fn a_revision_may_not_drop_a_finalizer_in_use_unless_it_cedes_it() {
    let holding = probe(json!({"controllers": [{"kind": "Probe", "finalizer": FINALIZER}]}));
    let dropping = probe(json!({"controllers": [{"kind": "Probe"}]})).set("version", "dropping");
    let ceding = probe(json!({"controllers": [{"kind": "Probe"}], "cedes": [FINALIZER]}));
    let w = World::start(holding.clone()).await;
    let add_holder = async || {
        w.add_probe("p", json!([])).await;
        w.wait(PROBE, "p", |probe| probe.finalizers() == [FINALIZER])
            .await;
    };

    add_holder().await;
    w.bed.install(&dropping).await;
    let status = w
        .wait_unready("probe", "FinalizerInUse", &[FINALIZER])
        .await;
    assert!(status.holds("Serving"), "{status:?}");
    w.delete(PROBE, "p").await;
    w.wait_gone(PROBE, "p").await;
    w.wait_version("dropping").await;

    w.bed.install(&holding).await;
    add_holder().await;
    w.bed.install(&ceding.set("version", "ceding")).await;
    w.wait_version("ceding").await;
    assert_eq!(w.get(PROBE, "p").await.finalizers(), [FINALIZER]);
}

#[tokio::test]
async fn only_one_plugin_manages_a_kind_and_its_removal_leaves_objects_alone() {
    let holder =
        |finalizer| probe(json!({"controllers": [{"kind": "Probe", "finalizer": finalizer}]}));
    let mut w = World::start(holder(FINALIZER)).await;
    w.add_probe("p", json!([])).await;
    w.wait(PROBE, "p", |probe| probe.holds("Ready")).await;

    // Its name sorts first, which must not win it the kind after a restart either.
    w.bed
        .install(&holder("probe.capwasm.test/late").named("late"))
        .await;
    w.wait_unready("late", "Conflict", &["probe", "Probe"])
        .await;
    w.host.restart();
    w.host.run_pass(PROBE, "p").await;
    let late = w.wait_unready("late", "Conflict", &[]).await;
    assert!(!late.holds("Serving"), "{late:?}");
    assert_eq!(w.get(PROBE, "p").await.finalizers(), [FINALIZER]);

    w.system().delete(CONFIG_MAP, "late").await;
    w.system().wait_gone(WASM_PLUGIN, "late").await;
    w.add_plugin(&probe(json!({"controllers": [{"kind": "SecondProbe"}]})).named("bystander"))
        .await;
    let passes = w.passes(PROBE, "p");
    w.system().delete(CONFIG_MAP, "probe").await;
    w.system().wait_gone(WASM_PLUGIN, "probe").await;
    let is_left = |map: &Object| map.name().starts_with("probe.last-good");
    w.wait_list(CONFIG_MAP, |maps| !maps.iter().any(is_left))
        .await;
    w.delete(PROBE, "p").await;
    ask(&w, SECOND_PROBE, json!({}), json!([])).await;
    assert_eq!(w.get(PROBE, "p").await.finalizers(), [FINALIZER]);
    assert_eq!(w.passes(PROBE, "p"), passes);

    w.add_plugin(&holder(FINALIZER)).await;
    w.wait_gone(PROBE, "p").await;
}
