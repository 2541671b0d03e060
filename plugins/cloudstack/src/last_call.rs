//! Migrates the annotation in which earlier releases kept an object's last call.

use std::time::Duration;

use capwasm_sdk::Subject;
use capwasm_sdk::operation::{Operation, State};
use capwasm_sdk::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::jobs::Note;

pub const ANNOTATION: &str = "cloudstack.capwasm.cluster.x-k8s.io/last-call";

#[derive(Deserialize)]
struct LastCall {
    step: String,
    /// When the call was sent, in milliseconds since the Unix epoch.
    sent: u64,
    job: Option<String>,
    /// Whether the call put the subject's mark on what it created.
    #[serde(default)]
    marks: bool,
    #[serde(flatten)]
    note: Note,
}

/// Replaces the annotation with an operation. The host stores both changes in one write.
pub fn migrate(subject: &Metadata) -> Result<()> {
    let Some(text) = subject.annotations.get(ANNOTATION) else {
        return Ok(());
    };
    let mut call: LastCall = serde_json::from_str(text)
        .map_err(|error| Error::no_retry("InvalidAnnotation", format!("{ANNOTATION}: {error}")))?;
    let mut operation = Operation::new(call.step, call.job, Duration::from_millis(call.sent));
    if operation.job.is_none() && call.note.id.is_some() {
        operation.state = State::Succeeded;
    }
    call.note.unmarked = !call.marks;
    operation.data = Some(serde_json::to_string(&call.note)?);
    operation::restore(&operation)?;
    pass::edit(|subject: &mut Subject<Value>| {
        subject.metadata.annotations.remove(ANNOTATION);
        Ok(())
    })
}
