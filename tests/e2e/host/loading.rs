//! How a plugin gets from ConfigMaps to running, and what its status says on the way.

use std::fs;

use super::{guest, world::*};

async fn packed(plugin: &Plugin) -> Vec<Value> {
    serde_saphyr::from_multiple(&plugin.pack().await.unwrap()).unwrap()
}

#[tokio::test]
async fn chunks_may_come_in_any_order_and_never_mix_between_revisions() {
    let w = World::start(widget_probe()).await;
    let mut running = String::new();
    for (seed, order) in [
        (1, ["big", "big-chunk-2", "big-chunk-1"]),
        (2, ["big-chunk-1", "big", "big-chunk-2"]),
    ] {
        let component = guest::padded(guest::tiny("1", ""), 400 << 10, seed);
        let digest = digest_of(&component);
        let objects = packed(&Plugin::from_bytes("big", &component)).await;
        assert_eq!(objects.len(), 4, "a role and three chunks");
        w.apply(objects[0].clone()).await;
        let apply = async |name: &str| {
            let object = objects
                .iter()
                .find(|object| object["metadata"]["name"] == name);
            w.bed.apply_yaml(&object.unwrap().to_string()).await;
        };
        apply(order[0]).await;
        apply(order[1]).await;
        let status = w.wait_unready("big", "WaitingForChunks", &[order[2]]).await;
        assert_eq!(status.text("/status/wantedDigest"), digest);
        assert_eq!(status.text("/status/digest"), running);
        assert_eq!(status.holds("Serving"), !running.is_empty());
        apply(order[2]).await;
        w.bed.wait_running("big", &digest).await;
        running = digest;
    }
}

#[tokio::test]
async fn a_config_map_made_by_hand_runs_and_shows_in_kubectl() {
    let w = World::start_real(widget_probe()).await;
    let component = guest::tiny("0.7.1", "");
    let digest = digest_of(&component);
    let own = rule(
        GROUP,
        &["secondprobes", "secondprobes/status"],
        &["get", "list", "patch"],
    );
    let folder = process::scratch("by-hand");
    fs::write(folder.path().join("plugin.wasm"), &component).unwrap();
    let manifest = format!("digest: {digest}\ngrants:\n  management:\n    - {own}\n");
    fs::write(folder.path().join("plugin.yaml"), manifest).unwrap();
    let kubectl = async |args: &[&str]| {
        w.bed
            .kubectl(&[&["-n", PLUGIN_NAMESPACE], args].concat(), "")
            .await
    };
    let files = format!("--from-file={}", folder.path().display());
    kubectl(&["create", "configmap", "by-hand", &files]).await;
    kubectl(&[
        "label",
        "configmap",
        "by-hand",
        "capwasm.cluster.x-k8s.io/plugin=",
    ])
    .await;

    w.wait_unready("by-hand", "MissingRBAC", &["secondprobes"])
        .await;
    let table = kubectl(&["get", "wasmplugins"]).await;
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows[0],
        [
            "NAME", "READY", "SERVING", "VERSION", "REVISION", "REASON", "AGE", "MESSAGE"
        ]
    );
    assert_eq!(rows[1][..2], ["by-hand", "False"]);
    assert_mentions(&rows[1].join(" "), &["MissingRBAC", "secondprobes"]);
    assert_eq!(rows[2][..4], ["probe", "True", "True", "1"]);
    assert!(
        w.digest.contains(rows[2][4]) && rows[2][5] == "Running",
        "{table}"
    );

    let role = packed(&Plugin::from_bytes("by-hand", &component))
        .await
        .remove(0);
    w.apply(role).await;
    let status = w.bed.wait_running("by-hand", &digest).await;
    assert_eq!(status.text("/status/version"), "0.7.1");
    w.create(SECOND_PROBE, "p", json!({})).await;
    w.wait(SECOND_PROBE, "p", |probe| probe.holds("Ready"))
        .await;

    w.system().delete(WASM_PLUGIN, "by-hand").await;
    w.bed.wait_running("by-hand", &digest).await;
}

