//! Connects the SDK to the generated WIT bindings, which no other module uses. It is public only
//! for `plugin!`.

use std::time::Duration;

use serde_json::Value;

use self::bindings::capwasm::plugin::{http, kube, operation, pass, runtime, shared, types};
use crate::capi::Bootstrap;
use crate::host::{Change, Edit, Host, Phase, Query, Scope, SharedCall};
use crate::http::{Request, Response};
use crate::kube::Operator;
use crate::progress::Outcome;
use crate::rules::node::NodeSelector;
use crate::rules::operation::OperationCall;
use crate::runtime::{EventType, Level};
use crate::{Code, Error, Mark, Plugin, Reader, Result};

#[allow(unsafe_code, reason = "the canonical ABI passes raw pointers")]
pub mod bindings {
    wit_bindgen::generate!({ path: "wit", world: "plugin", pub_export_macro: true });
}

/// The trait that `plugin!` implements to build the plugin from its settings.
pub trait Build {
    fn build(settings: &str) -> Result<Plugin>;
}

/// Sends panic messages to the host's log, because a trap carries no text and this target has no
/// stderr.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        Imports.log(Level::Error, &panic.to_string())
    }));
}

impl<T: Build> bindings::Guest for T {
    fn describe(settings: String) -> Result<String, String> {
        log_panics();
        let plugin = T::build(&settings).map_err(|error| error.to_string())?;
        Ok(plugin.description().to_string())
    }

    fn reconcile(controller: String) -> types::Outcome {
        log_panics();
        let result = T::build(&pass::settings()).and_then(|plugin| plugin.run(&controller));
        match Outcome::of(result) {
            Outcome::Done => types::Outcome::Done,
            Outcome::Wait {
                reason,
                message,
                delay,
            } => types::Outcome::Wait(types::Wait {
                reason,
                message,
                delay_ms: delay.map(millis),
            }),
            Outcome::Failure {
                reason,
                message,
                retry,
            } => types::Outcome::Failure(types::Failure {
                reason,
                message,
                retry,
            }),
        }
    }
}

pub(crate) fn with_host<T>(call: impl FnOnce(&mut dyn Host) -> T) -> T {
    call(&mut Imports)
}

struct Imports;

impl Host for Imports {
    fn phase(&mut self) -> Phase {
        match pass::current_phase() {
            pass::Phase::Normal => Phase::Normal,
            pass::Phase::Delete => Phase::Delete,
            pass::Phase::Paused => Phase::Paused,
        }
    }

    fn subject(&mut self) -> Result<Value> {
        parse(pass::subject())
    }

    fn settings(&mut self) -> String {
        pass::settings()
    }

    fn lane(&mut self) -> u32 {
        pass::lane()
    }

    fn cluster(&mut self, fields: &[String]) -> Result<Option<Value>> {
        pass::cluster(fields).map_err(error)?.map(parse).transpose()
    }

    fn machine(&mut self, fields: &[String]) -> Result<Option<Value>> {
        pass::machine(fields).map_err(error)?.map(parse).transpose()
    }

    fn bootstrap_data(&mut self) -> Result<Option<Bootstrap>> {
        let bootstrap = pass::bootstrap_data().map_err(error)?;
        Ok(bootstrap.map(|pass::Bootstrap { data, format }| Bootstrap { data, format }))
    }

    fn mark(&mut self) -> Result<Mark> {
        let pass::SubjectMark { text, name } = pass::mark().map_err(error)?;
        Ok(Mark { text, name })
    }

    fn check_owner(
        &mut self,
        what: &str,
        mark: Option<&str>,
        provider_id: Option<&str>,
    ) -> Result<()> {
        pass::check_owner(what, mark, provider_id).map_err(error)
    }

    fn check_backend(&mut self, id: &str) -> Result<bool> {
        pass::check_backend(id).map_err(error)
    }

    fn report_backend_unavailable(&mut self) {
        pass::report_backend_unavailable();
    }

    fn set_reader(&mut self, reader: Option<Reader>) -> Result<()> {
        let reader = reader.map(|reader| pass::Reader {
            user: reader.user,
            subject: reader.subject,
            secrets: reader.secrets,
        });
        pass::set_reader(reader.as_ref()).map_err(error)
    }

