//! One pass in the fake host: its phase, its finalizer, and the changes staged for its subject.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::cluster::text;
use super::current::run_with_host;
use super::ownership::BACKEND;
use super::{FakeCluster, HostState, Outcome, Report, Write, select};
use crate::capi::{CLUSTER, CLUSTER_NAME_LABEL, PAUSED_ANNOTATION};
use crate::host::{Change, Phase, Query, Scope};
use crate::json::without_nulls;
use crate::kube::Kind;
use crate::plugin::{ControllerSpec, Role, Verb};
use crate::rules::edit::merge_patch;
use crate::rules::operation::OperationState;
use crate::{Code, Error, Plugin, Result};

pub(super) struct FakePass {
    pub state: HostState,
    pub controller: ControllerSpec,
    pub phase: Phase,
    /// The subject as last stored.
    pub subject: Value,
    /// The subject with the staged changes applied.
    pub staged: Value,
    pub report: Report,
    pub operation: OperationState,
    pub locks: BTreeSet<String>,
}

pub(super) fn run(
    plugin: &Plugin,
    controller: &ControllerSpec,
    key: &str,
    state: &mut HostState,
) -> Report {
    let subject = state.management.get(controller.kind.name(), key).clone();
    assert!(
        !subject.is_null(),
        "there is no {} {key}",
        controller.kind.name()
    );
    let mut fake_pass = FakePass {
        state: std::mem::take(state),
        controller: controller.clone(),
        phase: Phase::Normal,
        staged: subject.clone(),
        subject,
        operation: OperationState::new(plugin.operations.unwrap_or_default()),
        locks: BTreeSet::new(),
        report: Report {
            outcome: Outcome::Done,
            writes: Vec::new(),
            events: Vec::new(),
            logs: Vec::new(),
            requeue_after: None,
            backend_unavailable: false,
            subscriptions: Vec::new(),
        },
    };

    let mut result = fake_pass.begin().map(crate::Done);
    if result.is_ok() {
        let name = controller.kind.qualified_name();
        (fake_pass, result) = run_with_host(fake_pass, || plugin.run(&name));
        result = fake_pass.finish_operation(result);
        result = match (fake_pass.end(matches!(result, Ok(crate::Done(())))), result) {
            (Ok(()), result) => result,
            (Err(error), Ok(_)) => Err(error),
            (Err(error), Err(first)) => Err(first.followed_by(&error)),
        };
    }

    *state = fake_pass.state;
    let mut report = fake_pass.report;
    report.outcome = Outcome::of(result);
    for (query, seen) in &mut report.subscriptions {
        *seen = state.observe(query);
    }
    report
}

impl HostState {
    pub(super) fn cluster_for(&mut self, query: &Query) -> &mut FakeCluster {
        if query.workload {
            &mut self.workload
        } else {
            &mut self.management
        }
    }

    /// Returns the part of a read's result in which a change triggers a pass, or `None` while the
    /// cluster is unreachable.
    pub(super) fn observe(&self, query: &Query) -> Option<Vec<Value>> {
        let cluster = if query.workload {
            &self.workload
        } else {
            &self.management
        };
        let objects = cluster
            .matching(query)
            .take(query.limit.unwrap_or(u32::MAX) as usize)
            .map(|object| {
                let mut object = select::project(object, &query.fields);
                object["metadata"]["resourceVersion"].take();
                object
            });
        cluster.is_reachable().then(|| objects.collect())
    }
}

