//! A plugin's reads and writes of Kubernetes objects.

use std::collections::HashSet;
use std::sync::Arc;

use super::host_state::HostState;
use super::target::{Target, check_use, invalid, json_object};
use crate::kube::cache::{Operation, Read, Stored, Write};
use crate::kube::events::Reference;
use crate::kube::protected::{check_secret, check_workload_secret, possible_clusters};
use crate::kube::{
    Cache, CallError, CallResult, Code, Freshness, Key, Object, Projection, Selection, Side,
};
use crate::reconcile::sharing::{Access, ConsumerNamespace};
use crate::sandbox::call::Namespace;
use crate::sandbox::grants::{Action, not_granted};
use crate::sandbox::{Place, Query, Reply, Verb};

/// How often a patch is repeated if the host, and not the plugin, has made it conditional.
pub const MAX_CONFLICT_RETRIES: usize = 5;

impl HostState {
    pub(super) async fn get(&mut self, query: Query) -> CallResult<Reply> {
        let target = self.target(query, Verb::Get).await?;
        let key = target.key()?;
        let access = self.check_access(&target, &key, Verb::Get).await?;
        let fields = target.fields()?;
        let is_open = access == Access::Open;
        let consumer = self.consumer_of(&target).await?.filter(|_| is_open);
        let watched = target.watched_fields()?;
        let freshness = target.freshness();
        let tracker = &mut self.tracker;
        let found = tracker.get(&target.cache, &target.resource, &key, watched, freshness);
        let authorizer = &self.environment.authorizer;
        let action = target.action(Verb::Get);
        let found = found.await?.filter(|object| {
            let is_opened = || authorizer.allows_cross_namespace(action, target.place_of(&key));
            consumer.is_none_or(|consumer| consumer.may_use(object, is_opened()))
        });
        let Some(object) = found else {
            return Ok(Reply::Nothing);
        };
        let json = self.json_for_plugin(&target, &object, &fields)?;
        if is_open
            && target.resource.is_secrets()
            && target.query.side == Side::Management
            && !fields.is_within_metadata()
            && !self.credentials.used.contains(&key)
        {
            self.credentials.read.insert(key);
        }
        Ok(Reply::Json(json))
    }

    pub(super) async fn list(&mut self, query: Query) -> CallResult<Reply> {
        let target = self.target(query, Verb::List).await?;
        let environment = Arc::clone(&self.environment);
        let authorizer = &environment.authorizer;
        let action = target.action(Verb::List);
        authorizer.check_listing(action, target.scope(), target.resource.namespaced)?;
        let consumer = self.consumer_of(&target).await?;
        let mut clusters = HashSet::new();
        let is_workload = target.query.side == Side::Workload;
        if target.resource.is_secrets() && !is_workload {
            clusters = self.clusters_in(target.namespace.clone()).await?;
        }
        let is_protected = |secret: &Object| {
            possible_clusters(&secret.key).any(|cluster| is_workload || clusters.contains(&cluster))
                || check_secret(&secret.key, &secret.value()).is_err()
        };
        let is_visible = |object: &Object| {
            let place = target.place_of(&object.key);
            let may_use = |it: &ConsumerNamespace| {
                it.may_use(object, authorizer.allows_cross_namespace(action, place))
            };
            authorizer.check(action, place).is_ok()
                && consumer.as_ref().is_none_or(may_use)
                && !(target.resource.is_secrets() && is_protected(object))
        };
        let read = Read {
            selection: target.selection()?,
            window: target.window()?,
            freshness: target.freshness(),
            is_visible: &is_visible,
        };
        let fields = target.fields()?;
        let limit = read.window.limit;
        let found = self.tracker.list(&target.cache, &target.resource, read);
        let found = found.await?;
        let last = found.last().filter(|_| limit == Some(found.len()));
        let to_json = |object: &Arc<Object>| self.json_for_plugin(&target, object, &fields);
        Ok(Reply::Page {
            items: found.iter().map(to_json).collect::<CallResult<_>>()?,
            cursor: last.map(|object| object.key.to_string()),
        })
    }