    fn stage(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Edit(Edit { before, after }) => {
                pass::stage_edit(&before.to_string(), &after.to_string())
            }
            Change::State(state) => pass::set_state(&state.to_string()),
            Change::Condition(condition) => pass::set_condition(&pass::Condition {
                type_: condition.type_,
                status: condition.status,
                reason: condition.reason,
                message: condition.message,
                severity: condition.severity,
            }),
            Change::Backend(id) => pass::set_backend(&id),
            Change::Provisioned => pass::set_provisioned(),
            Change::ProviderId(id) => pass::set_provider_id(&id),
            Change::Addresses(addresses) => {
                let addresses = addresses.into_iter().map(|address| pass::Address {
                    type_: address.type_.as_str().to_owned(),
                    address: address.address,
                });
                pass::set_addresses(&addresses.collect::<Vec<_>>())
            }
            Change::FailureDomain(name) => pass::set_failure_domain(&name),
            Change::ControlPlaneEndpoint { host, port } => {
                pass::set_control_plane_endpoint(&host, port)
            }
            Change::FailureDomains(domains) => {
                let domains = domains.into_iter().map(|domain| pass::FailureDomain {
                    name: domain.name,
                    control_plane: domain.control_plane,
                    attributes: domain.attributes.into_iter().collect(),
                });
                pass::set_failure_domains(&domains.collect::<Vec<_>>())
            }
            Change::TerminalFailure { reason, message } => {
                pass::set_terminal_failure(&reason, &message)
            }
        }
        .map_err(error)
    }

    fn save(&mut self) -> Result<()> {
        pass::save().map_err(error)
    }

    fn state(&mut self) -> Result<Value> {
        parse(pass::state().map_err(error)?)
    }

    fn claim_address(&mut self, request: &Value) -> Result<Option<Value>> {
        let found = pass::claim_address(&request.to_string()).map_err(error)?;
        found.map(parse).transpose()
    }

    fn set_node_provider_id(&mut self, node: &NodeSelector, id: &str) -> Result<()> {
        pass::set_node_provider_id(&serde_json::to_string(node)?, id).map_err(error)
    }

    fn operation(&mut self, call: OperationCall) -> Result<Option<Value>> {
        let result = match call {
            OperationCall::Last => return operation::last().map_err(error)?.map(parse).transpose(),
            OperationCall::Check(name) => operation::check(&name),
            OperationCall::Begin {
                name,
                repeatable,
                data,
            } => operation::begin(&name, repeatable, data.as_deref()),
            OperationCall::Accept { job, data } => {
                operation::accept(job.as_deref(), data.as_deref())
            }
            OperationCall::Abort { refused } => operation::abort(refused),
            OperationCall::Report {
                state,
                reason,
                message,
            } => operation::report(&state, &reason, &message),
            OperationCall::Restore(json) => operation::restore(json.as_deref()),
        };
        result.map(|()| None).map_err(error)
    }

    fn shared(&mut self, call: SharedCall<'_>) -> Result<Option<Value>> {
        match call {
            SharedCall::Lock(key) => shared::lock(key).map_err(error)?,
            SharedCall::TryLock(key) => {
                return Ok(Some(shared::try_lock(key).map_err(error)?.into()));
            }
            SharedCall::Unlock(key) => shared::unlock(key),
            SharedCall::Get(key, member) => {
                return shared::get(key, member)
                    .map_err(error)?
                    .map(parse)
                    .transpose();
            }
            SharedCall::Put(key, value, lifetime) => {
                shared::put(key, &value.to_string(), millis(lifetime)).map_err(error)?;
            }
            SharedCall::Fail(key, cause, lifetime) => {
                shared::fail(key, cause.reason(), &cause.to_string(), millis(lifetime));
            }
        }
        Ok(None)
    }

    fn remove_condition(&mut self, type_: &str) {
        pass::remove_condition(type_);
    }

    fn block_move(&mut self, blocked: bool) {
        pass::block_move(blocked);
    }

    fn requeue_after(&mut self, delay: Duration) {
        pass::requeue_after(millis(delay));
    }

    fn get(&mut self, query: &Query) -> Result<Option<Value>> {
        kube::get(&to_wit_query(query))
            .map_err(error)?
            .map(parse)
            .transpose()
    }

    fn list(&mut self, query: &Query) -> Result<(Vec<Value>, Option<String>)> {
        let page = kube::list(&to_wit_query(query)).map_err(error)?;
        let items = page.items.into_iter().map(parse).collect::<Result<_>>()?;
        Ok((items, page.cursor))
    }

    fn create(&mut self, query: &Query, object: &Value) -> Result<Value> {
        parse(kube::create(&to_wit_query(query), &object.to_string()).map_err(error)?)
    }

    fn patch(&mut self, query: &Query, patch: &Value) -> Result<Value> {
        parse(kube::patch(&to_wit_query(query), &patch.to_string()).map_err(error)?)
    }

    fn update(&mut self, query: &Query, stored: &Value, edit: &Edit) -> Result<Value> {
        let [stored, before, after] = [stored, &edit.before, &edit.after].map(Value::to_string);
        parse(kube::update(&to_wit_query(query), &stored, &before, &after).map_err(error)?)
    }

    fn delete(&mut self, query: &Query) -> Result<bool> {
        kube::delete(&to_wit_query(query)).map_err(error)
    }

    fn send(&mut self, request: &Request) -> Result<Response> {
        let outgoing = http::Request::new(&request.method, &request.url);
        for (name, value) in &request.headers {
            outgoing.add_header(name, value);
        }
        if !request.body.is_empty() {
            outgoing.set_body(&request.body);
        }
        if let Some(timeout) = request.timeout {
            outgoing.set_timeout(millis(timeout));
        }
        match &request.trusted_ca {
            Some(pem) if request.trusts_only_ca => outgoing.trust_only_ca(pem),
            Some(pem) => outgoing.trust_ca(pem),
            None => {}
        }
        if request.skips_tls_verification {
            outgoing.skip_tls_verification();
        }
        if let Some(certificate) = &request.client_certificate {
            outgoing.set_client_certificate(&certificate.chain, &certificate.key);
        }
        if let Some(name) = &request.server_name {
            outgoing.set_server_name(name);
        }
        if let Some(pin) = &request.pinned_certificate {
            outgoing.pin_certificate(pin);
        }
        let response = http::send(outgoing).map_err(error)?;
        Ok(Response {
            status: response.status(),
            reason_phrase: response.reason_phrase(),
            headers: response.headers(),
            body: response.body(),
        })
    }

    fn log(&mut self, level: Level, message: &str) {
        let level = match level {
            Level::Debug => runtime::Level::Debug,
            Level::Info => runtime::Level::Info,
            Level::Warn => runtime::Level::Warn,
            Level::Error => runtime::Level::Error,
        };
        runtime::log(level, message);
    }

    fn event(&mut self, type_: EventType, reason: &str, message: &str) {
        runtime::event(event_type(type_), reason, message);
    }

    fn event_on(
        &mut self,
        object: &Query,
        type_: EventType,
        reason: &str,
        message: &str,
    ) -> Result<()> {
        runtime::event_on(&to_wit_query(object), event_type(type_), reason, message).map_err(error)
    }

    fn now(&mut self) -> Duration {
        Duration::from_millis(runtime::now())
    }

    fn random(&mut self, length: u32) -> Vec<u8> {
        runtime::random(length)
    }

    fn memo_get(&mut self, key: &str) -> Option<Vec<u8>> {
        runtime::memo_get(key)
    }

    fn memo_set(&mut self, key: &str, value: &[u8], lifetime: Duration) {
        runtime::memo_set(key, value, millis(lifetime));
    }

    fn memo_add(&mut self, key: &str, value: &[u8], lifetime: Duration) -> bool {
        runtime::memo_add(key, value, millis(lifetime))
    }
}

