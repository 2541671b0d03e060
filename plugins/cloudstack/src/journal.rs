//! Keeps an object's last mutating call in an annotation until its outcome is known.
//!
//! CloudStack has no idempotency tokens, and most changes are jobs that outlast a pass. So a pass
//! makes at most one change and ends. The next pass opens the journal, reads the cloud, and
//! requests whatever is still missing. If the last attempt at that same step failed or got no
//! reply, the journal delays the retry, because the first request may still take effect.

use std::time::Duration;

use capwasm_sdk::kube::Metadata;
use capwasm_sdk::{Done, Error, Progress, Result, Subject, poll, ready, runtime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cloud::{Call, Cloud, failure};
use crate::{account_check, settings};

pub const ANNOTATION: &str = "cloudstack.capwasm.cluster.x-k8s.io/last-call";

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Entry {
    /// What the call is for, such as "create network a". It identifies the call across passes.
    step: String,
    command: String,
    /// When the call was sent, in milliseconds since the Unix epoch.
    sent: u64,
    /// Whether the call puts the subject's mark on what it creates, where CloudStack has a field
    /// for that. Calls of earlier releases did not.
    pub marks: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<String>,
    /// The ID of the resource that the call creates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The error that the call returned, if its outcome is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

enum Outcome {
    Pending,
    Succeeded,
    Failed(Error),
    Unknown,
}

/// The subject's last call and its outcome, as of the start of this pass.
pub struct Journal<'a> {
    cloud: &'a Cloud,
    last: Option<(Entry, Outcome)>,
}

/// Whether one of the subject's calls may have created a resource that is recorded nowhere else.
pub fn has_entry<T>(subject: &Subject<T>) -> bool {
    subject.metadata.annotations.contains_key(ANNOTATION)
}

/// Returns the object's last call, however old, if it was for `step`.
pub fn entry_for(object: &Metadata, step: &str) -> Result<Option<Entry>> {
    Ok(Entry::load(object)?.filter(|entry| entry.step == step))
}

impl<'a> Journal<'a> {
    /// Asks CloudStack for the outcome of the last call. The annotation is removed if the call
    /// succeeded, or if it is old enough to be retried.
    pub fn open<T>(subject: &mut Subject<T>, cloud: &'a Cloud) -> Result<Self> {
        let Some(entry) = Entry::load(&subject.metadata)? else {
            return Ok(Self { cloud, last: None });
        };
        let outcome = entry.outcome(cloud)?;
        let is_old = entry.age() >= settings::long_period()?;
        let is_finished = match outcome {
            Outcome::Pending => false,
            Outcome::Succeeded => true,
            Outcome::Failed(_) | Outcome::Unknown => is_old,
        };
        if is_finished {
            subject.metadata.annotations.remove(ANNOTATION);
        }
        let has_expired = is_finished && matches!(outcome, Outcome::Unknown);
        let last = (!has_expired).then_some((entry, outcome));
        Ok(Self { cloud, last })
    }

    /// Waits while the last call's job is running.
    pub fn wait_until_idle(&self) -> Result<Progress> {
        match &self.last {
            Some((entry, Outcome::Pending)) => wait_for_job(&entry.step, entry.age()),
            _ => Ok(Done(())),
        }
    }

    /// Waits while the last call's job is running, or an unanswered call may still take effect.
    pub fn wait_until_settled(&self) -> Result<Progress> {
        match &self.last {
            Some((entry, Outcome::Unknown)) => entry.wait_for_effect(),
            _ => self.wait_until_idle(),
        }
    }

    /// Returns the outcome of the last call, if it was for `step`.
    fn outcome(&self, step: &str) -> Option<&Outcome> {
        let (entry, outcome) = self.last.as_ref()?;
        (entry.step == step).then_some(outcome)
    }

    pub fn was_attempted(&self, step: &str) -> bool {
        self.outcome(step).is_some()
    }

    pub fn succeeded(&self, step: &str) -> bool {
        matches!(self.outcome(step), Some(Outcome::Succeeded))
    }

    pub fn failure(&self, step: &str) -> Option<&Error> {
        match self.outcome(step)? {
            Outcome::Failed(error) => Some(error),
            _ => None,
        }
    }

    /// Returns the ID of the resource that `step` has just created.
    pub fn created_id(&self, step: &str) -> Option<&str> {
        let (entry, _) = self.last.as_ref().filter(|_| self.succeeded(step))?;
        entry.id.as_deref()
    }

    /// Sends a call that creates a resource, and returns the reply. The journal entry and the
    /// subject's other edits are saved first, so a crash cannot lose track of the resource.
    pub fn create<T: Serialize + DeserializeOwned>(
        &self,
        subject: &mut Subject<T>,
        step: &str,
        call: &Call,
    ) -> Result<Progress<Value>> {
        ready!(self.check_may_send(step)?);
        account_check::record_for_creation(&mut subject.metadata, self.cloud)?;
        Entry::new(step, call).store(subject)?;
        subject.save()?;
        self.send(subject, step, call).map(Done)
    }

    /// Sends a call that is safe to repeat after a crash, and ends the pass.
    pub fn change<T, U>(
        &self,
        subject: &mut Subject<T>,
        step: &str,
        call: &Call,
    ) -> Result<Progress<U>> {
        ready!(self.check_may_send(step)?);
        self.send(subject, step, call)?;
        wait_for_new_job(step)
    }

    /// Succeeds if `step` may be sent now. Otherwise it waits, or returns the last attempt's error.
    pub fn check_may_send(&self, step: &str) -> Result<Progress> {
        match self.outcome(step) {
            Some(Outcome::Failed(error)) => Err(error.clone()),
            Some(Outcome::Unknown) => self.wait_until_settled(),
            _ => self.wait_until_idle(),
        }
    }

    fn send<T>(&self, subject: &mut Subject<T>, step: &str, call: &Call) -> Result<Value> {
        let reply = self.cloud.session.change(call);
        let mut entry = Entry::new(step, call);
        match &reply {
            Ok(reply) => {
                let text = |value: &Value| value.as_str().map(str::to_owned);
                entry.job = text(&reply["jobid"]);
                // A command without a job returns the item itself.
                let mut items = reply.as_object().into_iter().flatten();
                entry.id = text(&reply["id"]).or_else(|| items.find_map(|(_, it)| text(&it["id"])));
                entry.store(subject)?;
            }
            Err(error) if failure::is_refusal(error) => {
                subject.metadata.annotations.remove(ANNOTATION);
            }
            Err(error) => {
                // The host redacts Secrets in conditions but not in annotations, so omit the text.
                entry.error = Some(match error.status() {
                    Some(status) => format!("the error {status}"),
                    None => "no reply".to_owned(),
                });
                entry.store(subject)?;
            }
        }
        reply.map_err(|error| error.context(format_args!("cannot {step}")))
    }
}

/// Ends a pass whose call was accepted.
pub fn wait_for_new_job<T>(step: &str) -> Result<Progress<T>> {
    wait_for_job(step, Duration::ZERO)
}

/// Polls less often as the job gets older. Most jobs take a moment, and a few take minutes.
fn wait_for_job<T>(step: &str, age: Duration) -> Result<Progress<T>> {
    let period = settings::poll_period()?;
    let wait = poll("WaitingForJob", age.clamp(period / 10, period));
    Ok(wait.because(format!("CloudStack was asked to {step}")))
}

impl Entry {
    fn new(step: &str, call: &Call) -> Self {
        Self {
            step: step.to_owned(),
            command: call.command.to_owned(),
            sent: runtime::now().as_millis() as u64,
            marks: true,
            ..Self::default()
        }
    }

    fn load(object: &Metadata) -> Result<Option<Self>> {
        let text = object.annotations.get(ANNOTATION);
        let entry = text.map(|text| serde_json::from_str(text)).transpose();
        entry
            .map_err(|error| Error::no_retry("InvalidAnnotation", format!("{ANNOTATION}: {error}")))
    }

    pub fn sent_at(&self) -> Duration {
        Duration::from_millis(self.sent)
    }

    fn age(&self) -> Duration {
        runtime::now().abs_diff(self.sent_at())
    }

    fn store<T>(&self, subject: &mut Subject<T>) -> Result<()> {
        let annotations = &mut subject.metadata.annotations;
        annotations.insert(ANNOTATION.to_owned(), serde_json::to_string(self)?);
        Ok(())
    }

    fn outcome(&self, cloud: &Cloud) -> Result<Outcome> {
        let Some(job) = &self.job else {
            return Ok(match self.id {
                Some(_) => Outcome::Succeeded,
                None => Outcome::Unknown,
            });
        };
        let query = Call::new("queryAsyncJobResult").with("jobid", job);
        let reply = match cloud.session.read(&query) {
            Ok(reply) => reply,
            // The job has expired, or was started with other keys.
            Err(error) if matches!(error.status(), Some(431 | 531)) => return Ok(Outcome::Unknown),
            Err(error) => return Err(error),
        };
        Ok(match reply["jobstatus"].as_u64() {
            Some(0) => Outcome::Pending,
            Some(1) => Outcome::Succeeded,
            None => {
                let message = "queryAsyncJobResult: the answer lacks the job's status";
                return Err(Error::new(failure::INVALID_RESPONSE, message));
            }
            Some(_) => {
                let result = &reply["jobresult"];
                let text = result["errortext"].as_str().unwrap_or("the job failed");
                let error = failure::from_code(failure::code(result).unwrap_or(530), text);
                Outcome::Failed(
                    error.context(format_args!("cannot {}: {}", self.step, self.command)),
                )
            }
        })
    }

    fn wait_for_effect<T>(&self) -> Result<Progress<T>> {
        let answer = self.error.as_deref().unwrap_or("no known answer");
        let message = format!(
            "the call to {} got {answer}, and may yet take effect",
            self.step
        );
        Ok(poll("UnknownOutcome", settings::poll_period()?).because(message))
    }
}
