//! A revision that keeps failing is rolled back. The unit tests of the rollout cover its decisions.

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

/// Waits for more failed passes over a Probe than a rollback would take.
async fn fail_often(w: &World, name: &str, reason: &str) {
    w.wait_reason(PROBE, name, reason).await;
    for _ in 0..6 {
        w.host.run_pass(PROBE, name).await;
    }
}

/// How many passes over the Probe the component with this digest has had.
fn passes_by(w: &World, name: &str, digest: &str) -> usize {
    let passes = w.host.passes_of(PROBE, name);
    let revisions = passes.iter().filter_map(|pass| pass.field("revision"));
    revisions
        .filter(|revision| digest.contains(revision))
        .count()
}

#[tokio::test]
async fn a_revision_that_keeps_trapping_is_dropped_until_its_manifest_changes() {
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
}

#[tokio::test]
async fn a_new_host_rolls_back_a_revision_that_spins_and_keeps_the_narrowed_grants() {
    let mut w = serving().await;
    w.set_steps(PROBE, "p", json!(["settings", get(WIDGET, "w")]))
        .await;
    w.bed
        .write_site("probe", "limits: {cpuTime: 200ms}\nrollback: {strikes: 2}")
        .await;
    w.add_plugin(&version("busy").await).await;
    w.host.kill();
    w.edit_manifest("probe", |manifest| {
        manifest["settings"]["prelude"] = json!("spin").to_string().into();
        let own = rule(
            GROUP,
            &["probes", "probes/status"],
            &["get", "list", "patch"],
        );
        manifest["grants"]["management"] = json!([own]);
    })
    .await;
    w.host.restart();
    w.wait_unready("probe", "RolledBack", &["limits.cpuTime"])
        .await;
    wait_served(&w, "p", "good").await;
    w.wait_report("p", |report| report[1]["error"] == "NotGranted")
        .await;
}

#[tokio::test]
async fn time_spent_waiting_does_not_count_towards_a_rollback() {
    let w = serving().await;
    let slow = version_with("slow", w.web.post_results("/hold/")).await;
    w.bed
        .write_site("probe", "limits: {wallTime: 300ms}\nrollback: {strikes: 1}")
        .await;
    w.add_plugin(&slow).await;
    w.wait_reason(PROBE, "p", "PluginLimitExceeded").await;
    let before = passes_by(&w, "p", &w.digest);
    for _ in 0..3 {
        w.host.run_pass(PROBE, "p").await;
    }
    assert_eq!(passes_by(&w, "p", &w.digest), before);
    w.wait_version("slow").await;
}

#[tokio::test]
async fn a_subject_on_which_the_previous_revision_fails_too_does_not_count() {
    let w = serving().await;
    w.set_steps(PROBE, "p", json!([{"fail": ["Unwell", "in any revision"]}]))
        .await;
    w.wait_reason(PROBE, "p", "Unwell").await;
    w.add_plugin(&version_with("bad", trap()).await).await;
    w.wait_reason(PROBE, "p", "PluginTrapped").await;
    let before = passes_by(&w, "p", &w.digest);
    eventually("four trials", async || {
        w.host.run_pass(PROBE, "p").await;
        let trials = passes_by(&w, "p", &w.digest) - before;
        (trials >= 4).then_some(()).ok_or(trials.to_string())
    })
    .await;
    w.wait_version("bad").await;

    w.set_steps(PROBE, "p", json!(["settings"])).await;
    w.add_probe("well", json!(["settings"])).await;
    w.wait_unready("probe", "RolledBack", &["a bad build"])
        .await;
}