    pub(super) async fn create(&mut self, mut query: Query, object: &str) -> CallResult<Reply> {
        let mut object = json_object(object)?;
        // The API server uses the name and namespace in the object, so those are what is checked.
        let stated = |field| {
            let text = object["metadata"][field].as_str();
            text.filter(|text| !text.is_empty()).map(String::from)
        };
        query.name = stated("name").or(query.name);
        query.namespace = stated("namespace").map_or(query.namespace, Namespace::Named);
        let target = self.target(query, Verb::Create).await?;
        let key = target.key_for(target.query.name.as_deref().unwrap_or_default())?;
        self.check_access(&target, &key, Verb::Create).await?;
        if target.resource.is_secrets() {
            check_secret(&key, &object)?;
        }
        object["apiVersion"] = target.resource.api_version().into();
        object["kind"] = target.resource.kind.as_str().into();
        object["metadata"]["name"] = target.query.name.as_deref().into();
        object["metadata"]["namespace"] = key.namespace().into();
        let stored = self.write(&target, key, Operation::Create(object)).await?;
        self.reply_with(&target, stored, true)
    }

    pub(super) async fn patch(&mut self, mut query: Query, patch: &str) -> CallResult<Reply> {
        let patch = json_object(patch)?;
        // This is how a patch is usually made conditional, and it must stay so.
        if let Some(stated) = patch["metadata"]["resourceVersion"].as_str()
            && query.resource_version.get_or_insert_with(|| stated.into()) != stated
        {
            let message = "the patch and its query require different versions";
            return Err(invalid(message));
        }
        let target = self.target(query, Verb::Patch).await?;
        let key = target.key()?;
        self.check_access(&target, &key, Verb::Patch).await?;
        let required = target.required_version()?;
        let mut retries = 0..MAX_CONFLICT_RETRIES;
        let stored = loop {
            let version = self.version_to_patch(&target, &key, required).await?;
            let operation = Operation::Patch {
                patch: patch.clone(),
                subresource: target.query.subresource.clone(),
                version,
            };
            match self.write(&target, key.clone(), operation).await {
                Err(error)
                    if error.is_conflict() && version != required && retries.next().is_some() => {}
                result => break result?,
            }
        };
        let may_read = self.check_grants(&target, &key, Verb::Get).is_ok();
        self.reply_with(&target, stored, may_read)
    }

    pub(super) async fn delete(&mut self, query: Query) -> CallResult<Reply> {
        let target = self.target(query, Verb::Delete).await?;
        let key = target.key()?;
        self.check_access(&target, &key, Verb::Delete).await?;
        let mut uid = target.query.uid.clone();
        if target.resource.is_secrets() {
            match self.checked_object(&target, &key, None).await {
                Err(error) if error.is_not_found() => return Ok(Reply::Flag(true)),
                secret => uid = Some(secret?.uid.to_string()),
            }
        }
        let operation = Operation::Delete {
            uid,
            version: target.required_version()?,
        };
        let stored = self.write(&target, key, operation).await?;
        Ok(Reply::Flag(stored.is_gone))
    }

    /// Returns the object that an event is to be about, if it exists.
    pub(super) async fn reference(&mut self, query: Query) -> CallResult<Option<Reference>> {
        if query.side == Side::Workload {
            return Err(invalid("events are for objects of the management cluster"));
        }
        let target = self.target(query, Verb::Get).await?;
        let key = target.key()?;
        self.check_access(&target, &key, Verb::Get).await?;
        let mut tracker = self.tracker.unsubscribed();
        let uid = Projection::metadata(&["uid"]);
        let resource = &target.resource;
        let found = tracker.get(&target.cache, resource, &key, uid, Freshness::Cached);
        Ok(found.await?.map(|object| Reference::to(resource, &object)))
    }

    async fn target(&mut self, query: Query, verb: Verb) -> CallResult<Target> {
        check_use(&query, verb)?;
        let cache = match query.side {
            Side::Management => Arc::clone(&self.clusters.management),
            Side::Workload => self.workload_cache(&query).await?,
        };
        let version = query.version.as_deref();
        let versions = version.as_slice();
        let found = async {
            cache.api.check().await?;
            cache.discover(&query.group, &query.kind, versions).await
        };
        let resource = self.tracker.note_call(&cache, found.await)?.resource;
        let target = Target::new(cache, resource, query, &self.subject.stored().key)?;
        self.queried_namespace.clone_from(&target.namespace);
        Ok(target)
    }

    async fn workload_cache(&mut self, query: &Query) -> CallResult<Arc<Cache>> {
        // Checking a grant needs that cluster's discovery. With no grant at all, do not connect.
        if self.environment.authorizer.grants.workload.is_empty() {
            let attempt = format!("access to {} in the workload cluster", query.kind);
            let remedy = "a rule for that kind to grants.workload";
            return Err(not_granted(&attempt, remedy));
        }
        let cluster = self.context.cluster();
        let cluster =
            cluster.ok_or_else(|| Code::NotSent.because("the subject belongs to no Cluster"))?;
        let workloads = &self.clusters.workloads;
        workloads.connect(&mut self.tracker, cluster).await
    }

