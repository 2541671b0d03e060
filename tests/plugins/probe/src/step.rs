//! The steps that a subject's script can have.

use std::hint::black_box;
use std::time::Duration;

use capwasm_sdk::capi::{self, Address, AddressType, FailureDomain};
use capwasm_sdk::http::Request;
use capwasm_sdk::kube::{Condition, Object};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Done, Error, Progress, Reader, Result, Subject, pass, poll, secs, wait};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::description::as_strs;
use crate::http::HttpStep;
use crate::kube::{Target, edit_metadata, merge};
use crate::script::Scripted;
use crate::vm::{Flaw, Provider};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Get(Target),
    List(Target),
    Pages(Target),
    Create(Target),
    Patch(Target),
    Delete(Target),
    Claim(Target),
    EventOn(Target),

    Http(HttpStep),
    /// Posts the results so far to a URL.
    PostResults(String),
    ProvisionVm(Flaw),
    DestroyVm(Flaw),

    Settings,
    Lane,
    /// Reads these field paths of the Cluster.
    Cluster(Vec<String>),
    /// Reads these field paths of the Machine.
    Machine(Vec<String>),
    BootstrapData,
    Mark,
    /// Asks about "the VM" with this mark and this provider ID.
    CheckOwner(Option<String>, Option<String>),
    SetBackend(String),
    CheckBackend(String),
    BackendUnavailable,
    /// Lets this user read the subject and these Secrets.
    Reader(String, Vec<String>),
    NoReader,

    /// Merges this into the subject.
    Edit(Value),
    Save,
    Condition(Condition),
    RemoveCondition(String),
    Provisioned,
    ProviderId(String),
    InternalIp(String),
    FailureDomain(String),
    Endpoint(String, u16),
    FailureDomains(Vec<FailureDomain>),
    TerminalFailure(String),
    BlockMove(bool),
    RequeueAfterMs(u64),

    Log(String),
    /// A reason and a message.
    Event(String, String),
    MemoGet(String),
    MemoAdd(String, String),

    /// Ends the pass with the step's error, if it has one.
    Must(Box<Step>),
    Repeat(u32, Box<Step>),
    /// The steps that end a pass take a reason and a message.
    Wait(String, String),
    Fail(String, String),
    FailWithoutRetry(String, String),
    /// A reason and a delay in milliseconds.
    Poll(String, u64),
    Spin,
    Grow,
    Panic(String),
}

impl Step {
    pub fn run(self, subject: &mut Subject<Scripted>, so_far: &[Value]) -> Result<Progress<Value>> {
        Ok(Done(match self {
            Self::Get(target) => target.get()?,
            Self::List(target) => target.list()?,
            Self::Pages(target) => target.pages()?,
            Self::Create(target) => target.create()?,
            Self::Patch(target) => target.patch()?,
            Self::Delete(target) => target.delete()?,
            Self::Claim(target) => return target.claim(),
            Self::EventOn(target) => target.event()?,

            Self::Http(request) => request.send()?,
            Self::PostResults(url) => Request::new("POST", url)
                .json(&so_far)?
                .send()?
                .status
                .into(),
            Self::ProvisionVm(flaw) => return Provider::new(subject, flaw)?.provision(),
            Self::DestroyVm(flaw) => return Provider::new(subject, flaw)?.destroy(),

            Self::Settings => pass::settings()?,
            Self::Lane => pass::lane().into(),
            Self::Cluster(paths) => values_at(capi::cluster(&as_strs(&paths))?, &paths),
            Self::Machine(paths) => values_at(capi::machine(&as_strs(&paths))?, &paths),
            Self::BootstrapData => capi::bootstrap_data()?
                .map(|found| json!({"data": found.data, "format": found.format}))
                .into(),

            Self::Mark => pass::mark().map(|mark| json!([mark.text, mark.name]))?,
            Self::CheckOwner(mark, id) => {
                pass::check_owner("the VM", mark.as_deref(), id.as_deref())?.into()
            }
            Self::SetBackend(id) => pass::set_backend(&id)?.into(),
            Self::CheckBackend(id) => pass::check_backend(&id)?.into(),
            Self::BackendUnavailable => {
                pass::report_backend_unavailable();
                Value::Null
            }
            Self::Reader(user, secrets) => {
                let reader = secrets
                    .into_iter()
                    .fold(Reader::new(user).subject(), Reader::secret);
                pass::set_reader(Some(reader))?.into()
            }
            Self::NoReader => pass::set_reader(None)?.into(),

            Self::Edit(mut patch) => {
                edit_metadata(&mut subject.metadata, &mut patch)?;
                merge(&mut subject.0, &patch);
                Value::Null
            }
            Self::Save => subject.save()?.into(),
            Self::Condition(condition) => pass::set_condition(condition)?.into(),
            Self::RemoveCondition(name) => {
                pass::remove_condition(&name);
                Value::Null
            }
            Self::Provisioned => pass::set_provisioned()?.into(),
            Self::ProviderId(id) => pass::set_provider_id(id)?.into(),
            Self::InternalIp(ip) => {
                pass::set_addresses([Address::new(AddressType::InternalIp, ip)])?.into()
            }
            Self::FailureDomain(name) => pass::set_failure_domain(name)?.into(),
            Self::Endpoint(host, port) => pass::set_control_plane_endpoint(host, port)?.into(),
            Self::FailureDomains(domains) => pass::set_failure_domains(domains)?.into(),
            Self::TerminalFailure(reason) => {
                pass::set_terminal_failure(reason, "it cannot be fixed")?.into()
            }
            Self::BlockMove(blocked) => {
                pass::block_move(blocked);
                Value::Null
            }
            Self::RequeueAfterMs(delay) => {
                pass::requeue_after(Duration::from_millis(delay));
                Value::Null
            }

            Self::Log(line) => {
                runtime::log(Level::Info, &line);
                Value::Null
            }
            Self::Event(reason, message) => {
                runtime::event(EventType::Normal, &reason, &message);
                Value::Null
            }
            Self::MemoGet(key) => runtime::memo_get(&key)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .into(),
            Self::MemoAdd(key, value) => {
                runtime::memo_add(&key, value.as_bytes(), secs(600)).into()
            }

            Self::Must(step) => return step.run(subject, so_far),
            Self::Repeat(times, step) => {
                for _ in 0..times {
                    if let waiting @ Progress::Waiting(_) = step.clone().run(subject, so_far)? {
                        return Ok(waiting);
                    }
                }
                Value::Null
            }
            Self::Wait(reason, message) => return Ok(wait(reason).because(message)),
            Self::Fail(reason, message) => return Err(Error::new(reason, message)),
            Self::FailWithoutRetry(reason, message) => {
                return Err(Error::no_retry(reason, message));
            }
            Self::Poll(reason, delay) => return Ok(poll(reason, Duration::from_millis(delay))),
            Self::Spin => loop {
                black_box(());
            },
            Self::Grow => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20).leak());
            },
            Self::Panic(message) => panic!("{message}"),
        }))
    }
}

/// The value at each path, or null for no object.
fn values_at<T>(object: Option<Object<T>>, paths: &[String]) -> Value {
    let values = |object: Object<T>| -> Value {
        paths.iter().map(|path| json!(object.field(path))).collect()
    };
    object.map(values).into()
}
