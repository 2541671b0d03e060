//! Runs the plugin in a dry run: holds back its HTTP requests, and stops it where the plan ends.

use std::sync::Arc;

use super::planned_writes::Planner;
use super::request_pattern::RequestPattern;
use crate::debug::call_log::{CallLayer, CallLog, LoggedCall};
use crate::kube::{CallResult, Code};
use crate::reconcile::{HostState, Invocation, PluginRunner};
use crate::sandbox::{Call, Fault, HostCalls, Reply, RunResult};
use crate::util::Redactor;
use crate::util::json_diff::Change;

/// Runs the plugin for one pass, and keeps what it did.
#[derive(Default)]
pub struct DryRunner {
    pub planner: Arc<Planner>,
    /// The only HTTP requests that are sent.
    pub allowed: Arc<[RequestPattern]>,
    pub calls: Vec<LoggedCall>,
    /// If the plugin was stopped, the changes to the subject that it had not saved yet.
    pub staged: Vec<Change>,
    /// What must not be printed.
    pub secrets: Redactor,
}

#[async_trait::async_trait]
impl PluginRunner for DryRunner {
    async fn run(&mut self, invocation: Invocation<'_>, host: HostState) -> RunResult<HostState> {
        let layer = DryRunLayer {
            host,
            planner: Arc::clone(&self.planner),
            allowed: Arc::clone(&self.allowed),
        };
        let ended = invocation.run(CallLog::new(layer)).await.map_host(|log| {
            self.calls = log.calls;
            log.inner.host
        });
        if let Err(Fault::Cancelled(_)) = ended.result {
            let staged = &ended.host.subject.staged;
            self.staged = Change::all(staged.base(), staged.wanted());
        }
        self.secrets = ended.host.redactor.clone();
        ended
    }
}

struct DryRunLayer {
    host: HostState,
    planner: Arc<Planner>,
    allowed: Arc<[RequestPattern]>,
}

#[async_trait::async_trait]
impl HostCalls for DryRunLayer {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        if let Call::Http(request) = &call
            && let line = request.line()
            && !self.allowed.iter().any(|pattern| pattern.matches(&line))
        {
            // A request that the host would refuse gets that refusal, and the pass goes on.
            self.host.environment.check_request(request.clone())?;
            let stop = "what follows depends on the reply";
            let mut plan = self.planner.0.lock();
            plan.unsent = Some(call.summary(&self.host.redactor));
            plan.stop = Some(stop.into());
            return Err(Code::Cancelled.because(stop));
        }
        let answer = self.host.call(call).await;
        // The host may have turned the planner's error into one that the plugin could handle.
        match &self.planner.0.lock().stop {
            Some(stop) => Err(Code::Cancelled.because(stop)),
            None => answer,
        }
    }
}

impl CallLayer for DryRunLayer {
    fn state(&self) -> &HostState {
        &self.host
    }
}
