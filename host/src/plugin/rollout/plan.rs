//! The next steps of a rollout.

use std::time::{Duration, Instant};

use super::history::{History, PartialRollback, Rejection, StoredRevision};
use super::{Checked, Observed, Previous, Progress, Role, Rollout};
use crate::kube::LabelSelector;
use crate::plugin::error::{LoadResult, Retry};
use crate::plugin::loaded_revision::Code;
use crate::plugin::manifest::Manifest;

#[derive(Debug, PartialEq)]
pub enum Action<C = Code> {
    /// Starts or polls the task that loads a revision, and checks the result against the cluster.
    Prepare(Role, Origin),
    /// Makes a revision the stable one.
    Activate(Role, Checked<C>),
    /// Makes the previous revision the stable one and, if that works, rejects the one it replaces.
    RollBack(Checked<C>, Rejection),
    SetPrevious(Previous<C>),
    SetHistory(Box<History>),
    /// Adds a canary that runs nothing yet. With a deadline, its Clusters wait for it.
    AddCanary(Option<Instant>),
    /// Stops the canary's revision, which was chosen for other Clusters, and changes its selector.
    SelectClusters(Option<LabelSelector>),
    StartCanary(Checked<C>),
    StopWaitingForCanary,
    /// Stops the canary's revision until its manifest changes.
    RejectCanary(Rejection),
    RemoveCanary,
    CheckRivals,
    /// Sets the history, and stores it with a copy of the stable revision.
    SaveLastGood(Box<History>),
}

/// Where a revision is loaded from.
#[derive(Debug, PartialEq)]
pub enum Origin {
    /// The source that this manifest names.
    Manifest(Box<Manifest>),
    /// The host's own copy.
    Stored(Box<StoredRevision>),
    /// The stable revision, with what the Secrets of its settings hold now.
    Stable,
}

impl<C: Clone> Rollout<C> {
    /// Returns the actions to apply next, or none once nothing more can be done for now.
    ///
    /// The caller applies all of them and records their results in `observed` before it asks
    /// again. No action is then returned twice, so that loop ends.
    pub fn plan(&self, observed: &Observed<C>) -> Vec<Action<C>> {
        let history = self.history_with(observed);
        if history != self.history {
            return vec![Action::SetHistory(history.into())];
        }
        // The canary comes first, or a new host would give its Clusters to the stable revision.
        let for_canary = self.plan_canary(observed);
        if !for_canary.is_empty() {
            return for_canary;
        }
        let next = self
            .plan_rollback(observed)
            .or_else(|| self.plan_stable(observed))
            .or_else(|| self.plan_promotion())
            .or_else(|| self.plan_save(observed))
            .or_else(|| self.plan_previous(observed));
        Vec::from_iter(next)
    }

    /// The history with new failures added, and without the rejections that have ended.
    fn history_with(&self, observed: &Observed<C>) -> History {
        let mut history = self.history.clone();
        if let Ok(wanted) = &observed.wanted {
            history.rejected.take_if(|it| !it.is_of(wanted));
        }
        if let Some(stable) = self.stable_revision()
            && self.probation_left(observed.unix_time).is_some()
        {
            let failures = &observed.stable_failures;
            PartialRollback::extend(&mut history.partial, &stable.manifest, &failures.at_limit);
            let mut failing = PartialRollback::namespaces(&history.partial, &stable.manifest);
            failing.extend(failures.namespaces.clone());
            if failures.serves_only(&failing) {
                history.suspect = Some(stable.manifest.digest.clone());
            }
        }
        self.update_canary_history(&mut history, observed);
        history
    }

    /// `None` if there is no stable revision, or nothing that it could be rolled back to.
    pub fn probation_left(&self, unix_time: Duration) -> Option<Duration> {
        let manifest = &self.stable_revision()?.manifest;
        self.history.probation_left(manifest, unix_time)
    }

