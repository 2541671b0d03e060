//! Revisions that must not load, while the last good revision keeps running.

use base64::prelude::*;

use super::{guest, world::*};

fn compressed(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// Puts `chunk` into the probe's ConfigMap as the only chunk of `component`.
async fn publish(w: &World, manifest: &Value, component: &[u8], chunk: &[u8]) {
    let digest = digest_of(component);
    let manifest = merged(
        manifest.clone(),
        json!({"digest": digest, "source": {"chunks": 1}}),
    );
    let patch = json!({
        "metadata": {"annotations": {"capwasm.cluster.x-k8s.io/digest": digest}},
        "data": {"plugin.yaml": manifest.to_string()},
        "binaryData": {"plugin.wasm.zst": BASE64_STANDARD.encode(chunk)},
    });
    w.system().patch(CONFIG_MAP, "probe", patch).await;
}

async fn manifest(w: &World) -> Value {
    let config_map = w.system().get(CONFIG_MAP, "probe").await;
    serde_saphyr::from_str(config_map.text("/data/plugin.yaml")).unwrap()
}

async fn assert_last_good_serves(w: &World, status: &Object) {
    assert!(
        status.holds("Serving") && !status.message("Ready").is_empty(),
        "{status:?}"
    );
    assert_eq!(status.text("/status/digest"), w.digest);
    assert_eq!(w.ask(json!(["settings"])).await[0]["ok"]["version"], "good");
}

#[tokio::test]
async fn a_bad_component_is_refused_with_its_cause_while_the_last_good_one_serves() {
    let w = World::start(widget_probe().set("version", "good")).await;
    let good = manifest(&w).await;
    let whole = |reason, bytes: Vec<u8>| (reason, compressed(&bytes), bytes);
    let [cut, flipped, other] = ["cut", "flipped", "other"].map(|version| guest::tiny(version, ""));
    let mut damaged = compressed(&flipped);
    damaged[40..48].fill(0xff);
    let mut invalid = guest::tiny("invalid", "");
    invalid.truncate(invalid.len() / 2);
    let cases = [
        ("Corrupt", compressed(&cut)[..200].to_vec(), cut),
        ("Corrupt", damaged, flipped),
        ("Corrupt", compressed(&guest::tiny("swapped", "")), other),
        whole("NotAComponent", b"#!/bin/sh\n".to_vec()),
        whole("NotAComponent", guest::bare_module()),
        whole("CompilationFailed", invalid),
        whole("WrongInterface", guest::empty_component()),
        whole("WrongInterface", guest::demanding_component()),
        whole("DescribeFailed", guest::describing("no JSON", "")),
        whole("DescribeFailed", guest::describing(r#"{"format": 2}"#, "")),
        whole("TooLarge", vec![0; (64 << 20) + 1]),
        whole("MissingGrants", guest::tiny("wants SecondProbes", "")),
    ];
    for (reason, chunk, component) in &cases {
        publish(&w, &good, component, chunk).await;
        let digest = digest_of(component);
        let is_refused = |status: &Object| {
            status.text("/status/wantedDigest") == digest && status.reason("Ready") == *reason
        };
        let status = w.bed.wait_plugin("probe", is_refused).await;
        assert_last_good_serves(&w, &status).await;
    }
    w.wait_unready("probe", "MissingGrants", &["secondprobes"])
        .await;

    w.bed.install(&widget_probe().set("version", "fixed")).await;
    w.wait_version("fixed").await;
}

#[tokio::test]
async fn a_bad_manifest_is_refused_with_its_cause_while_the_last_good_one_serves() {
    let w = World::start(widget_probe().set("version", "good")).await;
    let good = manifest(&w).await;
    let edited = |patch| merged(good.clone(), patch).to_string();
    let needing = |needs| {
        let description = json!({"controllers": [{"kind": "Probe"}], "needs": needs});
        edited(json!({"settings": {"description": description.to_string()}}))
    };
    let pods = [rule("", &["pods"], &["list"])];
    let cases = [
        ("InvalidManifest", "grnats", edited(json!({"grnats": {}}))),
        (
            "TooLarge",
            "128",
            edited(json!({"source": {"chunks": 129}})),
        ),
        ("InvalidManifest", "plugin.yaml", "digest: [".into()),
        (
            "DescribeFailed",
            "typo",
            edited(json!({"settings": {"description": r#"{"typo": 1}"#}})),
        ),
        ("InvalidManifest", "digest", edited(json!({"digest": null}))),
        (
            "MissingGrants",
            "pods",
            needing(json!({"management": pods})),
        ),
        (
            "InvalidManifest",
            "soon",
            edited(json!({"limits": {"cpuTime": "soon"}})),
        ),
        (
            "MissingGrants",
            "workload",
            needing(json!({"workload": pods})),
        ),
        (
            "MissingGrants",
            "bootstrapData",
            needing(json!({"bootstrapData": true})),
        ),
    ];
    for (reason, word, text) in cases {
        w.system()
            .patch(CONFIG_MAP, "probe", json!({"data": {"plugin.yaml": text}}))
            .await;
        let status = w.wait_unready("probe", reason, &[word]).await;
        assert_last_good_serves(&w, &status).await;
    }
}

#[tokio::test]
async fn the_last_good_revision_survives_a_restart_but_loses_revoked_grants() {
    let mut w = World::start(widget_probe().set("version", "good")).await;
    let good = manifest(&w).await;
    let read_and_send = json!([get(WIDGET, "w"), {"postResults": w.web.url("/")}]);
    let errors = async |w: &World| -> Vec<Value> {
        let results = w.ask(read_and_send.clone()).await;
        results
            .iter()
            .map(|result| result["error"].clone())
            .collect()
    };
    assert_eq!(errors(&w).await, [Value::Null, Value::Null]);

    // What the broken revision adds must not reach the old one, and what it drops must.
    let own = rule(
        GROUP,
        &["probes", "probes/status"],
        &["get", "list", "patch"],
    );
    let narrowed = merged(
        good,
        json!({"grants": {"management": [own, rule("", &["secrets"], &["get"])]}}),
    );
    publish(&w, &narrowed, b"junk", &compressed(b"junk")).await;
    w.wait_unready("probe", "NotAComponent", &[]).await;
    assert_eq!(errors(&w).await, [json!("NotGranted"), Value::Null]);
    w.expect(&[(get(SECRET, "s"), "NotGranted")]).await;

    assert!(w.host.stop().await.success());
    let cache = w.replace_host("probe").await;
    let is_back =
        |status: &Object| status.holds("Serving") && status.reason("Ready") == "NotAComponent";
    let status = w.bed.wait_plugin("probe", is_back).await;
    assert_last_good_serves(&w, &status).await;
    assert_eq!(errors(&w).await, [json!("NotGranted"), Value::Null]);
    assert!(cache.path().read_dir().unwrap().next().is_some());
}
