//! What `/metrics` counts, and what `deploy/monitoring` makes of it.

use std::fs;

use capwasm_testbed::tools;

use super::*;

const READY: &str = "capwasm_plugin_ready";
const REVISION: &str = "capwasm_plugin_revision_info";

fn short(digest: &str) -> &str {
    &digest["sha256:".len()..][..12]
}

#[tokio::test]
async fn passes_calls_and_faults_are_counted_for_their_plugin() {
    let (w, diagnostics) = observed(&[]).await;
    w.configure(json!({"limits": {"hostCalls": 50}})).await;
    let fetch = |path| json!({"http": {"url": w.web.url(path)}});
    let steps = json!([
        fetch("/"),
        fetch("/"),
        fetch("/busy"),
        fetch("/drop"),
        get(NODE, "any")
    ]);
    w.ask(steps).await;
    let metrics = diagnostics.metrics().await;
    for (name, code, wanted) in [
        ("http_requests", "2xx", 2.0),
        ("http_requests", "5xx", 1.0),
        ("http_requests", "error", 1.0),
        ("refusals", "not-granted", 1.0),
        ("refusals", "protected", 0.0),
    ] {
        let labels = [
            ("plugin", "probe"),
            ("revision", short(&w.digest)),
            ("code", code),
        ];
        let count = metrics.sum(&format!("capwasm_plugin_{name}_total"), &labels);
        assert_eq!(count, Some(wanted), "{name} {code}");
    }
    assert_eq!(metrics.sum("capwasm_plugin_traps_total", &[]), Some(0.0));

    w.add_probe("traps", json!([{"panic": "on purpose"}])).await;
    w.add_probe("calls", json!([{"repeat": [51, get(WIDGET, "w")]}]))
        .await;
    let plugin = ("plugin", "probe");
    let controller = ("controller", "probe");
    let rising: &[(&str, &[_])] = &[
        (
            "capwasm_plugin_passes_total",
            &[plugin, ("outcome", "done")],
        ),
        (
            "capwasm_plugin_passes_total",
            &[plugin, ("outcome", "failure")],
        ),
        ("capwasm_plugin_traps_total", &[plugin]),
        ("capwasm_plugin_limits_exceeded_total", &[plugin]),
        ("capwasm_plugin_cpu_seconds_total", &[plugin]),
        ("capwasm_plugin_peak_memory_bytes", &[plugin]),
        ("capwasm_tasks", &[("runtime", "main")]),
        (
            "controller_runtime_reconcile_total",
            &[controller, ("result", "success")],
        ),
        (
            "controller_runtime_reconcile_total",
            &[controller, ("result", "error")],
        ),
        ("controller_runtime_reconcile_errors_total", &[controller]),
        (
            "controller_runtime_reconcile_time_seconds_sum",
            &[controller],
        ),
        ("workqueue_adds_total", &[("name", "probe")]),
        ("workqueue_retries_total", &[("name", "probe")]),
        (
            "workqueue_queue_duration_seconds_count",
            &[("name", "probe")],
        ),
        (
            "rest_client_requests_total",
            &[("code", "200"), ("method", "PATCH")],
        ),
        ("process_cpu_seconds_total", &[]),
        ("process_resident_memory_bytes", &[]),
        ("process_open_fds", &[]),
    ];
    let have_risen = |metrics: &Metrics| {
        rising
            .iter()
            .all(|(name, labels)| metrics.sum(name, labels) > Some(0.0))
    };
    diagnostics
        .wait_metrics("every count to rise", have_risen)
        .await;
}

#[tokio::test]
async fn series_come_and_go_with_their_revision_and_their_plugin() {
    let (w, diagnostics) = observed(&[]).await;
    w.ask(json!([])).await;
    let runs = |metrics: &Metrics, track, digest| {
        metrics.sum(REVISION, &[("track", track), ("revision", short(digest))]) == Some(1.0)
    };
    let next = widget_probe().revision("next").await.unwrap();
    let canary = next
        .clone()
        .pack_option("--canary=env=staging")
        .pack()
        .await
        .unwrap();
    w.bed.apply_yaml(&canary).await;
    let status = w
        .bed
        .wait_plugin("probe", |plugin| plugin.holds("Canary"))
        .await;
    let digest = status.text("/status/canary/digest");
    let metrics = diagnostics.metrics().await;
    assert!(
        runs(&metrics, "stable", &w.digest) && runs(&metrics, "canary", digest),
        "{metrics:#?}"
    );
    assert_eq!(metrics.sum(READY, &[("reason", "Running")]), Some(2.0));

    w.add_plugin(&next).await;
    let is_swapped =
        |metrics: &Metrics| runs(metrics, "stable", digest) && !metrics.mentions(short(&w.digest));
    diagnostics
        .wait_metrics("the old revision to go", is_swapped)
        .await;

    w.bed.write_site("probe", "limits: [").await;
    let status = w
        .bed
        .wait_plugin("probe", |plugin| !plugin.holds("Ready"))
        .await;
    let metrics = diagnostics.metrics().await;
    let labels = [("track", "stable"), ("reason", status.reason("Ready"))];
    assert_eq!(metrics.sum(READY, &labels), Some(0.0));
    assert_eq!(metrics.sum(READY, &labels[..1]), Some(0.0));

    w.system().delete(CONFIG_MAP, "probe").await;
    diagnostics
        .wait_metrics("the plugin to go", |metrics| !metrics.mentions("probe"))
        .await;
}

fn queries(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(fields) => {
            let own = fields.get("expr").or(fields.get("definition"));
            let below = fields.values().flat_map(queries);
            own.and_then(Value::as_str)
                .into_iter()
                .chain(below)
                .collect()
        }
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn the_dashboard_and_the_alerts_use_only_metrics_that_a_host_exports() {
    let (w, diagnostics) = observed(&["--leader-elect"]).await;
    w.ask(json!([])).await;
    let metrics = diagnostics.metrics().await;
    for file in ["dashboard.json", "alerts.yaml"] {
        let text = fs::read_to_string(tools::source("deploy/monitoring").join(file)).unwrap();
        let document: Value = serde_saphyr::from_str(&text).unwrap();
        let words = queries(&document)
            .into_iter()
            .flat_map(|query| query.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_'));
        // Of the words with an underscore, the others are functions and Grafana's variables.
        let names = words
            .filter(|word| word.contains('_') && !word.ends_with('(') && !word.starts_with("__"));
        let names =
            Vec::from_iter(names.map(|word| word.trim_end_matches(|c: char| !c.is_alphanumeric())));
        assert!(names.len() > 5, "{file}: {names:?}");
        for name in names {
            assert!(metrics.sum(name, &[]).is_some(), "{file} uses {name}");
        }
    }
}
