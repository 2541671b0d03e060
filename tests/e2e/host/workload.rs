//! Reaching a subject's workload cluster through its kubeconfig Secret.

use std::fs;

use super::{core_objects::*, world::*};

fn workload_call(verb: &str, kind: Kind, name: &str, options: Value) -> Value {
    call(verb, kind, name, merged(options, json!({"workload": true})))
}

async fn world() -> World {
    let optional = json!({"workload": [rule("", &["nodes"], &["get", "patch"])]});
    let w = World::start(probe(
        json!({"controllers": [{"kind": "Probe"}], "optional": optional}),
    ))
    .await;
    w.bed
        .workload()
        .await
        .api
        .create(NODE, "n", json!({}))
        .await;
    w
}

async fn set_kubeconfig(w: &World, cluster: &str, kubeconfig: &str) {
    let metadata = merged(
        member_of(cluster),
        json!({"name": format!("{cluster}-kubeconfig")}),
    );
    let head = json!({"apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret", "metadata": metadata});
    w.apply(merged(head, secret(kubeconfig))).await;
}

/// A Cluster, and a Probe of the same name that reads its Node.
async fn add_reader(w: &World, cluster: &str) {
    w.add_cluster(cluster).await;
    let spec = json!({"steps": [workload_call("get", NODE, "n", json!({}))]});
    w.create(
        PROBE,
        cluster,
        json!({"metadata": member_of(cluster), "spec": spec}),
    )
    .await;
}

fn sees_node(report: &Value) -> bool {
    report[0]["ok"].is_object()
}

#[tokio::test]
async fn workload_grants_are_separate_from_those_of_the_management_cluster() {
    let w = world().await;
    let workload = w.bed.workload().await;
    add_reader(&w, MAIN).await;
    let waiting = w.wait_report(MAIN, Value::is_array).await;
    assert_eq!(waiting[0]["error"], "NotSent");
    assert_mentions(message(&waiting[0]), &["main-kubeconfig"]);
    set_kubeconfig(&w, MAIN, &workload.kubeconfig()).await;
    w.wait_report(MAIN, sees_node).await;

    w.configure(json!({"grants": {"management": [rule("", &["secrets"], &["get"])]}}))
        .await;
    let cases = [
        (
            workload_call(
                "patch",
                NODE,
                "n",
                json!({"body": {"spec": {"unschedulable": true}}}),
            ),
            "ok",
        ),
        (workload_call("delete", NODE, "n", json!({})), "NotGranted"),
        (
            workload_call("get", SECRET, "s", json!({"namespace": "default"})),
            "NotGranted",
        ),
        (get(NODE, "n"), "NotGranted"),
    ];
    let steps = cases.iter().map(|(step, _)| step.clone()).collect();
    let results = ask(&w, PROBE, member_of(MAIN), steps).await;
    assert_step_results(&cases, &results);
    assert_mentions(message(&results[1]), &["grants.workload"]);
    assert!(workload.api.get(NODE, "n").await.is("/spec/unschedulable"));
    w.wait_report(MAIN, |seen| seen[0]["ok"]["spec"]["unschedulable"] == true)
        .await;

    let without_cluster = w
        .ask(json!([workload_call("get", NODE, "n", json!({}))]))
        .await;
    assert_mentions(message(&without_cluster[0]), &["Cluster"]);
}

#[tokio::test]
async fn a_kubeconfig_that_names_programs_or_files_is_refused() {
    let w = world().await;
    let workload = w.bed.workload().await;
    let good: Value = serde_saphyr::from_str(&workload.kubeconfig()).unwrap();
    let folder = process::scratch("kubeconfig");
    let file = folder.path().join("file");
    let trace = folder.path().join("trace");
    fs::write(&file, good["users"][0]["user"]["token"].as_str().unwrap()).unwrap();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]});
    let provider = json!({"name": "gcp", "config": {"cmd-path": "touch", "cmd-args": trace}});
    let audit = workload.audit();
    for (index, (part, key, value)) in [
        ("/users/0/user", "exec", exec),
        ("/users/0/user", "auth-provider", provider),
        ("/users/0/user", "tokenFile", json!(file)),
        ("/users/0/user", "client-certificate", json!(file)),
        ("/users/0/user", "client-key", json!(file)),
        ("/clusters/0/cluster", "certificate-authority", json!(file)),
    ]
    .into_iter()
    .enumerate()
    {
        let mut kubeconfig = good.clone();
        let cluster = format!("c{index}");
        kubeconfig.pointer_mut(part).unwrap()[key] = value;
        set_kubeconfig(&w, &cluster, &kubeconfig.to_string()).await;
        add_reader(&w, &cluster).await;
        let seen = w
            .wait_report(&cluster, |seen| message(&seen[0]).contains(key))
            .await;
        assert_eq!(seen[0]["error"], "NotSent");
    }
    assert!(!trace.exists());
    assert!(audit.requests().is_empty(), "{:#?}", audit.requests());

    set_kubeconfig(&w, "c0", &good.to_string()).await;
    w.wait_report("c0", sees_node).await;
}

