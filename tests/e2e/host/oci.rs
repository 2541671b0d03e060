//! Plugins that the host pulls from a real registry.

use std::{fs, time::Instant};

use base64::prelude::*;
use capwasm_testbed::registry::{PASSWORD, Registry, Setup, USER};

use super::{guest, world::*};

/// The plugin as it is packed for this reference, with the pull Secret `login`.
fn packed_from(registry: &Registry, reference: &str, plugin: Plugin) -> Plugin {
    plugin
        .pack_option(&format!("--oci={reference}"))
        .pack_option("--pull-secret=login")
        .pack_option(&registry.flag())
}

async fn pushed(registry: &Registry, plugin: Plugin) -> Plugin {
    let reference = registry.push(&plugin, plugin.name()).await;
    packed_from(registry, &reference, plugin)
}

/// A world whose probe has come from this registry.
async fn world(registry: &Registry, probe: Plugin) -> World {
    let bed = lease(Shape::V1Beta2).await;
    let system = bed.api.within(PLUGIN_NAMESPACE);
    system
        .create(SECRET, "login", registry.pull_secret(PASSWORD))
        .await;
    World::on(bed, pushed(registry, probe).await, &[]).await
}

async fn edit_source(w: &World, name: &str, patch: Value) {
    let edit = |manifest: &mut Value| json_patch::merge(&mut manifest["source"]["oci"], &patch);
    w.edit_manifest(name, edit).await;
}

async fn assert_no_credentials_leak(w: &World, others: &[&str]) {
    let basic = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
    let maps = w.list(CONFIG_MAP).await;
    let statuses = w.list(WASM_PLUGIN).await;
    let shown = format!("{} {maps:?} {statuses:?}", w.host.log());
    for secret in [&[PASSWORD, &basic], others].concat() {
        assert!(!shown.contains(secret), "{secret} shows");
    }
}

#[tokio::test]
async fn a_plugin_pushed_by_oras_runs_and_plain_http_must_be_enabled() {
    let (w, registry) = tokio::join!(World::start(widget_probe()), Registry::start(Setup::Open));
    let reference = registry.reference("tiny:1");
    let push = async |component: &[u8], options: &[&str]| {
        fs::write(registry.file("tiny.wasm"), component).unwrap();
        registry
            .oras(&[&["push", &reference], options].concat())
            .await;
        let digest = registry.oras(&["resolve", &reference]).await;
        let option = format!("--oci={reference}@{digest}");
        Plugin::from_bytes("tiny", component).pack_option(option.trim())
    };
    fs::write(registry.file("wasm.json"), "{}").unwrap();
    let config = "--config=wasm.json:application/vnd.wasm.config.v0+json";
    let first = push(
        &guest::tiny("1", ""),
        &[config, "tiny.wasm:application/wasm"],
    )
    .await;
    // This moves the tag, which must change nothing for the first.
    let second = push(&guest::tiny("2", ""), &["tiny.wasm"]).await;

    let digest = w.bed.install(&first).await;
    w.wait_unready("tiny", "PullFailed", &["plain HTTP"]).await;
    edit_source(&w, "tiny", json!({"plainHttp": true})).await;
    w.bed.wait_running("tiny", &digest).await;
    assert_tiny_serves(&w.bed).await;
    w.add_plugin(&second.pack_option("--plain-http")).await;

    edit_source(&w, "tiny", json!({"reference": reference})).await;
    let status = w
        .wait_unready("tiny", "InvalidManifest", &["lacks a digest"])
        .await;
    assert!(status.holds("Serving"), "{status:?}");
    w.add_plugin(&tiny("from chunks again")).await;
}

