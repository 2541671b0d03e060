//! Conditions, in both of Cluster API's formats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[must_use]
#[non_exhaustive]
pub struct Condition {
    /// The aspect, in CamelCase.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause, as one word in CamelCase.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, for a person.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// `Error`, `Warning` or `Info`: how much it matters that the status is `False`.
    pub severity: Option<String>,
    /// When the status last changed.
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: Option<String>,
    /// The generation of the object that this was found for.
    pub observed_generation: Option<i64>,
}

/// The severity of a condition whose status is `False`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The state is expected for now.
    Info,
    /// The problem may go away without help.
    Warning,
    /// The problem needs someone to act.
    Error,
}

impl Condition {
    /// Creates a condition whose status is `True` or `False`.
    pub fn new(type_: impl Into<String>, status: bool) -> Self {
        Self {
            type_: type_.into(),
            status: if status { "True" } else { "False" }.to_owned(),
            reason: String::new(),
            message: String::new(),
            severity: None,
            last_transition_time: None,
            observed_generation: None,
        }
    }

    /// Sets the reason and the message.
    pub fn because(self, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            message: message.into(),
            ..self
        }
    }

    /// Sets the severity, for CRDs with Cluster API's older format.
    pub fn severity(self, severity: Severity) -> Self {
        Self {
            severity: Some(format!("{severity:?}")),
            ..self
        }
    }

    /// Reports whether the status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}
