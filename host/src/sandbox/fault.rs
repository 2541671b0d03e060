//! Traps and limits.

use serde::{Deserialize, Serialize};
use std::fmt::Display;

use crate::capi::outcome::{Cause, Outcome};
use crate::util::units::Size;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Returned(Outcome),
    Trapped(String),
    /// By a limit.
    Stopped(String),
}

/// An end that the plugin did not choose.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("trapped: {0}")]
    Trap(String),
    #[error("was stopped: {0}")]
    Limit(String),
    /// It ran out of elapsed time while it mostly waited, which says nothing against it.
    #[error("was stopped: {0}")]
    Timeout(String),
    /// It needed memory that other passes held, which says nothing against it.
    #[error("was stopped: other passes have used up {budget}")]
    Crowded { budget: String, needed: Size },
}

impl Fault {
    pub(super) fn over(limit: &str, value: impl Display) -> Self {
        Self::Limit(went_past(limit, value))
    }

    pub(super) fn timeout(wall_time: impl Display) -> Self {
        Self::Timeout(went_past("wallTime", wall_time))
    }

    /// Whether the plugin's code is to blame, rather than a slow backend or a full host.
    pub fn is_own_doing(&self) -> bool {
        matches!(self, Self::Trap(_) | Self::Limit(_))
    }

    pub fn cause(&self, revision: impl Display) -> Cause {
        let reason = match self {
            Self::Trap(_) => "PluginTrapped",
            Self::Limit(_) | Self::Timeout(_) => "PluginLimitExceeded",
            Self::Crowded { .. } => "MemoryBudgetUsedUp",
        };
        Cause::new(reason, format!("{revision} {self}"))
    }
}

fn went_past(limit: &str, value: impl Display) -> String {
    format!("it went past limits.{limit}, {value}")
}
