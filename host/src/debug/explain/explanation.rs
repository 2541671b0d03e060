//! What a host says of an object when it is asked, in the status of an `Inquiry`.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::capi::outcome::{Cause, Outcome};
use crate::kube::cache::Watched;

/// The reason of a pass that a rival keeps from running.
pub const RIVAL_ACTIVE: &str = "RivalActive";
/// What a tenant is told in place of a rival's Lease and its holder.
pub const RIVAL_WITHOUT_NAMES: &str = "another controller may be doing the same job; the plugin's \
    WasmPlugin tells an administrator about its Lease";

/// The `spec` of an `Inquiry`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// A kind or its plural in any case, and optionally its group after a dot.
    pub kind: String,
    pub name: String,
    /// The object's, if not the Inquiry's. It counts only in the plugin namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// One shard's entry in `status.answers`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// By the host's clock, as all other times are.
    pub time: Timestamp,
    /// One for each controller of the object.
    pub explanations: Vec<Explanation>,
    /// Why there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Only an Inquiry in this namespace gets the whole answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ask_in: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub kind: String,
    pub object: String,
    pub plugin: String,
    /// The start of the digest that the plugin runs now, apart from any canary.
    pub revision: String,
    /// The latest first.
    pub passes: Vec<Account>,
    /// The last pass's writes, HTTP requests and failed calls.
    pub calls: Vec<Note>,
    /// A change of any of these brings a pass.
    pub reads: Vec<Watched>,
    pub next: Upcoming,
    /// The Secret with its recorded passes, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
}

/// Who is asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Somebody who may ask in the plugin namespace, and is told everything.
    Administrator,
    /// Somebody who is told only of the object's own namespace and workload cluster.
    Tenant,
}

impl Audience {
    pub fn may_see(self, is_within_namespace: bool) -> bool {
        self == Self::Administrator || is_within_namespace
    }
}

/// One pass, or several in a row that ended alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    #[serde(flatten)]
    pub result: Conclusion,
    /// The start of the digest.
    pub revision: String,
    pub version: String,
    pub is_canary: bool,
    pub count: u32,
    /// When the first of them began.
    pub since: Timestamp,
    /// When the last of them began, and how long it took.
    pub began: Timestamp,
    pub milliseconds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub state: State,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[default]
    Done,
    Waiting,
    Failed,
    /// A gate kept the plugin from running.
    Held,
    /// The object is none of this controller's business.
    Ignored,
    /// What a newer host says.
    #[serde(other)]
    Unknown,
}

impl State {
    pub fn because(self, Cause { reason, message }: Cause) -> Conclusion {
        Conclusion {
            state: self,
            reason,
            message,
        }
    }
}

impl fmt::Display for Conclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.state {
            State::Done => "done",
            State::Waiting => "waits",
            State::Failed => "failed",
            State::Held => "held before the plugin",
            State::Ignored => "ignored",
            State::Unknown => "ended",
        })?;
        let mut parts = [&self.reason, &self.message]
            .into_iter()
            .filter(|part| !part.is_empty());
        parts.try_for_each(|part| write!(f, ": {}", part.replace('\n', " ")))
    }
}

impl From<&Outcome> for Conclusion {
    fn from(outcome: &Outcome) -> Self {
        match outcome.clone() {
            Outcome::Done => Self::default(),
            Outcome::Wait { cause, .. } => State::Waiting.because(cause),
            Outcome::Failure { cause, .. } => State::Failed.because(cause),
        }
    }
}

/// A call, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub call: String,
    /// `ok`, an HTTP status, or the code of an error.
    pub result: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Whether the call concerned only the subject's namespace or its workload cluster.
    #[serde(skip)]
    pub is_within_namespace: bool,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = format!("{} → {}: {}", self.call, self.result, self.message);
        f.write_str(&line.trim_end_matches([':', ' ']).replace('\n', " "))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Upcoming {
    /// Or it waits for a slot, the Lease, or the outcome of a write.
    Running {
        since: Timestamp,
    },
    Queued {
        since: Timestamp,
    },
    Retry {
        at: Timestamp,
        failures: u32,
    },
    /// As the plugin asked.
    Timer {
        at: Timestamp,
    },
    Resync {
        at: Timestamp,
    },
    Idle,
    /// What a newer host says.
    #[serde(other)]
    Unknown,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_state_that_a_newer_host_adds_does_not_spoil_its_answer() {
        let next = from_value(json!({"state": "throttled", "until": "noon"}));
        assert_eq!(next.ok(), Some(Upcoming::Unknown));
        assert_eq!(from_value(json!("deferred")).ok(), Some(State::Unknown));
    }
}