#[tokio::test]
async fn each_cause_of_a_failed_pull_is_reported_until_it_is_fixed() {
    let (w, registry) = tokio::join!(
        World::start(widget_probe()),
        Registry::start(Setup::Password)
    );
    let plugin = pushed(&registry, tiny("1")).await;
    let digest = w.bed.install(&plugin).await;
    let write_secret = async |body: Value| {
        let metadata = json!({"name": "login", "namespace": PLUGIN_NAMESPACE});
        let head = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        w.apply(merged(merged(body, head), json!({"type": "Opaque"})))
            .await;
    };
    let holding = |text: &str| json!({"stringData": {".dockerconfigjson": text}});
    let elsewhere = json!({"auths": {"other.example": {"username": USER, "password": PASSWORD}}});

    w.wait_unready("tiny", "MissingSecret", &["login does not exist"])
        .await;
    for (secret, reason, words) in [
        (secret("x"), "MissingSecret", "no key .dockerconfigjson"),
        (
            holding(r#"{"auths": "misplaced-password"}"#),
            "MissingSecret",
            "line 1",
        ),
        (
            holding(&elsewhere.to_string()),
            "MissingSecret",
            "no login for 127.0.0.1",
        ),
        (
            registry.pull_secret("wrong-password"),
            "PullDenied",
            "check the credentials",
        ),
    ] {
        write_secret(secret).await;
        w.wait_unready("tiny", reason, &[words]).await;
    }
    let ca = fs::read_to_string(registry.file("ca.crt")).unwrap();
    for (patch, reason, words) in [
        (json!({"ca": "hello"}), "InvalidManifest", "source.oci.ca"),
        (
            json!({"ca": null, "pullSecret": null}),
            "PullFailed",
            "custom CA",
        ),
        (json!({"ca": ca}), "PullDenied", "no credentials"),
        (
            json!({"pullSecret": "login"}),
            "PullDenied",
            "check the credentials",
        ),
    ] {
        edit_source(&w, "tiny", patch).await;
        w.wait_unready("tiny", reason, &[words]).await;
    }
    write_secret(registry.pull_secret(PASSWORD)).await;
    w.bed.wait_running("tiny", &digest).await;

    let reference = registry.push(&tiny("2"), "tiny").await;
    w.bed
        .install(&packed_from(&registry, &reference, tiny("3")))
        .await;
    w.wait_unready("tiny", "Corrupt", &["the artifact holds"])
        .await;
    let early = packed_from(
        &registry,
        &reference.replace("/tiny@", "/mirror@"),
        tiny("2"),
    );
    let digest = w.bed.install(&early).await;
    w.wait_unready("tiny", "PullFailed", &["404", "manifest unknown"])
        .await;
    registry.push(&tiny("2"), "mirror").await;
    w.bed.wait_running("tiny", &digest).await;
    assert_no_credentials_leak(&w, &["wrong-password", "misplaced-password"]).await;
}

#[tokio::test]
async fn tokens_stay_with_the_registry_and_what_it_sends_is_verified() {
    let registry = Registry::start(Setup::Hosted).await;
    let w = world(&registry, widget_probe()).await;

    for (reason, words, of_layer, excess) in [
        ("Corrupt", "the manifest that the registry sent", false, 1),
        ("Corrupt", "the layer that the registry sent", true, 1),
        ("PullFailed", "longer than 4Mi", true, 5 << 20),
    ] {
        let component = guest::tiny(words, "");
        let plugin = Plugin::from_bytes("tiny", &component);
        let digest = digest_of(&component);
        let reference = registry.push(&plugin, "public/tiny").await;
        let (_, manifest) = reference.split_once('@').unwrap();
        let file = registry.stored(if of_layer { &digest } else { manifest });
        let whole = fs::read(&file).unwrap();
        fs::write(&file, [whole.clone(), vec![b' '; excess]].concat()).unwrap();

        let anonymous = plugin.pack_option(&format!("--oci={reference}"));
        w.bed
            .install(&anonymous.pack_option(&registry.flag()))
            .await;
        let status = w.wait_unready("tiny", reason, &[words]).await;
        assert_ne!(status.text("/status/digest"), digest);
        fs::write(&file, whole).unwrap();
        w.bed.wait_running("tiny", &digest).await;
    }
    let redirected = registry.redirected();
    assert!(redirected.len() > 3 && !redirected.contains(&true));
    assert_no_credentials_leak(&w, &["Bearer", &BASE64_STANDARD.encode(r#"{"alg":"E"#)]).await;
}

#[tokio::test]
async fn a_failed_pull_is_retried_with_backoff() {
    let registry = Registry::start(Setup::Hosted).await;
    let w = world(&registry, widget_probe()).await;
    let plugin = pushed(&registry, tiny("1")).await;
    fs::write(registry.stored(&digest_of(&guest::tiny("1", ""))), "junk").unwrap();

    let before = registry.redirected().len();
    let started = Instant::now();
    w.bed.install(&plugin).await;
    eventually("four tries", async || {
        match registry.redirected().len() - before {
            4.. => Ok(()),
            tries => Err(format!("{tries} tries")),
        }
    })
    .await;
    assert!(started.elapsed().as_millis() >= 500 + 1000 + 2000);
}

#[tokio::test]
async fn an_outage_stops_no_loaded_plugin_even_on_a_new_host() {
    let mut registry = Registry::start(Setup::Password).await;
    let mut w = world(&registry, widget_probe()).await;
    let large = guest::padded(guest::tiny("1", ""), 400 << 10, 1);
    let first = Plugin::from_bytes("tiny", &large);
    let digest = digest_of(&large);
    let (first, next) = tokio::join!(pushed(&registry, first), pushed(&registry, tiny("2")));
    w.add_plugin(&first).await;

    registry.stop();
    w.configure(json!({"settings": {"region": "south"}})).await;
    assert_eq!(w.ask(json!(["settings"])).await[0]["ok"]["region"], "south");
    // Compiling it anew for each host would take most of this test's time.
    w.system().delete(CONFIG_MAP, "probe").await;
    w.system().wait_gone(WASM_PLUGIN, "probe").await;

    w.host.kill();
    let _cache = w.replace_host("tiny").await;
    w.bed.wait_running("tiny", &digest).await;
    assert_tiny_serves(&w.bed).await;

    let wanted = w.bed.install(&next).await;
    w.host.kill();
    let _cache = w.replace_host("tiny").await;
    let status = w.wait_unready("tiny", "PullFailed", &["refused"]).await;
    assert_eq!(status.text("/status/digest"), digest);
    assert_tiny_serves(&w.bed).await;

    registry.restart().await;
    w.bed.wait_running("tiny", &wanted).await;

    // An incomplete copy is of no use, so the host pulls from the registry again.
    w.host.kill();
    let copies = w.system().names(CONFIG_MAP).await;
    let copy = copies
        .iter()
        .find(|name| name.starts_with("tiny.last-good."));
    w.system().delete(CONFIG_MAP, copy.unwrap()).await;
    w.host.kill();
    let _cache = w.replace_host("tiny").await;
    w.bed.wait_running("tiny", &wanted).await;
}

#[tokio::test]
async fn a_registry_that_hangs_delays_neither_other_plugins_nor_narrower_grants() {
    let mut registry = Registry::start(Setup::Password).await;
    let w = world(&registry, widget_probe()).await;
    w.expect(&[(json!({"postResults": w.web.url("/")}), "ok")])
        .await;
    registry.hang();

    w.edit_manifest("probe", |manifest| {
        manifest["digest"] = digest_of(b"next").into();
    })
    .await;
    w.wait_unready("probe", "Pulling", &[&registry.reference("probe")])
        .await;
    // These are more plugins than the host reconciles at once.
    let map = w.system().get(CONFIG_MAP, "probe").await;
    let names: Vec<_> = (0..20).map(|index| format!("stuck-{index}")).collect();
    for name in &names {
        let metadata = json!({"labels": {"capwasm.cluster.x-k8s.io/plugin": ""}});
        let data = json!({"plugin.yaml": map.text("/data/plugin.yaml")});
        w.system()
            .create(
                CONFIG_MAP,
                name,
                json!({"metadata": metadata, "data": data}),
            )
            .await;
    }

    w.add_plugin(&tiny("1")).await;
    w.edit_manifest("probe", |manifest| {
        manifest["digest"] = digest_of(b"narrower").into();
        manifest["grants"]["http"] = json!([]);
    })
    .await;
    let is_seen = |status: &Object| status.text("/status/wantedDigest") == digest_of(b"narrower");
    w.bed.wait_plugin("probe", is_seen).await;
    w.expect(&[(json!({"postResults": w.web.url("/")}), "NotGranted")])
        .await;
    // None of that has waited for a pull to time out.
    for name in &names {
        w.wait_unready(name, "Pulling", &[]).await;
    }
}
