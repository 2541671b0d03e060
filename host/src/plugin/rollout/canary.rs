//! The rollout of a canary: a second revision, which serves the subjects of some Clusters.

use std::time::{Duration, Instant};

use super::history::{History, PartialRollback, Rejection};
use super::{Action, Checked, Observed, Origin, Progress, Role, Rollout};
use crate::capi::ControllerSpec;
use crate::kube::LabelSelector;
use crate::plugin::error::{LoadResult, Reason};
use crate::plugin::loaded_revision::Code;
use crate::plugin::manifest::Manifest;

/// How long a new host keeps a canary's Clusters waiting for its component. This is a guess at a
/// slow pull.
pub(super) const WAIT_TIMEOUT: Duration = Duration::from_secs(2 * 60);

/// What the canary's ConfigMap asks for.
pub struct CanarySpec {
    pub manifest: LoadResult<Manifest>,
    pub selector: LoadResult<LabelSelector>,
}

pub struct Canary<C = Code> {
    pub running: Option<Checked<C>>,
    pub selector: Option<LabelSelector>,
    /// While this is set, no revision serves the canary's Clusters. The canary may have served
    /// them on the last host, and the stable revision may not understand what it wrote.
    pub wait_until: Option<Instant>,
}

impl<C: Clone> Rollout<C> {
    pub(super) fn update_canary_history(&self, history: &mut History, observed: &Observed<C>) {
        let Some(spec) = &observed.canary else {
            history.rejected_canary = None;
            history.partial_canary = None;
            return;
        };
        if let (Ok(manifest), Ok(_)) = (&spec.manifest, &spec.selector) {
            history.rejected_canary.take_if(|it| !it.is_of(manifest));
        }
        if let Some(running) = self.canary_revision() {
            let at_limit = &observed.canary_failures.at_limit;
            let partial = &mut history.partial_canary;
            partial.take_if(|it| !it.is_of(&running.manifest));
            PartialRollback::extend(partial, &running.manifest, at_limit);
        }
    }

    /// The canary's manifest, unless its ConfigMap is invalid or it was rolled back or promoted.
    pub(super) fn wanted_canary<'a>(&self, spec: &'a CanarySpec) -> LoadResult<&'a Manifest> {
        spec.selector.as_ref().map_err(Clone::clone)?;
        let manifest = spec.manifest.as_ref().map_err(Clone::clone)?;
        Rejection::check(&self.history.rejected_canary, manifest)
    }

    pub(super) fn plan_canary(&self, observed: &Observed<C>) -> Vec<Action<C>> {
        let (canary, spec) = match (&self.canary, &observed.canary) {
            (None, None) => return vec![],
            (Some(_), None) => return vec![Action::RemoveCanary],
            (None, Some(_)) => {
                let wait_until = self.stable.is_none().then(|| observed.now + WAIT_TIMEOUT);
                return vec![Action::AddCanary(wait_until)];
            }
            (Some(canary), Some(spec)) => (canary, spec),
        };
        if canary.running.is_some()
            && let Some(partial) = &self.history.partial_canary
            && observed.canary_failures.serves_only(&partial.namespaces)
        {
            return vec![Action::RejectCanary(partial.rejection())];
        }
        let progress = observed.progress.get(&Role::Canary);
        if let (Ok(manifest), None) = (self.wanted_canary(spec), progress) {
            let origin = Origin::Manifest(manifest.clone().into());
            return vec![Action::Prepare(Role::Canary, origin)];
        }

        let mut actions = Vec::new();
        // A running canary keeps its Clusters until its successor has loaded. Otherwise those that
        // both selectors match would go to the stable revision in between.
        let is_reloading = canary.running.is_some() && observed.is_loading(Role::Canary);
        let selector = spec.selector.clone().ok();
        if canary.selector != selector && !is_reloading {
            actions.push(Action::SelectClusters(selector));
        }
        if let Some(Progress::Checked(checked)) = progress {
            actions.push(Action::StartCanary(checked.clone()));
        }
        let is_worth_waiting = |until| match progress {
            Some(Progress::Loading { .. } | Progress::Checked(_)) => true,
            Some(Progress::Failed(error)) => {
                matches!(error.reason, Reason::Pulling | Reason::Unavailable)
                    && observed.now < until
            }
            Some(Progress::Active) | None => false,
        };
        if canary.wait_until.is_some_and(|it| !is_worth_waiting(it)) {
            actions.push(Action::StopWaitingForCanary);
        }
        actions
    }

    /// Ends a canary that the stable revision has caught up with. Without the rejection, it would
    /// return when the stable revision moves on.
    pub(super) fn plan_promotion(&self) -> Option<Action<C>> {
        let canary = self.canary_revision()?;
        let is_promoted = canary.behaves_like(self.stable_revision()?);
        is_promoted.then(|| Action::RejectCanary(Rejection::of_promoted(canary)))
    }

    /// The canary that serves, and its selector. It is an error if one has loaded, but cannot
    /// share subjects with the stable revision.
    pub fn serving_canary(&self) -> LoadResult<Option<(&Checked<C>, &LabelSelector)>> {
        let canary = self.canary.as_ref();
        let loaded = canary.and_then(|it| it.running.as_ref().zip(it.selector.as_ref()));
        let Some((canary, selector)) = loaded else {
            return Ok(None);
        };
        let mismatch = |message: String| Reason::CanaryMismatch.because(message);
        let stable = self
            .stable_revision()
            .ok_or_else(|| mismatch("the plugin has no running revision of its own".into()))?;
        for spec in &canary.revision.description.controllers {
            let mut others = stable.description.controllers.iter();
            if !others.any(|other| can_share_subjects(spec, other)) {
                return Err(mismatch(format!(
                    "{stable} has no controller for {} with the same versions, role and finalizer",
                    spec.name()
                )));
            }
        }
        Ok(Some((canary, selector)))
    }
}

/// Whether subjects can move between the two controllers within one queue.
fn can_share_subjects(one: &ControllerSpec, other: &ControllerSpec) -> bool {
    one.name() == other.name()
        && one.versions == other.versions
        && one.role == other.role
        && one.finalizer == other.finalizer
        && one.manages_lifecycle() == other.manages_lifecycle()
}
