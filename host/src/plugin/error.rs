//! Why a revision of a plugin does not run.

use std::time::Duration;

use crate::capi::Cause;
use crate::kube::{CallError, Code};

pub type LoadResult<T> = Result<T, LoadError>;

/// The reasons of a `WasmPlugin`'s `Ready` and `Canary` conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    WaitingForChunks,
    Pulling,
    PullDenied,
    PullFailed,
    Compiling,
    InvalidManifest,
    MissingSecret,
    Corrupt,
    TooLarge,
    NotAComponent,
    CompilationFailed,
    WrongInterface,
    DescribeFailed,
    MissingGrants,
    FinalizerInUse,
    Conflict,
    RivalActive,
    RivalUnknown,
    RolledBack,
    RollbackFailed,
    CanaryMismatch,
    Promoted,
    MissingCrd,
    MissingRbac,
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    pub reason: Reason,
    pub message: String,
    pub retry: Retry,
}

/// When to try again, if nothing that the host watches has changed by then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// The cause may go away, but each try is costly.
    Seldom,
    Soon,
    /// A server has said how long to wait.
    After(Duration),
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> LoadError {
        let retry = match self {
            Self::MissingCrd | Self::MissingRbac | Self::RivalUnknown | Self::Unavailable => {
                Retry::Soon
            }
            _ => Retry::Never,
        };
        LoadError {
            reason: self,
            message: message.into(),
            retry,
        }
    }
}

impl LoadError {
    /// Whether the cause can go away without a change in anything that the host watches.
    pub fn is_transient(&self) -> bool {
        self.retry != Retry::Never
    }

    /// Marks a failure that a busy machine or a registry can cause as well as a bad plugin.
    #[must_use]
    pub fn retry_seldom(mut self) -> Self {
        self.retry = Retry::Seldom;
        self
    }

    pub fn cause(&self) -> Cause {
        let reason = match self.reason {
            Reason::MissingCrd => "MissingCRD".into(),
            Reason::MissingRbac => "MissingRBAC".into(),
            other => format!("{other:?}"),
        };
        Cause::new(&reason, &self.message)
    }
}

impl From<tokio::task::JoinError> for LoadError {
    fn from(error: tokio::task::JoinError) -> Self {
        Reason::Unavailable.because(error.to_string())
    }
}

impl From<CallError> for LoadError {
    fn from(error: CallError) -> Self {
        let reason = match error.code {
            Code::MissingRbac => Reason::MissingRbac,
            Code::UnknownKind => Reason::MissingCrd,
            _ => Reason::Unavailable,
        };
        reason.because(error.message)
    }
}
