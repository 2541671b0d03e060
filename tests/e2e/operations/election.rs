//! Only one host leads at a time, however the last leader ends.

use capwasm_testbed::{process::Signal, tools};

use super::{version, wait_logged};
use crate::host::world::*;

const SHORT_LEASE: [&str; 4] = [
    "--leader-elect",
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=200ms",
];

async fn leading(flags: &[&str]) -> World {
    World::on(lease_real().await, widget_probe(), flags).await
}

async fn standby(w: &World, flags: &[&str]) -> Host {
    let host = flags
        .iter()
        .fold(w.bed.host(), HostCommand::arg)
        .start()
        .await;
    wait_logged(&host, "standing by").await;
    host
}

/// Adds a Probe whose pass is held at the web server, and then makes a second request and a write.
async fn add_stalled_probe(w: &World) {
    let late = call("create", WIDGET, "late", json!({"body": {}}));
    let steps =
        json!([w.web.post_results("/hold/first"), {"http": {"url": w.web.url("/second")}}, late]);
    w.add_probe("p", steps).await;
    w.web.wait_visits("/hold/", 1).await;
}

#[tokio::test]
async fn a_standby_compiles_writes_nothing_and_takes_over_from_a_killed_leader() {
    let mut w = leading(&SHORT_LEASE).await;
    let cache = process::scratch("cache");
    let proxy = w.bed.proxy();
    let writes = ["create", "patch", "delete"]
        .map(|verb| proxy.inject(Calls::all().verb(verb), Effect::Delay(Default::default())));
    let command = w
        .bed
        .host()
        .via(&proxy)
        .arg("--cache-dir")
        .arg(cache.path());
    let standby = SHORT_LEASE
        .iter()
        .fold(command, HostCommand::arg)
        .start()
        .await;
    w.add_plugin(&version("2").await).await;
    eventually("the standby to compile both revisions", async || {
        (tools::count_compiled(cache.path()) == 2)
            .then_some(())
            .ok_or(standby.log())
    })
    .await;
    w.ask(json!([])).await;
    assert_eq!(writes.each_ref().map(|write| write.hits()), [0; 3]);
    assert!(standby.passes().is_empty());

    w.host.kill();
    assert_eq!(w.ask(json!(["settings"])).await[0]["ok"]["version"], "2");
    let lease = w.system().get(LEASE, "capwasm").await;
    assert_eq!(lease["spec"]["leaseTransitions"], 1);
}

#[tokio::test]
async fn a_leader_that_is_frozen_past_its_lease_does_nothing_more_and_exits() {
    let mut w = leading(&SHORT_LEASE).await;
    let _standby = standby(&w, &SHORT_LEASE).await;
    add_stalled_probe(&w).await;
    w.host.signal(Signal::STOP);
    w.web.wait_visits("/hold/", 2).await;
    w.web.release();
    w.wait_report("p", Value::is_array).await;
    w.delete(WIDGET, "late").await;
    w.set_steps(PROBE, "p", json!([])).await;
    w.wait_report("p", |report| *report == json!([])).await;
    w.delete(WIDGET, "late").await;
    let sent = w.web.visits("/second").len();

    // It wakes in the middle of its pass, and cannot yet learn that the Lease has gone.
    let held = w.proxy.inject(Calls::to(LEASE), Effect::HoldRequest);
    w.host.signal(Signal::CONT);
    w.wait_passes(PROBE, "p", 1).await;
    assert_eq!(w.web.visits("/second").len(), sent);
    assert_eq!(w.find(WIDGET, "late").await, None);
    assert_eq!(report(&w.get(PROBE, "p").await), json!([]));

    drop(held);
    wait_logged(&w.host, "no longer leads").await;
    assert_eq!(w.host.stop().await.code(), Some(1));
}

#[tokio::test]
async fn a_leader_that_cannot_renew_pauses_and_goes_on_if_nobody_took_over() {
    let mut w = leading(&SHORT_LEASE).await;
    add_stalled_probe(&w).await;
    let outage = w.proxy.inject(Calls::to(LEASE), Effect::LoseReply);
    wait_logged(&w.host, "is_acting=false").await;
    w.web.release();
    w.wait_passes(PROBE, "p", 1).await;
    assert!(w.web.visits("/second").is_empty());
    assert_eq!(w.find(WIDGET, "late").await, None);

    drop(outage);
    w.wait(WIDGET, "late", |_| true).await;
    assert!(w.host.is_running());
}

#[tokio::test]
async fn a_leader_that_is_told_to_stop_finishes_its_passes_and_hands_over_at_once() {
    // No test would wait for this Lease to run out.
    let flags = [
        "--leader-elect=true",
        "--leader-elect-lease-duration=1h",
        "--leader-elect-retry-period=200ms",
    ];
    let mut w = leading(&flags).await;
    let standby = standby(&w, &flags).await;
    add_stalled_probe(&w).await;
    w.host.signal(Signal::TERM);
    wait_logged(&w.host, "stopping").await;
    assert!(!standby.log().contains("leading"));
    w.web.release();
    assert!(w.host.stop().await.success());
    assert_eq!(w.passes(PROBE, "p"), 1);
    assert!(report(&w.get(PROBE, "p").await).is_array());
    w.ask(json!([])).await;
}

#[tokio::test]
async fn a_claim_that_is_under_way_when_a_host_stops_does_not_keep_the_lease() {
    // The leader makes no renewal of its own within the test.
    let flags = [
        "--leader-elect",
        "--leader-elect-lease-duration=3h",
        "--leader-elect-renew-deadline=2h",
        "--leader-elect-retry-period=1h",
    ];
    let mut w = leading(&flags).await;
    let hold_write = || {
        let write = Calls::to(LEASE).verb("patch").times(1);
        w.proxy.inject(write, Effect::HoldRequest)
    };
    let release = hold_write();
    w.host.signal(Signal::TERM);
    release.wait_hits(1).await;
    let renewal = json!({"spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}});
    w.system().patch(LEASE, "capwasm", renewal).await;
    drop(release);
    assert!(w.host.stop().await.success());
    let released = w.system().get(LEASE, "capwasm").await;
    assert_eq!(released["spec"]["holderIdentity"], "");

    // A claim of the free Lease could arrive after the exit, unless its version is outdated.
    let claim = hold_write();
    w.host.restart();
    claim.wait_hits(1).await;
    assert!(w.host.stop().await.success());
    let left = w.system().get(LEASE, "capwasm").await;
    assert_eq!(left["spec"]["holderIdentity"], "");
    assert_ne!(left.resource_version(), released.resource_version());
}

#[tokio::test]
async fn timings_that_cannot_be_safe_are_refused() {
    for (flag, word) in [
        ("--leader-elect-renew-deadline=15s", "lease-duration"),
        ("--leader-elect-retry-period=10s", "retry-period"),
    ] {
        let mut run = tools::capwasm().unwrap();
        run.args(["run", "--leader-elect", flag]);
        run.args(["--health-addr=0", "--diagnostics-address=0"]);
        let refusal = process::output(run, "").await.unwrap_err().to_string();
        assert_mentions(
            refusal.split_once('\n').unwrap().1,
            &["must be shorter", word],
        );
    }
}
