//! The fake host's answers to a plugin's calls.

use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use serde_json::{Value, json};

use super::access::not_granted;
use super::cluster::{key_of, text};
use super::fake_pass::FakePass;
use super::ownership::MARK;
use super::sharing::{self, is_on_secrets};
use super::tls::check_tls_options;
use super::{Event, Fault, select};
use crate::capi::Bootstrap;
use crate::host::{Change, Edit, Host, Phase, Query, SharedCall};
use crate::http::{Request, Response};
use crate::kube::{Object, Resource, Secret};
use crate::plugin::Verb;
use crate::rules::node::NodeSelector;
use crate::rules::operation::OperationCall;
use crate::rules::state;
use crate::runtime::{EventType, Level};
use crate::{Code, Error, Mark, Result};

pub(super) const READ_ONLY: &str = "a read-only controller cannot stage changes to its subject";

impl FakePass {
    fn authorise(&mut self, verb: Verb, query: &Query) -> Result<Query> {
        let query = self.resolve(query);
        self.state.grants.check(verb, &query, self.namespace())?;
        if verb != Verb::List {
            self.check_shared(verb, &query)?;
        }
        Ok(query)
    }

    fn read(&mut self, verb: Verb, query: &Query) -> Result<Vec<Value>> {
        let query = self.authorise(verb, query)?;
        select::check_filters(&query)?;
        let is_filtered = query.only_shared || (verb == Verb::List && is_on_secrets(&query));
        let mut watched = query.clone();
        if is_filtered && !watched.fields.is_empty() {
            watched.fields.extend(sharing::FIELDS.map(str::to_owned));
        }
        self.subscribe(&watched);
        let found: Vec<_> = self
            .state
            .cluster_for(&query)
            .call(verb, &query, |cluster| {
                Ok(cluster.matching(&query).cloned().collect())
            })?;
        let granted = found.iter().filter(|object| {
            let place = (
                text(&object["metadata"]["namespace"]),
                text(&object["metadata"]["name"]),
            );
            self.state
                .grants
                .cover(verb, &query, place, self.namespace())
                && (!is_filtered || self.may_use(object))
        });
        let page = granted.take(query.limit.unwrap_or(u32::MAX) as usize);
        Ok(page
            .map(|object| select::project(object, &query.fields))
            .collect())
    }

    fn record(&mut self, object: &Value, type_: EventType, reason: &str, message: &str) {
        self.report.events.push(Event {
            kind: text(&object["kind"]).to_owned(),
            key: key_of(object),
            type_,
            reason: reason.to_owned(),
            message: message.to_owned(),
        });
    }
}

impl Host for FakePass {
    fn phase(&mut self) -> Phase {
        self.phase
    }

    fn subject(&mut self) -> Result<Value> {
        Ok(self.subject.clone())
    }

    fn settings(&mut self) -> String {
        self.state.settings.clone()
    }

    fn lane(&mut self) -> u32 {
        self.state.lane
    }

    fn cluster(&mut self, fields: &[String]) -> Result<Option<Value>> {
        Ok(self.context("Cluster", fields))
    }

    fn machine(&mut self, fields: &[String]) -> Result<Option<Value>> {
        Ok(self.context("Machine", fields))
    }

    fn bootstrap_data(&mut self) -> Result<Option<Bootstrap>> {
        if !self.state.grants.bootstrap_data {
            return Err(not_granted("bootstrap data"));
        }
        let machine = self
            .context("Machine", &["spec.bootstrap.dataSecretName".to_owned()])
            .unwrap_or_default();
        let Some(name) = machine["spec"]["bootstrap"]["dataSecretName"].as_str() else {
            return Ok(None);
        };
        let missing = || -> Error {
            Fault::Refused(404, "NotFound")
                .error()
                .context(format!("key value of Secret {name}"))
        };
        let secret = self
            .read_as_host(&self.query_in_subjects_namespace(Secret::KIND, name))
            .ok_or_else(missing)?;
        let secret = Object::<Secret>::read(secret, &[])?;
        Ok(Some(Bootstrap {
            data: secret.data.get("value").ok_or_else(missing)?.clone(),
            format: secret.text("format").ok().map(str::to_owned),
        }))
    }

