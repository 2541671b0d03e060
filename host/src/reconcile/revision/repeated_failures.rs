//! Tells a broken revision from a broken subject, so that only the former is rolled back.
//!
//! A fault is a trap or an exceeded limit. After two in a row on one subject, the earlier
//! revision gets one pass over it, the trial. If that pass succeeds, a repeated failure counts
//! against the new revision in the subject's namespace. `rollback.strikes` limits those.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::reconcile::supervisor::{RevisionEvent, RevisionListener};
use crate::sandbox::Fault;
use crate::util::Digest;

/// The repeated failures of one revision. Subjects without a namespace count under the empty name.
#[derive(Default)]
pub struct RepeatedFailures {
    count_and_last_by_namespace: Mutex<BTreeMap<String, (usize, String)>>,
    has_faulted: AtomicBool,
}

impl RepeatedFailures {
    /// Returns the namespaces that have at least `wanted` failures, each with its last failure.
    pub fn at_least(&self, wanted: usize) -> BTreeMap<String, String> {
        let counts = self.count_and_last_by_namespace.lock();
        let enough = counts.iter().filter(|(_, (count, _))| *count >= wanted);
        let lasts = enough.map(|(namespace, (_, last))| (namespace.clone(), last.clone()));
        lasts.collect()
    }

    /// Says whether the revision has faulted, so that the earlier one is needed for a trial.
    pub fn has_faulted(&self) -> bool {
        self.has_faulted.load(Relaxed)
    }

    pub fn count(&self, namespace: &str) -> usize {
        let counts = self.count_and_last_by_namespace.lock();
        counts.get(namespace).map_or(0, |(count, _)| *count)
    }

    /// Notes a fault, and tells `listener` if it is the first.
    pub fn note_fault(&self, listener: &dyn RevisionListener) {
        if !self.has_faulted.swap(true, Relaxed) {
            listener.notify(RevisionEvent::FirstFault);
        }
    }

    /// Counts a repeated failure, and returns how many the namespace now has.
    pub fn add(&self, namespace: &str, fault: String) -> usize {
        let mut counts = self.count_and_last_by_namespace.lock();
        let (count, last) = counts.entry(namespace.into()).or_default();
        *count += 1;
        *last = fault;
        *count
    }
}

/// How a subject's latest passes ended.
#[derive(Default)]
pub enum FaultHistory {
    #[default]
    Clean,
    /// The last pass faulted in the component with this digest.
    Faulted(Digest),
    TrialDue(Box<Trial>),
}

/// The fault that a trial is to be compared with.
pub struct Trial {
    pub component: Digest,
    /// The subject's generation when the component last faulted on it.
    pub generation: Option<u64>,
    pub fault: String,
}

impl FaultHistory {
    pub fn has_faulted_in(&self, component: &Digest) -> bool {
        matches!(self, Self::Faulted(same) if same == component)
    }

    /// Notes how a pass ended, and says whether it repeated a fault.
    pub fn extend(&mut self, component: &Digest, fault: Option<&Fault>) -> bool {
        match fault {
            None => *self = Self::Clean,
            Some(fault) if !fault.is_plugins_fault() => {}
            Some(_) if self.has_faulted_in(component) => return true,
            Some(_) => *self = Self::Faulted(component.clone()),
        }
        false
    }

    /// Clears the history if a trial is due, and returns the trial unless the subject or its
    /// revision has changed since.
    pub fn take_trial(
        &mut self,
        component: &Digest,
        generation: Option<u64>,
    ) -> Option<Box<Trial>> {
        let history = std::mem::take(self);
        let Self::TrialDue(trial) = history else {
            *self = history;
            return None;
        };
        (trial.component == *component && trial.generation == generation).then_some(trial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::Size;

    #[test]
    fn waiting_and_memory_that_others_held_count_neither_against_a_revision_nor_for_it() {
        let budget = String::new();
        let needed = Size(1);
        let crowded = Fault::BudgetUsedUp { budget, needed };
        let trap = Fault::Trap("".into());
        let waited = Fault::Timeout("".into());
        let mut history = FaultHistory::default();
        let component = Digest::of(b"");
        let repeats = [&waited, &waited, &crowded, &trap, &crowded, &waited, &trap]
            .map(|fault| history.extend(&component, Some(fault)));
        assert_eq!(repeats, [false, false, false, false, false, false, true]);
    }

    #[test]
    fn a_trial_is_only_for_the_subject_and_the_revision_as_they_were() {
        let faulted = Digest::of(b"faulted");
        let other = Digest::of(b"other");
        for (component, generation, is_due) in [
            (&faulted, 1, true),
            (&faulted, 2, false),
            (&other, 1, false),
        ] {
            let mut history = FaultHistory::TrialDue(Box::new(Trial {
                component: faulted.clone(),
                generation: Some(1),
                fault: String::new(),
            }));
            let trial = history.take_trial(component, Some(generation));
            assert_eq!(trial.is_some(), is_due);
            assert!(matches!(history, FaultHistory::Clean));
        }
    }
}
