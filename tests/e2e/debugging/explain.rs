//! `capwasm explain` asks the running host about an object's passes.

use super::*;

async fn explain(w: &World, object: &str, more: &[&str]) -> Ended {
    let arguments = [&["explain", object, "-n", w.namespace()], more].concat();
    capwasm(&w.bed.kubeconfig(), &arguments).await
}

/// Waits until the first explanation passes `check`, and returns it.
async fn wait_explained(w: &World, object: &str, check: impl Fn(&Value) -> bool) -> Value {
    eventually("an explanation", async || {
        let ended = explain(w, object, &["-o", "json"]).await;
        let answer: Value = serde_json::from_str(&ended.stdout).unwrap_or_default();
        let found = Some(answer["explanations"][0].clone()).filter(&check);
        found.ok_or(format!("{ended:#?}"))
    })
    .await
}

#[tokio::test]
async fn explain_shows_the_result_the_refusals_the_reads_and_what_comes_next() {
    let w = World::start(widget_probe()).await;
    let reds = json!({"labels": {"colour": "red"}, "fields": ["spec.size"]});
    let steps = json!([
        call("list", WIDGET, "", reds),
        get(NODE, "n"),
        {"http": {"url": w.web.url("/api?command=list&apiKey=hunter2")}},
        {"poll": ["NoWidget", 3_600_000]},
    ]);
    w.add_probe("p", steps).await;
    let waiting = wait_explained(&w, "probes/p", |it| it["next"]["state"] == "resync").await;
    assert_eq!(waiting["passes"][0]["state"], "waiting");
    assert!(
        w.digest
            .contains(waiting["passes"][0]["revision"].as_str().unwrap())
    );
    let ended = explain(&w, "Probe/p", &[]).await;
    assert_eq!(ended.code, Some(3));
    assert_mentions(
        &ended.stdout,
        &[
            "Last pass  waits: NoWidget",
            "get Node n → not-granted: ",
            "/api?command=list&apiKey=[hidden] → 200",
            r#"Widget tenant/* where metadata.labels.colour is "red": none found [spec.size]"#,
        ],
    );

    w.set_steps(PROBE, "p", json!([{"fail": ["Broken", "for now"]}]))
        .await;
    let is_retried = |it: &Value| it["next"]["state"] == "retry" && it["passes"][0]["count"] != 1;
    let failing = wait_explained(&w, "probe/p", is_retried).await;
    let reasons = [0, 1].map(|index| failing["passes"][index]["reason"].clone());
    assert_eq!(reasons, ["Broken", "NoWidget"]);

    w.set_steps(PROBE, "p", json!([w.web.post_results("/hold/")]))
        .await;
    w.web.wait_visits("/hold/", 1).await;
    wait_explained(&w, "probe/p", |it| it["next"]["state"] == "running").await;
    w.web.release();
    wait_explained(&w, "probe/p", |it| it["passes"][0]["state"] == "done").await;
    assert_eq!(explain(&w, "probe/p", &[]).await.code, Some(0));
    assert_eq!(w.names(INQUIRY).await, [""; 0]);
}

#[tokio::test]
async fn a_machine_is_explained_by_the_gate_that_holds_its_infrastructure() {
    let controller = json!({"kind": "ProbeMachine", "role": "infra-machine"});
    let w = World::start(probe_with(controller)).await;
    let shape = w.bed.flavour.shape;
    let spec = json!({"clusterName": "c", "bootstrap": {}, "infrastructureRef": shape.reference(PROBE_MACHINE, "infra")});
    w.create(shape.machine(), "m", json!({"spec": spec})).await;
    w.create(PROBE_MACHINE, "infra", json!({"spec": {}})).await;
    let held = wait_explained(&w, "machine/m", |it| it["passes"][0]["state"] == "held").await;
    assert_eq!(held["object"], "tenant/infra");
    assert_eq!(held["passes"][0]["reason"], "WaitingForOwner");
}

