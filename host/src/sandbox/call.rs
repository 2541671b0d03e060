//! Every call that a plugin can make to the host, and every reply, as data.
//!
//! The sandbox has no other access to the world, so an implementation of [`HostCalls`] sees every
//! input and every effect of a pass. The serde names of these types are stored in recordings.

use std::any::Any;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::wasi_inputs::WasiInputs;
use crate::capi::rules::operation::OperationCall;
use crate::capi::{Cause, Condition, ContractResult, CoreKind, Phase};
use crate::kube::events::Event;
use crate::kube::{CallResult, Operator, Side};
use crate::util::base64_bytes;

#[async_trait::async_trait]
pub trait HostCalls: Any + Send {
    /// Answers with the variant of [`Reply`] that the call documents, or else with
    /// [`Reply::Nothing`]. The future is dropped if the pass runs out of time.
    async fn call(&mut self, call: Call) -> CallResult<Reply>;

    /// The replacement for WASI's clocks and randomness, if the pass is recorded or replayed.
    fn wasi_inputs(&self) -> Option<WasiInputs> {
        None
    }
}

/// The functions of the WIT, which documents them. Objects and patches are JSON text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Call {
    /// Answers `Phase`.
    Phase,
    /// Answers `Json`.
    Subject,
    /// Answers `Json`.
    Settings,
    /// Answers `Number`.
    Lane,
    /// Answers `Json` or `Nothing`.
    Context(CoreKind, Vec<String>),
    /// Answers `Bootstrap` or `Nothing`.
    BootstrapData,
    /// Answers `Mark`.
    Mark,
    CheckOwner {
        what: String,
        mark: Option<String>,
        provider_id: Option<String>,
    },
    SetBackend(String),
    /// Answers `Flag`.
    CheckBackend(String),
    ReportBackendUnavailable,
    SetReader(Option<Reader>),
    Stage(String),
    StageEdit(Edit),
    /// Answers `Json`.
    State,
    SetState(String),
    /// Answers `Json` or `Nothing`.
    ClaimAddress(String),
    SetNodeProviderId {
        node: String,
        id: String,
    },
    /// `Last` answers `Json` or `Nothing`.
    Operation(OperationCall),
    Shared(SharedCall),
    Save,
    SetCondition(Condition),
    RemoveCondition(String),
    SetResult(ContractResult),
    BlockMove(bool),
    RequeueAfter(Duration),
    /// Answers `Json` or `Nothing`.
    Get(Query),
    /// Answers `Page`.
    List(Query),
    /// Answers `Json`.
    Create(Query, String),
    /// Answers `Json`.
    Patch(Query, String),
    /// Has the object as it was read, and answers `Json`.
    Update(Query, String, Edit),
    /// Answers `Flag`.
    Delete(Query),
    /// Answers `Http`.
    Http(HttpRequest),
    Log(Level, String),
    /// Records an event on the queried object, or else on the subject.
    Event(Option<Query>, Event),
    /// Answers `Number`.
    Now,
    /// Answers `Bytes`.
    Random(usize),
    /// Answers `Bytes` or `Nothing`.
    MemoGet(String),
    /// Answers `Flag`.
    MemoSet {
        key: String,
        #[serde(with = "base64_bytes")]
        value: Vec<u8>,
        lifetime: Duration,
        replace: bool,
    },
}

impl Call {
    /// The calls that have no argument and no effect. They do not count against any limit.
    pub const PASS_INPUTS: [Self; 5] = [
        Self::Phase,
        Self::Subject,
        Self::Settings,
        Self::Lane,
        Self::Now,
    ];

    pub fn is_fallible_read(&self) -> bool {
        matches!(
            self,
            Self::Get(_) | Self::List(_) | Self::Context(..) | Self::BootstrapData
        )
    }

    pub fn stages_a_change(&self) -> bool {
        matches!(
            self,
            Self::Stage(_)
                | Self::StageEdit(_)
                | Self::SetState(_)
                | Self::SetCondition(_)
                | Self::RemoveCondition(_)
                | Self::SetResult(_)
                | Self::SetBackend(_)
                | Self::BlockMove(_)
        )
    }

    /// Whether the call can change anything other than the subject.
    pub fn has_external_effect(&self) -> bool {
        matches!(
            self,
            Self::Create(..)
                | Self::Patch(..)
                | Self::Update(..)
                | Self::ClaimAddress(_)
                | Self::SetNodeProviderId { .. }
                | Self::Operation(OperationCall::Begin { .. })
                | Self::Delete(_)
                | Self::Http(_)
                | Self::SetReader(_)
        )
    }

