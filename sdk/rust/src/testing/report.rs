//! What a pass did.

use std::time::Duration;

use serde_json::Value;

use super::Outcome;
use crate::host::Query;
use crate::plugin::Verb;
use crate::runtime::{EventType, Level};

/// What a pass did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// How it ended.
    pub outcome: Outcome,
    /// The writes that it tried, in order, with those of its subject.
    pub writes: Vec<Write>,
    /// The events that it recorded.
    pub events: Vec<Event>,
    /// The lines that it logged.
    pub logs: Vec<(Level, String)>,
    /// The shortest delay that it gave to `pass::requeue_after`.
    pub requeue_after: Option<Duration>,
    /// Whether it called `pass::report_backend_unavailable`, or met another backend.
    pub backend_unavailable: bool,
    /// Each distinct read, with its answer at the end of the pass.
    pub(super) subscriptions: Vec<(Query, Option<Vec<Value>>)>,
}

impl Report {
    /// The reason of its wait or failure; none if it was done.
    pub fn reason(&self) -> Option<&str> {
        match &self.outcome {
            Outcome::Done => None,
            Outcome::Wait { reason, .. } | Outcome::Failure { reason, .. } => Some(reason),
        }
    }

    /// The message of its wait or failure; empty if it was done.
    pub fn message(&self) -> &str {
        match &self.outcome {
            Outcome::Done => "",
            Outcome::Wait { message, .. } | Outcome::Failure { message, .. } => message,
        }
    }

    /// How many distinct reads it made, which the real host limits.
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
    /// Such as `status`.
    pub subresource: Option<String>,
    /// The object or the merge patch; null for a delete.
    pub body: Value,
}

/// An event that a pass recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The kind of the object that it is on.
    pub kind: String,
    /// The key of the object that it is on.
    pub key: String,
    /// Normal, or a warning.
    pub type_: EventType,
    /// Its reason.
    pub reason: String,
    /// Its message.
    pub message: String,
}
