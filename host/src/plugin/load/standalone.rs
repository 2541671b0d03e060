//! Loads a plugin outside a host, for `capwasm diff` and `capwasm check`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{LoadRequest, Loader, resolve_settings};
use crate::kube::{Key, Tracker};
use crate::plugin::checks::kinds;
use crate::plugin::manifest::{Manifest, Setting, Source, implied_grants};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::source::config_maps::{ChunkLocation, PluginConfigMaps};
use crate::plugin::source::{chunks, last_good};
use crate::reconcile::process_state::Shared;
use crate::reconcile::{ControllerConfig, GrantLimit};
use crate::sandbox::{Grants, OriginPattern};
use crate::util::Digest;

pub struct StandalonePlugin {
    pub name: String,
    /// Without a component, the revision that the cluster's host runs is loaded.
    pub component: Option<Vec<u8>>,
    /// Whether it is an error if the cluster has no plugin of this name.
    pub is_installed: bool,
    /// These settings and grants add to those of the installed plugin, if there is one.
    pub settings: BTreeMap<String, Setting>,
    pub grants: Grants,
}

impl StandalonePlugin {
    pub fn new(
        name: String,
        settings: impl IntoIterator<Item = (String, String)>,
        http: Vec<OriginPattern>,
    ) -> Self {
        let settings = Setting::texts(settings);
        Self {
            name,
            component: None,
            is_installed: false,
            grants: Grants {
                http,
                ..implied_grants(&settings)
            },
            settings,
        }
    }

    /// Returns one config for each of its controllers. It writes nothing to the cluster.
    pub async fn load(self, shared: &Shared, loader: &Loader) -> Result<Vec<ControllerConfig>> {
        let key = Key::new(&shared.plugin_namespace, &self.name);
        let mut tracker = Tracker::default();
        let mut store = PluginStore::new(shared, &mut tracker, &key);
        let grant_limit = Arc::<GrantLimit>::default();
        let (mut manifest, chunks) = match &self.component {
            Some(component) => {
                let digest = Digest::of(component);
                let installed = installed(&mut store).await?;
                let is_missing = self.is_installed && installed.is_none();
                ensure!(!is_missing, "there is no plugin {key}");
                let manifest = installed.unwrap_or_else(|| Manifest::new(digest.clone()));
                let chunks = ChunkLocation::Memory(chunks::split_quickly(component)?.into());
                (Manifest { digest, ..manifest }, chunks)
            }
            None => running(&mut store, &grant_limit, &self.grants).await?,
        };
        manifest.settings.extend(self.settings);
        manifest.grants.add(self.grants);
        chunks.versions(&mut store, &manifest.digest).await?;
        let (settings, redactor) = resolve_settings(&mut store, &manifest).await?;
        if let Some(component) = &self.component {
            // It gets what `pack` would grant it, which can depend on the settings.
            let program = loader.compiler.load(component, &manifest.digest).await?;
            let description = loader.compiler.describe(&program, &settings.json).await?;
            manifest.grants.add(description.wanted_grants());
        }

        let request = LoadRequest {
            plugin: key.clone(),
            manifest,
            settings,
            redactor,
            chunks: chunks.read(&mut store).await?,
            grant_limit,
        };
        let revision = loader.load(request).await?;
        let kinds = kinds::resolve_all(&mut store, &revision.description).await?;
        let assign = |kind| ControllerConfig::alone(&revision.code.runtime, kind);
        Ok(kinds.into_iter().map(assign).collect())
    }
}

async fn installed(store: &mut PluginStore<'_>) -> Result<Option<Manifest>> {
    let config_maps = PluginConfigMaps::read(store).await?;
    Ok(config_maps.map(|it| it.manifest(&it.main)).transpose()?)
}

/// Finds the revision that a host last ran or, if none has run one, the revision that it would.
async fn running(
    store: &mut PluginStore<'_>,
    grant_limit: &GrantLimit,
    added: &Grants,
) -> Result<(Manifest, ChunkLocation)> {
    if let Some(record) = last_good::read(store).await? {
        if let Some(mut narrowed) = record.narrowed_grants {
            narrowed.add(added.clone());
            grant_limit.set(narrowed);
        }
        let chunks = record.revision.chunks()?;
        return Ok((record.revision.manifest, chunks));
    }
    let Key { namespace, name } = store.plugin.clone();
    let missing = || format!("there is no file {name}, and no plugin of that name in {namespace}");
    let manifest = installed(store).await?.with_context(missing)?;
    let Source::Chunks(count) = manifest.source else {
        bail!("no host has pulled {name} yet; pass its file instead");
    };
    Ok((manifest, ChunkLocation::beside(&name, count.0)?))
}
