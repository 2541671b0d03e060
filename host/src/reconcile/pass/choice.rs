//! Decides which revision has a pass: the plugin's own, a canary, or the one before either.

use std::sync::Arc;

use super::probation::generation;
use crate::capi::context::Context;
use crate::capi::outcome::Cause;
use crate::capi::subject::Subject;
use crate::debug::explain::explanation::State;
use crate::debug::explain::journal::Trace;
use crate::kube::cache::{Cache, Freshness, Tracker};
use crate::kube::error::CallError;
use crate::kube::field_path::Projection;
use crate::reconcile::assignment::Assignment;
use crate::reconcile::queue::Next;
use crate::reconcile::repeated_failures::{Streak, Trial};

pub(super) struct Choice<'a> {
    pub assignment: &'a Assignment,
    /// If the pass is a trial, the revision that gets a strike if it succeeds.
    pub trial: Option<(&'a Assignment, Box<Trial>)>,
}

/// Also returns the subject as that revision reads it. The error ends the pass.
pub(super) async fn choose<'a>(
    own: &'a Assignment,
    subject: Subject,
    streak: &mut Streak,
    tracker: &mut Tracker,
    cache: &Arc<Cache>,
    trace: &mut Trace,
) -> Result<(Choice<'a>, Subject), Next> {
    let key = &subject.stored().key;
    let mut canary = None;
    if let Some((selector, assignment)) = own.canary.as_deref() {
        let cluster = Context::cluster_labels(tracker, cache, &subject).await;
        let cluster = cluster.map_err(|error| fail(trace, error))?;
        if cluster.is_some_and(|cluster| selector.matches(&cluster)) {
            let loading = || {
                hold(
                    trace,
                    "WaitingForCanary",
                    "its Cluster's revision is loading",
                )
            };
            canary = Some(assignment.as_ref().ok_or_else(loading)?);
        }
    }
    canary.take_if(|it| it.is_withdrawn());
    let loading = || {
        hold(
            trace,
            "WaitingForRollback",
            "its namespace's revision is loading",
        )
    };
    let serving = canary.unwrap_or(own).serving(key).ok_or_else(loading)?;

    let trial = streak.take_trial(&serving.revision.digest, generation(&subject));
    let choice = match trial.zip(serving.compared_with(key)) {
        Some((trial, earlier)) => Choice {
            assignment: earlier,
            trial: Some((serving, trial)),
        },
        None => Choice {
            assignment: serving,
            trial: None,
        },
    };
    trace.is_canary = canary.is_some_and(|canary| std::ptr::eq(canary, choice.assignment));

    let binding = &choice.assignment.binding;
    if Arc::ptr_eq(binding, &subject.binding) {
        return Ok((choice, subject));
    }
    let mut object = Arc::clone(subject.stored());
    if binding.resource != subject.binding.resource {
        let whole = Projection::default();
        let found = tracker.get(cache, &binding.resource, key, whole, Freshness::Cached);
        let found = found.await.map_err(|error| fail(trace, error))?;
        object = (found.filter(|found| found.uid == object.uid)).ok_or(Next::RETRY)?;
    }
    let subject = Subject::new(Arc::clone(binding), Arc::clone(cache), object);
    Ok((choice, subject))
}

fn hold(trace: &mut Trace, reason: &str, message: &str) -> Next {
    trace.result = State::Held.because(Cause::new(reason, message));
    Next::IDLE
}

fn fail(trace: &mut Trace, error: CallError) -> Next {
    tracing::warn!(%error, "it is not known which revision serves this");
    trace.result = State::Failed.because(Cause::new("ContextUnavailable", error.message));
    Next::RETRY
}
