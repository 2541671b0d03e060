//! How a pass ends.

use std::time::Duration;

use crate::Result;

/// How far a pass got.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress<T = ()> {
    /// Nothing is left to do.
    Done(T),
    /// Something is under way or missing. [`wait`] and [`poll`] make this.
    Waiting(Wait),
}

/// Why a pass waits, and for how long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    reason: String,
    message: String,
    delay: Option<Duration>,
}

impl Wait {
    /// One word in CamelCase.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The explanation for a person.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Says that nothing of a deleted subject is left, which releases its finalizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gone;

/// Waits until something that this pass read changes. `reason` is one word in
/// CamelCase, and shows on the subject.
pub fn wait<T>(reason: impl Into<String>) -> Progress<T> {
    Progress::Waiting(Wait {
        reason: reason.into(),
        message: String::new(),
        delay: None,
    })
}

/// Like [`wait`], but looks again after `delay`. It is for systems that send no events.
pub fn poll<T>(reason: impl Into<String>, delay: Duration) -> Progress<T> {
    Progress::Waiting(Wait {
        reason: reason.into(),
        message: String::new(),
        delay: Some(delay),
    })
}

/// Short for [`Duration::from_secs`].
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The value of a step that is done. If the step waits, the function returns that wait, as
/// `?` does with an error.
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
    /// Explains a wait to the person who reads the subject.
    pub fn because(mut self, message: impl Into<String>) -> Self {
        if let Self::Waiting(wait) = &mut self {
            wait.message = message.into();
        }
        self
    }

    /// Takes the next step if this one is done, and passes a wait on.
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

/// What the host is told when a pass ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing is left to do.
    Done,
    /// Something is under way or missing.
    Wait {
        /// One word in CamelCase.
        reason: String,
        /// The explanation for a person.
        message: String,
        /// When to look again, if by timer.
        delay: Option<Duration>,
    },
    /// Something is wrong.
    Failure {
        /// One word in CamelCase.
        reason: String,
        /// The explanation for a person.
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
