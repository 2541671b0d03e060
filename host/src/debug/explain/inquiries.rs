//! Answers the `Inquiry` objects that `capwasm explain` makes.
//!
//! Going through the API server leaves it to RBAC who may ask, works with every sort of
//! credential, and reaches the leader of each shard without a route to its Pod.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::explanation::{Answer, Question};
use super::history::Histories;
use crate::capi::core_api;
use crate::capi::rules::operation::Operation as BackendOperation;
use crate::kube::cache::{Operation, Write};
use crate::kube::metadata::is_terminating;
use crate::kube::names::is_object_name;
use crate::kube::{CallError, CallResult, Key, Resource, Tracker};
use crate::reconcile::dispatch::{QueueNewObjects, dispatch};
use crate::reconcile::{Next, Queue, ReconcileRequest, Reconciler, Shared};

/// An Inquiry is deleted after this time, since the command that made it has ended.
const LIFETIME: Duration = Duration::from_secs(60);

/// When this host first saw the Inquiry with this UID.
pub struct FirstSeen {
    uid: Value,
    at: Instant,
}

pub struct Inquiries {
    shared: Arc<Shared>,
    histories: Arc<Histories>,
}

impl Inquiries {
    /// Runs until the host stops.
    pub async fn run(shared: Arc<Shared>, histories: Arc<Histories>) {
        let queue = Queue::new(None, Arc::default());
        let arrivals = Arc::new(QueueNewObjects(Arc::clone(&queue)));
        let cache = &shared.clusters.management;
        // The plugin namespace has a watch of its own.
        for namespace in [None, Some(&shared.plugin_namespace)] {
            let store = cache.store(&Resource::inquiries(), namespace);
            store.observe(&arrivals);
        }
        let stop = shared.stop.clone();
        let inquiries = Arc::new(Self { shared, histories });
        dispatch(queue, inquiries, Handle::current(), stop).await;
    }

    /// Answers the Inquiry once for this shard, and deletes it when it is too old.
    async fn handle(&self, request: ReconcileRequest<'_, Option<FirstSeen>>) -> CallResult<Next> {
        let cache = &self.shared.clusters.management;
        let resource = Resource::inquiries();
        let Some(inquiry) = request.tracker.value(cache, &resource, request.key).await? else {
            return Ok(Next::GONE);
        };
        // A user may have given it a finalizer, and then deleting it again would never end.
        if is_terminating(&inquiry) {
            return Ok(Next::IDLE);
        }
        let uid = &inquiry["metadata"]["uid"];
        request.state.take_if(|seen| seen.uid != *uid);
        let seen = request.state.get_or_insert_with(|| FirstSeen {
            uid: uid.clone(),
            at: Instant::now(),
        });
        let left = LIFETIME.saturating_sub(seen.at.elapsed());
        let shard = self.shared.shard.id().unwrap_or("all".into());
        let question = serde_json::from_value(inquiry["spec"].clone());
        let operation = match question {
            _ if left.is_zero() => Some(Operation::DELETE),
            Ok(question) if inquiry["status"]["answers"][&shard].is_null() => {
                let answer = self.answer(&request.key.namespace, &question).await;
                Some(Operation::Patch {
                    patch: json!({"status": {"answers": {shard: answer}}}),
                    subresource: Some("status".into()),
                    version: None,
                })
            }
            _ => None,
        };
        if let Some(operation) = operation {
            let write = Write::new(resource, request.key.clone(), operation);
            request.tracker.write(cache, write).await?;
        }
        Ok(Next::IDLE.after(Some(left)))
    }