fn to_wit_query(query: &Query) -> kube::Query {
    let wit_query = kube::Query::new(query.kind.group(), query.kind.name());
    if let Some(version) = query.kind.version() {
        wit_query.set_version(version);
    }
    match &query.scope {
        Scope::SubjectsNamespace => {}
        Scope::Namespace(namespace) => wit_query.set_namespace(namespace),
        Scope::AllNamespaces => wit_query.set_all_namespaces(),
    }
    if let Some(name) = &query.name {
        wit_query.set_name(name);
    }
    if query.workload {
        wit_query.set_workload();
    }
    if query.live {
        wit_query.set_live();
    }
    if query.only_shared {
        wit_query.only_shared();
    }
    for (key, test, values) in &query.label_filters {
        wit_query.where_label(key, operator(*test), values);
    }
    for (path, test, values) in &query.field_filters {
        let values: Vec<_> = values.iter().map(Value::to_string).collect();
        wit_query.where_field(path, operator(*test), &values);
    }
    if !query.fields.is_empty() {
        wit_query.select_fields(&query.fields);
    }
    if let Some(limit) = query.limit {
        wit_query.set_limit(limit);
    }
    if let Some(cursor) = &query.cursor {
        wit_query.set_cursor(cursor);
    }
    if let Some(subresource) = &query.subresource {
        wit_query.set_subresource(subresource);
    }
    if let Some(uid) = &query.uid {
        wit_query.require_uid(uid);
    }
    if let Some(version) = &query.resource_version {
        wit_query.require_resource_version(version);
    }
    wit_query
}

fn operator(operator: Operator) -> kube::Operator {
    match operator {
        Operator::In => kube::Operator::In,
        Operator::NotIn => kube::Operator::NotIn,
        Operator::Exists => kube::Operator::Exists,
        Operator::DoesNotExist => kube::Operator::DoesNotExist,
    }
}

fn event_type(type_: EventType) -> runtime::EventType {
    match type_ {
        EventType::Normal => runtime::EventType::Normal,
        EventType::Warning => runtime::EventType::Warning,
    }
}

fn error(error: types::Error) -> Error {
    let code = match error.code().as_str() {
        "not-granted" => Code::NotGranted,
        "protected" => Code::Protected,
        "missing-rbac" => Code::MissingRbac,
        "api" => Code::Api,
        "unknown-kind" => Code::UnknownKind,
        "invalid" => Code::Invalid,
        "too-large" => Code::TooLarge,
        "not-sent" => Code::NotSent,
        "not-owner" => Code::NotOwner,
        "wrong-backend" => Code::WrongBackend,
        "pending" => Code::Pending,
        "failed" => Code::Failed,
        _ => Code::UnknownOutcome,
    };
    Error::from_host(code, error.message()).with_api_response(error.status(), error.reason())
}

fn parse(json: String) -> Result<Value> {
    Ok(serde_json::from_str(&json)?)
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
