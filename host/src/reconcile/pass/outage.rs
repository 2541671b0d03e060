//! What a pass does about a backend that cannot be reached.

use super::ActivePass;
use super::summary::{PassResult, Step};
use crate::capi::{Cause, Condition, Outcome, Subject};
use crate::kube::Key;
use crate::reconcile::queue::Next;

impl ActivePass<'_> {
    /// Reports the outage to the subject's Cluster, and saves the subject with its health unchanged.
    pub(super) async fn report_outage(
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
    pub(super) fn show_outage(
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
            subject
                .staged
                .override_condition(Condition::ready(&outcome));
        }
        Some(PassResult::from(&outcome))
    }
}
