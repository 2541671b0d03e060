//! Changes in the backend that outlast a pass or a crash.
//!
//! A subject has one operation at a time. The host stores it before the request is sent, remembers
//! its job, and keeps the plugin from repeating a request that may yet take effect. A pass first
//! follows the last job, then looks at the backend, and starts whatever is still missing:
//!
//! ```
//! use capwasm_sdk::prelude::*;
//!
//! fn vm_id(url: &str) -> Result<Progress<String>> {
//!     let send = |method, path: &str| http::Request::new(method, format!("{url}{path}")).send();
//!     ready!(operation::follow(|job| {
//!         let reply = send("GET", &format!("/jobs/{}", http::escape(job)))?;
//!         Ok(if reply.error_for_status()?.json()? { Job::Succeeded } else { Job::Running })
//!     })?);
//!     let path = format!("/vms/{}", pass::mark()?.name);
//!     match send("GET", &path)? {
//!         reply if reply.status == 404 => {
//!             operation::start("create the VM", || send("POST", &path)?.error_for_status()?.json())
//!         }
//!         reply => reply.error_for_status()?.json().map(Done),
//!     }
//! }
//! ```
//!
//! [`Plugin::operations`](crate::Plugin::operations) sets how often a job is polled, and the *hold*:
//! how long an operation that failed or got no answer is not started again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::rules::operation::OperationCall;
pub use crate::rules::operation::State;
use crate::{Done, Error, Progress, Result, host, ready};

/// What the backend says of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Job {
    /// The job has not ended.
    Running,
    /// The job has ended well.
    Succeeded,
    /// The job has failed. Starting its operation again returns this error during the hold.
    Failed(Error),
    /// The backend does not know the job, so the operation counts as unanswered.
    Unknown,
}

/// The record of a subject's last operation. Whoever can edit the subject can forge it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Operation {
    /// What the operation does, as in `create the VM`.
    pub name: String,
    /// How far it has got.
    pub state: State,
    /// The ID of its job in the backend.
    pub job: Option<String>,
    /// The plugin's own note, such as the ID of what it creates.
    pub data: Option<String>,
    /// Whether sending it twice does no harm.
    pub repeatable: bool,
    /// Whether it failed or got no answer, and its hold is over.
    pub expired: bool,
    started_ms: u64,
    failed_ms: Option<u64>,
    reason: Option<String>,
    message: Option<String>,
}

impl Operation {
    /// Describes an operation that something else has started, for [`restore`]. `started` is the
    /// time since the Unix epoch. It is running if it has a job, and otherwise unanswered.
    pub fn new(name: impl Into<String>, job: Option<String>, started: Duration) -> Self {
        Self {
            name: name.into(),
            state: job.as_ref().map_or(State::Unanswered, |_| State::Running),
            job,
            data: None,
            repeatable: false,
            expired: false,
            started_ms: started.as_millis() as u64,
            failed_ms: None,
            reason: None,
            message: None,
        }
    }

    /// Returns when the operation began, as time since the Unix epoch.
    pub fn started(&self) -> Duration {
        Duration::from_millis(self.started_ms)
    }

    /// Returns the error with which its job has failed.
    pub fn failure(&self) -> Option<Error> {
        let reason = self.reason.as_deref().unwrap_or("JobFailed");
        let message = self.message.as_deref().unwrap_or("its job has failed");
        let error = || Error::new(reason, format!("cannot {}: {message}", self.name));
        (self.state == State::Failed).then(error)
    }
}

/// Returns the subject's last operation, however old, without asking the backend.
pub fn last() -> Result<Option<Operation>> {
    let json = host::with(|host| host.operation(OperationCall::Last))?;
    Ok(json.map(serde_json::from_value).transpose()?)
}

/// Waits while the last operation's job is running, and then returns that operation. `ask` is
/// called with the job's ID, and only if there is a running job. Call this in every pass before you
/// look at the backend, in a deletion too.
pub fn follow(ask: impl FnOnce(&str) -> Result<Job>) -> Result<Progress<Option<Operation>>> {
    let operation = last()?;
    let running = operation.as_ref().filter(|it| it.state == State::Running);
    let Some(job) = running.and_then(|it| it.job.as_deref()) else {
        return Ok(Done(operation));
    };
    let (state, error) = match ask(job)? {
        Job::Running => ("running", None),
        Job::Succeeded => ("succeeded", None),
        Job::Failed(error) => ("failed", Some(error)),
        Job::Unknown => ("unanswered", None),
    };
    ready!(call(OperationCall::Report {
        state: state.to_owned(),
        reason: error.as_ref().map_or("", Error::reason).to_owned(),
        message: error.as_ref().map(Error::to_string).unwrap_or_default(),
    })?);
    last().map(Done)
}