    fn check_grants(&self, target: &Target, key: &Key, verb: Verb) -> CallResult<()> {
        let authorizer = &self.environment.authorizer;
        authorizer.check(target.action(verb), target.place_of(key))
    }

    /// Checks the grants. Then it refuses a Secret that is another namespace's, or a Cluster's own,
    /// in that order, since the second refusal shows that the Cluster exists.
    async fn check_access(&mut self, target: &Target, key: &Key, verb: Verb) -> CallResult<Access> {
        self.check_grants(target, key, verb)?;
        if !target.resource.is_secrets() {
            return Ok(Access::Open);
        }
        let access = self.check_shared(target, key, verb).await?;
        match target.query.side {
            Side::Management => self.check_secret_name(key).await?,
            Side::Workload => check_workload_secret(key)?,
        }
        Ok(access)
    }

    /// A patch is conditional where it has to stay on one object: the API server takes
    /// no uid as its precondition, and a Secret or signing request must be the one that
    /// was checked. For a ConfigMap, it lets the pass tell its own new version from
    /// somebody else's.
    async fn version_to_patch(
        &mut self,
        target: &Target,
        key: &Key,
        required: Option<u64>,
    ) -> CallResult<Option<u64>> {
        let uid = target.query.uid.as_deref();
        if uid.is_none() && !target.resource.is_watched_by_metadata() && !target.is_approval() {
            return Ok(required);
        }
        // If the cache is behind, the write is refused and brings it up to date.
        let cached = target.cache.peek(&target.resource, key).filter(|cached| {
            uid.is_none_or(|uid| uid == &*cached.uid)
                && required.is_none_or(|v| v == cached.version)
        });
        let version = self.checked_object(target, key, cached).await?.version;
        if required.is_some_and(|required| required != version) {
            let kind = &target.resource.kind;
            let message = format!("{kind} {key} has changed since it was read");
            return Err(CallError::conflict(message));
        }
        Ok(Some(version))
    }

    /// Returns the object that is about to be written, if it has the required UID and nothing in
    /// its content puts it off limits to the plugin.
    async fn checked_object(
        &mut self,
        target: &Target,
        key: &Key,
        cached: Option<Arc<Object>>,
    ) -> CallResult<Arc<Object>> {
        let whole = Selection::one(key, Projection::default());
        self.tracker
            .before_read(&target.cache, &target.resource, &whole)?;
        let found = match cached {
            Some(cached) => Ok(Some(cached)),
            None => target.cache.fetch(&target.resource, key).await,
        };
        let what = format!("{} {key}", target.resource.kind);
        let object = self.tracker.note_call(&target.cache, found)?;
        let object =
            object.ok_or_else(|| CallError::not_found(format!("{what} does not exist")))?;
        if target.resource.is_secrets() {
            check_secret(key, &object.value())?;
        }
        if target.is_approval() {
            // The host's own RBAC covers the signers of all plugins together.
            let request = object.value();
            let action = Action {
                resource: "signers",
                ..target.action(Verb::Approve)
            };
            let place = Place {
                name: request["spec"]["signerName"].as_str(),
                ..target.scope()
            };
            self.environment.authorizer.check(action, place)?;
        }
        let required_uid = target.query.uid.as_deref();
        if required_uid.is_some_and(|uid| *uid != *object.uid) {
            let message = format!("{what} has been replaced by another");
            return Err(CallError::conflict(message));
        }
        Ok(object)
    }

    async fn write(
        &mut self,
        target: &Target,
        key: Key,
        operation: Operation,
    ) -> CallResult<Stored> {
        let write = Write::new(Arc::clone(&target.resource), key, operation);
        self.tracker.write(&target.cache, write).await
    }

    fn reply_with(&mut self, target: &Target, stored: Stored, may_read: bool) -> CallResult<Reply> {
        let gone = || CallError::not_found("the object is gone");
        let object = stored.object.ok_or_else(gone)?;
        let fields = if may_read {
            target.fields()?
        } else {
            Projection::metadata(&["uid"])
        };
        self.json_for_plugin(target, &object, &fields)
            .map(Reply::Json)
    }

    /// Every object that a plugin gets passes through here, so that Secrets are checked and learnt.
    fn json_for_plugin(
        &mut self,
        target: &Target,
        object: &Object,
        fields: &Projection,
    ) -> CallResult<String> {
        if target.resource.is_secrets() {
            let secret = object.value();
            check_secret(&object.key, &secret)?;
            self.redactor.learn_secret(&secret);
        }
        Ok(object.project(fields))
    }
}
