//! Tells a revision that is broken from a subject that is.

use std::task::Waker;

use parking_lot::Mutex;

use crate::model::manifest::Digest;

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
    /// Notes a fault, and says whether it is a strike.
    pub fn extend(&mut self, component: &Digest) -> bool {
        match self {
            Self::Faults(same) if same == component => return true,
            Self::Clean => *self = Self::Faults(component.clone()),
            Self::Faults(_) | Self::Hopeless => *self = Self::Hopeless,
        }
        false
    }
}