/// Starts a job that must not run twice, and ends the pass. `name` says what it does, as in
/// `create the VM`, and `send` makes the request and returns the job's ID. See [`Request::send`].
pub fn start<T>(name: &str, send: impl FnOnce() -> Result<String>) -> Result<Progress<T>> {
    Request::new(name).start(send)
}

/// Works like [`start`], for a job that does no harm if it runs twice, such as most deletions.
pub fn start_repeatable<T>(
    name: &str,
    send: impl FnOnce() -> Result<String>,
) -> Result<Progress<T>> {
    Request::new(name).repeatable().start(send)
}

/// Waits or fails as starting an operation of this name would. Call it before costly preparations.
pub fn check(name: &str) -> Result<Progress> {
    call(OperationCall::Check(name.to_owned()))
}

/// Replaces the subject's operation with one that another controller or release has started.
pub fn restore(operation: &Operation) -> Result<()> {
    let json = serde_json::to_string(operation)?;
    call(OperationCall::Restore(Some(json))).map(drop)
}

/// Forgets the subject's operation, so that it holds nothing back.
pub fn forget() -> Result<()> {
    call(OperationCall::Restore(None)).map(drop)
}

/// An operation to start, for when [`start`] is not enough.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    name: String,
    repeatable: bool,
    data: Option<String>,
    is_refusal: Option<fn(&Error) -> bool>,
}

/// The backend's answer to a [`Request`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accepted {
    /// The ID of the job. Without one, the operation has already succeeded.
    pub job: Option<String>,
    /// A note that replaces that of [`Request::data`].
    pub data: Option<String>,
}

impl Request {
    /// `name` says what the operation does, as in `create the VM`. It shows on the subject, and
    /// tells a retry from a different operation.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            repeatable: false,
            data: None,
            is_refusal: None,
        }
    }

    /// Declares that sending it twice does no harm. The host then does not save the subject first,
    /// and does not hold it back after an unknown outcome.
    pub fn repeatable(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Stores up to 4 KiB with the operation, for later passes. It must not be secret.
    pub fn data(mut self, data: impl Into<String>) -> Self {
        self.data = Some(data.into());
        self
    }

    /// Says which errors prove that the request changed nothing, so that it needs no hold. By
    /// default those are a request that was not sent, and a 4xx status other than 408.
    pub fn refused_if(mut self, is_refusal: fn(&Error) -> bool) -> Self {
        self.is_refusal = Some(is_refusal);
        self
    }

    /// Stores the operation with the subject's staged changes, calls `send`, and waits if that
    /// returns a job.
    ///
    /// It does not call `send` while another job is running, or during the hold after an operation
    /// of the same name failed or got no answer. Otherwise it replaces the last operation.
    ///
    /// If you have edited a [`Subject`](crate::Subject), call its `stage` first, or a crash may
    /// keep the operation and lose the edits.
    pub fn send(self, send: impl FnOnce() -> Result<Accepted>) -> Result<Progress> {
        ready!(call(OperationCall::Begin {
            name: self.name,
            repeatable: self.repeatable,
            data: self.data,
        })?);
        match send() {
            Ok(Accepted { job, data }) => call(OperationCall::Accept { job, data }),
            Err(error) => {
                let refused = self.is_refusal.map(|is_refusal| is_refusal(&error));
                _ = call(OperationCall::Abort { refused })?;
                Err(error)
            }
        }
    }

    /// Works like [`send`](Self::send), for a request that always returns a job.
    pub fn start<T>(self, send: impl FnOnce() -> Result<String>) -> Result<Progress<T>> {
        let accepted = |job| Accepted { job, data: None };
        self.send(|| send().map(Some).map(accepted))?
            .and_then(|()| unreachable!("the host waits for every job"))
    }
}

fn call(call: OperationCall) -> Result<Progress> {
    Progress::of(host::with(|host| host.operation(call)).map(drop))
}
