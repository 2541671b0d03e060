//! The conditions and warnings that describe a rollout.

use super::history::PartialRollback;
use super::{Observed, Previous, Progress, Role, Rollout};
use crate::capi::conditions::READY;
use crate::capi::{Cause, Condition};
use crate::plugin::error::{LoadError, Reason};
use crate::plugin::loaded_revision::Revision;
use crate::util::text::{MESSAGE_BYTES, shorten};

pub const SERVING: &str = "Serving";
pub const CANARY: &str = "Canary";

pub struct Conditions {
    /// Whether the wanted revision runs.
    pub ready: Condition,
    /// Whether any revision runs.
    pub serving: Condition,
    pub canary: Option<Condition>,
}

impl<C> Observed<C> {
    /// Whether the status should be left as it is until a task has ended. Only a compilation
    /// takes long enough to be shown, so a change of settings leaves a plugin `Ready`.
    pub fn is_status_pending(&self) -> bool {
        let is_brief = |it: &Progress<C>| matches!(it, Progress::Loading { compiling: None });
        self.progress.values().any(is_brief) || self.is_loading(Role::Previous)
    }

    fn compiling(&self, role: Role, what: &str) -> Option<LoadError> {
        let Progress::Loading { compiling } = self.progress.get(&role)? else {
            return None;
        };
        let digest = compiling.as_ref()?.short();
        Some(Reason::Compiling.because(format!("compiling {what} ({digest})")))
    }

    fn compiling_stable(&self) -> Option<LoadError> {
        self.compiling(Role::Wanted, "the wanted revision")
            .or_else(|| self.compiling(Role::Rollback, "the last good revision"))
            .or_else(|| self.compiling(Role::LastGood, "the last good revision"))
    }
}

impl<C: Clone> Rollout<C> {
    /// Why the plugin is not ready, apart from a compilation.
    pub fn error(&self, observed: &Observed<C>) -> Option<LoadError> {
        let failed_rollback = || {
            let obstacle = observed.error(Role::Rollback)?;
            let cause = self.due_rollback(observed)?.message;
            let message = format!("{cause}; going back is not possible: {obstacle}");
            Some(Reason::RollbackFailed.because(message))
        };
        self.wanted(observed)
            .err()
            .or_else(|| observed.error(Role::Wanted).cloned())
            .or_else(failed_rollback)
            .or_else(|| observed.rivals.clone()?.err())
            .or_else(|| observed.saved.clone()?.err())
    }

    /// `warnings` are added to the message of `Ready`. `was_ready` is its value before any
    /// compilation that is under way, which does not change the reason of `Serving`.
    pub fn conditions(
        &self,
        observed: &Observed<C>,
        warnings: &[Cause],
        was_ready: bool,
    ) -> Conditions {
        let compiling = observed.compiling_stable();
        let error = compiling.clone().or_else(|| self.error(observed));
        let mut ready = match &error {
            None => Condition::new(READY, true, "Running", ""),
            Some(error) => false_condition(READY, error),
        };
        let mut parts = vec![&*ready.message];
        parts.extend(warnings.iter().map(|warning| &*warning.message));
        parts.retain(|part| !part.is_empty());
        ready.message = shorten(parts.join("; "), MESSAGE_BYTES);

        let is_ready = error.is_none() || (compiling.is_some() && was_ready);
        let serving = match (self.stable_revision(), &observed.rivals) {
            (_, Some(Err(rival))) => false_condition(SERVING, rival),
            (Some(_), _) if is_ready => Condition::new(SERVING, true, "Running", ""),
            (Some(stable), _) if !self.kinds().is_empty() => {
                let message = format!("{stable} goes on, within the grants of plugin.yaml");
                Condition::new(SERVING, true, "LastGood", &message)
            }
            _ => Condition::new(SERVING, false, "Stopped", "no controller is running"),
        };
        Conditions {
            ready,
            serving,
            canary: self.canary_condition(observed),
        }
    }

    fn canary_condition(&self, observed: &Observed<C>) -> Option<Condition> {
        let has_no_stable = self.stable.is_none();
        let error = self
            .wanted_canary(observed.canary.as_ref()?)
            .err()
            .or_else(|| observed.compiling(Role::Canary, "the canary"))
            .or_else(|| observed.error(Role::Canary).cloned())
            .or_else(|| observed.compiling_stable().filter(|_| has_no_stable));
        Some(match error.map_or_else(|| self.serving_canary(), Err) {
            Ok(serving) => {
                let (canary, selector) = serving?;
                let message = format!("{} serves the Clusters with {selector}", canary.revision);
                Condition::new(CANARY, true, "Running", &shorten(message, MESSAGE_BYTES))
            }
            Err(mut error) => {
                if self.canary.as_ref()?.wait_until.is_some() {
                    error.message += "; its Clusters wait for it";
                }
                false_condition(CANARY, &error)
            }
        })
    }

    /// What an administrator should know about rollbacks, although the plugin stays ready.
    pub fn warnings(&self) -> Vec<Cause> {
        let mut warnings = Vec::new();
        if let Some(stable) = self.stable_revision() {
            let obstacle = self.previous.obstacle(self.kinds());
            warnings.extend(partly_rolled_back(stable, &self.history.partial, obstacle));
        }
        if let Some(canary) = self.canary_revision() {
            let partial = &self.history.partial_canary;
            warnings.extend(partly_rolled_back(canary, partial, None));
        }
        if let (Some(stable), Previous::Failed(error)) = (self.stable_revision(), &self.previous)
            && self.history.partial.is_none()
        {
            let message = format!(
                "{stable} has trapped or exceeded a limit, and cannot be rolled back, as the \
                 revision before it does not load: {error}"
            );
            warnings.push(Cause::new("NoRollback", message));
        }
        warnings
    }
}

fn false_condition(type_: &str, error: &LoadError) -> Condition {
    let Cause { reason, message } = error.cause();
    Condition::new(type_, false, &reason, &shorten(message, MESSAGE_BYTES))
}

/// The namespaces in which `revision` was rolled back, as the status shows them.
pub fn rolled_back_in<'a, C>(
    revision: &Revision<C>,
    partial: &'a Option<PartialRollback>,
) -> Option<Vec<&'a str>> {
    let names = &PartialRollback::of(partial, &revision.manifest)?.namespaces;
    let shown = names.iter().map(|name| match name.as_str() {
        "" => "(cluster scope)",
        name => name,
    });
    Some(shown.collect())
}

fn partly_rolled_back<C>(
    revision: &Revision<C>,
    partial: &Option<PartialRollback>,
    obstacle: Option<String>,
) -> Option<Cause> {
    let places = rolled_back_in(revision, partial)?.join(", ");
    let last = &partial.as_ref()?.last_failure;
    let outcome = match obstacle {
        None => "the revision before it serves there".into(),
        Some(obstacle) => format!("the revision before it cannot take over, as {obstacle}"),
    };
    let message =
        format!("{revision} kept failing in {places}, and {outcome}; it last failed on {last}");
    Some(Cause::new("PartlyRolledBack", message))
}
