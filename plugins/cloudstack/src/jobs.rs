//! Sends each call that changes the cloud as one of the host's operations, and follows its job.
//!
//! CloudStack has no idempotency tokens, and most changes are jobs that outlast a pass. So a pass
//! makes at most one change and ends. The next pass follows the job, reads the cloud, and requests
//! whatever is still missing. A *step* is the name of an operation, such as `create network a`.

use capwasm_sdk::operation::{Accepted, Operation, Request, State};
use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cloud::{Call, Cloud, failure};
use crate::{account_check, last_call, settings};

/// An object has one of these while a call of its own may have an effect that it has not recorded.
pub const ANNOTATIONS: [&str; 2] = ["capwasm.cluster.x-k8s.io/operation", last_call::ANNOTATION];

/// What the plugin stores with an operation.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Note {
    pub command: String,
    /// The ID of the resource that the call creates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Whether the call comes from an earlier release, which put no mark on what it created.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unmarked: bool,
}

impl Note {
    pub fn of(operation: Option<&Operation>) -> Self {
        let data = operation.and_then(|it| it.data.as_deref());
        serde_json::from_str(data.unwrap_or_default()).unwrap_or_default()
    }
}

/// The subject's last operation, whose job is not running.
#[derive(Clone)]
pub struct Last(Option<Operation>);

impl Last {
    /// Returns the operation, however old, if it was for `step`.
    pub fn of(&self, step: &str) -> Option<&Operation> {
        self.0.as_ref().filter(|it| it.name == step)
    }

    pub fn succeeded(&self, step: &str) -> bool {
        self.of(step).is_some_and(|it| it.state == State::Succeeded)
    }

    /// Whether the step's job has failed, however long ago. An unknown outcome is no failure.
    pub fn failed(&self, step: &str) -> bool {
        self.of(step).is_some_and(|it| it.state == State::Failed)
    }

    /// Returns the error of the step's job, until the step may be tried again.
    pub fn failure(&self, step: &str) -> Option<Error> {
        self.of(step).filter(|it| !it.expired)?.failure()
    }

    /// Returns the ID of the resource that `step` has just created.
    pub fn created_id(&self, step: &str) -> Option<String> {
        Note::of(self.of(step).filter(|_| self.succeeded(step))).id
    }

    /// Waits while a call that got no answer may still take effect.
    pub fn wait_for_effect(&self) -> Result<Progress> {
        match &self.0 {
            Some(last) if last.state == State::Unanswered => operation::check(&last.name),
            _ => Ok(Done(())),
        }
    }
}

pub fn has_operation(object: &Metadata) -> bool {
    let mut keys = ANNOTATIONS.into_iter();
    keys.any(|key| object.annotations.contains_key(key))
}

/// Waits while the subject's job is running. Call it once in a pass, before reading the cloud. `id`
/// is what the subject records of its resource, and may be empty.
pub fn follow(subject: &Metadata, id: &str, cloud: &Cloud) -> Result<Progress<Last>> {
    last_call::migrate(subject)?;
    if id.is_empty() && has_operation(subject) {
        // On another backend, the call would seem to have created nothing.
        account_check::confirm(subject, cloud)?;
    }
    operation::follow(|job| query(job, cloud))?.and_then(|last| Ok(Done(Last(last))))
}

fn query(job: &str, cloud: &Cloud) -> Result<Job> {
    let query = Call::new("queryAsyncJobResult").with("jobid", job);
    let reply = match cloud.session.read(&query) {
        // The job has expired, or was started with other keys.
        Err(error) if matches!(error.status(), Some(431 | 531)) => return Ok(Job::Unknown),
        reply => reply?,
    };
    match reply["jobstatus"].as_u64() {
        Some(0) => Ok(Job::Running),
        Some(1) => Ok(Job::Succeeded),
        Some(_) => {
            let result = &reply["jobresult"];
            let text = result["errortext"].as_str().unwrap_or("the job failed");
            let error = failure::from_code(failure::code(result).unwrap_or(530), text);
            let note = Note::of(operation::last()?.as_ref());
            Ok(Job::Failed(error.context(note.command)))
        }
        None => Err(lacks("the job's status").context(query.command)),
    }
}

/// Sends a call that must not be repeated while it may still take effect, and ends the pass. The
/// host first saves what is staged, so a crash cannot lose track of the call.
pub fn start<T>(cloud: &Cloud, step: &str, call: &Call) -> Result<Progress<T>> {
    send(Request::new(step), cloud, step, call)
}

/// Sends a call that does no harm if it arrives twice or late, and ends the pass.
pub fn start_repeatable<T>(cloud: &Cloud, step: &str, call: &Call) -> Result<Progress<T>> {
    send(Request::new(step).repeatable(), cloud, step, call)
}

fn send<T>(request: Request, cloud: &Cloud, step: &str, call: &Call) -> Result<Progress<T>> {
    ready!(request.refused_if(failure::is_refusal).send(|| {
        let reply = cloud.session.change(call);
        let accepted = reply.and_then(|reply| accepted(call, &reply));
        accepted.map_err(|error| error.context(format_args!("cannot {step}")))
    })?);
    look_again(format!("CloudStack was asked to {step}"))
}

/// Holds back a step that CloudStack has just refused with `error`, as if its job had failed.
pub fn hold_back(step: &str, error: &Error) -> Result<()> {
    let message = error
        .to_string()
        .replacen(&format!("cannot {step}: "), "", 1);
    operation::restore(&serde_json::from_value(json!({
        "name": step,
        "state": State::Failed,
        "startedMs": runtime::now().as_millis() as u64,
        "repeatable": false,
        "expired": false,
        "reason": error.reason(),
        "message": message,
    }))?)
}

/// Returns the result of a call that removes or restores something during a deletion. If the user's
/// role lacks the command, this warns that `what` is left to the user, and lets the deletion go on.
pub fn if_allowed(what: &str, result: Result<Progress>) -> Result<Progress> {
    match result {
        Err(error) if failure::is_not_allowed(&error) => {
            let message = format!("{what} by hand, as the user's role does not allow it: {error}");
            runtime::event(runtime::EventType::Warning, "LeftAlone", &message);
            Ok(Done(()))
        }
        result => result,
    }
}

fn accepted(call: &Call, reply: &Value) -> Result<Accepted> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let job = text(&reply["jobid"]);
    // A command without a job returns the item itself.
    let mut items = reply.as_object().into_iter().flatten();
    let id = text(&reply["id"]).or_else(|| items.find_map(|(_, item)| text(&item["id"])));
    if job.is_none() && id.is_none() {
        // The status keeps this from counting as a refusal.
        return Err(lacks("a job and an ID").with_status(200));
    }
    let data = Some(serde_json::to_string(&Note {
        command: call.command.to_owned(),
        id,
        unmarked: false,
    })?);
    Ok(Accepted { job, data })
}

fn lacks(what: &str) -> Error {
    let message = format!("the answer lacks {what}");
    Error::new(failure::INVALID_RESPONSE, message)
}

/// Ends the pass, and asks for the next one as soon as a new job would be polled.
pub fn look_again<T>(message: impl Into<String>) -> Result<Progress<T>> {
    Ok(poll("WaitingForJob", settings::poll_period()? / 10).because(message))
}