#[tokio::test]
async fn only_those_who_may_ask_in_a_namespace_are_told_of_its_objects() {
    let mut w = World::start(widget_probe()).await;
    let other = w.add_namespace("other").await;
    for api in [&*w, &other] {
        ask(api, PROBE, json!({}), json!([])).await;
    }
    let names = w.list(PROBE).await;
    let [theirs, ours] = [0, 1].map(|index| format!("probe/{}", names[index].name()));
    let editor = kubeconfig_with(&w, "edit").await;
    let viewer = kubeconfig_with(&w, "view").await;
    let told = eventually("the editor to be answered", async || {
        let ended = capwasm(&editor, &["explain", &ours, "-n", "tenant"]).await;
        (ended.code == Some(0))
            .then_some(ended.stdout)
            .ok_or(ended.stderr)
    })
    .await;
    assert_mentions(&told, &["This leaves out", PLUGIN_NAMESPACE]);
    for (user, object, namespace) in [(&viewer, &ours, "tenant"), (&editor, &theirs, "other")] {
        let ended = capwasm(user, &["explain", object, "-n", namespace]).await;
        assert_eq!(ended.code, Some(1));
        assert_mentions(&ended.stderr, &["forbidden", "capwasm-explain"]);
    }
    let spec = json!({"kind": "probe", "name": names[0].name(), "namespace": "other"});
    w.create(INQUIRY, "cross-namespace", json!({"spec": spec}))
        .await;
    let is_refused = |it: &Object| {
        it.text("/status/answers/all/problem")
            .contains("there is no")
    };
    w.wait(INQUIRY, "cross-namespace", is_refused).await;

    assert_mentions(
        &explain(&w, "gadget/g", &[]).await.stderr,
        &["no running plugin", "[Probe]"],
    );
    w.host.kill();
    let ended = explain(&w, &ours, &["--timeout=100ms"]).await;
    assert_mentions(&ended.stderr, &["no host answered"]);

    // An Inquiry that a finalizer keeps from being deleted is left alone.
    let question = json!({"kind": "probe", "name": "any"});
    let kept = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": question});
    w.create(INQUIRY, "kept", kept).await;
    w.delete(INQUIRY, "kept").await;
    w.host.restart();
    wait_explained(&w, &ours, |it| it.is_object()).await;
    assert_eq!(w.get(INQUIRY, "kept").await["status"], Value::Null);
}

#[tokio::test]
async fn a_tenant_sees_no_url_of_the_settings_and_no_call_or_lease_outside_its_namespace() {
    let optional = json!({"management": [rule(GROUP, &["widgets"], &ALL_VERBS)]});
    let description =
        json!({"controllers": [{"kind": "Probe"}], "optional": optional, "rivals": ["leader"]});
    let w = World::start(probe(description).allow_http("http://127.0.0.1:*")).await;
    w.configure(json!({"settings": {"api": w.web.origin()}, "rivals": ["original-system/leader"]}))
        .await;
    let url = w.web.url("/vms/105");
    let theirs = w.add_namespace("original-system").await;
    let create = |namespace| call("create", WIDGET, "w", json!({"namespace": namespace}));
    let steps = json!([create("tenant"), create("original-system"), {"http": {"url": url}}, {"wait": ["Busy", url]}]);
    w.add_probe("p", steps).await;
    wait_explained(&w, "probe/p", |it| it["passes"][0]["reason"] == "Busy").await;
    let editor = kubeconfig_with(&w, "edit").await;
    let told = async |words: &str| {
        eventually("the editor to be answered", async || {
            let ended = capwasm(&editor, &["explain", "probe/p", "-n", "tenant"]).await;
            let has_words = ended.stdout.contains(words);
            has_words
                .then(|| ended.stdout.clone())
                .ok_or(format!("{ended:#?}"))
        })
        .await
    };
    let part = told("Busy").await;
    let whole = explain(&w, "probe/p", &[]).await.stdout;
    assert_mentions(
        &part,
        &["Busy: [the URL in the setting api]", "create Widget"],
    );
    assert_mentions(&whole, &[&format!("GET {url} → 200")]);
    assert_eq!(
        [&part, &whole].map(|text| text.matches("create Widget").count()),
        [1, 2]
    );
    assert!(!part.contains("127.0.0.1"), "{part}");

    let spec = json!({"holderIdentity": "original-0", "leaseDurationSeconds": 3600});
    theirs.create(LEASE, "leader", json!({"spec": spec})).await;
    w.wait_unready("probe", "RivalActive", &[]).await;
    w.annotate(PROBE, "p", "again", Some("yes")).await;
    let part = told("RivalActive").await;
    assert!(!part.contains("original-"), "{part}");
    assert_mentions(
        &explain(&w, "probe/p", &[]).await.stdout,
        &["original-system/leader"],
    );
}
