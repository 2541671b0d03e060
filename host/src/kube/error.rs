//! Why a host call failed, in the classes that a plugin can act on.

use std::error::Error;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    NotGranted,
    Protected,
    MissingRbac,
    Api,
    UnknownKind,
    Invalid,
    TooLarge,
    NotSent,
    UnknownOutcome,
    NotOwner,
    WrongBackend,
    /// The pass has to wait, which is no failure.
    Pending,
    /// An earlier attempt has failed, and is not made again yet.
    Failed,
    /// Ends the pass instead of reaching the plugin.
    LimitExceeded,
    /// Code around the pass has stopped the plugin. The plugin never sees this either.
    Cancelled,
}

impl Code {
    /// The spelling in the WIT.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotGranted => "not-granted",
            Self::Protected => "protected",
            Self::MissingRbac => "missing-rbac",
            Self::Api => "api",
            Self::UnknownKind => "unknown-kind",
            Self::Invalid => "invalid",
            Self::TooLarge => "too-large",
            Self::NotSent => "not-sent",
            Self::UnknownOutcome => "unknown-outcome",
            Self::NotOwner => "not-owner",
            Self::WrongBackend => "wrong-backend",
            Self::Pending => "pending",
            Self::Failed => "failed",
            Self::LimitExceeded => "limit-exceeded",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn because(self, message: impl Into<String>) -> CallError {
        CallError {
            code: self,
            message: message.into(),
            status: None,
            reason: None,
            is_timeout: false,
        }
    }

    /// Returns the error of a plugin's HTTP request that ran out of time.
    pub fn timed_out(self, message: impl Into<String>) -> CallError {
        CallError {
            is_timeout: true,
            ..self.because(message)
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[error("{message}")]
pub struct CallError {
    pub code: Code,
    pub message: String,
    /// The API server's HTTP status, if it answered.
    pub status: Option<u16>,
    /// The API server's reason, such as `AlreadyExists`, or that of a wait or an earlier failure.
    pub reason: Option<String>,
    /// Whether a plugin's HTTP request ran out of time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_timeout: bool,
}

pub type CallResult<T> = Result<T, CallError>;

impl CallError {
    /// Returns the error that the API server gives for a failed precondition.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::as_if_answered(409, "Conflict", message.into())
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::as_if_answered(404, "NotFound", message.into())
    }

    fn as_if_answered(status: u16, reason: &str, message: String) -> Self {
        Self {
            status: Some(status),
            reason: Some(reason.into()),
            ..Code::Api.because(message)
        }
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Code::Api && self.status == Some(409)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Code::Api && self.status == Some(404)
    }

    /// Whether the other side did not answer at all.
    pub fn is_unanswered(&self) -> bool {
        self.status.is_none() && matches!(self.code, Code::NotSent | Code::UnknownOutcome)
    }

    /// Adds what was being done to the message, and keeps the code.
    #[must_use]
    pub fn during(mut self, action: impl std::fmt::Display) -> Self {
        self.message = format!("{action}: {}", self.message);
        self
    }
}

/// Turns the API server's "not found" into `None`.
pub fn if_found<T>(result: CallResult<T>) -> CallResult<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

/// Iterates over an error and its causes.
pub fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Returns the innermost cause, which for a network error is the one worth reading.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    chain(error).last().unwrap_or(error).to_string()
}