    /// The stable revision's rejection, once every namespace that it serves has been rolled back.
    pub(super) fn due_rollback(&self, observed: &Observed<C>) -> Option<Rejection> {
        self.probation_left(observed.unix_time)?;
        let manifest = &self.stable_revision()?.manifest;
        let partial = PartialRollback::of(&self.history.partial, manifest)?;
        let is_complete = observed.stable_failures.serves_only(&partial.namespaces);
        is_complete.then(|| partial.rejection())
    }

    fn plan_rollback(&self, observed: &Observed<C>) -> Option<Action<C>> {
        let rejection = self.due_rollback(observed)?;
        match observed.progress.get(&Role::Rollback) {
            None => {
                let origin = Origin::Stored(self.history.previous.clone()?.into());
                Some(Action::Prepare(Role::Rollback, origin))
            }
            Some(Progress::Checked(previous)) => {
                Some(Action::RollBack(previous.clone(), rejection))
            }
            Some(_) => None,
        }
    }

    /// The wanted manifest, unless it cannot be read or was rolled back.
    pub(super) fn wanted<'a>(&self, observed: &'a Observed<C>) -> LoadResult<&'a Manifest> {
        let manifest = observed.wanted.as_ref().map_err(Clone::clone)?;
        Rejection::check(&self.history.rejected, manifest)
    }

    /// Runs the wanted revision. The last good one is tried only once that has failed, so a new
    /// host does not start with an older revision while it compiles the wanted one.
    fn plan_stable(&self, observed: &Observed<C>) -> Option<Action<C>> {
        let (role, origin) = match self.wanted(observed) {
            Ok(manifest) if observed.error(Role::Wanted).is_none() => {
                (Role::Wanted, Origin::Manifest(manifest.clone().into()))
            }
            _ if self.stable.is_some() => (Role::LastGood, Origin::Stable),
            _ => {
                let stored = observed.last_good.clone()?;
                (Role::LastGood, Origin::Stored(stored.into()))
            }
        };
        match observed.progress.get(&role) {
            None => Some(Action::Prepare(role, origin)),
            Some(Progress::Checked(checked)) => Some(Action::Activate(role, checked.clone())),
            Some(_) => None,
        }
    }

    /// Checks the rivals and then saves, since a probation begins only when no rival is active.
    fn plan_save(&self, observed: &Observed<C>) -> Option<Action<C>> {
        let Some(rivals) = &observed.rivals else {
            return Some(Action::CheckRivals);
        };
        if observed.saved.is_some() {
            return None;
        }
        let stable = self.stable_revision()?;
        let mut history = self.history.clone();
        let last_good = observed.last_good.as_ref();
        history.advance(last_good, &stable.manifest, observed.unix_time);
        if rivals.is_ok() {
            history.since.get_or_insert(observed.unix_time.as_secs());
        }
        Some(Action::SaveLastGood(history.into()))
    }

    /// Whether something has failed that may recover without an event that the host watches.
    pub fn needs_polling(&self, observed: &Observed<C>) -> bool {
        let roles = observed.progress.keys();
        let of_revisions = roles.filter_map(|&role| observed.error(role));
        let of_rivals = observed.rivals.iter().filter_map(|it| it.as_ref().err());
        let mut errors = of_revisions.chain(of_rivals);
        let lacks_a_kind = self
            .stable_revision()
            .is_some_and(|stable| stable.description.controllers.len() > self.kinds().len());
        lacks_a_kind
            || matches!(observed.saved, Some(Err(_)))
            || errors.any(|it| it.retry == Retry::Soon)
    }

    /// How long it is until the probation or the wait for the canary ends.
    pub fn next_deadline(&self, observed: &Observed<C>) -> Option<Duration> {
        let canary = self.canary.as_ref().and_then(|canary| canary.wait_until);
        let canary = canary
            .filter(|_| !observed.is_loading(Role::Canary))
            .map(|until| until.saturating_duration_since(observed.now));
        let probation = self.probation_left(observed.unix_time);
        canary.into_iter().chain(probation).min()
    }
}