    pub fn is_in_workload_cluster(&self) -> bool {
        matches!(self, Self::SetNodeProviderId { .. })
            || self.query().map(|query| query.side) == Some(Side::Workload)
    }

    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::Get(query) | Self::List(query) | Self::Delete(query) => Some(query),
            Self::Create(query, _) | Self::Patch(query, _) => Some(query),
            Self::Update(query, ..) => Some(query),
            Self::Event(query, _) => query.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Reply {
    Nothing,
    Flag(bool),
    Number(u64),
    Phase(Phase),
    Json(String),
    Bytes(#[serde(with = "base64_bytes")] Vec<u8>),
    Page {
        items: Vec<String>,
        cursor: Option<String>,
    },
    Bootstrap {
        #[serde(with = "base64_bytes")]
        data: Vec<u8>,
        format: Option<String>,
    },
    Mark {
        text: String,
        name: String,
    },
    Http(HttpResponse),
}

impl Reply {
    /// Returns the objects that a call of the interface `kube` has found or written.
    pub fn objects(&self) -> Vec<serde_json::Value> {
        let texts = match self {
            Self::Json(json) => std::slice::from_ref(json),
            Self::Page { items, .. } => items,
            _ => &[],
        };
        let parse = |json: &String| serde_json::from_str(json).expect("the host has encoded it");
        texts.iter().map(parse).collect()
    }
}

/// The part of an object that a plugin's type models, before and after the plugin's edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub before: String,
    pub after: String,
}

/// The functions of the WIT interface `shared`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SharedCall {
    Lock(String),
    /// Answers `Flag`.
    TryLock(String),
    Unlock(String),
    /// Answers `Json` or `Nothing`.
    Get {
        key: String,
        member: Option<String>,
    },
    Put {
        key: String,
        value: String,
        lifetime: Duration,
    },
    Fail {
        key: String,
        cause: Cause,
        lifetime: Duration,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Namespace {
    #[default]
    OfSubject,
    Named(String),
    All,
}

/// A query as the plugin built it, not yet checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Query {
    pub side: Side,
    pub group: String,
    pub kind: String,
    pub version: Option<String>,
    pub namespace: Namespace,
    pub name: Option<String>,
    pub live: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_shared: bool,
    pub labels: Vec<Requirement>,
    pub field_requirements: Vec<Requirement>,
    pub fields: Vec<String>,
    pub limit: Option<u32>,
    pub cursor: Option<String>,
    pub subresource: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

/// A user who may read the subject, or some Secrets in its namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reader {
    pub user: String,
    pub subject: bool,
    pub secrets: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    #[serde(with = "base64_bytes")]
    pub body: Vec<u8>,
    pub timeout: Option<Duration>,
    pub ca_pem: Option<String>,
    /// Whether `ca_pem` replaces the system's authorities.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_ca: bool,
    pub skip_tls_verification: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_certificate: Option<ClientCertificate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned_certificate: Option<String>,
}

impl HttpRequest {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// Headers that decide where a request goes and where it ends.
    pub const RESERVED_HEADERS: [&str; 6] = [
        "host",
        "content-length",
        "transfer-encoding",
        "connection",
        "upgrade",
        "te",
    ];

    /// Whether the request's method is one that changes nothing.
    pub fn is_read_only(&self) -> bool {
        matches!(&*self.method, "GET" | "HEAD")
    }
}

/// `Debug` and serde show only that a request has one. They leave out the chain too, because one
/// file often holds both it and the key.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClientCertificate {
    #[serde(skip)]
    pub chain_pem: String,
    #[serde(skip)]
    pub key_pem: String,
}

impl fmt::Debug for ClientCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientCertificate").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpResponse {
    pub status: u16,
    pub reason_phrase: String,
    pub headers: Vec<(String, String)>,
    #[serde(with = "base64_bytes")]
    pub body: Vec<u8>,
}

impl HttpResponse {
    /// Returns the values of the header `name`, which is in lower case.
    pub fn header<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.headers.iter().filter(move |(key, _)| key == name);
        named.map(|(_, value)| value.as_str())
    }

    pub fn retry_after(&self) -> Option<Duration> {
        crate::kube::retry_after::delay(self.status, self.header("retry-after").next())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}
