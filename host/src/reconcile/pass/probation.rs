//! Compares a revision that faults on a subject with the revision before it.

use std::time::Duration;

use super::Pass;
use crate::capi::subject::Subject;
use crate::debug::record::recording::Recording;
use crate::kube::selection::Key;
use crate::reconcile::assignment::Assignment;
use crate::reconcile::queue::Next;
use crate::reconcile::repeated_failures::{Streak, Trial};
use crate::sandbox::Fault;

/// What the comparison needs to know of a pass that faulted.
pub(super) struct Faulted<'a> {
    pub fault: &'a Fault,
    /// The fault in words that are fit to be shown.
    pub message: String,
    pub recording: Option<Recording>,
}

pub(super) fn generation(subject: &Subject) -> Option<u64> {
    subject.staged.base()["metadata"]["generation"].as_u64()
}

impl Pass<'_> {
    /// Whether the calls of this pass are needed if it faults.
    pub(super) fn may_be_compared(&self, key: &Key) -> bool {
        let component = &self.assignment.revision.digest;
        self.memory.streak.has_faulted_in(component) && self.assignment.compared_with(key).is_some()
    }

    /// Notes how the pass ended. After a repeated fault, the next pass may be a trial.
    pub(super) async fn note_ending(
        &mut self,
        key: &Key,
        generation: Option<u64>,
        faulted: Option<Faulted<'_>>,
    ) {
        if self.is_trial {
            return;
        }
        let assignment = self.assignment;
        let component = &assignment.revision.digest;
        let fault = faulted.as_ref().map(|faulted| faulted.fault);
        if fault.is_some_and(Fault::is_own_doing) && assignment.is_on_probation(key) {
            (assignment.revision.strikes).note_fault(&*assignment.listener);
        }
        let is_repeated = self.memory.streak.extend(component, fault);
        let Some(Faulted {
            message,
            recording: Some(recording),
            ..
        }) = faulted.filter(|_| is_repeated)
        else {
            return;
        };
        let Some(earlier) = assignment.compared_with(key) else {
            return;
        };
        // A trial gets new answers, so a backend that answers badly now and then could fail
        // one revision and pass the other. The same answers tell them apart more surely.
        let is_same_version = earlier.binding.resource == assignment.binding.resource;
        if is_same_version && earlier.revision.faults_on(recording).await {
            self.memory.streak = Streak::Clean;
            return;
        }
        self.memory.streak = Streak::TrialDue(Box::new(Trial {
            component: component.clone(),
            generation,
            fault: format!("{} {key}: {message}", assignment.binding.spec.kind),
        }));
    }
}

/// For a trial that has succeeded. The subject goes back to `suspect` at once.
pub(super) fn strike(suspect: &Assignment, key: &Key, fault: String, next: Next) -> Next {
    tracing::warn!(
        "a strike for {}, as the revision before it did better",
        suspect.revision
    );
    let enough = suspect.revision.failure_limit;
    (suspect.revision.strikes).add(&key.namespace, fault, enough, &*suspect.listener);
    Next {
        after: Some(Duration::ZERO),
        ..next
    }
}
