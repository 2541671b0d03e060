//! A canary revision serves the Clusters that its selector matches.

use capwasm_testbed::registry::{Registry, Setup};

use super::{version, version_with, wait_served};
use crate::host::{core_objects::member_of, world::*};

/// The Probes `early` and `late` are in Clusters of those names, and `loose` is in none.
async fn three_probes() -> World {
    let w = World::start(version("1").await).await;
    for name in ["early", "late", "loose"] {
        let mut probe = json!({"spec": {"steps": ["settings"]}});
        if name != "loose" {
            w.add_cluster(name).await;
            set_wave(&w, name, name).await;
            probe["metadata"] = member_of(name);
        }
        w.create(PROBE, name, probe).await;
    }
    w
}

async fn set_wave(w: &World, cluster: &str, wave: &str) {
    let labels = json!({"metadata": {"labels": {"wave": wave}}});
    w.patch(w.shape().cluster(), cluster, labels).await;
}

async fn add_canary(w: &World, plugin: Plugin, selector: &str) {
    w.bed
        .install(&plugin.pack_option(&format!("--canary={selector}")))
        .await;
}

async fn wait_canary(w: &World, reason: &str, words: &[&str]) -> Object {
    let check = |plugin: &Object| {
        plugin.reason("Canary") == reason
            && words
                .iter()
                .all(|word| plugin.message("Canary").contains(word))
    };
    let status = w.bed.wait_plugin("probe", check).await;
    assert!(status.holds("Ready"), "{status:?}");
    status
}

async fn wait_versions(w: &World, versions: [&str; 3]) {
    for (name, version) in ["early", "late", "loose"].into_iter().zip(versions) {
        w.host.run_pass(PROBE, name).await;
        wait_served(w, name, version).await;
    }
}

#[tokio::test]
async fn a_canary_follows_its_selector_and_the_labels_and_is_dropped_or_promoted() {
    let mut w = three_probes().await;
    let next = version("2").await;
    add_canary(&w, next.clone(), "wave notin (late)").await;
    let status = wait_canary(&w, "Running", &["wave notin (late)"]).await;
    assert_eq!(
        [
            status.text("/status/version"),
            status.text("/status/canary/version")
        ],
        ["1", "2"]
    );
    wait_served(&w, "early", "2").await;
    wait_versions(&w, ["2", "1", "1"]).await;

    w.host.kill();
    let before = w.passes(PROBE, "early");
    let canary = status.text("/status/canary/revision");
    w.host.restart();
    w.host.run_pass(PROBE, "early").await;
    let since = w.host.passes_of(PROBE, "early").split_off(before);
    assert!(
        since
            .iter()
            .all(|pass| pass.field("revision") == Some(canary)),
        "{since:?}"
    );

    set_wave(&w, "late", "joined").await;
    wait_served(&w, "late", "2").await;
    let select = async |text: &str| {
        w.system()
            .patch(
                CONFIG_MAP,
                "probe-canary",
                json!({"data": {"clusterSelector": text}}),
            )
            .await;
    };
    select("wave = joined\r\n").await;
    wait_served(&w, "early", "1").await;
    select("wave: joined").await;
    wait_canary(&w, "InvalidManifest", &["clusterSelector", "env=staging"]).await;
    wait_served(&w, "late", "1").await;

    select("wave").await;
    wait_served(&w, "late", "2").await;
    w.system().delete(CONFIG_MAP, "probe-canary").await;
    wait_served(&w, "late", "1").await;
    let has_no_canary = |plugin: &Object| {
        plugin["status"]["canary"].is_null() && plugin.condition("Canary").is_null()
    };
    w.bed.wait_plugin("probe", has_no_canary).await;

    add_canary(&w, next.clone(), "wave=early").await;
    wait_served(&w, "early", "2").await;
    w.add_plugin(&next).await;
    wait_canary(&w, "Promoted", &["delete the canary"]).await;
    wait_versions(&w, ["2"; 3]).await;
    w.add_plugin(&version("1").await).await;
    wait_versions(&w, ["1"; 3]).await;
}

#[tokio::test]
async fn on_a_new_host_a_canarys_clusters_wait_for_its_pull_and_return_only_if_that_fails() {
    let (mut w, mut registry) = tokio::join!(three_probes(), Registry::start(Setup::Open));
    let next = version("2").await;
    let source = format!("--oci={}", registry.push(&next, "probe").await);
    let next = next.pack_option(&source).pack_option(&registry.flag());
    add_canary(&w, next, "wave=early").await;
    let status = wait_canary(&w, "Running", &[]).await;
    wait_served(&w, "early", "2").await;

    w.host.kill();
    let before = w.passes(PROBE, "early");
    w.host.restart();
    w.wait_passes(PROBE, "early", before + 1).await;
    assert_eq!(
        w.host.passes_of(PROBE, "early")[before].field("revision"),
        Some(status.text("/status/canary/revision"))
    );

    w.host.kill();
    registry.hang();
    let before = w.passes(PROBE, "early");
    w.host.restart();
    wait_canary(&w, "Pulling", &["its Clusters wait"]).await;
    w.host.run_pass(PROBE, "late").await;
    assert_eq!(w.passes(PROBE, "early"), before);

    registry.stop();
    wait_canary(&w, "PullFailed", &[]).await;
    wait_served(&w, "early", "1").await;
}

#[tokio::test]
async fn a_canary_that_keeps_trapping_or_cannot_share_subjects_serves_nothing() {
    let mut w = three_probes().await;
    add_canary(
        &w,
        version_with("bad", json!({"panic": "a bad build"})).await,
        "wave=early",
    )
    .await;
    wait_canary(&w, "RolledBack", &["Probe tenant/early", "a bad build"]).await;
    wait_versions(&w, ["1"; 3]).await;
    assert!(w.events(PROBE, "late").await.is_empty());

    w.host.kill();
    let before = w.host.passes().len();
    w.host.restart();
    wait_versions(&w, ["1"; 3]).await;
    assert!(
        w.host.passes()[before..]
            .iter()
            .all(|pass| pass.field("outcome") == Some("done"))
    );

    let with_finalizer = probe_with(json!({"kind": "Probe", "finalizer": FINALIZER}));
    add_canary(&w, with_finalizer, "wave=early").await;
    wait_canary(
        &w,
        "CanaryMismatch",
        &["Probe.probe.capwasm.test", "finalizer"],
    )
    .await;
    wait_versions(&w, ["1"; 3]).await;
    assert!(w.get(PROBE, "early").await.finalizers().is_empty());
}

#[tokio::test]
async fn a_canarys_passes_do_not_wait_for_the_slots_of_the_plugins_own_revision() {
    let w = three_probes().await;
    w.edit_manifest("probe", |manifest| {
        manifest["limits"]["slots"] = json!(1);
        manifest["settings"]["version"] = json!("narrow");
    })
    .await;
    add_canary(&w, version("2").await, "wave=early").await;
    wait_served(&w, "early", "2").await;
    wait_served(&w, "late", "narrow").await;
    for (name, under_way) in [("late", 1), ("early", 2)] {
        w.set_steps(PROBE, name, json!([w.web.post_results("/hold/")]))
            .await;
        w.web.wait_visits("/hold/", under_way).await;
    }
    // The first pass is still held. If its request had timed out, its slot would have been free.
    assert!(w.get(PROBE, "late").await.holds("Ready"));
}
