//! Gives each object of a plugin's kinds one pass, in which no write is sent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::layer::DryRunner;
use super::report::{ObjectReport, Report};
use super::request_pattern::RequestPattern;
use crate::debug::Finding;
use crate::kube::cache::Read;
use crate::kube::{CallResult, Key, Projection, Selection, Tracker, Trigger};
use crate::reconcile::{
    ControllerConfig, ObjectState, Pass, PassOptions, ReconcileRequest, Shared,
};

/// The waits before a pass is repeated because a call was not sent. A host is told when a workload
/// cluster has connected, but a dry run can only wait.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

const OPTIONS: PassOptions = PassOptions {
    // There is no later pass in which to report a gate.
    delays_gate_reports: false,
    // These writes are the host's own, and would hide the plugin's.
    tracks_secret_use: false,
    // The plugin may not be installed yet.
    requires_plugin_role: false,
    ..PassOptions::ALL
};

pub struct DryRun<'a> {
    pub shared: &'a Shared,
    /// The only HTTP requests that are sent.
    pub allowed: Arc<[RequestPattern]>,
    /// This narrows the subjects, and not what their passes can read.
    pub namespace: Option<&'a str>,
}

impl DryRun<'_> {
    /// `configs` has one entry for each controller of `plugin`.
    pub async fn run(&self, plugin: String, configs: &[ControllerConfig]) -> Result<Report> {
        let mut report = Report {
            plugin,
            ..Report::default()
        };
        for config in configs {
            let keys = self.subjects(config).await;
            let keys = keys.with_context(|| format!("cannot list {}", config.binding.spec.kind))?;
            report.revision = config.revision.digest.short().into();
            report.total += keys.len();
            let mut objects = self.run_all(config, &keys).await;
            objects.retain(|object| object.finding() != Finding::Nothing);
            report.objects.extend(objects);
        }
        Ok(report)
    }

    async fn subjects(&self, config: &ControllerConfig) -> CallResult<Vec<Key>> {
        let cache = &self.shared.clusters.management;
        let resource = &config.binding.resource;
        let namespace = self.namespace.filter(|_| resource.namespaced);
        let fields = Projection::metadata(&["uid"]);
        let all = Read::of(Selection::all(namespace.map(Into::into), fields));
        let objects = Tracker::default().list(cache, resource, all).await?;
        let mut keys = Vec::from_iter(objects.iter().map(|object| object.key.clone()));
        keys.sort();
        Ok(keys)
    }

    /// The passes run one at a time, or one would wait for what another is about to put in the memo.
    async fn run_all(&self, config: &ControllerConfig, keys: &[Key]) -> Vec<ObjectReport> {
        let mut reports = Vec::new();
        for key in keys {
            reports.push(self.run_pass(config, key).await);
        }
        for delay in RETRY_DELAYS {
            if reports.iter().any(ObjectReport::has_unsent_call) {
                tokio::time::sleep(delay).await;
            }
            for (key, report) in keys.iter().zip(&mut reports) {
                if report.has_unsent_call() {
                    *report = self.run_pass(config, key).await;
                }
            }
        }
        reports
    }

    async fn run_pass(&self, config: &ControllerConfig, key: &Key) -> ObjectReport {
        let mut runner = DryRunner {
            allowed: Arc::clone(&self.allowed),
            ..DryRunner::default()
        };
        let mut tracker = Tracker::default();
        tracker.intercept(runner.planner.clone());
        let pass = Pass {
            shared: self.shared,
            config,
            request: ReconcileRequest {
                key,
                lane: 0,
                tracker: &mut tracker,
                state: &mut ObjectState::default(),
                trigger: &Trigger::none(),
            },
            options: OPTIONS,
        };
        let result = pass.run(&mut runner).await.result;
        ObjectReport::new(&config.binding.spec.kind, key, runner, result)
    }
}
