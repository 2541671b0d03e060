//! Runs the plugin, and turns what it returned into the outcome of the pass.

use std::sync::Arc;

use super::ActivePass;
use super::summary::Step;
use crate::capi::credentials::{CREDENTIALS, parse_key_list};
use crate::capi::rules::operation::OperationState;
use crate::capi::{Cause, Context, Outcome, Phase, Subject};
use crate::reconcile::calls::shared::PassLocks;
use crate::reconcile::supervisor::RevisionEvent;
use crate::reconcile::{ControllerConfig, HostState, Next, PluginRunner, Priority};
use crate::sandbox::{Fault, HostCalls, RunResult};

/// One call of the plugin's `reconcile`, ready to be made.
pub struct Invocation<'a> {
    pub config: &'a ControllerConfig,
    /// If the plugin faults, the pass may ask [`PluginRunner::would_also_fault`].
    pub may_be_compared: bool,
    namespace: &'a Arc<str>,
}

impl Invocation<'_> {
    /// Runs the plugin with `host` answering its calls, and counts the result in the metrics.
    pub async fn run<H: HostCalls>(&self, host: H) -> RunResult<H> {
        let revision = &self.config.revision;
        let share = &revision.share;
        let controller = self.config.binding.spec.name();
        let ended = revision.reconcile(&controller, self.namespace, host).await;
        self.config.metrics.passed(&ended);
        share.record_peak(self.namespace, ended.peak_memory);
        if let Err(Fault::BudgetUsedUp { needed, .. }) = ended.result {
            // The next pass then waits until that much memory is free.
            share.record_peak(self.namespace, needed);
        }
        ended
    }
}

impl ActivePass<'_> {
    /// Prepares the state behind the plugin's calls, which takes the pass's tracker.
    pub(super) async fn host_state(
        &mut self,
        subject: Subject,
        context: Context,
        phase: Phase,
    ) -> Step<HostState> {
        let revision = &self.config.revision;
        let environment = &revision.environment;
        let mut host = HostState {
            subject,
            context,
            phase,
            tracker: std::mem::take(self.request.tracker),
            lane: self.request.lane,
            options: self.options,
            is_first_pass: !std::mem::replace(&mut self.request.state.has_run, true),
            clusters: Arc::clone(&self.shared.clusters),
            environment: Arc::clone(environment),
            rivals: Arc::clone(&self.config.rivals),
            metrics: Arc::clone(&self.config.metrics),
            redactor: environment.redactor.clone(),
            notices: Vec::new(),
            requeue_after: None,
            lacked_rbac: false,
            backend: Default::default(),
            operation: OperationState::new(revision.description.operations),
            locks: PassLocks::new(Arc::clone(&self.shared.locks), Arc::clone(&revision.plugin)),
            unanswered: Default::default(),
            fixed_http_response: None,
            credentials: Default::default(),
            denials: Default::default(),
            refusal: None,
            queried_namespace: None,
        };
        if let Err(error) = host.withhold_settings().await {
            *self.request.tracker = host.tracker;
            return Err(self.context_unavailable(&error));
        }
        Ok(host)
    }

    /// Runs the plugin, whose reads are charged to its own cache quota. The pass ends here if
    /// `runner` cancels the plugin.
    pub(super) async fn run_plugin(
        &mut self,
        mut host: HostState,
        runner: &mut dyn PluginRunner,
    ) -> Step<(HostState, Result<Outcome, Fault>)> {
        let revision = &self.config.revision;
        let namespace = &self.request.key.namespace;
        let quotas = &self.shared.clusters.management.quotas;
        let quota = quotas.of_plugin(&revision.plugin, revision.environment.limits.cache_size);
        host.tracker.charge_to(Some(quota.account(namespace)));
        let invocation = Invocation {
            config: self.config,
            may_be_compared: self.may_be_compared(),
            namespace,
        };
        let ended = runner.run(invocation, host).await;
        let mut host = ended.host;
        host.tracker.charge_to(None);
        if let Err(Fault::Cancelled(_)) = ended.result {
            *self.request.tracker = host.tracker;
            return Err(Next::IDLE.into());
        }
        let fault = ended.result.as_ref().err();
        self.track_faults(&mut host, fault, runner).await;
        Ok((host, ended.result))
    }

    /// Returns the plugin's outcome without secrets, or the failure that replaces it: a fault, or
    /// a provider ID that belongs to another object. Either discards what the plugin has staged.
    pub(super) async fn final_outcome(
        &mut self,
        host: &mut HostState,
        result: Result<Outcome, Fault>,
    ) -> Outcome {
        let mut outcome = match result {
            Ok(mut outcome) => {
                host.finish_operation(&mut outcome);
                outcome
            }
            Err(fault) => {
                host.subject.discard_staged();
                Outcome::retry(fault.cause(&self.config.revision))
            }
        };
        if let Err(error) = host.check_provider_id().await {
            outcome = match &host.refusal {
                Some((_, refusal)) => refusal.outcome(),
                None => {
                    host.subject.discard_staged();
                    Outcome::retry(Cause::new("ContextUnavailable", error.message))
                }
            };
        }
        if let Outcome::Failure { cause, .. } = &mut outcome {
            host.denials.mention_withheld_settings(cause);
        }
        if let Some(cause) = outcome.cause_mut() {
            *cause = host.sanitize_cause(cause.clone());
        }
        if host.lacked_rbac {
            self.config.listener.notify(RevisionEvent::MissingRbac);
        }
        outcome
    }

    /// Updates the subject's list of credentials, and queues the held Secrets that no watch would
    /// queue.
    pub(super) fn review_used_secrets(&mut self, host: &mut HostState) {
        host.forget_replaced_credentials();
        let queue = &self.shared.held_secrets;
        // A host that is confined to one namespace does not watch the Secrets of others.
        let watched = self.shared.shard.namespace.as_deref();
        for secret in &host.credentials.used {
            if watched.is_some_and(|watched| *secret.namespace != *watched) {
                queue.push(secret, Priority::Routine);
            }
        }
        // A change of grants can close a Secret that was held for the subject.
        let denied = host.denials.secret.as_ref().map(|(secret, _)| secret);
        let was_denied = &mut self.request.state.was_denied_secret;
        if !std::mem::replace(was_denied, denied.is_some())
            && let Some(secret) = denied
            && parse_key_list(host.subject.staged.base(), CREDENTIALS).contains(secret)
        {
            queue.push(secret, Priority::Routine);
        }
    }
}
