//! Going back from a revision that keeps failing.

use super::{version, version_with, wait_served};
use crate::host::world::*;

async fn serving() -> World {
    let w = World::start(version("good").await).await;
    w.add_probe("p", json!(["settings"])).await;
    wait_served(&w, "p", "good").await;
    w
}

fn trap() -> Value {
    json!({"panic": "a bad build"})
}

#[tokio::test]
async fn a_revision_that_keeps_trapping_is_dropped_for_good_until_its_manifest_changes() {
    let mut w = serving().await;
    let record = Calls::to(CONFIG_MAP).verb("patch").named("probe.last-good");
    let loss = w.proxy.inject(record.times(1), Effect::LoseReply);
    let bad = w.bed.install(&version_with("bad", trap()).await).await;
    let status = w
        .wait_unready("probe", "RolledBack", &["Probe tenant/p", "a bad build"])
        .await;
    assert_eq!(
        [
            status.text("/status/digest"),
            status.text("/status/wantedDigest")
        ],
        [&w.digest, &bad]
    );
    assert!(status.holds("Serving") && loss.hits() == 1);
    wait_served(&w, "p", "good").await;

    w.host.kill();
    let passes = w.host.passes().len();
    w.host.restart();
    w.host.run_pass(PROBE, "p").await;
    let is_good = |pass: &capwasm_testbed::Pass| w.digest.contains(pass.field("revision").unwrap());
    assert!(w.host.passes()[passes..].iter().all(is_good));
    w.wait_unready("probe", "RolledBack", &["a bad build"])
        .await;

    w.bed
        .write_site("probe", "rollback: {enabled: false}")
        .await;
    w.wait_version("bad").await;
    w.wait_reason(PROBE, "p", "PluginTrapped").await;
    for _ in 0..3 {
        w.host.run_pass(PROBE, "p").await;
    }
    w.wait_version("bad").await;
}

#[tokio::test]
async fn a_new_host_goes_back_from_a_revision_that_times_out_within_the_present_grants() {
    let mut w = serving().await;
    w.set_steps(PROBE, "p", json!(["settings", get(WIDGET, "w")]))
        .await;
    w.bed
        .write_site("probe", "limits: {wallTime: 1s}\nrollback: {strikes: 2}")
        .await;
    w.add_plugin(&version("slow").await).await;
    w.host.kill();
    w.edit_manifest("probe", |manifest| {
        manifest["settings"]["prelude"] = w.web.tell("/hold/").to_string().into();
        let own = rule(
            GROUP,
            &["probes", "probes/status"],
            &["get", "list", "patch"],
        );
        manifest["grants"]["management"] = json!([own]);
    })
    .await;
    w.host.restart();
    w.wait_unready("probe", "RolledBack", &["limits.wallTime"])
        .await;
    wait_served(&w, "p", "good").await;
    w.wait_report("p", |report| report[1]["error"] == "NotGranted")
        .await;
}

#[tokio::test]
async fn a_subject_that_failed_before_or_a_revision_past_its_probation_is_no_reason() {
    let w = serving().await;
    let fail_often = async |name: &str| {
        w.wait_reason(PROBE, name, "PluginTrapped").await;
        for _ in 0..3 {
            w.host.run_pass(PROBE, name).await;
        }
    };
    w.add_probe("poison", json!([trap()])).await;
    fail_often("poison").await;
    w.add_plugin(&version("next").await).await;
    fail_often("poison").await;
    w.wait_version("next").await;

    let copies = |maps: &[Object]| {
        maps.iter()
            .filter(|map| map.name().contains(".last-good."))
            .count()
    };
    let both = copies(&w.list(CONFIG_MAP).await);
    w.bed.write_site("probe", "rollback: {probation: 1s}").await;
    w.wait_list(CONFIG_MAP, |maps| copies(maps) * 2 == both)
        .await;
    w.add_probe("late", json!([trap()])).await;
    fail_often("late").await;
    w.wait_version("next").await;
}

#[tokio::test]
async fn it_stays_where_going_back_would_strand_a_finalizer() {
    let w = serving().await;
    let plugin = probe_with(json!({"kind": "Probe", "finalizer": FINALIZER}));
    w.bed
        .install(
            &plugin
                .set("version", "bad")
                .set("prelude", &trap().to_string()),
        )
        .await;
    let status = w
        .wait_unready("probe", "RollbackFailed", &["a bad build", FINALIZER])
        .await;
    assert_eq!(status.text("/status/version"), "bad");

    w.patch(
        PROBE,
        "p",
        json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}),
    )
    .await;
    w.wait(PROBE, "p", |probe| probe.holds("Paused")).await;
    w.patch(PROBE, "p", json!({"metadata": {"finalizers": null}}))
        .await;
    w.wait_unready("probe", "RolledBack", &["a bad build"])
        .await;
}

#[tokio::test]
async fn the_revision_that_it_went_back_to_follows_the_secrets_of_its_settings() {
    let w = serving().await;
    w.system().create(SECRET, "keys", secret("first")).await;
    let site = json!({"settings": {"token": {"secretRef": {"name": "keys", "key": "value"}}}});
    w.bed.write_site("probe", &site.to_string()).await;
    w.wait_report("p", |report| report[0]["ok"]["token"] == "first")
        .await;
    w.bed.install(&version_with("bad", trap()).await).await;
    w.wait_unready("probe", "RolledBack", &["a bad build"])
        .await;

    w.system().patch(SECRET, "keys", secret("second")).await;
    w.wait_report("p", |report| report[0]["ok"]["token"] == "second")
        .await;
    wait_served(&w, "p", "good").await;
}
