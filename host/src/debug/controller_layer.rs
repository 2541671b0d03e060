//! The layer that a host puts around every controller: it keeps the history for `explain`, and
//! records the passes that ask for it.

use std::sync::Arc;

use jiff::Timestamp;

use super::call_log::{CallLog, LoggedCall};
use super::explain::history::{Histories, History};
use super::record::recorder::Recorder;
use super::record::store;
use crate::kube::{Key, Subscriptions};
use crate::reconcile::layer::{ControllerLayer, LayerFactory};
use crate::reconcile::{HostState, Invocation, Next, Pass, PluginRunner, Revision};
use crate::sandbox::RunResult;

/// Returns a factory that adds the history of each controller to `histories`.
pub fn factory(histories: Arc<Histories>) -> LayerFactory {
    Box::new(move |controller| {
        let history = Arc::new(History::new(Arc::clone(controller)));
        histories.add(&history);
        Box::new(history)
    })
}

#[async_trait::async_trait]
impl ControllerLayer for Arc<History> {
    async fn run_pass(&self, pass: Pass<'_>) -> Next {
        let shared = pass.shared;
        let key = pass.request.key;
        let resource = &pass.config.binding.resource;
        let began = Timestamp::now();
        let mut runner = Runner::default();
        let summary = pass.run(&mut runner).await;
        let next = summary.next;
        if next.gone {
            self.forget(key);
            return next;
        }
        self.add(key, began, summary, runner.calls);
        if let Some(recording) = runner.recorder.into_requested()
            && let Some(secret) = store::save_or_warn(shared, resource, key, recording).await
        {
            self.note_recording(key, &secret);
        }
        next
    }

    fn subscribed(&self, key: &Key, subscriptions: &Subscriptions) {
        self.note_reads(key, subscriptions);
    }
}

#[derive(Default)]
struct Runner {
    calls: Vec<LoggedCall>,
    recorder: Recorder,
}

#[async_trait::async_trait]
impl PluginRunner for Runner {
    async fn run(&mut self, invocation: Invocation<'_>, host: HostState) -> RunResult<HostState> {
        let ended = self.recorder.run(invocation, CallLog::new(host)).await;
        ended.map_host(|log| {
            self.calls = log.calls;
            log.inner
        })
    }

    async fn would_also_fault(&mut self, earlier: &Revision) -> bool {
        self.recorder.would_also_fault(earlier).await
    }
}
