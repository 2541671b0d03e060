//! Writes how a pass has ended, and says when the next one is due.

use super::Pass;
use crate::capi::conditions::{Condition, PAUSED};
use crate::capi::outcome::{Cause, Outcome, Phase};
use crate::capi::results::is_provisioned;
use crate::capi::subject::Subject;
use crate::debug::explain::explanation::State;
use crate::kube::cache::Tracker;
use crate::kube::error::CallError;
use crate::reconcile::queue::Next;

impl Pass<'_> {
    pub(super) async fn conclude(
        &mut self,
        phase: Phase,
        outcome: &Outcome,
        subject: &mut Subject,
        tracker: &mut Tracker,
    ) -> Next {
        let is_done = *outcome == Outcome::Done;
        // On a kind that it only assists with, the annotation is somebody else's.
        if phase == Phase::Paused && is_done && subject.binding.spec.is_in_charge() {
            subject.staged.block_move(false);
        }
        if phase == Phase::Normal && !outcome.is_failure() && subject.binding.spec.reports_ready() {
            subject.staged.observe_generation();
        }
        let written = if phase == Phase::Delete && is_done {
            subject.release(tracker).await
        } else {
            self.show(phase, outcome, subject);
            subject.save(tracker).await
        };
        match (written, outcome) {
            (Err(error), Outcome::Failure { cause, .. }) => self.save_failure(&error, Some(cause)),
            (Err(error), _) => self.save_failure(&error, None),
            (Ok(()), Outcome::Done) => Next::IDLE,
            (Ok(()), &Outcome::Wait { delay, .. }) => Next {
                after: delay,
                ..Next::IDLE
            },
            (Ok(()), &Outcome::Failure { retry, .. }) => Next {
                retry,
                ..Next::RETRY
            },
        }
    }

    /// Puts `outcome` where users look: in conditions, or else in an event.
    pub(super) fn show(&mut self, phase: Phase, outcome: &Outcome, subject: &mut Subject) {
        let has_conditions = subject.shows_conditions();
        let Subject {
            binding, staged, ..
        } = subject;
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
            Outcome::Failure { cause, .. } => _ = self.report.failure(cause.clone()),
            Outcome::Wait { cause, .. } if !shows_ready => self.report.wait(cause.clone()),
            Outcome::Done
                if phase == Phase::Paused && binding.spec.reports_ready() && !has_conditions =>
            {
                self.report.wait(paused());
            }
            Outcome::Wait { .. } | Outcome::Done => {}
        }
    }

    pub(super) fn save_failure(&mut self, error: &CallError, earlier: Option<&Cause>) -> Next {
        // The subject has changed or gone, which has woken it already.
        if error.is_conflict() || error.is_not_found() {
            tracing::debug!(%error, "the subject changed during the pass");
            let cause = Cause::new(
                "SubjectChanged",
                "another writer came first, so the pass is repeated",
            );
            self.trace.result = State::Waiting.because(cause);
            return Next::RETRY;
        }
        self.host_failure("SaveFailed", error, earlier)
    }

    pub(super) fn host_failure(
        &mut self,
        reason: &str,
        error: &CallError,
        earlier: Option<&Cause>,
    ) -> Next {
        let message = match earlier {
            Some(earlier) => format!("{error}; before that, {earlier}"),
            None => error.to_string(),
        };
        let cause = self.report.failure(Cause::new(reason, message));
        self.trace.result = State::Failed.because(cause);
        self.assignment.note(error);
        Next::RETRY
    }
}

pub(super) fn paused() -> Cause {
    Cause::new(PAUSED, "this or its Cluster is paused, so nothing is done")
}
