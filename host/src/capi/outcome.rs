//! The phase in which a pass runs, and the outcome with which it ends.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Normal,
    Delete,
    Paused,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Outcome {
    Done,
    Wait {
        cause: Cause,
        delay: Option<Duration>,
    },
    Failure {
        cause: Cause,
        retry: bool,
    },
}

impl Outcome {
    pub fn wait(cause: Cause) -> Self {
        Self::Wait { cause, delay: None }
    }

    pub fn retry(cause: Cause) -> Self {
        Self::Failure { cause, retry: true }
    }

    pub fn cause_mut(&mut self) -> Option<&mut Cause> {
        match self {
            Self::Done => None,
            Self::Wait { cause, .. } | Self::Failure { cause, .. } => Some(cause),
        }
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failure { .. })
    }
}

/// A reason and a message, for a condition or an event.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[error("{reason}: {message}")]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

impl Cause {
    /// Converts `reason` with [`camel_case`], so that any condition accepts it.
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self {
            reason: camel_case(reason),
            message: message.into(),
        }
    }
}

/// Makes `reason` match the pattern of a condition's reason. The API server would otherwise refuse
/// the whole status.
pub fn camel_case(reason: &str) -> String {
    let words = reason.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let joined = words.flat_map(|word| {
        let mut letters = word.chars();
        let first = letters.next().map(|c| c.to_ascii_uppercase());
        first.into_iter().chain(letters)
    });
    let from_first_letter = joined.skip_while(|c| !c.is_ascii_alphabetic());
    let reason = String::from_iter(from_first_letter.take(128));
    if reason.is_empty() {
        "Unspecified".into()
    } else {
        reason
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_reason_becomes_one_that_a_condition_accepts() {
        assert_eq!(camel_case("WaitingForIP"), "WaitingForIP");
        assert_eq!(camel_case("no free host!"), "NoFreeHost");
        assert_eq!(camel_case("404 not found"), "NotFound");
        assert_eq!(camel_case("…"), "Unspecified");
    }
}
