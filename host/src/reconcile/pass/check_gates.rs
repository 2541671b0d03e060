//! Decides whether the plugin runs, and ends the passes in which it does not.

use std::time::{Duration, Instant};

use super::ActivePass;
use super::summary::{End, PassState, Step};
use super::write_outcome::paused;
use crate::capi::conditions::PAUSED;
use crate::capi::gates::GateDecision;
use crate::capi::{Cause, Context, Outcome, Ownership, Phase, Refusal, Subject, conditions, gates};
use crate::kube::metadata::{has_finalizer, is_terminating};
use crate::kube::{CallResult, Freshness, Key, Projection, Resource};
use crate::reconcile::queue::Next;

/// How long a closed gate of a new object goes unreported. Cluster API opens most gates within
/// moments, so this saves each of those objects a write or two.
const GATE_REPORT_DELAY: Duration = Duration::from_secs(2);

impl ActivePass<'_> {
    /// Ends the pass if the plugin's grants do not cover the subject.
    pub(super) fn check_grants(&mut self, subject: &Subject) -> Step<()> {
        let Err(refusal) = self.config.check_granted(self.request.key) else {
            return Ok(());
        };
        // The canary was removed just after it was picked, so the next pass picks again.
        if self.is_canary && self.config.is_withdrawn() {
            return Err(Next::RETRY.into());
        }
        let cause = Cause::new("NotGranted", refusal.message);
        // Only an object that has the plugin's finalizer is waiting for the plugin.
        let finalizer = subject.binding.spec.finalizer.as_deref();
        if finalizer.is_some_and(|name| has_finalizer(subject.staged.base(), name)) {
            self.events.failure(cause.clone());
            return Err(PassState::Failed.because(cause).then(Next::IDLE));
        }
        Err(PassState::Ignored.because(cause).then(Next::IDLE))
    }

    /// Ends the pass unless the gates are open and the subject owns what it stands for. Before a
    /// normal pass, this stores the subject's finalizer and mark.
    pub(super) async fn check_gates(&mut self, subject: &mut Subject) -> Step<(Context, Phase)> {
        let evaluated = self.evaluate_gates(subject).await;
        let (context, verdict) = evaluated.map_err(|error| self.context_unavailable(&error))?;
        if verdict == GateDecision::Delete {
            self.confirm_deletion(subject).await?;
        }
        let claim = subject.claim();
        let binding = &subject.binding;
        let tracker = &mut *self.request.tracker;
        let cache = &self.shared.clusters.management;
        let namespace = &self.shared.plugin_namespace;
        let compares_ids = self.options.compares_provider_ids;
        let ownership =
            Ownership::of(&claim, binding, tracker, cache, namespace, compares_ids).await;
        let owner_record = match ownership.map_err(|error| self.context_unavailable(&error))? {
            Ownership::Owner(owner_record) => owner_record,
            Ownership::Refused(refusal) => {
                return Err(self.refuse(refusal, verdict, subject).await?);
            }
        };
        let phase = match verdict {
            GateDecision::Open => Phase::Normal,
            GateDecision::Delete => Phase::Delete,
            GateDecision::Paused if subject.binding.spec.while_paused => Phase::Paused,
            closed => return Err(self.hold(closed, subject).await?),
        };
        let is_handed_over = phase == Phase::Delete && owner_record.mark != claim.mark;
        if phase == Phase::Normal || is_handed_over {
            let storing = subject.store_finalizer_and_mark(self.request.tracker, &owner_record);
            let admitted = storing.await;
            admitted.map_err(|error| self.save_failure(&error, None))?;
        }
        Ok((context, phase))
    }

    /// A teardown cannot be undone. So the first read of a terminating object's relatives and CRD
    /// is live, as their watches may not yet show a pause, or that the CRD is being deleted.
    async fn evaluate_gates(&mut self, subject: &Subject) -> CallResult<(Context, GateDecision)> {
        let cache = &self.shared.clusters.management;
        let object = subject.staged.base();
        let is_unconfirmed = is_terminating(object) && !self.request.state.is_deletion_confirmed;
        let freshness = Freshness::live_if(is_unconfirmed);
        let tracker = &mut *self.request.tracker;
        let (context, core_objects) = Context::look_up(tracker, cache, subject, freshness).await?;
        let mut verdict = gates::evaluate(&subject.binding.spec, object, &core_objects);
        if let (GateDecision::Delete, Some(name)) = (&verdict, &subject.binding.crd) {
            let crds = Resource::crds();
            let key = Key::new("", name);
            let fields = Projection::metadata(&["deletionTimestamp"]);
            let crd = tracker.get(cache, &crds, &key, fields, freshness).await?;
            if crd.is_none_or(|crd| is_terminating(&crd.value())) {
                let message = format!(
                    "the CRD {name} is being deleted, which is no reason to destroy what this \
                     stands for; remove the finalizer by hand to let the object go"
                );
                verdict = GateDecision::Closed(Cause::new("CRDBeingDeleted", message));
            }
        }
        Ok((context, verdict))
    }

    /// Asks the API server before every delete pass, because a restore of etcd may have undone the
    /// deletion that the cache shows.
    async fn confirm_deletion(&mut self, subject: &Subject) -> Step<()> {
        let cache = &self.shared.clusters.management;
        let stored = subject.stored();
        let found = cache.fetch(&subject.binding.resource, &stored.key).await;
        let found = found.map_err(|error| self.context_unavailable(&error))?;
        let is_confirmed =
            found.is_some_and(|it| it.uid == stored.uid && is_terminating(&it.value()));
        self.request.state.is_deletion_confirmed = is_confirmed;
        if is_confirmed {
            return Ok(());
        }
        let message = "the API server does not show this being deleted, so it is read again";
        let cause = Cause::new("SubjectChanged", message);
        Err(PassState::Waiting.because(cause).then(Next::RETRY))
    }

    /// Ends a pass that a closed gate or a pause keeps from running the plugin.
    async fn hold(&mut self, verdict: GateDecision, subject: &mut Subject) -> Step<End> {
        let first_held = &mut self.request.state.first_held;
        let waited = first_held.get_or_insert_with(Instant::now).elapsed();
        let is_unowned = matches!(verdict, GateDecision::Unowned(_));
        let (GateDecision::Unowned(cause) | GateDecision::Closed(cause)) = verdict else {
            let next = self.save(Phase::Paused, &Outcome::Done, subject).await?;
            return Ok(PassState::Held.because(paused()).then(next));
        };
        let is_untouched = conditions::state(subject.staged.base(), PAUSED).is_none();
        let mut next = Next::IDLE;
        if is_untouched && waited < GATE_REPORT_DELAY && self.options.delays_gate_reports {
            next.after = Some(GATE_REPORT_DELAY - waited);
        } else if is_untouched && is_unowned {
            self.events.wait(cause.clone());
        } else {
            self.show(Phase::Normal, &Outcome::wait(cause.clone()), subject);
            let saved = subject.save(self.request.tracker).await;
            saved.map_err(|error| self.save_failure(&error, None))?;
        }
        Ok(PassState::Held.because(cause).then(next))
    }

    /// Ends the pass of a subject whose machine belongs to another object.
    async fn refuse(
        &mut self,
        refusal: Refusal,
        verdict: GateDecision,
        subject: &mut Subject,
    ) -> Step<End> {
        // A subject that has had passes may have something of its own to clean up, so it waits.
        let waits = refusal.is_temporary && subject.claim().is_marked;
        refusal.stage_record(subject);
        let (phase, outcome) = match verdict {
            GateDecision::Paused => return self.hold(verdict, subject).await,
            GateDecision::Delete if !waits => {
                self.events.failure(refusal.cause.clone());
                (Phase::Delete, Outcome::Done)
            }
            _ => (Phase::Normal, refusal.outcome()),
        };
        let next = self.save(phase, &outcome, subject).await?;
        Ok(PassState::Held.because(refusal.cause).then(next))
    }
}
