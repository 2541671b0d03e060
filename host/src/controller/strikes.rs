//! Tells a revision that is broken from a subject that is.

use std::task::Waker;

use parking_lot::Mutex;

use crate::model::digest::Digest;
use crate::sandbox::Fault;

/// How often a revision has faulted twice running on a subject that no other revision faulted on.
#[derive(Default)]
pub struct Strikes(Mutex<(usize, String)>);

impl Strikes {
    /// The count, and the last of them.
    pub fn get(&self) -> (usize, String) {
        self.0.lock().clone()
    }

    /// Wakes `judge` if that makes `enough`.
    pub(super) fn add(&self, fault: String, enough: Option<usize>, judge: &Waker) {
        let mut strikes = self.0.lock();
        *strikes = (strikes.0.saturating_add(1), fault);
        if enough == Some(strikes.0) {
            judge.wake_by_ref();
        }
    }
}

/// What a subject's latest passes have in common.
#[derive(Default)]
pub enum Streak {
    #[default]
    Clean,
    /// They trapped or passed a limit, all in this component.
    Faults(Digest),
    /// They did so in several, which speaks against the subject.
    Hopeless,
}

impl Streak {
    /// Notes how a pass ended, and says whether that is a strike.
    pub fn extend(&mut self, component: &Digest, fault: Option<&Fault>) -> bool {
        match (fault, &*self) {
            (None, _) => *self = Self::Clean,
            (Some(Fault::Crowded { .. }), _) => {}
            (Some(_), Self::Faults(same)) if same == component => return true,
            (Some(_), Self::Clean) => *self = Self::Faults(component.clone()),
            (Some(_), Self::Faults(_) | Self::Hopeless) => *self = Self::Hopeless,
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::limits::Size;

    #[test]
    fn memory_that_others_held_counts_neither_against_a_revision_nor_for_it() {
        let (budget, needed) = (String::new(), Size(1));
        let (crowded, trap) = (Fault::Crowded { budget, needed }, Fault::Trap("".into()));
        let (mut streak, component) = (Streak::default(), Digest::of(b""));
        let strikes = [&crowded, &crowded, &trap, &crowded, &trap]
            .map(|fault| streak.extend(&component, Some(fault)));
        assert_eq!(strikes, [false, false, false, false, true]);
    }
}