    fn mark(&mut self) -> Result<Mark> {
        let mark = self.current_mark();
        if self.subject["metadata"]["annotations"][MARK].is_null() {
            if self.controller.read_only {
                return Err(Error::from_host(Code::Invalid, READ_ONLY));
            }
            let patch = json!({"metadata": {"annotations": {MARK: mark.text}}});
            let query = self.subject_query();
            self.subject = self.write(Verb::Patch, &query, &patch, |cluster| {
                cluster.serve_patch(&query, &patch)
            })?;
            json_patch::merge(&mut self.staged, &patch);
            self.staged["metadata"]["resourceVersion"] =
                self.subject["metadata"]["resourceVersion"].clone();
        }
        Ok(mark)
    }

    fn check_owner(
        &mut self,
        what: &str,
        mark: Option<&str>,
        provider_id: Option<&str>,
    ) -> Result<()> {
        let ownership = self.verify_owner(what, mark, provider_id);
        if let (Err(error), Phase::Delete) = (&ownership, self.phase) {
            let message = format!("{error}; it is left as it is");
            self.event(EventType::Warning, "NotOwner", &message);
        }
        ownership
    }

    fn check_backend(&mut self, id: &str) -> Result<bool> {
        self.compare_backend(id)
    }

    fn report_backend_unavailable(&mut self) {
        self.report.backend_unavailable = true;
    }

    fn set_reader(&mut self, reader: Option<crate::Reader>) -> Result<()> {
        self.replace_reader(reader)
    }

    fn stage(&mut self, change: Change) -> Result<()> {
        if self.controller.read_only {
            return Err(Error::from_host(Code::Invalid, READ_ONLY));
        }
        self.apply(change)
    }

    fn save(&mut self) -> Result<()> {
        self.commit()
    }

    fn state(&mut self) -> Result<Value> {
        state::of(&self.staged).map_err(|stop| self.stopped(stop))
    }

    fn claim_address(&mut self, request: &Value) -> Result<Option<Value>> {
        self.allocation(&serde_json::from_value(request.clone())?)
    }

    fn set_node_provider_id(&mut self, node: &NodeSelector, id: &str) -> Result<()> {
        self.identify_node(node, id)
    }

    fn operation(&mut self, call: OperationCall) -> Result<Option<Value>> {
        self.operation_call(call)
    }

    fn shared(&mut self, call: SharedCall<'_>) -> Result<Option<Value>> {
        self.shared_call(call)
    }

    fn remove_condition(&mut self, type_: &str) {
        assert!(!self.controller.read_only, "{READ_ONLY}");
        if let Some(Value::Array(conditions)) = self.staged.pointer_mut("/status/conditions") {
            conditions.retain(|condition| condition["type"] != type_);
        }
    }

    fn block_move(&mut self, blocked: bool) {
        const KEY: &str = "clusterctl.cluster.x-k8s.io/block-move";
        assert!(!self.controller.read_only, "{READ_ONLY}");
        if blocked == self.staged["metadata"]["annotations"][KEY].is_null() {
            let patch = json!({ "metadata": { "annotations": { KEY: blocked.then_some("") } } });
            json_patch::merge(&mut self.staged, &patch);
        }
    }

    fn requeue_after(&mut self, delay: Duration) {
        self.report.requeue_after = Some(
            self.report
                .requeue_after
                .map_or(delay, |earlier| earlier.min(delay)),
        );
    }

    fn get(&mut self, query: &Query) -> Result<Option<Value>> {
        Ok(self.read(Verb::Get, query)?.pop())
    }

