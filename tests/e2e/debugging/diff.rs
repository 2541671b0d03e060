//! `capwasm diff` shows what a plugin would do, and changes nothing.

use std::time::Duration;

use capwasm_testbed::{Backend, Fleet, Role, standin::byoh::NewAgent};
use futures::future::join_all;

use super::*;

#[tokio::test]
async fn diff_lists_each_write_and_stops_where_the_next_step_depends_on_one() {
    // No host runs, and the plugin is not installed.
    let bed = lease(Shape::V1Beta2).await;
    let web = Web::start().await;
    let optional = [
        rule(GROUP, &["widgets"], &ALL_VERBS),
        rule("", &["secrets"], &ALL_VERBS),
    ];
    let controllers = [json!({"kind": "Probe", "finalizer": FINALIZER})];
    let description = json!({"controllers": controllers, "optional": {"management": optional}});
    let size = |size| json!({"body": {"spec": {"size": size}}});
    for name in ["old", "doomed"] {
        bed.api
            .create(WIDGET, name, json!({"spec": {"size": 1}}))
            .await;
    }
    let writes = json!([
        call("create", WIDGET, "old", size(9)),
        call("patch", WIDGET, "doomed", size(1)),
        call("patch", WIDGET, "old", size(2)),
        call("delete", WIDGET, "doomed", json!({})),
        call(
            "create",
            SECRET,
            "new",
            json!({"body": {"stringData": {"key": "hunter2"}}})
        ),
    ]);
    let reads_back = json!([
        call("create", WIDGET, "new", size(3)),
        get(WIDGET, "old"),
        get(WIDGET, "new")
    ]);
    let calls =
        json!([{"http": {"url": web.url("/list")}}, {"http": {"url": web.url("/destroy")}}]);
    for (name, steps) in [("a", writes), ("b", reads_back), ("c", calls)] {
        bed.api
            .create(PROBE, name, json!({"spec": {"steps": steps}}))
            .await;
    }

    let audit = bed.audit();
    let file = Plugin::built("probe");
    let setting = format!("--set=description={description}");
    let diff = async |more: &[&str]| {
        let start = ["diff", file.file().to_str().unwrap(), &setting];
        capwasm(&bed.kubeconfig(), &[&start, more].concat()).await
    };
    let origin = format!("--allow-http={}", web.origin());
    let ended = diff(&[&origin]).await;
    assert_mentions(
        &ended.stdout,
        &[
            &format!("would patch Probe tenant/a\n    + metadata.finalizers: [\"{FINALIZER}\"]"),
            "called create Widget old → api: ",
            "would patch Widget tenant/old\n    ~ spec.size: 1 → 2",
            "would delete Widget tenant/doomed",
            "+ stringData.key: \"[hidden]\"",
            "stopped: it reads what it would create, Widget tenant/new",
            &format!("would send GET {}\n  stopped: ", web.url("/list")),
            "of 3 objects: 3 would write, 2 stopped, 0 failed",
        ],
    );
    assert!(!ended.stdout.contains("would patch Widget tenant/doomed"));
    assert!(web.visits("/").is_empty());

    // Allowing a request grants no origin.
    let send = format!("--send=GET {}", web.url("/li*"));
    let refused = json_of(&diff(&[&send, "-ojson"]).await, 3);
    assert_eq!(refused["objects"][2]["calls"][0]["result"], "not-granted");
    let further = json_of(&diff(&[&origin, &send, "-ojson"]).await, 3);
    assert_eq!(
        further["objects"][2]["unsent"],
        format!("GET {}", web.url("/destroy"))
    );
    assert_eq!(web.visits("/").len(), 1);
    assert!(audit.count("list", PROBE) > 0 && audit.requests().iter().all(|it| !it.is_write()));
}

