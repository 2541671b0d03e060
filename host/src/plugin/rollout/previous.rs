//! The revision before the stable one. It is loaded only once the stable one has faulted, to be
//! tried on the same subjects and to serve the namespaces that were rolled back.

use std::sync::Arc;

use super::{Action, Checked, Observed, Origin, Progress, Role, Rollout};
use crate::capi::Binding;
use crate::plugin::error::{LoadError, Reason};
use crate::plugin::loaded_revision::Code;

#[derive(Debug, PartialEq)]
pub enum Previous<C = Code> {
    NotLoaded,
    Loaded(Checked<C>),
    Failed(LoadError),
}

impl<C: Clone> Rollout<C> {
    pub(super) fn plan_previous(&self, observed: &Observed<C>) -> Option<Action<C>> {
        let has_failed = observed.stable_failures.has_faulted || self.history.partial.is_some();
        let is_needed = self.stable.is_some() && has_failed;
        let Some(stored) = self.history.previous.as_ref().filter(|_| is_needed) else {
            let is_unloaded = matches!(self.previous, Previous::NotLoaded);
            return (!is_unloaded).then_some(Action::SetPrevious(Previous::NotLoaded));
        };
        match (observed.progress.get(&Role::Previous), &self.previous) {
            // A rollback is loading the same revision.
            (None, _) if observed.is_loading(Role::Rollback) => None,
            (None, _) => {
                let origin = Origin::Stored(stored.clone().into());
                Some(Action::Prepare(Role::Previous, origin))
            }
            (Some(Progress::Checked(new)), Previous::Loaded(old)) if new == old => None,
            (Some(Progress::Checked(new)), _) => {
                Some(Action::SetPrevious(Previous::Loaded(new.clone())))
            }
            (Some(Progress::Failed(new)), Previous::Failed(old)) if new == old => None,
            // An API server that does not answer says nothing about the revision.
            (Some(Progress::Failed(new)), _) if new.reason != Reason::Unavailable => {
                Some(Action::SetPrevious(Previous::Failed(new.clone())))
            }
            (Some(_), _) => None,
        }
    }
}

impl<C> Previous<C> {
    /// Why it cannot take over all of the `stable` kinds in a namespace that was rolled back.
    pub(super) fn obstacle(&self, stable: &[Arc<Binding>]) -> Option<String> {
        let previous = match self {
            Self::NotLoaded => return None,
            Self::Failed(error) => return Some(format!("it does not load: {error}")),
            Self::Loaded(previous) => previous,
        };
        let lacking = stable.iter().find(|kind| !previous.can_take_over(kind))?;
        let name = lacking.spec.name();
        let problem = format!("it has no controller for {name} with the same role and finalizer");
        Some(problem)
    }
}

impl<C> Checked<C> {
    /// Its controller that may be tried on the subjects of `stable`. That must not add a
    /// finalizer which the stable revision would never remove.
    pub fn counterpart(&self, stable: &Binding) -> Option<&Arc<Binding>> {
        self.kinds.iter().find(|own| {
            own.spec.name() == stable.spec.name()
                && own.spec.role == stable.spec.role
                && (own.spec.finalizer.is_none() || own.spec.finalizer == stable.spec.finalizer)
        })
    }

    /// Whether it can serve the subjects of `stable` permanently, and so release their finalizer.
    pub fn can_take_over(&self, stable: &Binding) -> bool {
        self.counterpart(stable)
            .is_some_and(|own| own.spec.finalizer == stable.spec.finalizer)
    }
}
