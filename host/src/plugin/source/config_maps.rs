//! Reads a plugin's files and chunks from its ConfigMaps.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::chunks::{self, Chunk};
use crate::kube::names::{CANARY_LABEL, PLUGIN_LABEL, before_kustomize, canary_name, site_name};
use crate::kube::{CallResult, LabelSelector, Projection, Resource};
use crate::plugin::error::{LoadError, LoadResult, Reason};
use crate::plugin::manifest::{MANIFEST_KEY, Manifest, SELECTOR_KEY, SITE_KEY};
use crate::plugin::plugin_store::PluginStore;
use crate::util::Digest;

/// The ConfigMaps in which people say what they want of a plugin.
pub struct PluginConfigMaps {
    /// The plugin's own ConfigMap, with `plugin.yaml`.
    pub main: ConfigMap,
    pub site: Option<ConfigMap>,
    pub canary: Option<ConfigMap>,
}

impl PluginConfigMaps {
    /// Returns `None` if there is no such plugin.
    pub async fn read(store: &mut PluginStore<'_>) -> CallResult<Option<Self>> {
        let name = &store.plugin.name;
        let main = store.config_map(name).await?;
        let Some(main) = main.filter(|it| it.labels().contains_key(PLUGIN_LABEL)) else {
            return Ok(None);
        };
        let site = find_site(store, &site_name(name)).await?;
        let canary = store.config_map(&canary_name(name)).await?;
        let canary = canary.filter(|it| it.labels().contains_key(CANARY_LABEL));
        Ok(Some(Self { main, site, canary }))
    }

    /// The `plugin.yaml` of the main or the canary's ConfigMap, with `site.yaml` laid over it.
    pub fn manifest(&self, config_map: &ConfigMap) -> LoadResult<Manifest> {
        let text = file(config_map, MANIFEST_KEY)?;
        let site = self.site.as_ref().map(|site| file(site, SITE_KEY));
        Manifest::read(text, site.transpose()?).map_err(|it| Reason::InvalidManifest.because(it))
    }
}

/// This also finds one that Kustomize has renamed, so that it is refused and not overlooked.
async fn find_site(store: &mut PluginStore<'_>, name: &str) -> CallResult<Option<ConfigMap>> {
    if let Some(site) = store.config_map(name).await? {
        return Ok(Some(site));
    }
    let fields = Projection::metadata(&["name"]);
    let all = store.list(&Resource::config_maps(), None, fields).await?;
    let mut all = all.iter();
    let renamed = all.find(|it| before_kustomize(&it.key.name) == Some(name));
    renamed.map(|it| it.parse_as()).transpose()
}

pub fn cluster_selector(canary: &ConfigMap) -> LoadResult<LabelSelector> {
    let invalid = |error| Reason::InvalidManifest.because(format!("{SELECTOR_KEY}: {error}"));
    file(canary, SELECTOR_KEY)?.parse().map_err(invalid)
}

pub fn text<'a>(config_map: &'a ConfigMap, key: &str) -> Option<&'a str> {
    Some(config_map.data.as_ref()?.get(key)?)
}

/// Returns the text under `key`, or an error that names the likely mistake.
pub fn file<'a>(config_map: &'a ConfigMap, key: &str) -> LoadResult<&'a str> {
    let name = config_map.name_any();
    if let Some(given) = before_kustomize(&name) {
        return Err(Reason::InvalidManifest.because(format!(
            "Kustomize has renamed ConfigMap {given} to {name}; set disableNameSuffixHash"
        )));
    }
    text(config_map, key).ok_or_else(|| {
        let entries = config_map.data.iter().flatten();
        let keys = Vec::from_iter(entries.map(|(key, _)| key.as_str()));
        let mut message = format!("ConfigMap {name} has no UTF-8 text under the key {key}");
        if !keys.is_empty() {
            message += &format!(", only under {}", keys.join(", "));
        }
        Reason::InvalidManifest.because(message)
    })
}

/// Where the chunks of a component are.
pub enum ChunkLocation {
    /// The names of the ConfigMaps that hold them, in order.
    ConfigMaps(Vec<String>),
    Memory(Arc<[Chunk]>),
}

impl ChunkLocation {
    /// The chunks that go with the `plugin.yaml` in the ConfigMap `name`.
    pub fn beside(name: &str, count: usize) -> LoadResult<Self> {
        chunks::check_count(count)?;
        let names = (0..count).map(|index| chunks::config_map_name(name, index));
        Ok(Self::ConfigMaps(names.collect()))
    }

    /// Returns the ConfigMaps' versions without fetching their content. It fails unless all are
    /// there, and none is marked for another digest.
    pub async fn versions(
        &self,
        store: &mut PluginStore<'_>,
        digest: &Digest,
    ) -> LoadResult<Vec<u64>> {
        let Self::ConfigMaps(names) = self else {
            return Ok(Vec::new());
        };
        let resource = Resource::config_maps();
        let mut versions = Vec::new();
        let mut missing = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let key = store.plugin.sibling(name);
            let fields = Projection::metadata(&["resourceVersion"]);
            match store.get_fields(&resource, &key, fields).await? {
                // The chunk beside plugin.yaml always came with it.
                Some(it) if index == 0 || !chunks::is_of_another_digest(&it.value(), digest) => {
                    versions.push(it.version);
                }
                _ => missing.push(name),
            }
        }
        match missing.split_first() {
            None => Ok(versions),
            Some((first, others)) => Err(waiting_for(first, others.len())),
        }
    }

    pub async fn read(self, store: &mut PluginStore<'_>) -> LoadResult<Arc<[Chunk]>> {
        let names = match self {
            Self::ConfigMaps(names) => names,
            Self::Memory(chunks) => return Ok(chunks),
        };
        let mut chunks = Vec::new();
        for name in &names {
            let config_map = store.config_map(name).await?;
            let config_map = config_map.ok_or_else(|| waiting_for(name, 0))?;
            chunks.push(chunks::chunk_in(&config_map)?);
        }
        Ok(chunks.into())
    }
}

fn waiting_for(name: &str, others: usize) -> LoadError {
    let mut message = format!("ConfigMap {name} is missing or of another digest");
    if others > 0 {
        message += &format!(", and {others} more");
    }
    Reason::WaitingForChunks.because(message)
}