#[tokio::test]
async fn a_new_build_takes_the_settings_of_the_installed_plugin() {
    let w = World::start(widget_probe()).await;
    w.add_probe("p", json!([])).await;
    w.wait(PROBE, "p", |probe| probe.holds("Ready")).await;
    let next = widget_probe().revision("next").await.unwrap();
    let user = w.bed.kubeconfig();
    let diff = ["diff", next.file().to_str().unwrap(), "-ojson"];
    let same = json_of(&capwasm(&user, &diff).await, 0);
    assert_eq!((&same["total"], &same["objects"]), (&json!(1), &json!([])));

    let trap = r#"--set=prelude={"panic": "not yet"}"#;
    let broken = json_of(&capwasm(&user, &[&diff[..], &[trap]].concat()).await, 3);
    assert_eq!(broken["objects"][0]["result"]["reason"], "PluginTrapped");
    w.annotate(PROBE, "p", "cluster.x-k8s.io/paused", Some(""))
        .await;
    w.wait(PROBE, "p", |probe| probe.holds("Paused")).await;
    let paused = json_of(
        &capwasm(&user, &["diff", "probe", "-ntenant", "-ojson"]).await,
        4,
    );
    assert_eq!(paused["objects"][0]["result"]["state"], "held");

    let missing = capwasm(&user, &["diff", "acme"]).await;
    assert_mentions(&missing.stderr, &["no file acme, and no plugin"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_running_revision_of_each_provider_would_change_nothing_once_settled() {
    let fleet = Fleet::start(
        Fleet::lease_with(Flavour::DEFAULT).await.unwrap(),
        Duration::ZERO,
    );
    let fleet = fleet.await.unwrap();
    let bed = &fleet.bed;
    let _host = bed.host().start().await;
    for backend in Backend::ALL {
        bed.install(&fleet.plugin(backend).unwrap()).await;
        let name = backend.plugin();
        fleet.add_cluster(backend, name).await;
        fleet
            .add_machine(backend, name, name, Role::ControlPlane)
            .await;
    }
    fleet
        .manager
        .register("s", json!({"spec": {"accepted": true}}))
        .await;
    let _agent = NewAgent::on(bed, "h").await.start().await;

    let audit = bed.audit();
    let sends = [
        "--send=GET */api?*&command=list*",
        "--send=GET */api2/json/*",
    ];
    join_all(Backend::ALL.map(async |backend| {
        let name = backend.plugin();
        let is_running = |it: &Object| it.text("/status/phase") == "Running";
        bed.api
            .wait(bed.flavour.shape.machine(), name, is_running)
            .await;
        eventually(&format!("an empty diff of {name}"), async || {
            let ended = capwasm(&bed.kubeconfig(), &[&["diff", name], &sends[..]].concat()).await;
            let is_empty = ended.code == Some(0) && !ended.stdout.contains("of 0 objects");
            is_empty.then_some(()).ok_or(ended.stdout + &ended.stderr)
        })
        .await;
    }))
    .await;
    let without_send = capwasm(&bed.kubeconfig(), &["diff", "cloudstack"]).await;
    assert_eq!(without_send.code, Some(4), "{without_send:#?}");
    assert_mentions(
        &without_send.stdout,
        &["command=list", "signature=[hidden]", "--send"],
    );

    let mut requests = audit.requests();
    requests.retain(|request| request.user == "guest");
    assert!(!requests.is_empty() && requests.iter().all(|it| !it.is_write()));

    // A pass that lacks a grant has failed, and was not held back as well.
    bed.install(&Plugin::built("proxmox")).await;
    eventually("both passes to fail for lack of a grant", async || {
        let ended = capwasm(&bed.kubeconfig(), &["diff", "proxmox", sends[1]]).await;
        let words = ["site.yaml", "2 failed, 0 held back"];
        let has_failed = words.iter().all(|it| ended.stdout.contains(it));
        has_failed.then_some(()).ok_or(ended.stdout + &ended.stderr)
    })
    .await;
}