    async fn answer(&self, asked_in: &str, question: &Question) -> Answer {
        let plugin_namespace = &*self.shared.plugin_namespace;
        let is_admin = asked_in == plugin_namespace;
        let namespace = question.namespace.as_deref().filter(|_| is_admin);
        let key = Key::new(namespace.unwrap_or(asked_in), &question.name);
        let mut answer = Answer {
            time: Timestamp::now(),
            ..Answer::default()
        };
        let mut wanted = vec![(question.kind.to_ascii_lowercase(), key.clone())];
        wanted.extend(self.infrastructure_of(&wanted[0].0, &key).await);

        let histories = self.histories.all();
        let mut is_known = false;
        let mut unreadable = None;
        for (kind, key) in &wanted {
            for history in histories.iter().filter(|it| is_named(&it.resource(), kind)) {
                is_known = true;
                let resource = history.resource();
                if !resource.namespaced && !is_admin {
                    answer.ask_in = Some(plugin_namespace.into());
                    continue;
                }
                let namespace = key.namespace().filter(|_| resource.namespaced);
                let key = Key::new(namespace.unwrap_or_default(), &key.name);
                match history.explain(&key, is_admin) {
                    Some(mut explanation) => {
                        explanation.operation = self.operation_of(&resource, &key).await;
                        answer.explanations.push(explanation);
                    }
                    None => unreadable = self.why_left_out(&resource, &key).or(unreadable),
                }
            }
        }
        if !is_admin && !answer.explanations.is_empty() {
            answer.ask_in = Some(plugin_namespace.into());
        }
        let Question { kind, name, .. } = question;
        answer.problem = answer.explanations.is_empty().then(|| match unreadable {
            _ if answer.ask_in.is_some() => format!("{kind} has no namespace, so ask in {plugin_namespace}"),
            Some(error) => format!("{kind} {name} gets no pass, because {error}"),
            None if is_known => format!("there is no {kind} {name} in {}", key.namespace),
            None => {
                let mut kinds = Vec::from_iter(histories.iter().map(|it| it.resource().kind.clone()));
                kinds.sort();
                kinds.dedup();
                format!(
                    "no running plugin reconciles {kind} {name}, and `kubectl get wasmplugins -n {plugin_namespace}` \
                     shows why one does not run; the host's kinds are [{}]",
                    kinds.join(", ")
                )
            }
        });
        answer
    }

    async fn operation_of(&self, resource: &Arc<Resource>, key: &Key) -> Option<BackendOperation> {
        let cache = &self.shared.clusters.management;
        let subject = Tracker::default().value(cache, resource, key).await;
        BackendOperation::of(&subject.ok()??).ok()?
    }

    fn why_left_out(&self, resource: &Resource, key: &Key) -> Option<CallError> {
        let store = self.shared.clusters.management.store(resource, None);
        store.check_not_left_out(key).err()
    }

    /// Returns the kind and key of the infrastructure object of a Machine or a Cluster.
    async fn infrastructure_of(&self, kind: &str, key: &Key) -> Option<(String, Key)> {
        let cache = &self.shared.clusters.management;
        let mut owners = ["Machine", "Cluster"].into_iter();
        let owner = owners.find(|owner| kind.starts_with(&owner.to_ascii_lowercase()))?;
        let found = cache.discover(core_api::GROUP, owner, &core_api::VERSIONS);
        let resource = found.await.ok()?.resource;
        let watched = self.shared.shard.namespace.as_deref();
        let is_watched = watched.is_none_or(|watched| watched == &*key.namespace);
        if !is_named(&resource, kind) || !is_object_name(&key.name) || !is_watched {
            return None;
        }
        let mut tracker = Tracker::default();
        let owner = tracker.value(cache, &resource, key).await.ok()??;
        let reference = &owner["spec"]["infrastructureRef"];
        let kind = reference["kind"].as_str()?.to_ascii_lowercase();
        Some((kind, key.sibling(reference["name"].as_str()?)))
    }
}

/// Says whether `typed`, which is in lower case, is the kind or the plural of `resource`.
fn is_named(resource: &Resource, typed: &str) -> bool {
    let (name, group) = typed.split_once('.').unwrap_or((typed, &resource.group));
    group == resource.group
        && (name == resource.plural || name.eq_ignore_ascii_case(&resource.kind))
}

impl Reconciler for Inquiries {
    type ObjectState = Option<FirstSeen>;

    fn concurrency(&self) -> usize {
        2
    }

    async fn reconcile(&self, request: ReconcileRequest<'_, Self::ObjectState>) -> Next {
        self.handle(request).await.unwrap_or_else(|error| {
            tracing::debug!(%error, "an Inquiry was not answered");
            Next::RETRY
        })
    }
}
