//! How a pass ended.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::capi::{Cause, Outcome};
use crate::reconcile::{Next, Revision};

/// What a pass returns to its caller.
pub struct Summary {
    pub next: Next,
    pub result: PassResult,
    /// The revision that was picked, or the plugin's own if the pass ended before that.
    pub revision: Arc<Revision>,
    pub is_canary: bool,
}

/// The end of a pass: its result, and when the next pass is due.
pub(super) struct End {
    pub next: Next,
    pub result: PassResult,
}

/// The result of one step of a pass. An error ends the pass, which need not be a failure.
pub(super) type Step<T> = Result<T, End>;

impl End {
    pub fn summary(self, revision: &Arc<Revision>, is_canary: bool) -> Summary {
        Summary {
            next: self.next,
            result: self.result,
            revision: Arc::clone(revision),
            is_canary,
        }
    }
}

impl From<Next> for End {
    fn from(next: Next) -> Self {
        PassResult::default().then(next)
    }
}

/// What came of a pass, in terms for users. The serde names are a released format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PassResult {
    pub state: PassState,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PassState {
    #[default]
    Done,
    Waiting,
    Failed,
    /// A gate, a pause or a rival kept the plugin from running.
    Held,
    /// The controller is not responsible for the object.
    Ignored,
    /// A newer host has reported a state that this release does not know.
    #[serde(other)]
    Unknown,
}

impl PassState {
    pub(super) fn because(self, Cause { reason, message }: Cause) -> PassResult {
        PassResult {
            state: self,
            reason,
            message,
        }
    }
}

impl PassResult {
    pub(super) fn then(self, next: Next) -> End {
        End { next, result: self }
    }
}

impl From<&Outcome> for PassResult {
    fn from(outcome: &Outcome) -> Self {
        match outcome.clone() {
            Outcome::Done => Self::default(),
            Outcome::Wait { cause, .. } => PassState::Waiting.because(cause),
            Outcome::Failure { cause, .. } => PassState::Failed.because(cause),
        }
    }
}

impl fmt::Display for PassResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.state {
            PassState::Done => "done",
            PassState::Waiting => "waits",
            PassState::Failed => "failed",
            PassState::Held => "held, so the plugin did not run",
            PassState::Ignored => "ignored",
            PassState::Unknown => "ended",
        })?;
        let parts = [&self.reason, &self.message];
        let mut parts = parts.into_iter().filter(|part| !part.is_empty());
        parts.try_for_each(|part| write!(f, ": {}", part.replace('\n', " ")))
    }
}
