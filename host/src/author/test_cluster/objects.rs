//! The client with which the check and its stand-ins read and write objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use capwasm_testenv::{Client, GroupKind, Object};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kube::cache::{Operation, Read, Write};
use crate::kube::{Cache, CallResult, Key, Resource, Selection, Tracker, cache};

pub const DEFAULT_NAMESPACE: &str = "default";

/// The client shares its cache with the passes, so each side sees the other's writes at once.
pub struct Objects {
    cache: Arc<Cache>,
    /// The kinds of which a run can leave objects.
    pub kinds: Vec<Arc<Resource>>,
    /// The namespaces of the manifests and of their twins. Lists leave out all others.
    pub namespaces: Vec<String>,
    /// The UIDs of the objects that the API server has made for itself.
    ignored_uids: HashSet<String>,
    /// Every round lists all objects several times, and few of them have changed.
    parsed_by_uid_and_version: Mutex<HashMap<(Box<str>, u64), Object>>,
    write_count: AtomicUsize,
}

impl Objects {
    pub fn new(cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self {
            cache,
            kinds: Vec::new(),
            namespaces,
            ignored_uids: HashSet::new(),
            parsed_by_uid_and_version: Mutex::default(),
            write_count: 0.into(),
        }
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
        let is_visible = |object: &cache::Object| {
            let is_ours = |namespace| self.namespaces.iter().any(|it| it == namespace);
            !self.ignored_uids.contains(&*object.uid) && object.key.namespace().is_none_or(is_ours)
        };
        let mut read = Read::of(Selection::default());
        read.is_visible = &is_visible;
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
        let mut all = self.list(kind).await?.into_iter();
        Ok(all.find(|object| object.namespace() == namespace && object.name() == name))
    }

    async fn list(&self, kind: GroupKind<'_>) -> CallResult<Vec<Object>> {
        match self.kinds.iter().find(|it| group_kind(it) == kind) {
            Some(resource) => self.list_resource(resource).await,
            None => Ok(Vec::new()),
        }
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
        let operation = Operation::Patch {
            subresource: patch.get("status").map(|_| "status".into()),
            version: None,
            patch,
        };
        self.write(object, operation).await
    }

    async fn send_delete(&self, object: &Object) -> CallResult<()> {
        self.write(object, Operation::DELETE).await.map(drop)
    }
}

pub fn group_kind(resource: &Resource) -> GroupKind<'_> {
    GroupKind::new(&resource.group, &resource.kind)
}
