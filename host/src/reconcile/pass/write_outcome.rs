//! Writes the outcome of a pass to its subject, and works out when the next pass is due.

use super::ActivePass;
use super::summary::{End, PassResult, PassState, Step};
use crate::capi::conditions::PAUSED;
use crate::capi::provider_results::is_provisioned;
use crate::capi::{Cause, Condition, Outcome, Phase, Role, Subject};
use crate::kube::{CallError, Key};
use crate::reconcile::{HostState, Next};

impl ActivePass<'_> {
    /// Ends a pass in which the plugin has run. `has_returned` is false if the plugin faulted.
    pub(super) async fn write_outcome(
        &mut self,
        mut host: HostState,
        outcome: &Outcome,
        has_returned: bool,
    ) -> End {
        let outage = match outcome {
            Outcome::Failure { cause, .. } if has_returned && host.keeps_last_known_state() => {
                host.notices.retain(|notice| !notice.event.warning);
                host.warn_of_unshared_secret();
                Some(cause)
            }
            _ => None,
        };
        host.tracker.wait_for(host.unanswered);
        // The locks that the pass holds stay in `host` until the subject is saved.
        if let Some(sleeper) = host.locks.missed.take() {
            host.tracker.wait_for(sleeper);
        }
        *self.request.tracker = host.tracker;
        self.events.add(host.notices, host.redactor);

        let subject = &mut host.subject;
        let phase = host.phase;
        let shows_outages =
            subject.binding.spec.role == Role::InfraCluster && phase == Phase::Normal;
        let mut result = PassResult::from(outcome);
        let saved = match (host.context.cluster(), outage) {
            (Some(cluster), Some(cause)) => self.report_outage(cluster, cause, subject).await,
            (Some(cluster), None) if shows_outages => {
                let shown = self.show_outage(cluster, host.backend.is_up(), outcome, subject);
                result = shown.unwrap_or(result);
                self.save(phase, outcome, subject).await
            }
            _ => self.save(phase, outcome, subject).await,
        };
        let (Ok(mut end) | Err(mut end)) = saved.map(|next| result.then(next));
        let delays = [end.next.after, host.requeue_after];
        end.next.after = delays.into_iter().flatten().min();
        log(outcome, end.next);
        end
    }

    /// Reports the outage to the subject's Cluster, and saves the subject with its health unchanged.
    async fn report_outage(
        &mut self,
        cluster: &Key,
        cause: &Cause,
        subject: &mut Subject,
    ) -> Step<Next> {
        let earlier = self.earlier_outage.reporter.take();
        let reporter = earlier.filter(|it| it.cluster == *cluster);
        let reporter = reporter.unwrap_or_else(|| {
            let object = format!("{} {}", subject.binding.spec.kind, self.request.key.name);
            self.shared.outages.reporter(cluster, object)
        });
        if !reporter.report(cause.clone(), self.request.trigger) {
            self.events.failure(cause.clone());
        }
        self.request.state.outage.reporter = Some(reporter);

        subject.staged.keep_last_known_state();
        if subject.shows_conditions() {
            subject.staged.default_condition(Condition::paused(false));
        }
        let saved = subject.save(self.request.tracker).await;
        saved.map_err(|error| self.save_failure(&error, Some(cause)))?;
        Ok(Next::RETRY)
    }

    /// Shows on an infrastructure cluster the outage that its machines report, unless it has failed
    /// itself. If there is one to show, this returns the result of the pass.
    fn show_outage(
        &mut self,
        cluster: &Key,
        is_backend_up: bool,
        outcome: &Outcome,
        subject: &mut Subject,
    ) -> Option<PassResult> {
        let earlier = self.earlier_outage.listener.take();
        let listener = earlier.filter(|it| it.cluster == *cluster);
        let listener = listener.unwrap_or_else(|| self.shared.outages.listener(cluster));
        let cause = listener.listen(is_backend_up, self.request.trigger);
        self.request.state.outage.listener = Some(listener);

        let cause = cause.filter(|_| !outcome.is_failure())?;
        let outcome = Outcome::retry(self.events.failure(cause));
        if subject.shows_conditions() {
            let ready = Condition::ready(&outcome);
            subject.staged.override_condition(ready);
        }
        Some(PassResult::from(&outcome))
    }

    /// Saves the subject with `outcome` on it, or removes the finalizer if its deletion is done.
    pub(super) async fn save(
        &mut self,
        phase: Phase,
        outcome: &Outcome,
        subject: &mut Subject,
    ) -> Step<Next> {
        let is_done = *outcome == Outcome::Done;
        // If the controller only assists with this kind, another controller owns the annotation.
        if phase == Phase::Paused && is_done && subject.binding.spec.manages_lifecycle() {
            subject.staged.block_move(false);
        }
        if phase == Phase::Normal && !outcome.is_failure() && subject.binding.spec.reports_ready() {
            subject.staged.observe_generation();
        }
        let written = if phase == Phase::Delete && is_done {
            subject.release(self.request.tracker).await
        } else {
            self.show(phase, outcome, subject);
            subject.save(self.request.tracker).await
        };
        let mut next = Next::IDLE;
        let mut failure = None;
        match outcome {
            Outcome::Done => {}
            Outcome::Wait { delay, .. } => next.after = *delay,
            Outcome::Failure { cause, retry } => {
                next.failed = true;
                next.retry = *retry;
                failure = Some(cause);
            }
        }
        written.map_err(|error| self.save_failure(&error, failure))?;
        Ok(next)
    }

    /// Puts `outcome` where users look: in conditions, or else in an event.
    pub(super) fn show(&mut self, phase: Phase, outcome: &Outcome, subject: &mut Subject) {
        let has_conditions = subject.shows_conditions();
        let binding = &subject.binding;
        let staged = &mut subject.staged;
        let shows_ready = has_conditions && phase != Phase::Paused;
        if shows_ready {
            let is_unfinished =
                binding.spec.role.is_infrastructure() && !is_provisioned(staged.wanted());
            staged.default_condition(match outcome {
                Outcome::Done if is_unfinished => {
                    let message = "the plugin is done, but has not reported this provisioned";
                    Condition::ready(&Outcome::wait(Cause::new("NotProvisioned", message)))
                }
                _ => Condition::ready(outcome),
            });
        }
        if has_conditions {
            staged.default_condition(Condition::paused(phase == Phase::Paused));
        }
        match outcome {
            Outcome::Failure { cause, .. } => _ = self.events.failure(cause.clone()),
            Outcome::Wait { cause, .. } if !shows_ready => self.events.wait(cause.clone()),
            Outcome::Done
                if phase == Phase::Paused && binding.spec.reports_ready() && !has_conditions =>
            {
                self.events.wait(paused());
            }
            Outcome::Wait { .. } | Outcome::Done => {}
        }
    }

    /// Ends a pass that could not save its subject. `earlier` is the failure that it was saving.
    pub(super) fn save_failure(&mut self, error: &CallError, earlier: Option<&Cause>) -> End {
        // The subject has changed or gone, which has already queued it again.
        if error.is_conflict() || error.is_not_found() {
            tracing::debug!(%error, "the subject changed during the pass");
            let message = "another writer came first, so the pass is repeated";
            let cause = Cause::new("SubjectChanged", message);
            return PassState::Waiting.because(cause).then(Next::RETRY);
        }
        let message = match earlier {
            Some(earlier) => format!("{error}; before that, {earlier}"),
            None => error.to_string(),
        };
        self.host_failure(Cause::new("SaveFailed", message), error)
    }

    /// Ends a pass in which one of the host's own reads has failed.
    pub(super) fn context_unavailable(&mut self, error: &CallError) -> End {
        self.host_failure(Cause::new("ContextUnavailable", error.to_string()), error)
    }

    fn host_failure(&mut self, cause: Cause, error: &CallError) -> End {
        self.config.report_missing_rbac(error);
        let cause = self.events.failure(cause);
        PassState::Failed.because(cause).then(Next::RETRY)
    }
}

fn log(outcome: &Outcome, next: Next) {
    let (outcome, reason) = match outcome {
        Outcome::Done => ("done", None),
        Outcome::Wait { cause, .. } => ("wait", Some(&cause.reason)),
        Outcome::Failure { cause, .. } => ("failure", Some(&cause.reason)),
    };
    let requeue = match next.after {
        Some(delay) => format!("{delay:?}"),
        None if next.retry => "backoff".into(),
        None => "none".into(),
    };
    let reason = reason.map(tracing::field::display);
    tracing::debug!(%outcome, reason, %requeue, "pass finished");
}

pub(super) fn paused() -> Cause {
    Cause::new(PAUSED, "this or its Cluster is paused, so nothing is done")
}
