//! The report that the fake host returns for a pass.

use std::time::Duration;

use serde_json::Value;

use super::Outcome;
use crate::host::Query;
use crate::plugin::Verb;
use crate::runtime::{EventType, Level};

/// A record of what one pass did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// How the pass ended.
    pub outcome: Outcome,
    /// The writes that the pass attempted, in order, including those of its subject.
    pub writes: Vec<Write>,
    /// The events that the pass recorded.
    pub events: Vec<Event>,
    /// The lines that the pass logged.
    pub logs: Vec<(Level, String)>,
    /// The shortest delay that the pass gave to `pass::requeue_after`.
    pub requeue_after: Option<Duration>,
    /// Whether the pass called `pass::report_backend_unavailable`, reached the wrong backend, or
    /// was refused an unshared Secret.
    pub backend_unavailable: bool,
    /// Each distinct read, with its answer at the end of the pass.
    pub(super) subscriptions: Vec<(Query, Option<Vec<Value>>)>,
}

impl Report {
    /// Returns the reason of the wait or failure, or `None` if the pass was done.
    pub fn reason(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Done => None,
            Outcome::Wait { reason, .. } | Outcome::Failure { reason, .. } => Some(reason),
        }
    }

    /// Returns the message of the wait or failure, which is empty if the pass was done.
    pub fn message(&self) -> &str {
        match &self.outcome {
            Outcome::Done => "",
            Outcome::Wait { message, .. } | Outcome::Failure { message, .. } => message,
        }
    }

    /// Returns the number of distinct reads that the pass made. The real host limits that number.
    pub fn reads(&self) -> usize {
        self.subscriptions.len()
    }
}

/// A write that a pass tried.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Write {
    /// `Create`, `Patch` or `Delete`.
    pub verb: Verb,
    /// The object's kind.
    pub kind: String,
    /// The object's key.
    pub key: String,
    /// The subresource, such as `status`.
    pub subresource: Option<String>,
    /// The object or the merge patch; null for a delete.
    pub body: Value,
}

/// An event that a pass recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The kind of the object that the event is about.
    pub kind: String,
    /// The key of the object that the event is about.
    pub key: String,
    /// The event's type.
    pub type_: EventType,
    /// The event's reason.
    pub reason: String,
    /// The event's message.
    pub message: String,
}