impl FakePass {
    fn begin(&mut self) -> Result<()> {
        self.subscribe(&self.subject_query());
        let cluster = self.context("Cluster", &["spec.paused".to_owned()]);
        let metadata = &self.subject["metadata"];
        let is_paused = !metadata["annotations"][PAUSED_ANNOTATION].is_null()
            || cluster.is_some_and(|cluster| cluster["spec"]["paused"] == true);
        let mut finalizers = metadata["finalizers"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let missing = self
            .controller
            .finalizer
            .clone()
            .map(Value::from)
            .filter(|ours| !finalizers.contains(ours));

        if is_paused {
            assert!(
                self.controller.while_paused,
                "the host runs no pass: the subject is paused"
            );
            self.phase = Phase::Paused;
        } else if !metadata["deletionTimestamp"].is_null() {
            assert!(
                missing.is_none(),
                "the host runs no pass: the subject lacks the finalizer"
            );
            self.phase = Phase::Delete;
        } else if let Some(ours) = missing {
            finalizers.push(ours);
            self.staged["metadata"]["finalizers"] = finalizers.into();
        }
        self.commit()
    }

    fn end(&mut self, done: bool) -> Result<()> {
        self.commit()?;
        if let (true, Phase::Delete, Some(ours)) = (done, self.phase, &self.controller.finalizer)
            && let Some(finalizers) = self.staged["metadata"]["finalizers"].as_array_mut()
        {
            finalizers.retain(|finalizer| finalizer != ours);
        }
        self.commit()
    }

    /// Writes what is staged: metadata and spec, then status.
    pub fn commit(&mut self) -> Result<()> {
        let Some(Value::Object(mut patch)) =
            merge_patch(&self.subject, &self.subject, &self.staged)
        else {
            return Ok(());
        };
        let status = patch
            .remove("status")
            .map(|status| (Some("status".to_owned()), json!({ "status": status })));
        let rest = (!patch.is_empty()).then(|| (None, patch.into()));
        for (subresource, patch) in rest.into_iter().chain(status) {
            let query = Query {
                subresource,
                ..self.subject_query()
            };
            let stored = self.write(Verb::Patch, &query, &patch, |cluster| {
                cluster.serve_patch(&query, &patch)
            });
            self.subject = stored.map_err(|error| {
                error
                    .context("cannot save the subject")
                    .with_reason("SaveFailed")
            })?;
        }
        self.staged = self.subject.clone();
        Ok(())
    }

    /// Stages a change in the fields of both Cluster API contracts.
    pub fn apply(&mut self, change: Change) -> Result<()> {
        let invalid = |message| Err(Error::from_host(Code::Invalid, message));
        let patch = match change {
            Change::Edit(edit) => {
                merge_patch(&self.staged, &edit.before, &edit.after).unwrap_or(json!({}))
            }
            Change::State(state) => return self.set_state(state),
            Change::Condition(mut condition) => {
                condition.last_transition_time = None;
                condition.observed_generation = None;
                let mut conditions = self.staged["status"]["conditions"]
                    .as_array()
                    .cloned()
                    .unwrap_or_default();
                let new = without_nulls(json!(condition));
                match conditions.iter_mut().find(|old| old["type"] == new["type"]) {
                    Some(old) => *old = new,
                    None => conditions.push(new),
                }
                json!({ "status": { "conditions": conditions } })
            }
            Change::Backend(id) if !(1..=512).contains(&id.chars().count()) => {
                return invalid("the ID of a backend has 1 to 512 characters");
            }
            Change::Backend(id) => json!({ "metadata": { "annotations": { BACKEND: id } } }),
            Change::Provisioned
                if self.controller.role == Role::InfraMachine
                    && self.staged["spec"]["providerID"].is_null() =>
            {
                return invalid("a machine needs a provider ID before it is provisioned");
            }
            Change::Provisioned => {
                json!({ "status": { "ready": true, "initialization": { "provisioned": true } } })
            }
            Change::ProviderId(id) if !(1..=512).contains(&id.chars().count()) => {
                return invalid("a provider ID has 1 to 512 characters");
            }
            Change::ProviderId(id) => json!({ "spec": { "providerID": id } }),
            Change::Addresses(addresses) => {
                let addresses = addresses
                    .iter()
                    .map(|one| json!({ "type": one.type_.as_str(), "address": one.address }));
                json!({ "status": { "addresses": unless_empty(addresses.collect()) } })
            }
            Change::FailureDomain(name) => json!({ "status": { "failureDomain": name } }),
            Change::ControlPlaneEndpoint { host, port } => {
                json!({ "spec": { "controlPlaneEndpoint": { "host": host, "port": port } } })
            }
            Change::FailureDomains(domains) => {
                json!({ "status": { "failureDomains": unless_empty(json!(domains)) } })
            }
            Change::TerminalFailure { reason, message } => {
                json!({ "status": { "failureReason": reason, "failureMessage": message } })
            }
        };
        json_patch::merge(&mut self.staged, &patch);
        Ok(())
    }

    /// Returns the subject's `Cluster` or `Machine`, which tests provide in the v1beta2 shape.
    pub fn context(&mut self, kind: &str, fields: &[String]) -> Option<Value> {
        let is_cluster = kind == CLUSTER.name();
        let machine = (is_cluster && self.controller.role == Role::InfraMachine)
            .then(|| self.context("Machine", &["metadata.labels".to_owned()]))
            .flatten();
        let name = if is_cluster && self.controller.role != Role::InfraCluster {
            let mut labelled = machine.iter().chain([&self.subject]);
            labelled.find_map(|it| it["metadata"]["labels"][CLUSTER_NAME_LABEL].as_str())?
        } else {
            let mut owners = self.subject["metadata"]["ownerReferences"]
                .as_array()?
                .iter();
            owners.find(|owner| owner["kind"] == kind)?["name"].as_str()?
        };
        let query = self.query_in_subjects_namespace(Kind::in_group(CLUSTER.group(), kind), name);
        self.read_as_host(&Query {
            fields: fields.to_vec(),
            ..query
        })
    }

    /// Reads an object on the host's own behalf, with no permission check, and subscribes to it.
    pub fn read_as_host(&mut self, query: &Query) -> Option<Value> {
        self.subscribe(query);
        self.state
            .management
            .matching(query)
            .next()
            .map(|object| select::project(object, &query.fields))
    }

    pub fn subscribe(&mut self, query: &Query) {
        let query = Query {
            live: false,
            ..query.clone()
        };
        if self
            .report
            .subscriptions
            .iter()
            .all(|(known, _)| *known != query)
        {
            self.report.subscriptions.push((query, None));
        }
    }

    pub fn write<T>(
        &mut self,
        verb: Verb,
        query: &Query,
        body: &Value,
        serve: impl FnOnce(&mut FakeCluster) -> Result<T>,
    ) -> Result<T> {
        let name = query.name.clone().unwrap_or_default();
        self.report.writes.push(Write {
            verb,
            kind: query.kind.name().to_owned(),
            key: match &query.scope {
                Scope::Namespace(namespace) => format!("{namespace}/{name}"),
                _ => name,
            },
            subresource: query.subresource.clone(),
            body: body.clone(),
        });
        self.state.cluster_for(query).call(verb, query, serve)
    }

    pub fn namespace(&self) -> &str {
        text(&self.subject["metadata"]["namespace"])
    }

    /// Returns the query with its default namespace filled in.
    pub fn resolve(&self, query: &Query) -> Query {
        let scope = match &query.scope {
            _ if query.kind.is_cluster_scoped() => Scope::AllNamespaces,
            Scope::SubjectsNamespace if query.workload || self.namespace().is_empty() => {
                Scope::AllNamespaces
            }
            Scope::SubjectsNamespace => Scope::Namespace(self.namespace().to_owned()),
            scope => scope.clone(),
        };
        Query {
            scope,
            ..query.clone()
        }
    }

    pub fn query_in_subjects_namespace(&self, kind: Kind, name: &str) -> Query {
        self.resolve(&Query {
            name: Some(name.to_owned()),
            ..Query::new(kind)
        })
    }

    pub fn subject_query(&self) -> Query {
        self.query_in_subjects_namespace(
            self.controller.kind.clone(),
            text(&self.subject["metadata"]["name"]),
        )
    }
}

/// Turns an empty list into `None`, because the contract's lists are absent rather than empty.
fn unless_empty(list: Value) -> Option<Value> {
    (list != json!([])).then_some(list)
}
