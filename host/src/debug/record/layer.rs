//! The layer between a plugin and [`HostState`] that notes its calls and records them, and that
//! holds back or interrupts its HTTP requests.

use std::collections::VecDeque;
use std::sync::Arc;

use super::recorder::Recorder;
use crate::debug::dry_run::request_pattern::RequestPattern;
use crate::debug::effect::{Effect, Sort};
use crate::debug::explain::explanation::Note;
use crate::kube::error::{CallResult, Code};
use crate::kube::side::Side;
use crate::reconcile::calls::host_state::HostState;
use crate::sandbox::ambient::Ambient;
use crate::sandbox::call::{Call, HostCalls, HttpRequest, Reply};

/// The last ones are kept, so many of those within the namespace and so many of the others.
/// If one sort pushed the other out, a tenant could count what it may not see.
const MOST_NOTES: usize = 32;

pub struct RecordingLayer {
    pub live: HostState,
    pub notes: VecDeque<Note>,
    pub tape: Option<Recorder>,
    /// In a rehearsal, the only requests that are sent.
    pub sendable: Option<Arc<[RequestPattern]>>,
    /// The request that ended a rehearsal.
    pub unsent: Option<String>,
}

impl RecordingLayer {
    pub fn new(live: HostState) -> Self {
        Self {
            live,
            notes: VecDeque::new(),
            tape: None,
            sendable: None,
            unsent: None,
        }
    }

    pub async fn record_on(&mut self, tape: Recorder) {
        self.tape = Some(tape);
        for call in Call::STANDING {
            _ = self.call(call).await;
        }
    }

    async fn answer(&mut self, call: Call) -> CallResult<Reply> {
        if let Call::Http(request) = &call
            && self.holds_back(request)
        {
            self.live.environment.vet(request.clone())?;
            self.unsent = Some(call.summary(&self.live.redactor));
            return Err(Code::LimitExceeded.because("what follows depends on the reply"));
        }
        let (Call::Http(request), Some(interrupter)) =
            (&call, self.live.tracker.interrupter.clone())
        else {
            return self.live.call(call).await;
        };
        let sort = if request.only_looks() {
            Sort::Look
        } else {
            Sort::Request
        };
        let summary = call.summary(&self.live.redactor);
        interrupter.before(Effect { summary, sort }).await;
        let answer = self.live.call(call).await;
        interrupter.after(answer.is_ok()).await;
        answer
    }

    fn holds_back(&self, request: &HttpRequest) -> bool {
        self.sendable.as_ref().is_some_and(|sendable| {
            let line = request.line();
            !sendable.iter().any(|pattern| pattern.matches(&line))
        })
    }

    fn note(&mut self, call: String) {
        let (result, message) = ("unanswered".into(), String::new());
        self.notes.push_back(Note {
            call,
            result,
            message,
            is_within_namespace: false,
        });
    }

    fn drop_old_note(&mut self, is_within_namespace: bool) {
        let is_alike = |note: &Note| note.is_within_namespace == is_within_namespace;
        if self.notes.iter().filter(|note| is_alike(note)).count() > MOST_NOTES
            && let Some(oldest) = self.notes.iter().position(is_alike)
        {
            self.notes.remove(oldest);
        }
    }
}

#[async_trait::async_trait]
impl HostCalls for RecordingLayer {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        if let Some(tape) = &mut self.tape {
            tape.begin(&call);
        }
        let reaches_out = call.reaches_out();
        if reaches_out {
            self.note(call.summary(&self.live.redactor));
        }
        // Reads are noted only if they fail, and they seldom do.
        let read = call.is_fallible_read().then(|| call.clone());
        // No HTTP request counts as within the namespace. Its URL may come from the settings, or
        // name what another namespace has at the backend.
        let is_about_own_cluster = matches!(call, Call::Context(..) | Call::BootstrapData)
            || call
                .query()
                .is_some_and(|query| query.side == Side::Workload);
        let answer = self.answer(call).await;
        let queried = self.live.queried_namespace.take();
        let is_within_namespace = is_about_own_cluster
            || queried.is_some_and(|it| it == self.live.subject.stored().key.namespace);

        let failed_read = read.filter(|_| answer.is_err());
        if let Some(call) = &failed_read {
            self.note(call.summary(&self.live.redactor));
        }
        let is_noted = reaches_out || failed_read.is_some();
        if let Some(note) = self.notes.back_mut().filter(|_| is_noted) {
            note.result = match &answer {
                Ok(Reply::Http(response)) => response.status.to_string(),
                Ok(_) => "ok".into(),
                Err(error) => {
                    note.message = self.live.presentable(error.message.clone());
                    error.code.as_str().into()
                }
            };
            note.is_within_namespace = is_within_namespace;
            self.drop_old_note(is_within_namespace);
        }
        if let Some(tape) = &mut self.tape {
            tape.end(&answer);
        }
        answer
    }

    fn ambient(&self) -> Option<Ambient> {
        self.tape.as_ref().map(|tape| tape.ambient.clone())
    }
}
