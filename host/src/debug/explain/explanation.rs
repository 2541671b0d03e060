//! The question and the answers in an `Inquiry`. The serde names are a released format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::capi::rules::operation::Operation;
use crate::debug::call_log::LoggedCall;
use crate::kube::Watched;
use crate::reconcile::{NextPass, PassResult, PassState};

/// The `spec` of an `Inquiry`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    /// A kind or its plural in any case, and optionally its group after a dot.
    pub kind: String,
    pub name: String,
    /// The object's namespace. It is ignored unless the Inquiry is in the plugin namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// One shard's entry in `status.answers`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// The time of the answer. It is by the host's clock, like all other times here.
    pub time: Timestamp,
    /// One explanation for each controller of the object.
    pub explanations: Vec<Explanation>,
    /// Why there is no explanation.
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
    /// The recent passes, with the latest first.
    pub passes: Vec<PastPass>,
    /// The last pass's writes, HTTP requests and failed calls.
    pub calls: Vec<LoggedCall>,
    /// What the last pass read. A change of any of it causes another pass.
    pub reads: Vec<Watched>,
    pub next: NextPass,
    /// The change in the backend that the object has begun last, unless it is over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// The Secret with the object's recorded passes, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
}

impl Explanation {
    pub fn last_state(&self) -> Option<PassState> {
        self.passes.first().map(|last| last.result.state)
    }
}

/// One pass, or several in a row that ended alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PastPass {
    #[serde(flatten)]
    pub result: PassResult,
    /// The start of the digest of the revision that ran.
    pub revision: String,
    pub version: String,
    pub is_canary: bool,
    pub count: u32,
    /// When the first of these passes began.
    pub since: Timestamp,
    /// When the last of these passes began, and how long it took.
    pub began: Timestamp,
    pub milliseconds: u64,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_state_that_a_newer_host_adds_does_not_spoil_its_answer() {
        let next = from_value(json!({"state": "throttled", "until": "noon"}));
        assert_eq!(next.ok(), Some(NextPass::Unknown));
        assert_eq!(from_value(json!("deferred")).ok(), Some(PassState::Unknown));
    }
}
