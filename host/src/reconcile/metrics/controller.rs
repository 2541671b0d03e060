//! The metrics of a controller and its queue, under the names that controller-runtime gives them.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

use crate::util::Scrape;
use crate::util::metrics::{Source, register};

const DURATION_BUCKETS: [f64; 15] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReconcileResult {
    Success,
    RequeueAfter,
    Error,
}

/// Metrics that are made with `default` are counted but not exported.
pub struct ControllerMetrics {
    name: String,
    pub concurrency: Gauge,
    pub depth: Gauge,
    pub adds: Counter,
    pub retries: Counter,
    active: Gauge,
    results: [Counter; 3],
    waiting: Histogram,
    working: Histogram,
}

impl Default for ControllerMetrics {
    fn default() -> Self {
        Self {
            name: String::new(),
            concurrency: Gauge::default(),
            depth: Gauge::default(),
            adds: Counter::default(),
            retries: Counter::default(),
            active: Gauge::default(),
            results: Default::default(),
            waiting: Histogram::new(DURATION_BUCKETS),
            working: Histogram::new(DURATION_BUCKETS),
        }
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
        self.waiting.observe(waited.as_secs_f64());
    }

    pub fn ended(&self, result: ReconcileResult, took: Duration) {
        self.active.dec();
        self.results[result as usize].inc();
        self.working.observe(took.as_secs_f64());
    }
}

impl Source for ControllerMetrics {
    fn report(&self, scrape: &mut Scrape) {
        let name = "controller_runtime_reconcile";
        let help = "Passes that have ended.";
        let labels = ["success", "requeue_after", "error"];
        for (result, count) in labels.into_iter().zip(self.results.clone()) {
            scrape.add(name, help, &[("result", result)], count);
        }
        let name = "controller_runtime_reconcile_errors";
        let errors = self.results[ReconcileResult::Error as usize].clone();
        scrape.add(name, "Passes that failed.", &[], errors);
        let name = "controller_runtime_reconcile_time_seconds";
        scrape.add(name, "How long passes took.", &[], self.working.clone());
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
        scrape.add(name, help, queue, self.waiting.clone());
    }
}
