//! `/healthz` and `/readyz`.

use capwasm_testbed::process::Signal;
use tokio::net::TcpStream;

use super::*;

const LEADS: &str = "leader_election_master_status";

#[tokio::test]
async fn a_host_is_ready_from_loading_its_plugins_until_it_is_told_to_stop() {
    let bed = lease(Shape::V1Beta2).await;
    bed.install(&widget_probe()).await;
    let proxy = bed.proxy();
    let web = Web::start().await;
    let held = proxy.inject(Calls::to(CONFIG_MAP), Effect::HoldRequest);
    let mut host = bed.host().via(&proxy).arg(HEALTH).start().await;
    let health = host.endpoint("health").await;
    held.wait_hits(1).await;
    assert_eq!(health.get("/healthz", None).await.0, 200);
    assert_eq!(health.get("/readyz", None).await.0, 503);
    assert_eq!(health.get("/metrics", None).await.0, 404);
    assert!(!host.log().contains("serving diagnostics"));
    drop(held);
    health.wait_status("/readyz", None, 200).await;

    let mut idle = Vec::new();
    for _ in 0..150 {
        let address = health.url.trim_start_matches("http://");
        idle.push(TcpStream::connect(address).await.unwrap());
    }
    assert_eq!(health.get("/healthz", None).await.0, 200);

    let spec = json!({"spec": {"steps": [{"http": {"url": web.url("/hold/")}}]}});
    bed.api.create(PROBE, "slow", spec).await;
    web.wait_visits("/hold/", 1).await;
    host.signal(Signal::TERM);
    assert_eq!(health.wait_status("/readyz", None, 503).await, "stopping");
    assert_eq!(health.get("/healthz", None).await.0, 200);
    web.release();
    assert!(host.stop().await.success());
}

#[tokio::test]
async fn a_standby_is_ready_and_says_that_it_does_not_lead() {
    let (mut w, first) = observed(&["--leader-elect"]).await;
    let flags = [
        HEALTH,
        DIAGNOSTICS,
        INSECURE,
        "--leader-elect",
        "--leader-elect-retry-period=200ms",
    ];
    let standby = flags
        .iter()
        .fold(w.bed.host(), HostCommand::arg)
        .start()
        .await;
    let health = standby.endpoint("health").await;
    health.wait_status("/readyz", None, 200).await;
    let second = standby.endpoint("diagnostics").await;
    let lease = [("name", "capwasm")];
    assert_eq!(first.metrics().await.sum(LEADS, &lease), Some(1.0));
    let metrics = second.metrics().await;
    assert_eq!(metrics.sum(LEADS, &lease), Some(0.0));
    assert!(!metrics.mentions("plugin="), "{metrics:#?}");

    w.host.stop().await;
    let leads = |metrics: &Metrics| metrics.sum(LEADS, &lease) == Some(1.0);
    second.wait_metrics("the standby to lead", leads).await;
    assert_eq!(health.get("/readyz", None).await.0, 200);
}

#[tokio::test]
async fn a_standby_that_cannot_load_what_the_leader_runs_is_unready_and_gives_way() {
    let (mut w, _) = observed(&["--leader-elect"]).await;
    w.system().create(SECRET, "keys", secret("first")).await;
    let token = json!({"secretRef": {"name": "keys", "key": "value"}});
    w.configure(json!({"settings": {"token": token}})).await;
    let is_recorded = |it: &Object| it["data"].to_string().contains("secretRef");
    eventually("the last good revision", async || {
        let records = w.system().list(CONFIG_MAP).await;
        let mut others = records.iter().filter(|it| it.name() != "probe-site");
        others
            .any(is_recorded)
            .then_some(())
            .ok_or("none yet".into())
    })
    .await;
    // A plugin that the leader cannot run either does not count.
    w.bed
        .write_site("tiny", "settings: {a: {secretRef: {name: absent, key: b}}}")
        .await;
    w.bed.install(&tiny("1")).await;
    w.wait_unready("tiny", "MissingSecret", &[]).await;

    let standby = || w.bed.host().arg(HEALTH).arg("--leader-elect");
    let able = standby().start().await;
    able.endpoint("health")
        .await
        .wait_status("/readyz", None, 200)
        .await;
    let proxy = w.bed.proxy();
    let refusal = proxy.inject(Calls::to(SECRET).verb("get"), Effect::Fail(403));
    let eager = [
        "--leader-elect-retry-period=50ms",
        "--leader-elect-lease-duration=10m",
    ];
    let standby = eager
        .iter()
        .fold(standby().via(&proxy), HostCommand::arg)
        .start()
        .await;
    let health = standby.endpoint("health").await;
    eventually("the standby to load", async || {
        let (status, text) = health.get("/readyz", None).await;
        assert_eq!(status, 503);
        text.contains("that the leader runs")
            .then_some(())
            .ok_or(text)
    })
    .await;
    assert!(standby.log().contains("which the leader runs"));

    w.host.stop().await;
    eventually("the other standby to lead", async || {
        let log = able.log();
        log.contains(": leading").then_some(()).ok_or(log)
    })
    .await;
    drop(refusal);
    w.system().patch(SECRET, "keys", secret("second")).await;
    health.wait_status("/readyz", None, 200).await;
}

#[tokio::test]
async fn a_leader_does_not_count_as_one_while_it_cannot_renew() {
    let (w, diagnostics) = observed(&[
        "--leader-elect",
        "--leader-elect-renew-deadline=2s",
        "--leader-elect-retry-period=100ms",
    ])
    .await;
    let shows = |value| move |metrics: &Metrics| metrics.sum(LEADS, &[]) == Some(value);
    let outage = w.proxy.inject(Calls::to(LEASE), Effect::Fail(503));
    diagnostics.wait_metrics("no leader", shows(0.0)).await;
    drop(outage);
    diagnostics.wait_metrics("a leader", shows(1.0)).await;
}
