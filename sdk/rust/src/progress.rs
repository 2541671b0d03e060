//! The results with which a pass or a step ends.

use std::time::Duration;

use crate::{Code, Result};

/// The result of a pass or a step that did not fail: it is either done or waiting.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress<T = ()> {
    /// Nothing is left to do.
    Done(T),
    /// The pass is waiting for something that is in progress or missing. Create this with [`wait`]
    /// or [`poll`].
    Waiting(Wait),
}

/// The reason for which a pass waits, and the delay until the next pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    reason: String,
    message: String,
    delay: Option<Duration>,
}

impl Wait {
    /// Returns the reason, which is one word in CamelCase.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Returns the explanation for the user.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// The result of a finished deletion. Returning it makes the host remove the finalizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone;

/// Ends the pass as waiting, until something that it read changes. `reason` is one word in
/// CamelCase, and shows on the subject.
pub fn wait<T>(reason: impl Into<String>) -> Progress<T> {
    Progress::Waiting(Wait {
        reason: reason.into(),
        message: String::new(),
        delay: None,
    })
}

/// Ends the pass as waiting, and asks for another pass after a delay. Use it for systems that the
/// host cannot watch. As with [`wait`], a change in what the pass read also triggers a pass.
pub fn poll<T>(reason: impl Into<String>, delay: Duration) -> Progress<T> {
    Progress::Waiting(Wait {
        reason: reason.into(),
        message: String::new(),
        delay: Some(delay),
    })
}

/// Returns a duration of this many seconds, as [`Duration::from_secs`] does.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Unwraps the value of a step that is done. If the step is waiting, the enclosing function returns
/// that wait, as `?` does with an error.
///
/// ```
/// use capwasm_sdk::{Done, Progress, Result, ready, wait};
///
/// fn address() -> Result<Progress<String>> {
///     Ok(wait("WaitingForAddress"))
/// }
///
/// fn url() -> Result<Progress<String>> {
///     let address = ready!(address()?);
///     Ok(Done(format!("https://{address}")))
/// }
///
/// assert_eq!(url(), Ok(wait("WaitingForAddress")));
/// ```
#[macro_export]
macro_rules! ready {
    ($step:expr) => {
        match $step {
            $crate::Progress::Done(value) => value,
            $crate::Progress::Waiting(wait) => return Ok($crate::Progress::Waiting(wait)),
        }
    };
}

impl<T> Progress<T> {
    /// Sets the message that the host shows on the subject while it waits.
    pub fn because(mut self, message: impl Into<String>) -> Self {
        if let Self::Waiting(wait) = &mut self {
            wait.message = message.into();
        }
        self
    }

    /// Replaces the reason that the host shows on the subject while it waits.
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        if let Self::Waiting(wait) = &mut self {
            wait.reason = reason.into();
        }
        self
    }

    /// Turns a host call's error into a wait, if that is what its code means.
    pub(crate) fn of(result: Result<T>) -> Result<Self> {
        match result {
            Err(error) if error.code() == Some(Code::Pending) => {
                Ok(wait(error.reason()).because(error.to_string()))
            }
            result => result.map(Self::Done),
        }
    }

    /// Runs the next step if this one is done, and otherwise returns the wait.
    pub fn and_then<U>(self, next: impl FnOnce(T) -> Result<Progress<U>>) -> Result<Progress<U>> {
        match self {
            Self::Done(value) => next(value),
            Self::Waiting(wait) => Ok(Progress::Waiting(wait)),
        }
    }

    pub(crate) fn without_value(self) -> Progress {
        match self {
            Self::Done(_) => Progress::Done(()),
            Self::Waiting(wait) => Progress::Waiting(wait),
        }
    }
}

/// The outcome of a pass, as the host receives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing is left to do.
    Done,
    /// The pass is waiting for something that is in progress or missing.
    Wait {
        /// The reason, as one word in CamelCase.
        reason: String,
        /// The explanation for the user.
        message: String,
        /// The delay until the next pass, if the pass polls.
        delay: Option<Duration>,
    },
    /// The pass failed.
    Failure {
        /// The reason, as one word in CamelCase.
        reason: String,
        /// The explanation for the user.
        message: String,
        /// Whether to try again with backoff.
        retry: bool,
    },
}

impl Outcome {
    pub(crate) fn of(result: Result<Progress>) -> Self {
        match result {
            Ok(Progress::Done(())) => Self::Done,
            Ok(Progress::Waiting(Wait {
                reason,
                message,
                delay,
            })) => Self::Wait {
                reason,
                message,
                delay,
            },
            Err(error) => Self::Failure {
                reason: error.reason().to_owned(),
                message: error.to_string(),
                retry: error.retries(),
            },
        }
    }
}
