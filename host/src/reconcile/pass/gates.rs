//! Decides whether the plugin runs, and ends the passes in which it does not.

use std::time::{Duration, Instant};

use super::Pass;
use super::conclusion::paused;
use crate::capi::conditions::{self, PAUSED};
use crate::capi::context::Context;
use crate::capi::gates::{self, Verdict};
use crate::capi::outcome::{Cause, Outcome, Phase};
use crate::capi::subject::Subject;
use crate::debug::explain::explanation::State;
use crate::kube::cache::{Freshness, Tracker};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::field_path::Projection;
use crate::kube::metadata::is_terminating;
use crate::kube::selection::Key;
use crate::reconcile::calls::ownership::Refusal;
use crate::reconcile::queue::Next;

/// Cluster API opens most gates within moments of making an object. Keeping quiet
/// for this long spares each of those objects a write or two.
const GATE_GRACE: Duration = Duration::from_secs(2);

impl Pass<'_> {
    /// Tearing down cannot be undone. So the first look at a terminating object's relatives is
    /// live, as their watches may not yet show a pause, or that the CRD is going. The object
    /// itself is confirmed each time, as a restore of etcd may have undone its deletion; there
    /// is no verdict then.
    pub(super) async fn judge(
        &mut self,
        subject: &Subject,
        tracker: &mut Tracker,
    ) -> CallResult<(Context, Option<Verdict>)> {
        let (cache, object) = (&self.shared.clusters.management, subject.staged.base());
        let freshness = match is_terminating(object) && !self.memory.deletion_checked {
            true => Freshness::Live,
            false => Freshness::Cached,
        };
        let (context, relatives) = Context::look_up(tracker, cache, subject, freshness).await?;
        let verdict = gates::judge(&subject.binding.spec, object, &relatives);
        if let (Verdict::Delete, Some(name)) = (&verdict, &subject.binding.crd) {
            let (crds, fields) = (
                Resource::crds(),
                Projection::metadata(&["deletionTimestamp"]),
            );
            let crd = tracker
                .get(cache, &crds, &Key::new("", name), fields, freshness)
                .await?;
            if crd.is_none_or(|crd| is_terminating(&crd.value())) {
                let message = format!(
                    "the CRD {name} is being deleted, which is no reason to destroy what this \
                     stands for; remove the finalizer by hand to let the object go"
                );
                return Ok((
                    context,
                    Some(Verdict::Closed(Cause::new("CRDBeingDeleted", message))),
                ));
            }
        }
        if verdict == Verdict::Delete {
            let stored = subject.stored();
            let found = cache.fetch(&subject.binding.resource, &stored.key).await?;
            self.memory.deletion_checked = found
                .is_some_and(|found| found.uid == stored.uid && is_terminating(&found.value()));
            if !self.memory.deletion_checked {
                return Ok((context, None));
            }
        }
        Ok((context, Some(verdict)))
    }

    /// Ends a pass in which the plugin does not run.
    pub(super) async fn hold(
        &mut self,
        verdict: Verdict,
        subject: &mut Subject,
        tracker: &mut Tracker,
    ) -> Next {
        let waited = self
            .memory
            .first_seen
            .get_or_insert_with(Instant::now)
            .elapsed();
        let is_untouched = conditions::state(subject.staged.base(), PAUSED).is_none();
        self.trace.result = State::Held.because(match &verdict {
            Verdict::Unowned(cause) | Verdict::Closed(cause) => cause.clone(),
            _ => paused(),
        });
        let is_early = waited < GATE_GRACE && tracker.dry_run.is_none();
        match verdict {
            Verdict::Unowned(_) | Verdict::Closed(_) if is_untouched && is_early => Next {
                after: Some(GATE_GRACE - waited),
                ..Next::IDLE
            },
            Verdict::Unowned(cause) if is_untouched => {
                self.report.wait(cause);
                Next::IDLE
            }
            Verdict::Unowned(cause) | Verdict::Closed(cause) => {
                self.show(Phase::Normal, &Outcome::wait(cause), subject);
                let saved = subject.save(tracker).await;
                saved.map_or_else(|error| self.save_failure(&error, None), |()| Next::IDLE)
            }
            _ => {
                self.conclude(Phase::Paused, &Outcome::Done, subject, tracker)
                    .await
            }
        }
    }

    /// Ends the pass of a subject whose machine is another object's.
    pub(super) async fn refuse(
        &mut self,
        refusal: Refusal,
        verdict: Verdict,
        subject: &mut Subject,
        tracker: &mut Tracker,
    ) -> Next {
        self.trace.result = State::Held.because(refusal.cause.clone());
        // One that has had passes may have something of its own to clean up, and can wait.
        let waits = refusal.is_temporary && subject.claim().is_marked;
        refusal.stage_record(subject);
        match verdict {
            Verdict::Paused => self.hold(verdict, subject, tracker).await,
            Verdict::Delete if !waits => {
                self.report.failure(refusal.cause);
                self.conclude(Phase::Delete, &Outcome::Done, subject, tracker)
                    .await
            }
            _ => {
                self.conclude(Phase::Normal, &refusal.outcome(), subject, tracker)
                    .await
            }
        }
    }
}
