//! The plugin namespace, as one pass of the registry reads and writes it.

use std::sync::Arc;

use serde_json::Value;

use crate::kube::cache::{Cache, Freshness, Object, Operation, Read, Tracker, Write};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::field_path::Projection;
use crate::kube::metadata::label;
use crate::kube::names::{
    CANARY_LABEL, PLUGIN_LABEL, SHARD_LABEL, before_kustomize, canary_name, site_name,
};
use crate::kube::selection::{Key, Predicate, Selection};
use crate::kube::shard::Shard;
use crate::reconcile::shared::Shared;
use crate::util::merge_patch;

pub struct PluginStore<'a> {
    pub cache: &'a Arc<Cache>,
    pub shard: &'a Shard,
    pub tracker: &'a mut Tracker,
    /// The plugin's own ConfigMap.
    pub plugin: &'a Key,
}

/// The ConfigMaps in which people say what they want of a plugin.
pub struct Files {
    pub head: Value,
    pub site: Option<Value>,
    pub canary: Option<Value>,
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

    /// None if there is no such plugin.
    pub async fn files(&mut self) -> CallResult<Option<Files>> {
        let name = &self.plugin.name;
        let head = self.config_map(name).await?;
        let Some(head) = head.filter(|head| label(head, PLUGIN_LABEL).is_some()) else {
            return Ok(None);
        };
        let site = self.site(&site_name(name)).await?;
        let canary = self.config_map(&canary_name(name)).await?;
        let canary = canary.filter(|canary| label(canary, CANARY_LABEL).is_some());
        Ok(Some(Files { head, site, canary }))
    }

    /// One that Kustomize has renamed is found too, to be refused and not overlooked.
    async fn site(&mut self, name: &str) -> CallResult<Option<Value>> {
        if let Some(site) = self.config_map(name).await? {
            return Ok(Some(site));
        }
        let (resource, fields) = (Resource::config_maps(), Projection::metadata(&["name"]));
        let all = self.list(&resource, None, fields).await?;
        let renamed = (all.iter()).find(|it| before_kustomize(&it.key.name) == Some(name));
        Ok(renamed.map(|it| it.value()))
    }

    /// Whether the host's own object was made by this shard.
    pub fn is_ours(&self, object: &Value) -> bool {
        label(object, SHARD_LABEL) == self.shard.id().as_deref()
    }

    pub async fn get(&mut self, resource: &Resource, name: &str) -> CallResult<Option<Value>> {
        self.tracker
            .value(self.cache, resource, &self.plugin.sibling(name))
            .await
    }

    pub async fn config_map(&mut self, name: &str) -> CallResult<Option<Value>> {
        self.get(&Resource::config_maps(), name).await
    }

    /// A ConfigMap without its content, which need not be fetched to see that it changed.
    pub async fn config_map_metadata(&mut self, name: &str) -> CallResult<Option<Arc<Object>>> {
        let (resource, key) = (Resource::config_maps(), self.plugin.sibling(name));
        let fields = Projection::metadata(&["resourceVersion"]);
        self.tracker
            .get(self.cache, &resource, &key, fields, Freshness::Cached)
            .await
    }

    pub async fn list(
        &mut self,
        resource: &Resource,
        predicate: Option<Predicate>,
        fields: Projection,
    ) -> CallResult<Vec<Arc<Object>>> {
        let selection = Selection {
            namespace: Some(Arc::clone(&self.plugin.namespace)),
            name: None,
            predicates: predicate.into_iter().collect(),
            fields,
        };
        self.tracker
            .list(self.cache, resource, Read::of(selection))
            .await
    }

    /// Marks the object as this shard's.
    pub async fn create(&mut self, resource: &Resource, mut object: Value) -> CallResult<()> {
        if let Some(id) = self.shard.id() {
            object["metadata"]["labels"][SHARD_LABEL] = id.into();
        }
        let name = object["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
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
        self.write(
            resource,
            from["metadata"]["name"].as_str().unwrap_or_default(),
            operation,
        )
        .await
    }

    pub async fn delete(&mut self, resource: &Resource, name: &str) -> CallResult<()> {
        self.write(
            resource,
            name,
            Operation::Delete {
                uid: None,
                version: None,
            },
        )
        .await
    }

    async fn write(
        &mut self,
        resource: &Resource,
        name: &str,
        operation: Operation,
    ) -> CallResult<()> {
        let (resource, key) = (Arc::new(resource.clone()), self.plugin.sibling(name));
        self.tracker
            .write(
                self.cache,
                Write {
                    resource,
                    key,
                    operation,
                },
            )
            .await
            .map(drop)
    }
}
