//! A revision that is loaded to be rehearsed or checked, by a process that is no host.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};

use super::binding::bind;
use super::loader::{Loader, Supply, resolve_settings};
use super::manifest::{MANIFEST_KEY, Manifest, SITE_KEY, Setting, implied_grants};
use super::source::Source;
use super::store::PluginStore;
use super::track::file;
use super::{chunks, last_good};
use crate::kube::cache::Tracker;
use crate::kube::selection::Key;
use crate::reconcile::assignment::Assignment;
use crate::reconcile::calls::authority::Ceiling;
use crate::reconcile::shared::Shared;
use crate::sandbox::grants::Grants;
use crate::sandbox::grants::origin::OriginPattern;
use crate::util::digest::Digest;

pub struct Candidate {
    pub name: String,
    /// None for the revision that runs.
    pub component: Option<Vec<u8>>,
    /// Whether it is a mistake if no plugin has that name.
    pub is_installed: bool,
    /// These add to those of the installed plugin, if there is one.
    pub settings: BTreeMap<String, Setting>,
    pub grants: Grants,
}

impl Candidate {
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

    /// Returns one assignment for each of its controllers.
    pub async fn load(self, shared: &Shared, loader: &Loader) -> anyhow::Result<Vec<Assignment>> {
        let key = Key::new(&shared.plugin_namespace, &self.name);
        let mut tracker = Tracker::default();
        let mut store = PluginStore::new(shared, &mut tracker, &key);
        let (ceiling, mut attempt) = (Arc::<Ceiling>::default(), None);
        let (mut manifest, supply) = match &self.component {
            Some(component) => {
                let (digest, installed) = (Digest::of(component), installed(&mut store).await?);
                ensure!(
                    installed.is_some() || !self.is_installed,
                    "there is no plugin {key}"
                );
                let fresh = || Manifest::read(&format!("digest: {digest}"), None);
                let manifest = installed
                    .map_or_else(fresh, Ok)
                    .map_err(|error| anyhow!(error))?;
                (
                    Manifest { digest, ..manifest },
                    Supply::Held(chunks::split(component)?.into()),
                )
            }
            None => running(&mut store, &ceiling, &self.grants).await?,
        };
        manifest.settings.extend(self.settings);
        manifest.grants.add(self.grants);
        if let Some(component) = &self.component {
            // What `pack` would grant it, which can depend on the settings.
            let (settings, _) = resolve_settings(&mut store, &manifest).await?;
            let program = loader.compiler.load(component, &manifest.digest).await?;
            manifest.grants.add(
                loader
                    .compiler
                    .describe(&program, &settings.json)
                    .await?
                    .wanted_grants(),
            );
        }

        let loading = loader.load(&mut store, manifest, supply, &ceiling, &mut attempt, None);
        let revision = loading.await?.revision;
        let mut assignments = Vec::new();
        for spec in &revision.description.controllers {
            let binding = bind(&mut store, spec).await?;
            assignments.push(Assignment::alone(&revision.runtime, binding));
        }
        Ok(assignments)
    }
}

async fn installed(store: &mut PluginStore<'_>) -> anyhow::Result<Option<Manifest>> {
    let Some(files) = store.files().await? else {
        return Ok(None);
    };
    let site = files.site.as_ref().map(|site| file(site, SITE_KEY));
    let manifest = Manifest::read(file(&files.head, MANIFEST_KEY)?, site.transpose()?);
    manifest.map(Some).map_err(|error| anyhow!(error))
}

/// What a host last ran, or before any has, what it would.
async fn running(
    store: &mut PluginStore<'_>,
    ceiling: &Ceiling,
    added: &Grants,
) -> anyhow::Result<(Manifest, Supply)> {
    if let Some(record) = last_good::read(store).await? {
        if let Some(mut narrowed) = record.ceiling {
            narrowed.add(added.clone());
            ceiling.set(narrowed);
        }
        let supply = record.stored.supply()?;
        return Ok((record.stored.manifest, supply));
    }
    let Key { namespace, name } = store.plugin.clone();
    let missing = || format!("there is no file {name}, and no plugin of that name in {namespace}");
    let manifest = installed(store).await?.with_context(missing)?;
    let Source::Chunks(count) = manifest.source else {
        bail!("no host has pulled {name} yet; pass its file instead");
    };
    let supply = Supply::shelved(count.0, |index| chunks::config_map_name(&name, index))?;
    Ok((manifest, supply))
}
