//! Picks the revision for a pass: the plugin's own, a canary, or the one before either.

use std::sync::Arc;

use super::Pass;
use super::previous_revision_trial::generation;
use super::summary::{End, PassState, Step};
use crate::capi::{Cause, Context, Subject};
use crate::kube::{CallError, Freshness, Projection};
use crate::reconcile::revision::repeated_failures::Trial;
use crate::reconcile::{ControllerConfig, Next};

pub(super) struct Selected<'a> {
    pub config: &'a ControllerConfig,
    pub is_canary: bool,
    /// If the pass is a trial, this holds the revision that faulted, and its fault.
    pub trial: Option<(&'a ControllerConfig, Box<Trial>)>,
}

impl<'a> Pass<'a> {
    /// Also returns the subject in the API version that the selected revision reads.
    pub(super) async fn select_revision(
        &mut self,
        subject: Subject,
    ) -> Step<(Selected<'a>, Subject)> {
        let key = self.request.key;
        let canary = self.canary_for(&subject).await?;
        let serving = canary.unwrap_or(self.config).serving(key);
        let serving = serving
            .ok_or_else(|| held("WaitingForRollback", "its namespace's revision is loading"))?;

        let faults = &mut self.request.state.faults;
        let trial = faults.take_trial(&serving.revision.digest, generation(&subject));
        let (config, trial) = match trial.zip(serving.compared_with(key)) {
            Some((trial, earlier)) => (earlier, Some((serving, trial))),
            None => (serving, None),
        };
        let selected = Selected {
            config,
            is_canary: canary.is_some_and(|canary| std::ptr::eq(canary, config)),
            trial,
        };
        Ok((selected, self.as_read_by(config, subject).await?))
    }

    /// Returns the canary if it selects the subject's Cluster.
    async fn canary_for(&mut self, subject: &Subject) -> Step<Option<&'a ControllerConfig>> {
        let Some((selector, canary)) = self.config.canary.as_deref() else {
            return Ok(None);
        };
        let cache = &self.shared.clusters.management;
        let cluster = Context::cluster_labels(self.request.tracker, cache, subject).await;
        if !cluster
            .map_err(failed)?
            .is_some_and(|it| selector.matches(&it))
        {
            return Ok(None);
        }
        let loading = || held("WaitingForCanary", "its Cluster's revision is loading");
        let canary = canary.as_ref().ok_or_else(loading)?;
        Ok(Some(canary).filter(|canary| !canary.is_withdrawn()))
    }

    async fn as_read_by(&mut self, config: &ControllerConfig, subject: Subject) -> Step<Subject> {
        let cache = &self.shared.clusters.management;
        let binding = &config.binding;
        if Arc::ptr_eq(binding, &subject.binding) {
            return Ok(subject);
        }
        let mut object = Arc::clone(subject.stored());
        if binding.resource != subject.binding.resource {
            let tracker = &mut *self.request.tracker;
            let whole = Projection::default();
            let key = self.request.key;
            let found = tracker.get(cache, &binding.resource, key, whole, Freshness::Cached);
            let found = found.await.map_err(failed)?;
            object = found.filter(|it| it.uid == object.uid).ok_or(Next::RETRY)?;
        }
        Ok(Subject::new(Arc::clone(binding), Arc::clone(cache), object))
    }
}

fn held(reason: &str, message: &str) -> End {
    let cause = Cause::new(reason, message);
    PassState::Held.because(cause).then(Next::IDLE)
}

fn failed(error: CallError) -> End {
    tracing::warn!(%error, "it is not known which revision serves this");
    let cause = Cause::new("ContextUnavailable", error.message);
    PassState::Failed.because(cause).then(Next::RETRY)
}
