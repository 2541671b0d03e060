//! Hosts that are split by namespace or by label.

use super::world::*;

#[tokio::test]
async fn a_host_reconciles_only_its_namespace_and_its_watch_filter() {
    let bed = lease(Shape::V1Beta2).await;
    let audit = bed.audit();
    let far = bed.api.add_namespace("far").await;
    let namespace = format!("--namespace={}", bed.api.namespace());
    let w = World::on(bed, widget_probe(), &[&namespace, "--watch-filter=blue"]).await;
    let filtered = |value| json!({"labels": {"cluster.x-k8s.io/watch-filter": value}});
    let mut others = Vec::new();
    for (api, name, metadata) in [
        (&far, "far", filtered("blue")),
        (&*w, "green", filtered("green")),
        (&*w, "bare", json!({})),
    ] {
        others.push((
            api,
            api.create(PROBE, name, json!({"metadata": metadata})).await,
        ));
    }

    // The filter is about subjects, not about what they read.
    w.create(WIDGET, "w", json!({})).await;
    let results = ask(&w, PROBE, filtered("blue"), json!([get(WIDGET, "w")])).await;
    assert!(results[0]["ok"].is_object(), "{results:?}");
    for (api, before) in others {
        assert_eq!(api.get(PROBE, before.name()).await, before);
    }
    let outside: Vec<Request> = audit
        .requests()
        .into_iter()
        .filter(|request| {
            (request.concerns(PROBE) || request.concerns(WIDGET))
                && request.namespace != w.namespace()
        })
        .collect();
    assert!(outside.is_empty(), "{outside:#?}");

    w.patch(PROBE, "green", json!({"metadata": filtered("blue")}))
        .await;
    w.wait(PROBE, "green", |probe| probe.holds("Ready")).await;
}

#[tokio::test]
async fn a_plugin_reconciles_only_the_subjects_that_its_grants_cover() {
    let w = World::start(widget_probe()).await;
    let own = rule(
        GROUP,
        &["probes", "probes/status"],
        &["get", "list", "patch"],
    );
    w.edit_manifest("probe", |manifest| {
        manifest["grants"]["management"] =
            json!([merged(own, json!({"namespaces": [w.namespace()]}))]);
        manifest["settings"]["version"] = "narrow".into();
    })
    .await;
    w.wait_version("narrow").await;
    let far = w.add_namespace("far").await;
    let before = far.create(PROBE, "p", json!({})).await;
    w.ask(json!([])).await;
    assert_eq!(far.get(PROBE, "p").await, before);

    w.grant_only(json!({})).await;
    far.wait(PROBE, "p", |probe| probe.holds("Ready")).await;
}
