//! The record of a subject's operation, and what may follow it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Stop, check_size};

pub const ANNOTATION: &str = "capwasm.cluster.x-k8s.io/operation";

/// The key `operations` of a plugin's description.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Timing {
    /// The longest time between two questions about a job.
    pub poll_ms: u64,
    /// How long an operation that failed or got no answer is not begun again.
    pub hold_ms: u64,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            poll_ms: 10_000,
            hold_ms: 120_000,
        }
    }
}

/// How far an operation has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// The request may have been sent, and may yet take effect.
    Unanswered,
    /// Its job is running.
    Running,
    /// It has succeeded. The host forgets that at the end of the pass that learns it.
    Succeeded,
    /// Its job has failed.
    Failed,
}

/// The serde names are stored in the annotation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub name: String,
    pub state: State,
    pub started_ms: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    repeatable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_ms: Option<u64>,
}

impl Operation {
    pub fn of(subject: &Value) -> Result<Option<Self>, Stop> {
        let text = subject["metadata"]["annotations"][ANNOTATION].as_str();
        text.map(serde_json::from_str).transpose().map_err(|error| {
            Stop::Invalid(format!("the annotation {ANNOTATION} is damaged: {error}"))
        })
    }

    fn check(&self) -> Result<(), Stop> {
        let job = self.job.as_deref().unwrap_or_default();
        if self.name.is_empty() || (self.state == State::Running && job.is_empty()) {
            let message = "an operation needs a name, and a running one the ID of its job";
            return Err(Stop::Invalid(message.into()));
        }
        check_size("the name of the operation", &self.name, 256)?;
        check_size("the ID of the job", job, 512)?;
        let data = self.data.as_deref().unwrap_or_default();
        check_size("the data of the operation", data, 4096)
    }

    /// Returns what is left of the hold. A time in the future counts like one in the past, so that
    /// a wrong clock cannot hold a subject for long.
    fn hold(&self, timing: Timing, now_ms: u64) -> Duration {
        let since = self.failed_ms.unwrap_or(self.started_ms);
        Duration::from_millis(timing.hold_ms.saturating_sub(now_ms.abs_diff(since)))
    }

    /// Returns why the operation cannot be begun again yet.
    fn stop(&self, timing: Timing, now_ms: u64) -> Option<Stop> {
        let name = &self.name;
        let hold = self.hold(timing, now_ms);
        // Most jobs take a moment and a few take minutes, so an older one is polled less often.
        let age = now_ms.abs_diff(self.started_ms);
        let poll = Duration::from_millis(age.clamp(timing.poll_ms / 10, timing.poll_ms));
        match self.state {
            State::Running => Some(Stop::Pending {
                reason: "WaitingForJob",
                message: format!("the job to {name} is running"),
                delay: Some(poll),
            }),
            State::Unanswered if !self.repeatable && !hold.is_zero() => Some(Stop::Pending {
                reason: "UnknownOutcome",
                message: format!("the request to {name} got no answer, and may yet take effect"),
                delay: Some(poll.min(hold)),
            }),
            State::Failed if !hold.is_zero() => Some(Stop::Failed {
                reason: self.reason.clone().unwrap_or("JobFailed".into()),
                message: match &self.message {
                    Some(message) => format!("cannot {name}: {message}"),
                    None => format!("the job to {name} has failed"),
                },
                delay: hold,
            }),
            _ => None,
        }
    }
}

/// The calls of the WIT interface `operation`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OperationCall {
    Last,
    Check(String),
    Begin {
        name: String,
        repeatable: bool,
        data: Option<String>,
    },
    Accept {
        job: Option<String>,
        data: Option<String>,
    },
    Abort {
        refused: Option<bool>,
    },
    Report {
        state: String,
        reason: String,
        message: String,
    },
    Restore(Option<String>),
}

/// What the HTTP requests since `begin` say about the operation.
#[derive(Clone, Copy, Default)]
struct Requests {
    may_have_acted: bool,
    /// Some backends change things on a `GET`, so a last one that succeeded may be the change.
    was_last_served: bool,
}

/// What one pass has done with its subject's operation.
#[derive(Default)]
pub struct OperationState {
    timing: Timing,
    /// This is set from `begin` until `accept` or `abort`.
    begun: Option<(Operation, Requests)>,
    has_seen_success: bool,
    was_used: bool,
}

