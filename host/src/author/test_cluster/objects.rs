//! The client with which `check`, `dev` and their stand-ins read and write objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use capwasm_testenv::{Client, GroupKind, Object};
use k8s_openapi::api::core::v1::Node;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kube::cache::{Operation, Read, Write};
use crate::kube::{Cache, CallResult, Freshness, Key, Resource, Selection, Tracker, cache};

pub const DEFAULT_NAMESPACE: &str = "default";

pub struct Objects {
    cache: Arc<Cache>,
    /// The kinds of which a run can leave objects.
    pub kinds: Vec<Arc<Resource>>,
    /// Lists leave out all other namespaces, unless this is empty.
    pub namespaces: Vec<String>,
    /// The plugin namespace of a host in another process, if there is one. Lists leave it out.
    host_namespace: Option<Arc<str>>,
    /// The UIDs of the objects that the API server has made for itself.
    ignored_uids: HashSet<String>,
    /// Every round lists all objects several times, and few of them have changed.
    parsed_by_uid_and_version: Mutex<HashMap<(Box<str>, u64), Object>>,
    write_count: AtomicUsize,
}

impl Objects {
    /// Returns a client that shares `cache` with the passes, so that it is never stale.
    pub fn new(cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self {
            cache,
            kinds: Vec::new(),
            namespaces,
            host_namespace: None,
            ignored_uids: HashSet::new(),
            parsed_by_uid_and_version: Mutex::default(),
            write_count: 0.into(),
        }
    }

    /// Returns a client for a cluster in which a host and a user write too.
    pub fn beside_host(cache: &Arc<Cache>, plugin_namespace: &Arc<str>) -> Self {
        Self {
            host_namespace: Some(Arc::clone(plugin_namespace)),
            ..Self::new(Arc::clone(cache), Vec::new())
        }
    }

    fn may_be_stale(&self) -> bool {
        self.host_namespace.is_some()
    }

    /// Leaves the objects that exist now out of all later lists.
    pub async fn ignore_existing(&mut self) -> CallResult<()> {
        let existing = self.all().await?;
        self.ignored_uids = existing.iter().map(|it| it.uid().into()).collect();
        Ok(())
    }

    pub fn write_count(&self) -> usize {
        self.write_count.load(Relaxed)
    }

    pub async fn resource_of(&self, object: &Value) -> CallResult<Arc<Resource>> {
        let GroupKind { group, kind } = GroupKind::of(object);
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let version = api_version.rsplit('/').next().unwrap_or_default();
        Ok(self.cache.discover(group, kind, &[version]).await?.resource)
    }

    pub async fn list_resource(&self, resource: &Resource) -> CallResult<Vec<Object>> {
        self.read(resource, Freshness::Cached).await
    }

