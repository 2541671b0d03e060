//! The revision before the running one. It is loaded only once the running one has faulted, to
//! try the subjects that it faults on and to serve the namespaces that were rolled back.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::binding::bind;
use super::error::{LoadError, Reason};
use super::loader::{Attempt, Loader};
use super::store::PluginStore;
use super::stored::Stored;
use crate::capi::subject::Binding;
use crate::plugin::loader::Revision;
use crate::reconcile::assignment::{Assignment, Fallback};
use crate::reconcile::calls::authority::Ceiling;

#[derive(Default)]
pub struct Earlier {
    attempt: Option<Attempt>,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    NotLoaded,
    Loaded(Arc<Revision>, Vec<Arc<Binding>>),
    Refused(LoadError),
}

impl Earlier {
    /// A load that decides nothing leaves the state as it is.
    pub async fn load(
        &mut self,
        loader: &Loader,
        store: &mut PluginStore<'_>,
        stored: Stored,
        ceiling: &Arc<Ceiling>,
    ) -> Result<(), LoadError> {
        let loading = async {
            let (supply, attempt) = (stored.supply()?, &mut self.attempt);
            let loading = loader.load(store, stored.manifest, supply, ceiling, attempt, None);
            let (revision, mut bindings) = (loading.await?.revision, Vec::new());
            for spec in &revision.description.controllers {
                match bind(store, spec).await {
                    Err(missing) if missing.reason == Reason::MissingCrd => {}
                    binding => bindings.push(binding?),
                }
            }
            Ok::<_, LoadError>(State::Loaded(revision, bindings))
        };
        match loading.await {
            Ok(loaded) => self.state = loaded,
            Err(refusal) => {
                if refusal.reason != Reason::Unavailable {
                    self.state = State::Refused(refusal.clone());
                }
                return Err(refusal);
            }
        }
        Ok(())
    }

    /// What it can do for the controller that runs with `running`. `assign` makes an assignment.
    pub fn fallback(
        &self,
        running: &Binding,
        mut namespaces: BTreeSet<String>,
        is_on_probation: bool,
        assign: &impl Fn(&Arc<Revision>, &Arc<Binding>) -> Assignment,
    ) -> Option<Fallback> {
        let assignment = match &self.state {
            State::NotLoaded => None,
            State::Refused(_) => return None,
            State::Loaded(revision, bindings) => {
                let own = counterpart(bindings, running)?;
                if own.spec.finalizer != running.spec.finalizer {
                    namespaces.clear();
                }
                Some(assign(revision, own))
            }
        };
        Some(Fallback {
            assignment,
            namespaces,
            is_on_probation,
        })
    }

    /// Why it does not load, if that is known.
    pub fn refusal(&self) -> Option<&LoadError> {
        match &self.state {
            State::Refused(refusal) => Some(refusal),
            State::NotLoaded | State::Loaded(..) => None,
        }
    }

    /// Why it does not serve all of these controllers in a namespace that was rolled back.
    pub fn obstacle(&self, running: &[Arc<Binding>]) -> Option<String> {
        let bindings = match &self.state {
            State::NotLoaded => return None,
            State::Refused(refusal) => return Some(format!("it does not load: {refusal}")),
            State::Loaded(_, bindings) => bindings,
        };
        let lacking = running.iter().find(|running| {
            counterpart(bindings, running)
                .is_none_or(|own| own.spec.finalizer != running.spec.finalizer)
        })?;
        Some(format!(
            "it has no controller for {} with the same role and finalizer",
            lacking.spec.name()
        ))
    }
}

/// A pass must not add a finalizer that the running revision would never remove.
fn counterpart<'a>(bindings: &'a [Arc<Binding>], running: &Binding) -> Option<&'a Arc<Binding>> {
    bindings.iter().find(|own| {
        let (own, running) = (&own.spec, &running.spec);
        own.name() == running.name()
            && own.role == running.role
            && (own.finalizer.is_none() || own.finalizer == running.finalizer)
    })
}
