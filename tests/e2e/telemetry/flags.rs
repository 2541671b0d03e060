//! The rate limit, concurrency, the log's format, and flags that make no sense.

use std::time::{Duration, Instant};

use super::*;

#[tokio::test]
async fn a_kinds_concurrency_flag_bounds_its_passes_and_the_queue_shows_the_rest() {
    let flags = ["--probe-concurrency", "2"];
    let (w, diagnostics) = observed(&flags).await;
    for name in ["a", "b", "c", "d", "e"] {
        let steps = json!([{"http": {"url": w.web.url(&format!("/hold/{name}"))}}]);
        w.add_probe(name, steps).await;
    }
    w.web.wait_visits("/hold/", 2).await;
    let depth = |metrics: &Metrics| metrics.sum("workqueue_depth", &[("name", "probe")]);
    let metrics = diagnostics
        .wait_metrics("a queue", |metrics| depth(metrics) == Some(3.0))
        .await;
    for name in ["active_workers", "max_concurrent_reconciles"] {
        assert_eq!(
            metrics.sum(&format!("controller_runtime_{name}"), &[]),
            Some(2.0)
        );
    }
    assert_eq!(w.web.visits("/hold/").len(), 2);
    w.web.release();
    diagnostics
        .wait_metrics("no queue", |metrics| depth(metrics) == Some(0.0))
        .await;
}

#[tokio::test]
async fn a_concurrency_flag_that_matches_no_controller_gets_a_warning() {
    let (w, _) = observed(&["--probe-concurrency=2", "--porbe-concurrency=2"]).await;
    let warning = eventually("a warning", async || {
        let log = w.host.log();
        let line = log
            .lines()
            .find(|line| line.contains("--porbe-concurrency"));
        line.map(str::to_owned).ok_or(log)
    })
    .await;
    assert_mentions(&warning, &["WARN", "matches no controller", "for probe"]);
    w.ask(json!([])).await;
    assert!(!w.host.log().contains("--probe-concurrency"));
}

#[tokio::test]
async fn requests_keep_to_the_rate_limit() {
    let (w, _) = observed(&["--kube-api-qps=20", "--kube-api-burst=2"]).await;
    let steps = (0..30).map(|index| call("delete", WIDGET, &format!("w{index}"), json!({})));
    let began = Instant::now();
    w.ask(steps.collect()).await;
    assert!(
        began.elapsed() >= Duration::from_millis(28 * 50),
        "{:?}",
        began.elapsed()
    );
}

#[tokio::test]
async fn a_write_that_waited_for_the_rate_limit_is_fenced_after_its_wait() {
    let (w, _) = observed(&[
        "--kube-api-qps=0.5",
        "--kube-api-burst=60",
        "--leader-elect",
        "--leader-elect-lease-duration=2s",
        "--leader-elect-renew-deadline=1s",
        "--leader-elect-retry-period=100ms",
    ])
    .await;
    let deletes = w
        .proxy
        .inject(Calls::to(WIDGET).verb("delete"), Effect::Fail(404));
    let delete = call("delete", WIDGET, "w", json!({}));
    w.add_probe("p", json!([{"repeat": [100, {"must": delete}]}]))
        .await;
    // The burst is spent once two deletes are far apart, which leaves the next one waiting.
    let mut sent = 0;
    loop {
        let began = Instant::now();
        deletes.wait_hits(sent + 1).await;
        let is_spent = sent > 0 && began.elapsed() > Duration::from_millis(1500);
        sent = deletes.hits();
        if is_spent {
            break;
        }
    }
    let _outage = w.proxy.inject(Calls::to(LEASE), Effect::Fail(503));
    w.wait_passes(PROBE, "p", 1).await;
    assert_eq!(deletes.hits(), sent);
    assert_mentions(&w.host.log(), &["Lease has not been renewed in time"]);
}

#[tokio::test]
async fn every_line_of_a_json_log_is_json_and_those_of_a_pass_name_plugin_and_object() {
    let (w, _) = observed(&["--logging-format=json"]).await;
    let refusal = w.proxy.inject(Calls::to(EVENT), Effect::Fail(403));
    let steps = json!([{"log": "a \"quoted\" word"}, {"event": ["A", "a"]}, {"event": ["B", "b"]}]);
    w.ask(steps).await;
    // Events go one by one, so the first has been given up.
    refusal.wait_hits(2).await;
    let log = w.host.log();
    let (whole, _) = log.rsplit_once('\n').unwrap();
    let lines = whole
        .lines()
        .map(|line| serde_json::from_str(line).expect(line));
    let lines: Vec<Value> = lines.collect();
    for message in ["a \"quoted\" word", "an event was lost"] {
        let said = lines.iter().find(|line| line["message"] == message);
        let span = &said.expect(&log)["span"];
        assert_eq!(span["plugin"], "probe");
        assert_mentions(span["object"].as_str().unwrap(), &[w.namespace(), "/ask-"]);
    }
}

#[tokio::test]
async fn a_flag_that_cannot_be_used_stops_the_host_and_is_named() {
    let bed = lease(Shape::V1Beta2).await;
    let web = Web::start().await;
    let taken = format!("--health-addr=127.0.0.1:{}", web.port);
    for (flag, words) in [
        ("--diagnostics-address=8443", "HOST:PORT"),
        ("--kube-api-qps=0", "negative one for no limit"),
        ("--kube-api-burst=0", "zero"),
        ("--probe-concurrency=0", "not in 1.."),
        ("--insecure-diagnostics=perhaps", "boolean"),
        ("--logging-format=xml", "text, json"),
        (&taken, "cannot listen on 127.0.0.1"),
    ] {
        let mut host = bed.host().arg(flag).start().await;
        eventually("the host to stop", async || {
            if host.is_running() {
                Err(host.log())
            } else {
                Ok(())
            }
        })
        .await;
        assert_mentions(&host.log(), &[flag.split('=').next().unwrap(), words]);
    }
}
