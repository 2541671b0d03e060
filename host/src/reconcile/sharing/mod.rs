//! Sharing between namespaces: a pass can use only what is shared with its subject's namespace.

pub mod allowed_namespaces;
mod secret_use;

use std::sync::Arc;

use serde_json::{Value, json};

use self::allowed_namespaces::{ALLOWED_NAMESPACES, AllowedNamespaces};
use super::calls::host_state::HostState;
use super::calls::target::Target;
use crate::capi::{Cause, Phase};
use crate::kube::cache::Read;
use crate::kube::{
    Cache, CallResult, Code, Freshness, Key, Object, Operator, Predicate, Projection, Resource,
    Selection, Side, Tracker,
};
use crate::sandbox::Verb;
use crate::util::compact_set::Set;

/// A namespace that wants to use objects of other namespaces.
pub struct ConsumerNamespace {
    /// The Namespace, with its name and labels.
    namespace: Value,
}

impl ConsumerNamespace {
    /// This subscribes to the namespace's labels.
    pub async fn of(name: &str, tracker: &mut Tracker, cache: &Arc<Cache>) -> CallResult<Self> {
        let resource = Resource::namespaces();
        let key = Key::new("", name);
        let labels = Projection::metadata(&["labels"]);
        let found = tracker.get(cache, &resource, &key, labels, Freshness::Cached);
        // Even without labels, a selector such as `!restricted` would match.
        let missing = || Code::NotSent.because(format!("{name} is not in the cache yet"));
        let namespace = found.await?.ok_or_else(missing)?.value();
        Ok(Self { namespace })
    }

    /// `is_opened` says that the administrator has opened the object's namespace to the plugin. A
    /// cluster-scoped object is the administrator's, and is open unless its annotations confine it.
    pub fn may_use(&self, object: &Object, is_opened: bool) -> bool {
        let allowed = || AllowedNamespaces::in_json(object.json(), || object.value());
        let includes_us = |allowed: AllowedNamespaces| allowed.include(&self.namespace);
        match object.key.namespace() {
            Some(owner) if is_opened || self.namespace["metadata"]["name"] == json!(owner) => true,
            Some(_) => allowed().is_some_and(includes_us),
            None => allowed().is_none_or(includes_us),
        }
    }
}

/// Why a pass may use an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    /// The Secret is no longer shared, but the subject depends on it and is being deleted.
    OnlyForDeletion,
}

/// What one pass was denied.
#[derive(Default)]
pub struct Denials {
    /// The keys of the settings that are confined to other namespaces.
    pub settings: Vec<String>,
    /// The last Secret that was not shared, and the refusal.
    pub secret: Option<(Key, String)>,
}

impl Denials {
    /// The plugin cannot know why a setting is missing, so the host says it.
    pub fn mention_withheld_settings(&self, failure: &mut Cause) {
        if !self.settings.is_empty() {
            let keys = self.settings.join(", ");
            failure.message +=
                &format!(" (the administrator keeps these settings from this namespace: {keys})");
        }
    }
}

impl HostState {
    /// Returns `None` for a subject without a namespace, which is the administrator's and may use
    /// anything.
    async fn consumer(&mut self) -> CallResult<Option<ConsumerNamespace>> {
        let Some(namespace) = self.subject.stored().key.namespace() else {
            return Ok(None);
        };
        let consumer =
            ConsumerNamespace::of(namespace, &mut self.tracker, &self.clusters.management);
        consumer.await.map(Some)
    }

    /// Works out which settings the subject's namespace does not get. Call it before the plugin
    /// runs.
    pub async fn withhold_settings(&mut self) -> CallResult<()> {
        if !self.environment.settings.confined.is_empty()
            && let Some(consumer) = self.consumer().await?
        {
            self.denials.settings = self.environment.settings.withheld_from(&consumer.namespace);
        }
        Ok(())
    }

    /// Returns the namespace with which an object must be shared for a read of `target` to find it.
    pub async fn consumer_of(&mut self, target: &Target) -> CallResult<Option<ConsumerNamespace>> {
        let is_own_namespace = target.namespace.as_deref() == self.subject.stored().key.namespace();
        if target.query.side == Side::Workload
            || is_own_namespace
            || !(target.query.only_shared || target.resource.is_secrets())
        {
            return Ok(None);
        }
        self.consumer().await
    }

    /// Refuses another namespace's Secret unless it is shared, in the same words whether or not
    /// it exists.
    pub async fn check_shared(
        &mut self,
        target: &Target,
        key: &Key,
        verb: Verb,
    ) -> CallResult<Access> {
        let Some(consumer) = self.consumer_of(target).await? else {
            return Ok(Access::Open);
        };
        let authorizer = &self.environment.authorizer;
        let is_opened =
            authorizer.allows_cross_namespace(target.action(verb), target.place_of(key));
        let found = match verb {
            Verb::Create => None,
            _ => self.read_foreign_secret(target, key).await?,
        };
        if let Some(secret) = found {
            let is_open = consumer.may_use(&secret, is_opened);
            let is_recorded = self.record_secret_use(&secret, is_open).await?;
            if is_open {
                return Ok(Access::Open);
            }
            if is_recorded && self.phase == Phase::Delete && verb != Verb::Delete {
                return Ok(Access::OnlyForDeletion);
            }
        } else if is_opened {
            let store = target.cache.store(&target.resource, Some(&key.namespace));
            store.check_not_left_out(key)?;
            return Ok(Access::Open);
        }
        let ours = &self.subject.stored().key.namespace;
        let message = match verb {
            Verb::Create => format!(
                "creating the Secret {key} for the namespace {ours} is not granted; name {} in \
                 the `namespaces` of that grant",
                key.namespace
            ),
            _ => format!(
                "the Secret {key} does not exist, or is not shared with the namespace {ours}; \
                 its owner can add {ours} to its annotation {ALLOWED_NAMESPACES}"
            ),
        };
        self.backend.is_reported_unavailable = true;
        self.denials.secret = Some((key.clone(), message.clone()));
        Err(Code::NotGranted.because(message))
    }

    /// Returns the Secret's metadata. Creating or deleting an unshared Secret must cause no pass,
    /// or the subject's passes would reveal to its tenant that the Secret exists.
    async fn read_foreign_secret(
        &mut self,
        target: &Target,
        key: &Key,
    ) -> CallResult<Option<Arc<Object>>> {
        let cache = &target.cache;
        let resource = &target.resource;
        let fields = Projection::new(AllowedNamespaces::paths());
        for path in AllowedNamespaces::paths() {
            let is_annotated = Predicate {
                path,
                operator: Operator::Exists,
                values: Set::default(),
            };
            let selection = Selection {
                predicates: [is_annotated].into(),
                ..Selection::one(key, fields.clone())
            };
            let read = Read::of(selection);
            self.tracker.list(cache, resource, read).await?;
        }
        let mut tracker = self.tracker.unsubscribed();
        let found = tracker.get(cache, resource, key, fields, target.freshness());
        found.await
    }

    /// Adds a Warning, since a subject that keeps its last known state shows no new condition.
    pub fn warn_of_unshared_secret(&mut self) {
        if let Some((_, message)) = &self.denials.secret {
            self.warn("NotShared", message.clone());
        }
    }
}