#[tokio::test]
async fn a_rotated_kubeconfig_is_used_and_an_outage_never_looks_like_a_missing_object() {
    let w = world().await;
    let workload = w.bed.workload().await;
    let old = workload.proxy();
    let new = workload.proxy();
    let mut expired: Value = serde_saphyr::from_str(&old.kubeconfig()).unwrap();
    expired["users"][0]["user"]["token"] = "hush-expired".into();
    set_kubeconfig(&w, MAIN, &expired.to_string()).await;
    add_reader(&w, MAIN).await;
    w.wait_report(MAIN, |seen| seen[0]["error"].is_string())
        .await;
    set_kubeconfig(&w, MAIN, &old.kubeconfig()).await;
    w.wait_report(MAIN, sees_node).await;

    set_kubeconfig(&w, MAIN, &new.kubeconfig()).await;
    old.refuse().await;
    workload.api.annotate(NODE, "n", "moved", Some("yes")).await;
    w.wait_report(MAIN, |seen| {
        seen[0]["ok"]["metadata"]["annotations"]["moved"] == "yes"
    })
    .await;

    new.refuse().await;
    let live = json!([workload_call("get", NODE, "n", json!({"live": true}))]);
    w.create(
        PROBE,
        "live",
        json!({"metadata": member_of(MAIN), "spec": {"steps": live}}),
    )
    .await;
    assert_eq!(
        w.wait_report("live", Value::is_array).await[0]["error"],
        "NotSent"
    );
    new.reopen().await;
    w.wait_report("live", sees_node).await;
    assert!(!w.host.log().contains("hush-expired"));
}

#[tokio::test]
async fn refused_credentials_are_read_again_without_waiting_for_the_watch() {
    let w = world().await;
    let valid = w.bed.workload().await.kubeconfig();
    let mut expired: Value = serde_saphyr::from_str(&valid).unwrap();
    expired["users"][0]["user"]["token"] = "expired".into();
    set_kubeconfig(&w, MAIN, &expired.to_string()).await;
    add_reader(&w, MAIN).await;
    w.wait_report(MAIN, |seen| seen[0].to_string().contains("Unauthorized"))
        .await;

    let _behind = w.proxy.inject(Calls::to(SECRET), Effect::HoldEvents);
    set_kubeconfig(&w, MAIN, &valid).await;
    w.host.run_pass(PROBE, MAIN).await;
    w.wait_report(MAIN, sees_node).await;
}

#[tokio::test]
async fn a_proxy_in_the_environment_is_not_used_for_clusters() {
    let mut w = world().await;
    let dead = w.bed.proxy();
    dead.refuse().await;
    let url = format!("http://{}", dead.address());
    w.host.kill();
    w.host = w.bed.host().env("HTTPS_PROXY", &url).start().await;
    set_kubeconfig(&w, "c", &w.bed.workload().await.kubeconfig()).await;
    add_reader(&w, "c").await;
    w.wait_report("c", sees_node).await;
}

#[tokio::test]
async fn a_kubeconfig_reaches_only_api_servers_and_no_loopback_from_a_pod() {
    let mut w = world().await;
    let good = w.bed.workload().await.kubeconfig();
    let mut other_server: Value = serde_saphyr::from_str(&good).unwrap();
    other_server["clusters"][0]["cluster"] = json!({"server": w.web.url("/elsewhere")});
    set_kubeconfig(&w, MAIN, &other_server.to_string()).await;
    add_reader(&w, MAIN).await;
    let mentions = |words: &'static str| move |seen: &Value| message(&seen[0]).contains(words);
    w.wait_report(MAIN, mentions("no Kubernetes API server"))
        .await;
    let visits = w.web.visits("/");
    assert!(
        visits
            .iter()
            .all(|visit| visit.path.starts_with("/elsewhere/api?")),
        "{visits:?}"
    );

    w.host.kill();
    set_kubeconfig(&w, MAIN, &good).await;
    let in_pod = w.bed.host().env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    w.host = in_pod.start().await;
    w.wait_report(MAIN, mentions("does not connect to loopback"))
        .await;
}

#[tokio::test]
async fn a_namespace_gets_a_share_of_the_connections_and_of_what_is_cached_from_them() {
    let optional = json!({"workload": [rule("", &["nodes"], &["get"])]});
    let plugin = probe(json!({"controllers": [{"kind": "Probe"}], "optional": optional}));
    let flags = ["--workload-connections=4", "--workload-cache-size=1Mi"];
    let w = World::on(lease(Shape::V1Beta2).await, plugin, &flags).await;
    let workload = w.bed.workload().await;
    workload.api.create(NODE, "n", json!({})).await;
    let mentions = |words: &'static str| move |seen: &Value| message(&seen[0]).contains(words);
    for cluster in ["first", "second"] {
        set_kubeconfig(&w, cluster, &workload.kubeconfig()).await;
    }
    add_reader(&w, "first").await;
    w.wait_report("first", sees_node).await;
    add_reader(&w, "second").await;
    w.wait_report("second", mentions("--workload-connections"))
        .await;

    let heavy = json!({"metadata": {"annotations": {"ballast": "x".repeat(200_000)}}});
    for name in ["heavy-1", "heavy-2"] {
        workload.api.create(NODE, name, heavy.clone()).await;
    }
    eventually("the watch to fail", async || {
        let is_logged = w
            .host
            .log()
            .contains("share of the host's --workload-cache-size");
        is_logged.then_some(()).ok_or_else(String::new)
    })
    .await;
    w.host.run_pass(PROBE, "first").await;
    w.wait_report("first", mentions("--workload-cache-size"))
        .await;
    for name in ["heavy-1", "heavy-2"] {
        workload.api.delete(NODE, name).await;
    }
    w.wait_report("first", sees_node).await;
}
