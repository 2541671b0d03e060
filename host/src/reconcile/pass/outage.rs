//! What a pass does about a backend that cannot be asked.

use super::Pass;
use crate::capi::conditions::Condition;
use crate::capi::outcome::{Cause, Outcome};
use crate::capi::subject::Subject;
use crate::debug::explain::explanation::Conclusion;
use crate::kube::cache::Tracker;
use crate::kube::selection::Key;
use crate::reconcile::outages::Participant;
use crate::reconcile::queue::Next;

impl Pass<'_> {
    fn take_part(&mut self, cluster: &Key, reporter: Option<String>) -> &Participant {
        let earlier = self.outage.take().filter(|it| it.cluster == *cluster);
        let new = || Participant::new(&self.shared.outages, cluster, reporter);
        self.memory.outage.insert(earlier.unwrap_or_else(new))
    }

    /// Ends a pass that could not ask the backend, and leaves the subject's health as it is.
    pub(super) async fn report_outage(
        &mut self,
        cluster: &Key,
        cause: &Cause,
        subject: &mut Subject,
        tracker: &mut Tracker,
    ) -> Next {
        let name = format!(
            "{} {}",
            subject.binding.spec.kind,
            subject.stored().key.name
        );
        let trigger = self.trigger;
        if !self
            .take_part(cluster, Some(name))
            .report(cause.clone(), trigger)
        {
            self.report.failure(cause.clone());
        }
        subject.staged.keep_last_known_state();
        if subject.shows_conditions() {
            subject.staged.default_condition(Condition::paused(false));
        }
        match subject.save(tracker).await {
            Ok(()) => Next::RETRY,
            Err(error) => self.save_failure(&error, Some(cause)),
        }
    }

    /// Shows on an infrastructure cluster what its machines report, unless it has failed itself.
    pub(super) fn show_outage(
        &mut self,
        cluster: &Key,
        was_served: bool,
        outcome: &Outcome,
        subject: &mut Subject,
    ) {
        let trigger = self.trigger;
        let cause = self.take_part(cluster, None).listen(was_served, trigger);
        let Some(cause) = cause.filter(|_| !outcome.is_failure()) else {
            return;
        };
        let outcome = Outcome::retry(self.report.failure(cause));
        self.trace.result = Conclusion::from(&outcome);
        if subject.shows_conditions() {
            subject
                .staged
                .override_condition(Condition::ready(&outcome));
        }
    }
}
