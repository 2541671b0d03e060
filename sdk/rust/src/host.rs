//! The calls that the SDK makes. The real host answers them in WebAssembly, and the
//! fake one in native tests.

use std::time::Duration;

use serde_json::Value;

use crate::capi::{Address, Bootstrap, FailureDomain};
use crate::http::{Request, Response};
use crate::kube::{Condition, Kind, Operator};
use crate::rules::node::NodeSelector;
use crate::rules::operation::OperationCall;
use crate::runtime::{EventType, Level};
use crate::{Error, Mark, Reader, Result};

#[cfg(not(target_family = "wasm"))]
pub(crate) use crate::testing::with_host as with;
#[cfg(target_family = "wasm")]
pub(crate) use crate::wasm::with_host as with;

/// The imports of the WIT world, which `wit/` documents.
pub(crate) trait Host {
    fn phase(&mut self) -> Phase;
    fn subject(&mut self) -> Result<Value>;
    fn settings(&mut self) -> String;
    fn lane(&mut self) -> u32;
    fn cluster(&mut self, fields: &[String]) -> Result<Option<Value>>;
    fn machine(&mut self, fields: &[String]) -> Result<Option<Value>>;
    fn bootstrap_data(&mut self) -> Result<Option<Bootstrap>>;
    fn mark(&mut self) -> Result<Mark>;
    fn check_owner(
        &mut self,
        what: &str,
        mark: Option<&str>,
        provider_id: Option<&str>,
    ) -> Result<()>;
    fn check_backend(&mut self, id: &str) -> Result<bool>;
    fn report_backend_unavailable(&mut self);
    fn set_reader(&mut self, reader: Option<Reader>) -> Result<()>;
    fn stage(&mut self, change: Change) -> Result<()>;
    fn save(&mut self) -> Result<()>;
    fn state(&mut self) -> Result<Value>;
    fn claim_address(&mut self, request: &Value) -> Result<Option<Value>>;
    fn set_node_provider_id(&mut self, node: &NodeSelector, id: &str) -> Result<()>;
    fn operation(&mut self, call: OperationCall) -> Result<Option<Value>>;
    fn shared(&mut self, call: SharedCall<'_>) -> Result<Option<Value>>;
    fn remove_condition(&mut self, type_: &str);
    fn block_move(&mut self, blocked: bool);
    fn requeue_after(&mut self, delay: Duration);

    fn get(&mut self, query: &Query) -> Result<Option<Value>>;
    fn list(&mut self, query: &Query) -> Result<(Vec<Value>, Option<String>)>;
    fn create(&mut self, query: &Query, object: &Value) -> Result<Value>;
    fn patch(&mut self, query: &Query, patch: &Value) -> Result<Value>;
    fn update(&mut self, query: &Query, stored: &Value, edit: &Edit) -> Result<Value>;
    fn delete(&mut self, query: &Query) -> Result<bool>;

    fn send(&mut self, request: &Request) -> Result<Response>;

    fn log(&mut self, level: Level, message: &str);
    fn event(&mut self, type_: EventType, reason: &str, message: &str);
    fn event_on(
        &mut self,
        object: &Query,
        type_: EventType,
        reason: &str,
        message: &str,
    ) -> Result<()>;
    fn now(&mut self) -> Duration;
    fn random(&mut self, length: u32) -> Vec<u8>;
    fn memo_get(&mut self, key: &str) -> Option<Vec<u8>>;
    fn memo_set(&mut self, key: &str, value: &[u8], lifetime: Duration);
    fn memo_add(&mut self, key: &str, value: &[u8], lifetime: Duration) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Normal,
    Delete,
    Paused,
}

/// A change to the subject that the host may refuse.
pub(crate) enum Change {
    Edit(Edit),
    State(Value),
    Condition(Condition),
    Backend(String),
    Provisioned,
    ProviderId(String),
    Addresses(Vec<Address>),
    FailureDomain(String),
    ControlPlaneEndpoint { host: String, port: u16 },
    FailureDomains(Vec<FailureDomain>),
    TerminalFailure { reason: String, message: String },
}

/// The part of an object that a plugin's type models, before and after the plugin's edits.
pub(crate) struct Edit {
    pub before: Value,
    pub after: Value,
}

/// The functions of the WIT interface `shared`.
pub(crate) enum SharedCall<'a> {
    Lock(&'a str),
    /// Answers a boolean.
    TryLock(&'a str),
    Unlock(&'a str),
    /// Has a key and a member, and answers the result if there is one.
    Get(&'a str, Option<&'a str>),
    Put(&'a str, &'a Value, Duration),
    Fail(&'a str, &'a Error, Duration),
}

/// The objects that a Kubernetes call applies to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Query {
    pub kind: Kind,
    pub scope: Scope,
    pub name: Option<String>,
    pub workload: bool,
    pub live: bool,
    pub only_shared: bool,
    pub label_filters: Vec<(String, Operator, Vec<String>)>,
    pub field_filters: Vec<(String, Operator, Vec<Value>)>,
    pub fields: Vec<String>,
    pub limit: Option<u32>,
    pub cursor: Option<String>,
    pub subresource: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scope {
    SubjectsNamespace,
    Namespace(String),
    AllNamespaces,
}

impl Query {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            scope: Scope::SubjectsNamespace,
            name: None,
            workload: false,
            live: false,
            only_shared: false,
            label_filters: Vec::new(),
            field_filters: Vec::new(),
            fields: Vec::new(),
            limit: None,
            cursor: None,
            subresource: None,
            uid: None,
            resource_version: None,
        }
    }
}
