//! A grant ends as soon as it is removed, even while the plugin's reconcile is blocked.

use base64::prelude::*;

use super::wait_served;
use crate::host::{core_objects::member_of, world::*};

const ORIGINS: &str = "http://127.0.0.1:*";

fn version(name: &str) -> Plugin {
    let widgets = rule(GROUP, &["widgets"], &["get"]);
    let secrets = rule("", &["secrets"], &["get"]);
    let optional = json!({"management": [widgets, secrets]});
    probe(json!({"controllers": [{"kind": "Probe"}], "optional": optional})).set("version", name)
}

#[tokio::test]
async fn grants_end_during_a_compilation_for_both_revisions_and_for_a_pass_under_way() {
    let w = World::start(version("own")).await;
    let vault = w.add_namespace("vault").await;
    vault.create(SECRET, "keys", secret("theirs")).await;
    let anywhere = merged(
        rule("", &["secrets"], &["get"]),
        json!({"namespaces": ["*"]}),
    );
    let site = |is_open: bool, http: &[&str]| {
        let grants = json!({"http": http, "management": [anywhere]});
        json!({"settings": {"crossNamespace": is_open}, "grants": grants}).to_string()
    };
    w.bed.write_site("probe", &site(true, &[ORIGINS])).await;
    w.add_cluster("early").await;
    let labels = json!({"metadata": {"labels": {"wave": "early"}}});
    w.patch(w.shape().cluster(), "early", labels).await;
    w.bed
        .install(&version("canary").pack_option("--canary=wave=early"))
        .await;
    let member = json!({"metadata": member_of("early"), "spec": {"steps": ["settings"]}});
    w.create(PROBE, "member", member).await;
    wait_served(&w, "member", "canary").await;
    let is_open = |plugin: &Object| plugin.is("/status/grants/crossNamespace");
    w.bed.wait_plugin("probe", is_open).await;

    let steps = json!([
        {"http": {"url": w.web.url("/call")}},
        call("get", SECRET, "keys", json!({"namespace": "vault"})),
        get(WIDGET, "w"),
    ]);
    let outcomes = async |metadata: Value| {
        let results = ask(&w, PROBE, metadata, steps.clone()).await;
        Vec::from_iter(
            results
                .iter()
                .map(|it| it["error"].as_str().unwrap_or("ok").to_owned()),
        )
    };
    assert_eq!(outcomes(json!({})).await, ["ok"; 3]);
    assert_eq!(outcomes(member_of("early")).await, ["ok"; 3]);
    let under_way = json!([w.web.post_results("/hold/"), {"http": {"url": w.web.url("/late")}}]);
    w.add_probe("under-way", under_way).await;
    w.web.wait_visits("/hold/", 1).await;

    // No cache has this component, and the reconcile that reports its compilation is blocked for
    // as long as the reply is held.
    let component = b"\0asm\x0d\0\x01\0 never valid";
    let status_write = Calls::to(WASM_PLUGIN).verb("patch").times(1);
    let _held = w.proxy.inject(status_write, Effect::HoldReply);
    let config_map = w.system().get(CONFIG_MAP, "probe").await;
    let mut manifest: Value = serde_saphyr::from_str(config_map.text("/data/plugin.yaml")).unwrap();
    manifest["digest"] = digest_of(component).into();
    manifest["source"] = json!({"chunks": 1});
    let chunk = json!({"plugin.wasm.zst": null, "plugin.wasm": BASE64_STANDARD.encode(component)});
    let patch = json!({"data": {"plugin.yaml": manifest.to_string()}, "binaryData": chunk});
    w.system().patch(CONFIG_MAP, "probe", patch).await;
    w.wait_unready("probe", "Compiling", &[]).await;

    let own = rule(
        GROUP,
        &["probes", "probes/status"],
        &["get", "list", "patch"],
    );
    w.edit_manifest("probe-canary", |it| {
        it["grants"]["management"] = json!([own])
    })
    .await;
    w.bed.write_site("probe", &site(false, &[])).await;
    let status = w.bed.wait_plugin("probe", |plugin| !is_open(plugin)).await;
    assert_eq!(status["status"]["grants"]["http"], Value::Null);
    assert_eq!(status["status"]["settings"]["crossNamespace"], false);

    assert_eq!(
        outcomes(json!({})).await,
        ["NotGranted", "NotGranted", "ok"]
    );
    assert_eq!(outcomes(member_of("early")).await, ["NotGranted"; 3]);
    w.web.release();
    w.wait_report("under-way", |report| report[1]["error"] == "NotGranted")
        .await;
    assert!(w.web.visits("/late").is_empty());

    w.system().delete(CONFIG_MAP, "probe-canary").await;
    eventually("the canary's Clusters to return", async || {
        let answer = ask(&w, PROBE, member_of("early"), json!(["settings"])).await;
        let version = &answer[0]["ok"]["version"];
        (version == "own").then_some(()).ok_or(version.to_string())
    })
    .await;
    let status = w.system().get(WASM_PLUGIN, "probe").await;
    assert_eq!(status.reason("Ready"), "Compiling");
}
