//! Collects the Kubernetes events of a pass, and leaves out those that only repeat the last pass.

use std::collections::HashSet;
use std::sync::Arc;

use crate::capi::Cause;
use crate::kube::EventRecorder;
use crate::kube::events::{Event, Notice, Reference, Repeat};
use crate::reconcile::controller::config::ControllerConfig;
use crate::util::Redactor;
use crate::util::text::{MESSAGE_BYTES, shorten};

/// The events of a subject's last pass.
pub type SentEvents = HashSet<Notice>;

pub struct PassEvents {
    subject: Reference,
    /// Each event, and whether it describes a lasting state.
    notices: Vec<(Notice, bool)>,
    /// The API server quotes what it rejects, which may have come from a Secret.
    redactor: Redactor,
}

impl PassEvents {
    pub fn new(subject: Reference) -> Self {
        Self {
            subject,
            notices: Vec::new(),
            redactor: Redactor::default(),
        }
    }

    /// Adds the plugin's events, and learns the secrets that the plugin has read.
    pub fn add(&mut self, from_plugin: Vec<Notice>, redactor: Redactor) {
        self.redactor = redactor;
        self.notices
            .extend(from_plugin.into_iter().map(|notice| (notice, false)));
    }

    pub fn wait(&mut self, cause: Cause) {
        self.add_state(false, cause);
    }

    /// Logs the failure and adds a Warning. Returns the cause without secrets.
    pub fn failure(&mut self, mut cause: Cause) -> Cause {
        cause.message = self.redactor.clean(cause.message);
        let message = cause.message.replace(char::is_control, " ");
        tracing::warn!(reason = %cause.reason, "{message}");
        self.add_state(true, cause.clone());
        cause
    }

    fn add_state(&mut self, warning: bool, Cause { reason, message }: Cause) {
        let event = Event {
            warning,
            reason,
            message: shorten(message, MESSAGE_BYTES),
        };
        let about = self.subject.clone();
        self.notices.push((Notice { about, event }, true));
    }

    /// Sends the events. A normal event that the last pass also had is left out, so that a settled
    /// object is silent even if its plugin announces the same success on every pass.
    pub fn send(self, recorder: &EventRecorder, config: &ControllerConfig, sent: &mut SentEvents) {
        let before = std::mem::take(sent);
        let source: Arc<str> = match &config.binding.spec.event_source {
            Some(source) => source.as_str().into(),
            None => format!("capwasm-{}", config.revision.plugin).into(),
        };
        for (notice, is_lasting) in self.notices {
            if !sent.insert(notice.clone()) {
                continue;
            }
            if !before.contains(&notice) {
                recorder.record(notice, &source, Repeat::Occurrence);
            } else if is_lasting || notice.event.warning {
                recorder.record(notice, &source, Repeat::Reminder);
            }
        }
    }
}
