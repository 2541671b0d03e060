//! Compares a revision that faults on a subject with the revision before it.
//!
//! [`repeated_failures`](crate::reconcile::revision::repeated_failures) has the rules.

use std::time::Duration;

use super::ActivePass;
use crate::capi::Subject;
use crate::kube::Key;
use crate::reconcile::revision::repeated_failures::{FaultHistory, Trial};
use crate::reconcile::supervisor::RevisionEvent;
use crate::reconcile::{ControllerConfig, HostState, Next, PluginRunner};
use crate::sandbox::Fault;

pub(super) fn generation(subject: &Subject) -> Option<u64> {
    subject.staged.base()["metadata"]["generation"].as_u64()
}

impl ActivePass<'_> {
    /// Says whether a fault in this pass would lead to a comparison with the earlier revision.
    pub(super) fn may_be_compared(&self) -> bool {
        let component = &self.config.revision.digest;
        self.request.state.faults.has_faulted_in(component)
            && self.config.compared_with(self.request.key).is_some()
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
        let config = self.config;
        let key = self.request.key;
        let revision = &config.revision;
        let faults = &mut self.request.state.faults;
        if fault.is_some_and(Fault::is_plugins_fault) && config.is_on_probation(key) {
            revision.repeated_failures.note_fault(&*config.listener);
        }
        let is_repeated = faults.extend(&revision.digest, fault);
        let (true, Some(fault), Some(earlier)) = (is_repeated, fault, config.compared_with(key))
        else {
            return;
        };
        // A trial gets new answers, so a backend that sometimes answers badly could fail one
        // revision and pass the other. Giving both the same answers first is more reliable.
        let is_same_version = earlier.binding.resource == config.binding.resource;
        if is_same_version && runner.would_also_fault(&earlier.revision).await {
            *faults = FaultHistory::Clean;
            return;
        }
        let message = host.sanitize(fault.cause(revision).message);
        *faults = FaultHistory::TrialDue(Box::new(Trial {
            component: revision.digest.clone(),
            generation: generation(&host.subject),
            fault: format!("{} {key}: {message}", config.binding.spec.kind),
        }));
    }
}

/// Ends a trial. If the earlier revision has succeeded, that counts against `suspect`, and the
/// subject goes back to `suspect` at once.
pub(super) fn finish(
    suspect: &ControllerConfig,
    key: &Key,
    trial: Trial,
    has_succeeded: bool,
    mut next: Next,
) -> Next {
    if !has_succeeded {
        return Next::RETRY;
    }
    let revision = &suspect.revision;
    tracing::warn!(
        "a repeated failure counts against {revision}, as the revision before it did better"
    );
    let count = revision.repeated_failures.add(&key.namespace, trial.fault);
    if revision.failure_limit == Some(count) {
        suspect.listener.notify(RevisionEvent::FailureLimitReached);
    }
    next.after = Some(Duration::ZERO);
    next
}