    async fn read_kind(
        &self,
        kind: GroupKind<'_>,
        freshness: Freshness,
    ) -> CallResult<Vec<Object>> {
        match self.kinds.iter().find(|it| group_kind(it) == kind) {
            Some(resource) => self.read(resource, freshness).await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn read(&self, resource: &Resource, freshness: Freshness) -> CallResult<Vec<Object>> {
        let is_ours = |namespace: &str| {
            let is_listed = self.namespaces.iter().any(|it| it == namespace);
            (is_listed || self.namespaces.is_empty())
                && self.host_namespace.as_deref() != Some(namespace)
        };
        let is_visible = |object: &cache::Object| {
            !self.ignored_uids.contains(&*object.uid) && object.key.namespace().is_none_or(is_ours)
        };
        let mut read = Read::of(Selection::default());
        read.is_visible = &is_visible;
        read.freshness = freshness;
        let found = Tracker::default().list(&self.cache, resource, read).await?;
        let mut parsed = self.parsed_by_uid_and_version.lock();
        let objects = found.iter().map(|object| {
            let entry = parsed.entry((object.uid.clone(), object.version));
            entry.or_insert_with(|| object.value().into()).clone()
        });
        Ok(objects.collect())
    }

    pub async fn all(&self) -> CallResult<Vec<Object>> {
        let mut all = Vec::new();
        for resource in &self.kinds {
            all.extend(self.list_resource(resource).await?);
        }
        Ok(all)
    }

    /// Deletes an object without waiting for its finalizers.
    pub async fn destroy(&self, object: &Object) -> CallResult<()> {
        let patch = json!({"metadata": {"finalizers": null}});
        self.delete(&self.patch(object, patch).await?).await
    }

    pub async fn destroy_all(&self) -> CallResult<()> {
        for object in self.all().await? {
            self.destroy(&object).await?;
        }
        self.parsed_by_uid_and_version.lock().clear();
        Ok(())
    }

    /// Returns the stored object, or `object` if it no longer exists.
    async fn write(&self, object: &Object, operation: Operation) -> CallResult<Object> {
        self.write_count.fetch_add(1, Relaxed);
        let resource = self.resource_of(object).await?;
        let namespace = match object.namespace() {
            _ if !resource.namespaced => "",
            "" => DEFAULT_NAMESPACE,
            namespace => namespace,
        };
        let write = Write::new(resource, Key::new(namespace, object.name()), operation);
        let stored = Tracker::default().write(&self.cache, write).await?.object;
        Ok(stored.map_or_else(|| object.clone(), |stored| stored.value().into()))
    }
}

#[async_trait::async_trait]
impl Client for Objects {
    type Error = crate::kube::error::CallError;

    async fn get(
        &self,
        kind: GroupKind<'_>,
        namespace: &str,
        name: &str,
    ) -> CallResult<Option<Object>> {
        Ok(find(self.list(kind).await?, namespace, name))
    }

    async fn list(&self, kind: GroupKind<'_>) -> CallResult<Vec<Object>> {
        self.read_kind(kind, Freshness::Cached).await
    }

    async fn get_latest(
        &self,
        kind: GroupKind<'_>,
        namespace: &str,
        name: &str,
    ) -> CallResult<Option<Object>> {
        Ok(find(self.list_latest(kind).await?, namespace, name))
    }

    async fn list_latest(&self, kind: GroupKind<'_>) -> CallResult<Vec<Object>> {
        self.read_kind(kind, Freshness::live_if(self.may_be_stale()))
            .await
    }

    /// Also writes the object's status, if it has one.
    async fn create(&self, object: Value) -> CallResult<Object> {
        let operation = Operation::Create(object.clone());
        let object = Object::from(object);
        let created = self.write(&object, operation).await?;
        match &object["status"] {
            status @ Value::Object(_) => self.patch(&created, json!({"status": status})).await,
            _ => Ok(created),
        }
    }

    async fn send_patch(&self, object: &Object, patch: Value) -> CallResult<Object> {
        let version = object.text("/metadata/resourceVersion").parse().ok();
        let operation = Operation::Patch {
            subresource: patch.get("status").map(|_| "status".into()),
            version: version.filter(|_| self.may_be_stale()),
            patch,
        };
        self.write(object, operation).await
    }

    async fn send_delete(&self, object: &Object) -> CallResult<()> {
        let operation = Operation::Delete {
            uid: self.may_be_stale().then(|| object.uid().into()),
            version: None,
        };
        self.write(object, operation).await.map(drop)
    }
}

fn find(mut objects: Vec<Object>, namespace: &str, name: &str) -> Option<Object> {
    objects.retain(|object| object.namespace() == namespace && object.name() == name);
    objects.pop()
}

/// Returns the kinds without a CRD that the stand-ins work with.
pub fn built_in_kinds() -> Vec<Arc<Resource>> {
    let kinds = [
        Resource::secrets(),
        Resource::config_maps(),
        Resource::of::<Node>(),
    ];
    kinds.map(Arc::new).into()
}

pub fn group_kind(resource: &Resource) -> GroupKind<'_> {
    GroupKind::new(&resource.group, &resource.kind)
}