#[tokio::test]
async fn a_missing_crd_stops_only_its_plugin_until_it_is_installed() {
    let w = World::start(widget_probe()).await;
    let digest = w
        .bed
        .install(&probe_with(json!({"kind": "Gadget"})).named("early"))
        .await;
    for _ in 0..2 {
        let status = w.wait_unready("early", "MissingCRD", &["gadgets"]).await;
        assert!(!status.holds("Serving"), "{status:?}");
        w.expect(&[(get(WIDGET, "w"), "ok")]).await;

        w.bed.add_crds(&gadget_crd()).await;
        w.bed.wait_running("early", &digest).await;
        assert_eq!(
            ask(&w, GADGET, json!({}), json!(["lane"])).await,
            [json!({"ok": 0})]
        );
        w.delete(CRD, "gadgets.probe.capwasm.test").await;
        w.wait_gone(CRD, "gadgets.probe.capwasm.test").await;
    }
}

#[tokio::test]
async fn settings_reach_the_plugin_as_the_text_that_was_set() {
    let texts = [
        "no",
        "007",
        "a: b",
        "null",
        "~",
        "1e3",
        "0x1F",
        "1_000",
        "12:30",
        "2026-01-01",
        "",
        " padded ",
        "# c",
        "k=v",
        "two\nlines\n",
        "{secretRef: {name: a, key: b}}",
        "*x",
        "'\"\\",
        "é\u{2028}\t\u{85}",
        "<<",
    ];
    let settings: Vec<_> = texts
        .iter()
        .enumerate()
        .map(|(index, text)| (format!("s{index}"), *text))
        .chain(["on", "y", "010"].map(|key| (key.to_owned(), "as a key")))
        .collect();
    let plugin = settings
        .iter()
        .fold(Plugin::built("probe"), |plugin, (key, text)| {
            plugin.set(key, text)
        });
    let w = World::start(plugin).await;
    let wanted: Value = settings.into_iter().collect();
    assert_eq!(w.ask(json!(["settings"])).await[0]["ok"], wanted);
}

#[tokio::test]
async fn a_site_keeps_its_settings_secrets_and_grants_across_releases() {
    let release = |version| {
        Plugin::built("probe")
            .set("version", version)
            .set("region", "north")
            .set("size", "s")
    };
    let w = World::start(release("1")).await;
    let site = format!(
        "settings:\n  region: south\n  token:\n    secretRef: {{name: acme, key: value}}\ngrants:\n  http: ['{}']\n",
        w.web.origin()
    );
    w.bed.write_site("probe", &site).await;
    w.wait_unready("probe", "MissingSecret", &["acme"]).await;
    w.system()
        .create(SECRET, "acme", json!({"stringData": {"other": "x"}}))
        .await;
    w.wait_unready("probe", "MissingSecret", &["acme", "value"])
        .await;
    w.system()
        .patch(SECRET, "acme", secret("first-token"))
        .await;
    w.wait_version("1").await;

    w.bed.install(&release("2")).await;
    w.wait_version("2").await;
    w.add_probe("p", json!(["settings", w.web.post_results("/")]))
        .await;
    let wanted = json!({"version": "2", "region": "south", "size": "s", "token": "first-token"});
    w.wait_report("p", |seen| seen[0]["ok"] == wanted).await;
    w.system()
        .patch(SECRET, "acme", secret("second-token"))
        .await;
    w.wait_report("p", |seen| seen[0]["ok"]["token"] == "second-token")
        .await;

    w.add_probe(
        "leak",
        json!([{"log": "is second-token"}, {"fail": ["Leak", "is second-token"]}]),
    )
    .await;
    let leak = w.wait_reason(PROBE, "leak", "Leak").await;
    let copies = format!("{:?}", w.list(CONFIG_MAP).await);
    for text in [leak.message("Ready"), &w.host.log(), &copies] {
        assert!(!text.contains("second-token"), "{text}");
    }

    w.bed.write_site("probe", "setings: {}").await;
    w.wait_unready("probe", "InvalidManifest", &["site.yaml", "setings"])
        .await;
    w.system().delete(CONFIG_MAP, "probe-site").await;
    w.wait_version("2").await;
    let results = w
        .expect(&[
            (json!("settings"), "ok"),
            (json!({"postResults": w.web.url("/")}), "NotGranted"),
        ])
        .await;
    assert_eq!(results[0]["ok"]["region"], "north");
}
