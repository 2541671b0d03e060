//! The watches behind the cache are shared, fetch little, and recover from interruptions.

use super::world::*;

#[tokio::test]
async fn two_plugins_share_one_watch_that_starts_with_the_first_read() {
    let bed = lease(Shape::V1Beta2).await;
    let audit = bed.audit();
    let w = World::on(bed, widget_probe(), &[]).await;
    w.add_plugin(&probe_with(json!({"kind": "SecondProbe"})).named("second"))
        .await;
    assert!(
        !audit
            .requests()
            .iter()
            .any(|request| request.concerns(WIDGET))
    );

    let spec = json!({"steps": [get(WIDGET, "w"), call("list", WIDGET, "", json!({}))]});
    for kind in [PROBE, SECOND_PROBE] {
        w.create(kind, "p", json!({"spec": spec})).await;
        w.wait(kind, "p", |probe| probe.holds("Ready")).await;
    }
    w.create(WIDGET, "w", json!({})).await;
    for kind in [PROBE, SECOND_PROBE] {
        w.wait(kind, "p", |probe| report(probe)[0]["ok"].is_object())
            .await;
    }
    assert_eq!(
        ["list", "watch", "get"].map(|verb| audit.count(verb, WIDGET)),
        [1, 1, 0]
    );
}

#[tokio::test]
async fn secrets_are_fetched_by_name_and_only_when_they_change() {
    let needs = json!({"management": [rule("", &["secrets"], &["get"])]});
    let w = World::start(probe(
        json!({"controllers": [{"kind": "Probe"}], "needs": needs}),
    ))
    .await;
    w.add_secret("wanted", "1").await;
    w.add_secret("unwanted", "1").await;
    let audit = w.bed.audit();
    w.add_probe("p", json!([get(SECRET, "wanted")])).await;
    w.wait_report("p", |seen| seen[0]["ok"]["data"] == secret("1")["data"])
        .await;
    w.host.run_pass(PROBE, "p").await;
    w.patch(SECRET, "unwanted", secret("2")).await;
    w.patch(SECRET, "wanted", secret("2")).await;
    w.wait_report("p", |seen| seen[0]["ok"]["data"] == secret("2")["data"])
        .await;

    // Had the watch carried their values, these would not be needed.
    let fetched: Vec<_> = audit
        .matching("get", SECRET)
        .into_iter()
        .map(|request| request.name)
        .collect();
    assert_eq!(fetched, ["wanted", "wanted"]);
}

#[tokio::test]
async fn an_expired_watch_relists_and_reports_what_changed_meanwhile() {
    let bed = lease_real().await;
    bed.add_crds(&gadget_crd()).await;
    let needs = json!({"management": [rule(GROUP, &["gadgets"], &["get"])]});
    let w = World::on(
        bed,
        probe(json!({"controllers": [{"kind": "Probe"}], "needs": needs})),
        &[],
    )
    .await;
    for name in ["vanishes", "changes", "stays"] {
        w.create(GADGET, name, json!({})).await;
    }
    for name in ["vanishes", "changes", "stays", "appears"] {
        w.add_probe(name, json!([get(GADGET, name)])).await;
        w.wait_passes(PROBE, name, 1).await;
    }

    let audit = w.bed.audit();
    let away = w.proxy.inject(Calls::to(GADGET), Effect::Hang);
    w.delete(GADGET, "vanishes").await;
    w.patch(GADGET, "changes", json!({"spec": {"note": "n"}}))
        .await;
    w.create(GADGET, "appears", json!({})).await;
    // A changed CRD gets a new watch cache, which knows no earlier version: the API
    // server then answers a resumed watch with 200, and 410 inside the stream.
    let mut changed: Value = serde_json::from_str(&gadget_crd()).unwrap();
    changed["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["extra"] =
        json!({"type": "string"});
    w.bed.add_crds(&changed.to_string()).await;
    eventually("the new schema", async || {
        w.try_create(GADGET, "schema-check", json!({"extra": "x"}))
            .await
            .map_err(|error| error.message)
    })
    .await;
    w.proxy.reopen().await;
    drop(away);

    w.wait_report("vanishes", |seen| seen[0] == json!({"ok": null}))
        .await;
    w.wait_report("changes", |seen| seen[0]["ok"]["spec"]["note"] == "n")
        .await;
    w.wait_report("appears", |seen| seen[0]["ok"].is_object())
        .await;
    assert!(
        audit.count("list", GADGET) > 0,
        "the watch was resumed, not expired"
    );
    assert!(report(&w.get(PROBE, "stays").await)[0]["ok"].is_object());
}

#[tokio::test]
async fn an_object_that_cannot_be_decoded_fails_alone() {
    let bed = lease_real().await;
    // Deeper than a JSON parser with a recursion limit will go.
    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    for (kind, spec) in [
        (WIDGET, deep.clone()),
        (PROBE, format!(r#"{{"steps": [{deep}]}}"#)),
    ] {
        let text = format!(
            r#"{{"apiVersion": "{VERSION}", "kind": "{}", "metadata": {{"name": "deep"}}, "spec": {spec}}}"#,
            kind.kind
        );
        bed.kubectl(&["create", "-f", "-"], &text).await;
    }
    bed.api.create(WIDGET, "fine", json!({})).await;
    let w = World::on(bed, widget_probe(), &[]).await;
    w.add_probe("odd", json!([{"nonsense": 1}])).await;
    w.wait_reason(PROBE, "odd", "InvalidScript").await;
    let results = w.ask(json!([get(WIDGET, "fine")])).await;
    w.bed
        .kubectl(&["delete", "probe/deep", "widget/deep"], "")
        .await;
    assert_eq!(results[0]["ok"]["metadata"]["name"], "fine", "{results:?}");
}

#[tokio::test]
async fn the_host_recovers_from_an_outage_of_its_api_server() {
    let mut w = World::start(widget_probe()).await;
    w.add_probe("reader", json!([get(WIDGET, "w")])).await;
    w.wait_report("reader", Value::is_array).await;

    w.proxy.refuse().await;
    w.create(WIDGET, "w", json!({})).await;
    w.add_probe("late", json!(["settings"])).await;
    w.bed.install(&widget_probe().set("version", "2")).await;
    w.proxy.reopen().await;
    w.wait_report("reader", |seen| seen[0]["ok"].is_object())
        .await;
    w.wait_report("late", |seen| seen[0]["ok"]["version"] == "2")
        .await;
    assert!(w.host.is_running());
}
