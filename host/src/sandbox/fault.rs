//! The ways in which a plugin can fail to return: traps and exceeded limits.

use std::fmt::Display;

use crate::capi::Cause;
use crate::util::Size;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("trapped: {0}")]
    Trap(String),
    #[error("was stopped: {0}")]
    Limit(String),
    /// The plugin ran out of wall time while it mostly waited, which is not its fault.
    #[error("was stopped: {0}")]
    Timeout(String),
    /// The plugin needed memory that other passes held, which is not its fault.
    #[error("was stopped: other passes have used up {budget}")]
    BudgetUsedUp { budget: String, needed: Size },
    /// The host answered one of its calls with `Code::Cancelled`, which is not its fault.
    #[error("was cancelled: {0}")]
    Cancelled(String),
}

impl Fault {
    pub(super) fn limit_exceeded(limit: &str, value: impl Display) -> Self {
        Self::Limit(limit_message(limit, value))
    }

    pub(super) fn timeout(wall_time: impl Display) -> Self {
        Self::Timeout(limit_message("wallTime", wall_time))
    }

    /// Whether the plugin's code is to blame, rather than a slow backend or a full host.
    pub fn is_plugins_fault(&self) -> bool {
        matches!(self, Self::Trap(_) | Self::Limit(_))
    }

    pub fn cause(&self, revision: impl Display) -> Cause {
        let reason = match self {
            Self::Trap(_) => "PluginTrapped",
            Self::Limit(_) | Self::Timeout(_) => "PluginLimitExceeded",
            Self::BudgetUsedUp { .. } => "MemoryBudgetUsedUp",
            Self::Cancelled(_) => "PassCancelled",
        };
        Cause::new(reason, format!("{revision} {self}"))
    }
}

fn limit_message(limit: &str, value: impl Display) -> String {
    format!("it went past limits.{limit}, {value}")
}
