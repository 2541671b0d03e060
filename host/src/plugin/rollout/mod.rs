//! Decides which revisions of a plugin run, and what its status says.
//!
//! Everything here is a pure function of a [`Rollout`] and an [`Observed`], with no I/O, clock or
//! lock. The registry applies the [`Action`]s that [`Rollout::plan`] returns, and asks again until
//! there are none.

mod canary;
pub mod history;
mod plan;
mod previous;
pub mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::canary::{Canary, CanarySpec};
use self::history::{History, StoredRevision};
pub use self::plan::{Action, Origin};
pub use self::previous::Previous;
use super::error::{LoadError, LoadResult};
use super::loaded_revision::{Code, Revision};
use super::manifest::Manifest;
use crate::capi::Binding;
use crate::util::Digest;

/// Which revisions of a plugin run. Only actions change it.
pub struct Rollout<C = Code> {
    /// The plugin's own revision, which serves whatever the canary does not.
    pub stable: Option<Checked<C>>,
    pub canary: Option<Canary<C>>,
    pub previous: Previous<C>,
    pub history: History,
}

/// What one reconcile of a plugin has found out so far.
pub struct Observed<C = Code> {
    pub now: Instant,
    /// The time since the Unix epoch. A probation is measured in it, since it outlasts the host.
    pub unix_time: Duration,
    /// `plugin.yaml` with `site.yaml` laid over it.
    pub wanted: LoadResult<Manifest>,
    pub canary: Option<CanarySpec>,
    pub last_good: Option<StoredRevision>,
    pub stable_failures: Failures,
    pub canary_failures: Failures,
    /// The result of the latest action on each revision.
    pub progress: BTreeMap<Role, Progress<C>>,
    /// The result of [`Action::CheckRivals`]. An error says what keeps the plugin idle.
    pub rivals: Option<LoadResult<()>>,
    /// The result of [`Action::SaveLastGood`].
    pub saved: Option<LoadResult<()>>,
}

/// What a revision is loaded for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The revision in the plugin's own ConfigMap.
    Wanted,
    Canary,
    /// The revision that runs while the wanted one cannot.
    LastGood,
    /// The revision before the stable one, to run beside it. See [`Previous`].
    Previous,
    /// The revision before the stable one, to replace it.
    Rollback,
}

#[derive(Clone)]
pub enum Progress<C = Code> {
    /// A task is loading the revision, and has to compile a component if there is a digest.
    Loading {
        compiling: Option<Digest>,
    },
    Checked(Checked<C>),
    Active,
    Failed(LoadError),
}

/// A revision that has loaded and passed the checks of its role against the cluster.
#[derive(Clone)]
pub struct Checked<C = Code> {
    pub revision: Arc<Revision<C>>,
    /// Its controllers' kinds, as the cluster serves them.
    pub kinds: Vec<Arc<Binding>>,
}

/// How a running revision has failed on this host. The empty namespace stands for the subjects
/// that have none.
#[derive(Default)]
pub struct Failures {
    /// Whether it has trapped or exceeded a limit during its probation.
    pub has_faulted: bool,
    /// The namespaces with at least one failure that counts towards a rollback.
    pub namespaces: BTreeSet<String>,
    /// The last failure in each namespace that has had enough of them for a rollback.
    pub at_limit: BTreeMap<String, String>,
    /// The namespaces that it serves. They are looked up only if it has failed somewhere.
    pub served: Option<BTreeSet<String>>,
}

impl<C> Rollout<C> {
    pub fn new(history: History) -> Self {
        Self {
            stable: None,
            canary: None,
            previous: Previous::NotLoaded,
            history,
        }
    }

    pub fn stable_revision(&self) -> Option<&Arc<Revision<C>>> {
        Some(&self.stable.as_ref()?.revision)
    }

    pub fn canary_revision(&self) -> Option<&Arc<Revision<C>>> {
        Some(&self.canary.as_ref()?.running.as_ref()?.revision)
    }

    /// The kinds that have a running controller.
    pub fn kinds(&self) -> &[Arc<Binding>] {
        self.stable.as_ref().map_or(&[], |stable| &stable.kinds)
    }
}

impl<C> Observed<C> {
    /// Whether the plugin will be reconciled again when a task has ended.
    pub fn is_any_loading(&self) -> bool {
        self.progress.keys().any(|&role| self.is_loading(role))
    }

    fn is_loading(&self, role: Role) -> bool {
        matches!(self.progress.get(&role), Some(Progress::Loading { .. }))
    }

    fn error(&self, role: Role) -> Option<&LoadError> {
        match self.progress.get(&role)? {
            Progress::Failed(error) => Some(error),
            _ => None,
        }
    }
}

impl Failures {
    /// Whether the revision is known to serve no namespace but these, of which there are some.
    fn serves_only(&self, namespaces: &BTreeSet<String>) -> bool {
        let served = self.served.as_ref();
        !namespaces.is_empty() && served.is_some_and(|served| served.is_subset(namespaces))
    }
}

impl<C> PartialEq for Checked<C> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.revision, &other.revision) && self.kinds == other.kinds
    }
}

impl<C> fmt::Debug for Checked<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.revision.label)
    }
}
