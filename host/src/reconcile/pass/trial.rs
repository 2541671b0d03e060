//! Compares a revision that faults on a subject with the revision before it.
//!
//! [`repeated_failures`](crate::reconcile::repeated_failures) has the rules.

use std::time::Duration;

use super::ActivePass;
use crate::capi::subject::Subject;
use crate::kube::selection::Key;
use crate::reconcile::assignment::Assignment;
use crate::reconcile::calls::host_state::HostState;
use crate::reconcile::layer::PluginRunner;
use crate::reconcile::queue::Next;
use crate::reconcile::repeated_failures::{Streak, Trial};
use crate::sandbox::Fault;

pub(super) fn generation(subject: &Subject) -> Option<u64> {
    subject.staged.base()["metadata"]["generation"].as_u64()
}

impl ActivePass<'_> {
    /// Says whether a fault in this pass would lead to a comparison with the earlier revision.
    pub(super) fn may_be_compared(&self) -> bool {
        let component = &self.assignment.revision.digest;
        self.request.memory.faults.has_faulted_in(component)
            && self.assignment.compared_with(self.request.key).is_some()
    }

    /// Notes whether the plugin faulted. After a repeated fault, the next pass may be a trial.
    pub(super) async fn track_faults(
        &mut self,
        host: &mut HostState,
        fault: Option<&Fault>,
        runner: &mut dyn PluginRunner,
    ) {
        if self.is_trial {
            return;
        }
        let assignment = self.assignment;
        let key = self.request.key;
        let revision = &assignment.revision;
        let faults = &mut self.request.memory.faults;
        if fault.is_some_and(Fault::is_own_doing) && assignment.is_on_probation(key) {
            revision.strikes.note_fault(&*assignment.listener);
        }
        let is_repeated = faults.extend(&revision.digest, fault);
        let (true, Some(fault), Some(earlier)) =
            (is_repeated, fault, assignment.compared_with(key))
        else {
            return;
        };
        // A trial gets new answers, so a backend that sometimes answers badly could fail one
        // revision and pass the other. Giving both the same answers first is more reliable.
        let is_same_version = earlier.binding.resource == assignment.binding.resource;
        if is_same_version && runner.would_also_fault(&earlier.revision).await {
            *faults = Streak::Clean;
            return;
        }
        let message = host.sanitize(fault.cause(revision).message);
        *faults = Streak::TrialDue(Box::new(Trial {
            component: revision.digest.clone(),
            generation: generation(&host.subject),
            fault: format!("{} {key}: {message}", assignment.binding.spec.kind),
        }));
    }
}

/// Ends a trial. If the earlier revision has succeeded, that counts against `suspect`, and the
/// subject goes back to `suspect` at once.
pub(super) fn finish(
    suspect: &Assignment,
    key: &Key,
    trial: Trial,
    has_succeeded: bool,
    next: Next,
) -> Next {
    if !has_succeeded {
        return Next::RETRY;
    }
    let revision = &suspect.revision;
    let listener = &*suspect.listener;
    tracing::warn!(
        "a repeated failure counts against {revision}, as the revision before it did better"
    );
    revision.strikes.add(
        &key.namespace,
        trial.fault,
        revision.failure_limit,
        listener,
    );
    Next {
        after: Some(Duration::ZERO),
        ..next
    }
}
