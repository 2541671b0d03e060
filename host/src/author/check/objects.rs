//! The objects of the control plane, as everything but the plugin reads and writes them.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::kube::cache::{Cache, Object, Operation, Read, Tracker, Write};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::metadata::{finalizers, is_terminating};
use crate::kube::selection::{Key, Selection};
use crate::util::merge_patch;

pub const DEFAULT_NAMESPACE: &str = "default";

#[derive(Clone)]
pub struct Item {
    pub resource: Arc<Resource>,
    pub key: Key,
    pub json: Value,
}

impl Deref for Item {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl Item {
    /// Empty if there is none.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// As in `Machine default/web-1`.
    pub fn name(&self) -> String {
        format!("{} {}", self.resource.kind, self.key)
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn owners(&self) -> &[Value] {
        merge_patch::items(&self["metadata"]["ownerReferences"])
    }

    /// What makes it the owner of another.
    pub fn reference(&self) -> Value {
        json!({
            "apiVersion": self["apiVersion"], "kind": self["kind"],
            "name": self.key.name, "uid": self.uid(),
        })
    }
}

/// They go through the passes' own cache, so each sees at once what the other wrote.
pub struct Objects {
    cache: Arc<Cache>,
    /// Those that a life can leave objects of.
    pub kinds: Vec<Arc<Resource>>,
    pub namespaces: Vec<String>,
    /// The uids of what the API server has made for itself.
    overlooked: HashSet<String>,
    writes: AtomicUsize,
}

impl Objects {
    pub fn new(cache: Arc<Cache>, namespaces: Vec<String>) -> Self {
        Self {
            cache,
            kinds: Vec::new(),
            namespaces,
            overlooked: HashSet::new(),
            writes: 0.into(),
        }
    }

    pub async fn overlook_present(&mut self) -> CallResult<()> {
        self.overlooked = (self.all().await?.iter())
            .map(|item| item.uid().into())
            .collect();
        Ok(())
    }

    /// So far.
    pub fn writes(&self) -> usize {
        self.writes.load(Relaxed)
    }

    pub async fn kind_of(&self, object: &Value) -> CallResult<Arc<Resource>> {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|it| object[it].as_str().unwrap_or_default());
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Ok(self.cache.discover(group, kind, &[version]).await?.resource)
    }

    /// Those in the namespaces of the manifests and their twins, or in none.
    pub async fn list(&self, resource: &Resource) -> CallResult<Vec<Item>> {
        let is_ours = |object: &Object| {
            !self.overlooked.contains(&*object.uid)
                && (object.key.namespace())
                    .is_none_or(|namespace| self.namespaces.iter().any(|it| it == namespace))
        };
        let all = Read {
            is_visible: &is_ours,
            ..Read::of(Selection::default())
        };
        let found = Tracker::default().list(&self.cache, resource, all).await?;
        let resource = Arc::new(resource.clone());
        let items = found.iter().map(|object| Item {
            resource: Arc::clone(&resource),
            key: object.key.clone(),
            json: object.value(),
        });
        Ok(items.collect())
    }

    pub async fn all(&self) -> CallResult<Vec<Item>> {
        let mut all = Vec::new();
        for resource in &self.kinds {
            all.extend(self.list(resource).await?);
        }
        Ok(all)
    }

    /// What `reference`, with its `kind` and `name`, names beside `from`.
    pub async fn follow(&self, from: &Item, reference: &Value) -> CallResult<Option<Item>> {
        let is_it = |resource: &&Arc<Resource>| {
            reference["kind"] == resource.kind
                && reference["apiGroup"]
                    .as_str()
                    .is_none_or(|group| group == resource.group)
        };
        let (Some(resource), Some(name)) =
            (self.kinds.iter().find(is_it), reference["name"].as_str())
        else {
            return Ok(None);
        };
        let key = from.key.sibling(name);
        Ok(self
            .list(resource)
            .await?
            .into_iter()
            .find(|item| item.key == key))
    }

    /// With its status, if it has one.
    pub async fn create(&self, object: &Value) -> CallResult<Item> {
        let (resource, metadata) = (self.kind_of(object).await?, &object["metadata"]);
        let namespace = metadata["namespace"].as_str().unwrap_or(DEFAULT_NAMESPACE);
        let key = Key::new(
            if resource.namespaced { namespace } else { "" },
            metadata["name"].as_str().unwrap_or_default(),
        );
        let mut created = Item {
            resource,
            key,
            json: Value::Null,
        };
        self.write(&mut created, Operation::Create(object.clone()))
            .await?;
        if object["status"].is_object() {
            self.amend(&mut created, json!({"status": object["status"]}))
                .await?;
        }
        Ok(created)
    }

    /// Sends a merge patch, unless that would change nothing. One of `status` has no other field.
    pub async fn amend(&self, item: &mut Item, patch: Value) -> CallResult<()> {
        let mut amended = item.json.clone();
        merge_patch::apply(&mut amended, &patch);
        if amended == item.json {
            return Ok(());
        }
        let operation = Operation::Patch {
            subresource: patch.get("status").map(|_| "status".into()),
            version: None,
            patch,
        };
        self.write(item, operation).await
    }

    pub async fn set_finalizer(
        &self,
        item: &mut Item,
        name: &str,
        is_held: bool,
    ) -> CallResult<()> {
        let mut all = finalizers(item).to_vec();
        if all.contains(&name.into()) == is_held {
            return Ok(());
        }
        all.retain(|other| other != name);
        all.extend(is_held.then(|| name.into()));
        self.amend(item, json!({"metadata": {"finalizers": all}}))
            .await
    }

    /// Begins its deletion, if nobody has.
    pub async fn delete(&self, item: &mut Item) -> CallResult<()> {
        let operation = Operation::Delete {
            uid: None,
            version: None,
        };
        match is_terminating(item) {
            true => Ok(()),
            false => self.write(item, operation).await,
        }
    }

    /// Past its finalizers.
    pub async fn destroy(&self, item: &mut Item) -> CallResult<()> {
        self.amend(item, json!({"metadata": {"finalizers": null}}))
            .await?;
        self.delete(item).await
    }

    async fn write(&self, item: &mut Item, operation: Operation) -> CallResult<()> {
        self.writes.fetch_add(1, Relaxed);
        let write = Write {
            resource: Arc::clone(&item.resource),
            key: item.key.clone(),
            operation,
        };
        if let Some(object) = Tracker::default().write(&self.cache, write).await?.object {
            item.json = object.value();
        }
        Ok(())
    }
}
