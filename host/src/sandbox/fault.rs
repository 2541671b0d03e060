//! Traps and limits.

use std::fmt::Display;

use crate::model::limits::Size;
use crate::model::outcome::Cause;

/// An end that the plugin did not choose.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("trapped: {0}")]
    Trap(String),
    #[error("was stopped: {0}")]
    Limit(String),
    /// It needed memory that other passes held, which says nothing against it.
    #[error("was stopped: other passes have used up {budget}")]
    Crowded { budget: String, needed: Size },
}

impl Fault {
    pub(super) fn over(limit: &str, value: impl Display) -> Self {
        Self::Limit(format!("it went past limits.{limit}, {value}"))
    }

    pub fn cause(&self, revision: impl Display) -> Cause {
        let reason = match self {
            Self::Trap(_) => "PluginTrapped",
            Self::Limit(_) => "PluginLimitExceeded",
            Self::Crowded { .. } => "MemoryBudgetUsedUp",
        };
        Cause::new(reason, format!("{revision} {self}"))
    }
}