    fn list(&mut self, query: &Query) -> Result<(Vec<Value>, Option<String>)> {
        let items = self.read(Verb::List, query)?;
        let is_full = query
            .limit
            .is_some_and(|limit| items.len() == limit as usize);
        let cursor = items.last().filter(|_| is_full).map(key_of);
        Ok((items, cursor))
    }

    fn create(&mut self, query: &Query, object: &Value) -> Result<Value> {
        let query = self.authorise(Verb::Create, query)?;
        self.write(Verb::Create, &query, object, |cluster| {
            cluster.serve_create(&query, object)
        })
    }

    fn patch(&mut self, query: &Query, patch: &Value) -> Result<Value> {
        let query = self.authorise(Verb::Patch, query)?;
        let stored = self.write(Verb::Patch, &query, patch, |cluster| {
            cluster.serve_patch(&query, patch)
        })?;
        Ok(
            match self.authorise(
                Verb::Get,
                &Query {
                    subresource: None,
                    ..query
                },
            ) {
                Ok(_) => stored,
                Err(_) => select::project(&stored, &["metadata.name".to_owned()]),
            },
        )
    }

    fn update(&mut self, query: &Query, stored: &Value, edit: &Edit) -> Result<Value> {
        self.write_edit(query, stored, edit)
    }

    fn delete(&mut self, query: &Query) -> Result<bool> {
        let query = self.authorise(Verb::Delete, query)?;
        self.write(Verb::Delete, &query, &Value::Null, |cluster| {
            cluster.serve_delete(&query)
        })
    }

    fn send(&mut self, request: &Request) -> Result<Response> {
        check_tls_options(request)?;
        self.state.grants.check_request(request)?;
        let answer = self
            .state
            .server
            .as_mut()
            .map_or(Err(Fault::Unreachable), |server| server(request));
        let answer = answer.map_err(Fault::error);
        if !answer
            .as_ref()
            .is_err_and(|it| it.code() == Some(Code::NotSent))
        {
            let is_read_only = matches!(&*request.method, "GET" | "HEAD");
            let status = answer.as_ref().ok().map(|response| response.status);
            self.operation.note_request(is_read_only, status);
        }
        answer
    }

    fn log(&mut self, level: Level, message: &str) {
        self.report.logs.push((level, message.to_owned()));
    }

    fn event(&mut self, type_: EventType, reason: &str, message: &str) {
        self.record(&self.subject.clone(), type_, reason, message);
    }

    fn event_on(
        &mut self,
        object: &Query,
        type_: EventType,
        reason: &str,
        message: &str,
    ) -> Result<()> {
        let query = self.authorise(Verb::Get, object)?;
        let object = self.state.management.matching(&query).next().cloned();
        if let Some(object) = object {
            self.record(&object, type_, reason, message);
        }
        Ok(())
    }

    fn now(&mut self) -> Duration {
        self.state.now
    }

    // The same bytes in every run, so that tests repeat.
    fn random(&mut self, length: u32) -> Vec<u8> {
        let bytes = (0..length).map(|_| {
            self.state.random_state += 1;
            let mut hasher = DefaultHasher::new();
            hasher.write_u64(self.state.random_state);
            hasher.finish().to_le_bytes()[0]
        });
        bytes.collect()
    }

    fn memo_get(&mut self, key: &str) -> Option<Vec<u8>> {
        let (value, expiry) = self.state.memo.get(key)?;
        (self.state.now < *expiry).then(|| value.clone())
    }

    fn memo_set(&mut self, key: &str, value: &[u8], lifetime: Duration) {
        self.state.memo.insert(
            key.to_owned(),
            (value.to_vec(), self.state.now.saturating_add(lifetime)),
        );
    }

    fn memo_add(&mut self, key: &str, value: &[u8], lifetime: Duration) -> bool {
        let is_new = self.memo_get(key).is_none();
        if is_new {
            self.memo_set(key, value, lifetime);
        }
        is_new
    }
}