impl OperationState {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            ..Self::default()
        }
    }

    /// Answers a call, and leaves in `stored` the operation to keep, even if the call stops.
    pub fn call(
        &mut self,
        call: OperationCall,
        stored: &mut Option<Operation>,
        now_ms: u64,
    ) -> Result<Option<Value>, Stop> {
        self.was_used = true;
        match call {
            OperationCall::Last => return Ok(stored.as_ref().map(|it| self.show(it, now_ms))),
            OperationCall::Check(name) => self.check(&name, stored.as_ref(), now_ms)?,
            OperationCall::Begin {
                name,
                repeatable,
                data,
            } => {
                self.check(&name, stored.as_ref(), now_ms)?;
                let operation = Operation {
                    name,
                    state: State::Unanswered,
                    started_ms: now_ms,
                    repeatable,
                    job: None,
                    data,
                    reason: None,
                    message: None,
                    failed_ms: None,
                };
                operation.check()?;
                *stored = (!repeatable).then(|| operation.clone());
                self.begun = Some((operation, Requests::default()));
                self.has_seen_success = false;
            }
            OperationCall::Accept { job, data } => {
                let (mut operation, _) = self.take_begun()?;
                operation.state = job.as_ref().map_or(State::Succeeded, |_| State::Running);
                operation.job = job;
                operation.data = data.or(operation.data);
                operation.check()?;
                self.wait_for_job(stored.insert(operation), now_ms)?;
            }
            OperationCall::Abort { refused } => {
                let (_, requests) = self.take_begun()?;
                if refused.unwrap_or(!requests.may_have_acted && !requests.was_last_served) {
                    *stored = None;
                } else if let Some(unanswered) = stored {
                    // A request that has timed out would otherwise have used up the hold.
                    unanswered.failed_ms = Some(now_ms);
                }
            }
            OperationCall::Report {
                state,
                reason,
                message,
            } => {
                let running = stored.as_mut().filter(|it| it.state == State::Running);
                let operation = running.ok_or(Stop::Invalid("no job is running".into()))?;
                operation.state = serde_json::from_value(json!(state))
                    .map_err(|error| Stop::Invalid(format!("the state of the job: {error}")))?;
                if operation.state == State::Failed {
                    operation.failed_ms = Some(now_ms);
                    operation.reason = Some(reason).filter(|it| !it.is_empty());
                    operation.message = Some(message).filter(|it| !it.is_empty());
                }
                self.wait_for_job(operation, now_ms)?;
            }
            OperationCall::Restore(text) => {
                let parsed = text.as_deref().map(serde_json::from_str::<Operation>);
                let invalid = |error| Stop::Invalid(format!("the operation is invalid: {error}"));
                let operation = parsed.transpose().map_err(invalid)?;
                operation.as_ref().map(Operation::check).transpose()?;
                *stored = operation;
                self.has_seen_success = false;
            }
        }
        Ok(None)
    }

    pub fn was_used(&self) -> bool {
        self.was_used
    }

    /// Takes note of an HTTP request that was sent, and of its status if it was answered.
    pub fn note_request(&mut self, is_read_only: bool, status: Option<u16>) {
        if let Some((_, requests)) = &mut self.begun {
            let is_refused = matches!(status, Some(400..=407 | 409..=499));
            requests.was_last_served = matches!(status, Some(..400));
            requests.may_have_acted |= !(is_refused || (is_read_only && requests.was_last_served));
        }
    }

    /// Forgets an operation that no longer matters after a pass that has returned. If the pass is
    /// done and the operation is not, this returns the wait for it.
    pub fn end_pass(
        &self,
        stored: &mut Option<Operation>,
        is_done: bool,
        is_deleting: bool,
        now_ms: u64,
    ) -> Option<Stop> {
        let operation = stored.as_ref()?;
        let is_unfinished = match operation.state {
            State::Running if !is_deleting => true,
            State::Running | State::Unanswered => {
                let is_held = !operation.hold(self.timing, now_ms).is_zero();
                is_deleting && is_held && !operation.repeatable
            }
            State::Succeeded | State::Failed => false,
        };
        if is_done && is_unfinished {
            return operation.stop(self.timing, now_ms);
        }
        if is_done || (self.has_seen_success && operation.state == State::Succeeded) {
            *stored = None;
        }
        None
    }

    fn show(&mut self, operation: &Operation, now_ms: u64) -> Value {
        self.has_seen_success |= operation.state == State::Succeeded;
        let can_expire = matches!(operation.state, State::Unanswered | State::Failed);
        let mut shown = json!(operation);
        shown["repeatable"] = operation.repeatable.into();
        shown["expired"] = (can_expire && operation.stop(self.timing, now_ms).is_none()).into();
        shown
    }

    fn check(&self, name: &str, last: Option<&Operation>, now_ms: u64) -> Result<(), Stop> {
        let in_the_way = last.filter(|last| last.state == State::Running || last.name == name);
        let stop = in_the_way.and_then(|last| last.stop(self.timing, now_ms));
        stop.map_or(Ok(()), Err)
    }

    fn wait_for_job(&self, operation: &Operation, now_ms: u64) -> Result<(), Stop> {
        self.check("", Some(operation), now_ms)
    }

    fn take_begun(&mut self) -> Result<(Operation, Requests), Stop> {
        let missing = || Stop::Invalid("this pass has not begun an operation".into());
        self.begun.take().ok_or_else(missing)
    }
}
