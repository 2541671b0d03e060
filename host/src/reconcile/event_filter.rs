//! Decides which of a pass's events are news.

use std::collections::HashSet;
use std::sync::Arc;

use super::assignment::Assignment;
use crate::capi::outcome::Cause;
use crate::kube::events::{Event, EventRecorder, Notice, Reference, Repeat};
use crate::util::redact::Redactor;
use crate::util::text::{MESSAGE_BYTES, shorten};

/// The events of a subject's last pass.
pub type Reported = HashSet<Notice>;

pub struct Report {
    subject: Reference,
    /// Each with whether it describes a state that lasts.
    notices: Vec<(Notice, bool)>,
    /// The API server quotes what it rejects, which may have come from a Secret.
    redactor: Redactor,
}

impl Report {
    pub fn new(subject: Reference) -> Self {
        Self {
            subject,
            notices: Vec::new(),
            redactor: Redactor::default(),
        }
    }

    pub fn add(&mut self, from_plugin: Vec<Notice>, redactor: Redactor) {
        self.redactor = redactor;
        self.notices
            .extend(from_plugin.into_iter().map(|notice| (notice, false)));
    }

    pub fn wait(&mut self, cause: Cause) {
        self.state(false, cause);
    }

    /// Returns it without secrets.
    pub fn failure(&mut self, mut cause: Cause) -> Cause {
        cause.message = self.redactor.clean(cause.message);
        let message = cause.message.replace(char::is_control, " ");
        tracing::warn!(reason = %cause.reason, "{message}");
        self.state(true, cause.clone());
        cause
    }

    fn state(&mut self, warning: bool, Cause { reason, message }: Cause) {
        let event = Event {
            warning,
            reason,
            message: shorten(message, MESSAGE_BYTES),
        };
        self.notices.push((
            Notice {
                about: self.subject.clone(),
                event,
            },
            true,
        ));
    }

    /// What the last pass said too is not said again, so that a settled object is
    /// silent even if its plugin announces the same success on every pass.
    pub fn send(self, recorder: &EventRecorder, assignment: &Assignment, reported: &mut Reported) {
        let before = std::mem::take(reported);
        let source: Arc<str> = match &assignment.binding.spec.event_source {
            Some(source) => source.as_str().into(),
            None => format!("capwasm-{}", assignment.revision.plugin).into(),
        };
        for (notice, lasts) in self.notices {
            if !reported.insert(notice.clone()) {
                continue;
            }
            if !before.contains(&notice) {
                recorder.record(notice, &source, Repeat::Occurrence);
            } else if lasts || notice.event.warning {
                recorder.record(notice, &source, Repeat::Reminder);
            }
        }
    }
}
