//! The plugin namespace, as one reconcile of a plugin reads and writes it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::kube::cache::{Operation, Read, Write};
use crate::kube::metadata::label;
use crate::kube::names::SHARD_LABEL;
use crate::kube::{
    Cache, CallResult, Freshness, Key, Object, Predicate, Projection, Resource, Selection, Shard,
    Tracker,
};
use crate::reconcile::process_state::Shared;
use crate::util::merge_patch;

/// Whatever is read through this store has the plugin reconciled again when it changes.
pub struct PluginStore<'a> {
    pub cache: &'a Arc<Cache>,
    pub shard: &'a Shard,
    pub tracker: &'a mut Tracker,
    /// The key of the plugin's own ConfigMap.
    pub plugin: &'a Key,
}

impl<'a> PluginStore<'a> {
    pub fn new(shared: &'a Shared, tracker: &'a mut Tracker, plugin: &'a Key) -> Self {
        Self {
            cache: &shared.clusters.management,
            shard: &shared.shard,
            tracker,
            plugin,
        }
    }

    /// Whether the host's own object was made by this shard.
    pub fn is_ours(&self, object: &Value) -> bool {
        label(object, SHARD_LABEL) == self.shard.id().as_deref()
    }

    pub async fn get(&mut self, resource: &Resource, name: &str) -> CallResult<Option<Value>> {
        let key = self.plugin.sibling(name);
        self.tracker.value(self.cache, resource, &key).await
    }

    /// Reads an object, but subscribes only to these `fields` of it.
    pub async fn get_fields(
        &mut self,
        resource: &Resource,
        key: &Key,
        fields: Projection,
    ) -> CallResult<Option<Arc<Object>>> {
        let Self { cache, tracker, .. } = self;
        let found = tracker.get(cache, resource, key, fields, Freshness::Cached);
        found.await
    }

    pub async fn get_as<K: DeserializeOwned>(
        &mut self,
        resource: &Resource,
        name: &str,
    ) -> CallResult<Option<K>> {
        let key = self.plugin.sibling(name);
        let found = self.get_fields(resource, &key, Projection::default());
        found.await?.map(|object| object.parse_as()).transpose()
    }

    pub async fn config_map(&mut self, name: &str) -> CallResult<Option<ConfigMap>> {
        self.get_as(&Resource::config_maps(), name).await
    }

    pub async fn list(
        &mut self,
        resource: &Resource,
        predicate: Option<Predicate>,
        fields: Projection,
    ) -> CallResult<Vec<Arc<Object>>> {
        let read = Read::of(Selection {
            namespace: Some(Arc::clone(&self.plugin.namespace)),
            name: None,
            predicates: predicate.into_iter().collect(),
            fields,
        });
        self.tracker.list(self.cache, resource, read).await
    }

    /// Creates the object with this shard's label.
    pub async fn create(&mut self, resource: &Resource, mut object: Value) -> CallResult<()> {
        if let Some(id) = self.shard.id() {
            object["metadata"]["labels"][SHARD_LABEL] = id.into();
        }
        let name = name_of(&object).to_owned();
        self.write(resource, &name, Operation::Create(object)).await
    }

    /// Patches what differs, if anything does.
    pub async fn update(
        &mut self,
        resource: &Resource,
        from: &Value,
        to: &Value,
        subresource: Option<&str>,
    ) -> CallResult<()> {
        let patch = merge_patch::diff(from, to);
        if patch.is_empty() {
            return Ok(());
        }
        let operation = Operation::Patch {
            patch: patch.into(),
            subresource: subresource.map(Into::into),
            version: None,
        };
        self.write(resource, name_of(from), operation).await
    }

    pub async fn delete(&mut self, resource: &Resource, name: &str) -> CallResult<()> {
        self.write(resource, name, Operation::DELETE).await
    }

    async fn write(
        &mut self,
        resource: &Resource,
        name: &str,
        operation: Operation,
    ) -> CallResult<()> {
        let write = Write::new(resource.clone(), self.plugin.sibling(name), operation);
        self.tracker.write(self.cache, write).await.map(drop)
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
