//! The metrics of controllers, under the names that controller-runtime gives them, and of revisions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;

use super::queue::Next;
use crate::capi::Outcome;
use crate::kube::Code;
use crate::sandbox::{Fault, RunResult};
use crate::util::Scrape;
use crate::util::metrics::{Source, register};

const DURATION_BUCKETS: [f64; 15] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];
const RESULTS: [&str; 3] = ["success", "requeue_after", "error"];
const OUTCOMES: [&str; 3] = ["done", "wait", "failure"];
const REFUSALS: [Code; 3] = [Code::NotGranted, Code::Protected, Code::MissingRbac];
/// The classes of HTTP results, indexed by the first digit of the status.
const CLASSES: [&str; 6] = ["error", "1xx", "2xx", "3xx", "4xx", "5xx"];

/// Metrics that are made with `default` are counted but not exported.
#[derive(Default)]
pub struct ControllerMetrics {
    name: String,
    pub concurrency: Gauge,
    pub depth: Gauge,
    pub adds: Counter,
    pub retries: Counter,
    active: Gauge,
    results: [Counter; RESULTS.len()],
    waiting: Durations,
    working: Durations,
}

struct Durations(Histogram);

impl Default for Durations {
    fn default() -> Self {
        Self(Histogram::new(DURATION_BUCKETS))
    }
}

impl ControllerMetrics {
    /// As in controller-runtime, `name` is the kind in lower case.
    pub fn of(plugin: &str, name: &str) -> Arc<Self> {
        register(&[("controller", name), ("plugin", plugin)], || Self {
            name: name.into(),
            ..Self::default()
        })
    }

    pub fn began(&self, waited: Duration) {
        self.active.inc();
        self.waiting.0.observe(waited.as_secs_f64());
    }

    pub fn ended(&self, next: Next, took: Duration) {
        self.active.dec();
        let [successes, requeues, errors] = &self.results;
        match next.after {
            _ if next.failed => errors.inc(),
            Some(_) => requeues.inc(),
            None => successes.inc(),
        };
        self.working.0.observe(took.as_secs_f64());
    }
}

impl Source for ControllerMetrics {
    fn report(&self, scrape: &mut Scrape) {
        let name = "controller_runtime_reconcile";
        let help = "Passes that have ended.";
        for (result, count) in RESULTS.into_iter().zip(self.results.clone()) {
            scrape.add(name, help, &[("result", result)], count);
        }
        let name = "controller_runtime_reconcile_errors";
        let [.., errors] = self.results.clone();
        scrape.add(name, "Passes that failed.", &[], errors);
        let name = "controller_runtime_reconcile_time_seconds";
        scrape.add(name, "How long passes took.", &[], self.working.0.clone());
        let name = "controller_runtime_active_workers";
        scrape.add(name, "Passes that are running.", &[], self.active.clone());
        let name = "controller_runtime_max_concurrent_reconciles";
        let help = "Passes allowed at once.";
        scrape.add(name, help, &[], self.concurrency.clone());

        let queue = &[("name", self.name.as_str())];
        let help = "Objects that wait for a pass.";
        scrape.add("workqueue_depth", help, queue, self.depth.clone());
        let help = "Objects that became due for a pass.";
        scrape.add("workqueue_adds", help, queue, self.adds.clone());
        let help = "Passes that asked for another after a delay.";
        scrape.add("workqueue_retries", help, queue, self.retries.clone());
        let name = "workqueue_queue_duration_seconds";
        let help = "How long objects waited.";
        scrape.add(name, help, queue, self.waiting.0.clone());
    }
}

/// Every series starts at zero, so that the first trap shows as an increase.
#[derive(Default)]
pub struct RevisionMetrics {
    traps: Counter,
    limits_exceeded: Counter,
    passes: [Counter; OUTCOMES.len()],
    refusals: [Counter; REFUSALS.len()],
    http_calls: [Counter; CLASSES.len()],
    cpu_seconds: Counter<f64>,
    peak_memory: AtomicUsize,
}

impl RevisionMetrics {
    pub fn of(plugin: &str, revision: &str) -> Arc<Self> {
        register(&[("plugin", plugin), ("revision", revision)], Self::default)
    }

    /// Counts a pass in which the plugin has run.
    pub fn passed<H>(&self, ended: &RunResult<H>) {
        let index = match ended.result {
            Ok(Outcome::Done) => 0,
            Ok(Outcome::Wait { .. }) => 1,
            Ok(Outcome::Failure { .. }) | Err(_) => 2,
        };
        self.passes[index].inc();
        match ended.result {
            Err(Fault::Trap(_)) => _ = self.traps.inc(),
            Err(Fault::Limit(_) | Fault::Timeout(_)) => _ = self.limits_exceeded.inc(),
            _ => {}
        }
        self.cpu_seconds.inc_by(ended.cpu_time.as_secs_f64());
        self.peak_memory.fetch_max(ended.peak_memory.0, Relaxed);
    }

    /// Counts a host call's error if it is a refusal.
    pub fn call_failed(&self, code: Code) {
        if let Some(index) = REFUSALS.iter().position(|&refusal| refusal == code) {
            self.refusals[index].inc();
        }
    }

    pub fn http_call(&self, status: Option<u16>) {
        let class = status.and_then(|status| self.http_calls.get(usize::from(status / 100)));
        class.unwrap_or(&self.http_calls[0]).inc();
    }
}

impl Source for RevisionMetrics {
    fn report(&self, scrape: &mut Scrape) {
        let name = "capwasm_plugin_passes";
        let help = "Passes in which the plugin ran.";
        for (outcome, count) in OUTCOMES.into_iter().zip(&self.passes) {
            scrape.add(name, help, &[("outcome", outcome)], count.clone());
        }
        let name = "capwasm_plugin_refusals";
        let help = "Host calls that were refused.";
        for (code, count) in REFUSALS.into_iter().zip(&self.refusals) {
            scrape.add(name, help, &[("code", code.as_str())], count.clone());
        }
        let name = "capwasm_plugin_http_requests";
        let help = "The plugin's HTTP calls.";
        for (class, count) in CLASSES.into_iter().zip(&self.http_calls) {
            scrape.add(name, help, &[("code", class)], count.clone());
        }
        let name = "capwasm_plugin_traps";
        scrape.add(name, "Passes that trapped.", &[], self.traps.clone());
        let name = "capwasm_plugin_limits_exceeded";
        let help = "Passes that a limit stopped.";
        scrape.add(name, help, &[], self.limits_exceeded.clone());
        let name = "capwasm_plugin_cpu_seconds";
        let help = "Processor time of the guest.";
        scrape.add(name, help, &[], self.cpu_seconds.clone());
        let help = "The most that a pass used.";
        let peak = ConstGauge::new(self.peak_memory.load(Relaxed));
        scrape.add("capwasm_plugin_peak_memory_bytes", help, &[], peak);
    }
}