#[tokio::test]
async fn one_namespace_is_rolled_back_and_stays_so_while_others_keep_the_revision() {
    let mut w = serving().await;
    let other = w.add_namespace("other").await;
    other
        .create(PROBE, "q", json!({"spec": {"steps": ["settings"]}}))
        .await;
    w.add_plugin(&version("next").await).await;
    w.configure(json!({"limits": {"hostCalls": 20}})).await;
    let status = w.system().get(WASM_PLUGIN, "probe").await;
    let next = status.text("/status/version");
    let greedy = json!(["settings", {"repeat": [50, {"memoGet": "a"}]}]);
    w.set_steps(PROBE, "p", greedy.clone()).await;

    let is_rolled_back = |plugin: &Object| plugin["status"]["rolledBackIn"] == json!(["tenant"]);
    let status = w.bed.wait_plugin("probe", is_rolled_back).await;
    assert!(status.holds("Ready"), "{status:?}");
    assert_mentions(
        status.message("Ready"),
        &["failing in tenant", "limits.hostCalls"],
    );
    w.system()
        .wait_event(WASM_PLUGIN, "probe", "PartlyRolledBack")
        .await;
    assert_eq!(w.ask(json!(["settings"])).await[0]["ok"]["version"], "good");
    let answer = ask(&other, PROBE, json!({}), json!(["settings"])).await;
    assert_eq!(answer[0]["ok"]["version"], next);

    w.host.kill();
    let all = w.passes(PROBE, "p");
    let good = passes_by(&w, "p", &w.digest);
    w.host.restart();
    w.host.run_pass(PROBE, "p").await;
    assert!(passes_by(&w, "p", &w.digest) > good);
    let since = w.host.passes_of(PROBE, "p").split_off(all);
    assert!(
        since
            .iter()
            .all(|pass| pass.field("outcome") == Some("done")),
        "{since:?}"
    );
    wait_served(&other, "q", next).await;

    other
        .patch(PROBE, "q", json!({"spec": {"steps": greedy}}))
        .await;
    w.wait_unready("probe", "RolledBack", &["other/q"]).await;
}

#[tokio::test]
async fn nothing_is_rolled_back_if_every_revision_traps_or_the_probation_is_over() {
    let mut w = serving().await;
    w.add_plugin(&version("next").await).await;
    w.add_probe("poison", json!([w.web.post_results("/asked"), trap()]))
        .await;
    fail_often(&w, "poison", "PluginTrapped").await;
    w.host.kill();
    w.host.restart();
    fail_often(&w, "poison", "PluginTrapped").await;
    // The previous revision traps on a replay too, so it never gets a real pass.
    assert_eq!(passes_by(&w, "poison", &w.digest), 0);
    w.wait_version("next").await;

    let copies = |maps: &[Object]| {
        maps.iter()
            .filter(|map| map.name().contains(".last-good."))
            .count()
    };
    let both = copies(&w.list(CONFIG_MAP).await);
    w.bed
        .write_site(
            "probe",
            "rollback: {probation: 1s}\nlimits: {hostCalls: 20}",
        )
        .await;
    w.wait_list(CONFIG_MAP, |maps| copies(maps) * 2 == both)
        .await;
    w.add_probe("late", json!([{"repeat": [50, {"memoGet": "a"}]}]))
        .await;
    fail_often(&w, "late", "PluginLimitExceeded").await;
    w.wait_version("next").await;
}

#[tokio::test]
async fn a_rollback_waits_while_it_would_strand_a_finalizer() {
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
async fn a_restored_revision_follows_the_secrets_of_its_settings() {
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

#[tokio::test]
async fn an_idle_namespace_does_not_cost_the_others_their_last_good_revision() {
    let w = serving().await;
    let other = w.add_namespace("other").await;
    let paused = json!({"annotations": {"cluster.x-k8s.io/paused": ""}});
    other.create(PROBE, "q", json!({"metadata": paused})).await;
    for version in ["bad", "worse"] {
        w.bed.install(&version_with(version, trap()).await).await;
        let is_rolled_back = |plugin: &Object| {
            plugin.text("/status/version") == version
                && plugin["status"]["rolledBackIn"] == json!(["tenant"])
        };
        w.bed.wait_plugin("probe", is_rolled_back).await;
        assert_eq!(w.ask(json!(["settings"])).await[0]["ok"]["version"], "good");
    }
}

#[tokio::test]
async fn the_status_says_so_if_the_previous_revision_no_longer_loads() {
    let w = serving().await;
    w.system().create(SECRET, "keys", secret("first")).await;
    w.edit_manifest("probe", |manifest| {
        manifest["settings"]["token"] = json!({"secretRef": {"name": "keys", "key": "value"}});
    })
    .await;
    let is_kept = |copy: &Object| copy.text("/data/plugin.yaml").contains("secretRef");
    let system = w.system();
    system.wait(CONFIG_MAP, "probe.last-good", is_kept).await;
    system.delete(SECRET, "keys").await;

    w.bed.install(&version_with("bad", trap()).await).await;
    let event = system.wait_event(WASM_PLUGIN, "probe", "NoRollback").await;
    assert_mentions(event.text("/message"), &["Secret keys does not exist"]);
}
