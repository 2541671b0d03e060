//! The host's own copy of the last revision that ran, for a host that replaces it.
//!
//! Chunks are named by their content and written before the record that names them,
//! so a crash at any point leaves a whole copy, the old one or the new.

use std::sync::Arc;

use serde_json::{Value, json};

use super::ceilings::{Ceilings, Legible};
use super::chunks::{self, Chunk};
use super::claims::{self, Claim};
use super::error::LoadError;
use super::history::History;
use super::loader::Loaded;
use super::manifest::{MANIFEST_KEY, Manifest};
use super::source::Source;
use super::store::PluginStore;
use super::stored::{Stored, chunk_name};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::field_path::Projection;
use crate::kube::names::LAST_GOOD_LABEL;
use crate::kube::selection::Predicate;
use crate::sandbox::grants::Grants;
use crate::util::digest::Digest;
use crate::util::units::Positive;
use crate::util::yaml;

const CLAIMS_KEY: &str = "claims.yaml";
const HISTORY_KEY: &str = "history.yaml";
const CHUNKS_KEY: &str = "chunk-prefix";
/// The grants of a later `plugin.yaml` that did not load. They still bind the copy
/// when that file has since become unreadable.
const CEILING_KEY: &str = "narrowed-grants.yaml";
const LEGIBLE_KEY: &str = "grants-by-file.yaml";

pub struct Record {
    pub stored: Stored,
    pub ceiling: Option<Grants>,
    pub legible: Legible,
    pub claims: Vec<Claim>,
    pub history: History,
}

impl Record {
    /// The last good revision and, during its probation, the one before.
    pub fn copies(self) -> impl Iterator<Item = Stored> {
        [self.stored].into_iter().chain(self.history.previous)
    }
}

fn record_name(store: &PluginStore<'_>) -> String {
    store
        .shard
        .qualify(&format!("{}.last-good", store.plugin.name))
}

fn chunk_prefix(store: &PluginStore<'_>, chunks: &[Chunk]) -> String {
    let contents: String = (chunks.iter())
        .map(|chunk| Digest::of(chunk).to_string())
        .collect();
    let digest = Digest::of(contents.as_bytes());
    format!("{}.{}", record_name(store), digest.short())
}

pub async fn read(store: &mut PluginStore<'_>) -> CallResult<Option<Record>> {
    let stored = store
        .config_map(&record_name(store))
        .await?
        .unwrap_or_default();
    let text = |key| stored["data"][key].as_str();
    let record = || {
        let manifest = Manifest::read(text(MANIFEST_KEY)?, None).ok()?;
        let chunk_prefix = text(CHUNKS_KEY)?.into();
        Some(Record {
            stored: Stored {
                manifest,
                chunk_prefix,
            },
            history: (text(HISTORY_KEY).and_then(|text| yaml::read(text).ok())).unwrap_or_default(),
            legible: (text(LEGIBLE_KEY).and_then(|text| yaml::read(text).ok())).unwrap_or_default(),
            claims: yaml::read(text(CLAIMS_KEY)?).ok()?,
            ceiling: text(CEILING_KEY).map(yaml::read).transpose().ok()?,
        })
    };
    Ok(record())
}

/// The copy of this component, if there is one and it is whole.
pub async fn component(
    store: &mut PluginStore<'_>,
    digest: &Digest,
) -> Result<Option<Arc<[Chunk]>>, LoadError> {
    let mut copies = read(store).await?.into_iter().flat_map(Record::copies);
    let Some(copy) = copies.find(|copy| copy.manifest.digest == *digest) else {
        return Ok(None);
    };
    match async { copy.supply()?.read(store).await }.await {
        Ok(chunks) => Ok((chunk_prefix(store, &chunks) == copy.chunk_prefix).then_some(chunks)),
        Err(damage) if !damage.is_transient() => Ok(None),
        Err(unknown) => Err(unknown),
    }
}

/// Writes only what is not there yet.
pub async fn keep(
    store: &mut PluginStore<'_>,
    loaded: &Loaded,
    ceilings: &Ceilings,
    history: &mut History,
    is_serving: bool,
) -> CallResult<()> {
    let config_maps = Resource::config_maps();
    let manifest = &Manifest {
        source: Source::Chunks(Positive(loaded.chunks.len())),
        ..loaded.revision.manifest.clone()
    };
    let (name, plugin) = (record_name(store), &*store.plugin.name);
    let prefix = chunk_prefix(store, &loaded.chunks);
    history.advance(read(store).await?.map(|record| record.stored), manifest);
    if is_serving {
        history.note_serving();
    }
    let mut stale = stored_names(store, |store, copy| store.is_ours(copy)).await?;
    let mut is_stored = |name: &str| stale.extract_if(.., |stored| stored == name).count() > 0;

    for (index, chunk) in loaded.chunks.iter().enumerate() {
        let name = chunk_name(&prefix, index);
        if !is_stored(&name) {
            let copy =
                chunks::config_map(&name, (LAST_GOOD_LABEL, plugin), &manifest.digest, chunk);
            store.create(&config_maps, copy).await?;
        }
    }
    is_stored(&name);
    for name in history.previous.iter().flat_map(Stored::chunk_names) {
        is_stored(&name);
    }
    let mut data = json!({MANIFEST_KEY: yaml::write(manifest), CHUNKS_KEY: prefix});
    data[CLAIMS_KEY] = yaml::write(&claims::of_description(&loaded.revision.description)).into();
    data[HISTORY_KEY] = yaml::write(history).into();
    data[LEGIBLE_KEY] = yaml::write(&ceilings.legible().await).into();
    if let Some(ceiling) = ceilings
        .stable
        .get()
        .filter(|ceiling| *ceiling != manifest.grants)
    {
        data[CEILING_KEY] = yaml::write(&ceiling).into();
    }
    match store.config_map(&name).await? {
        Some(stored) => {
            let mut wanted: Value = stored.clone();
            wanted["data"] = data;
            store.update(&config_maps, &stored, &wanted, None).await?;
        }
        None => {
            let metadata = json!({"name": name, "labels": {LAST_GOOD_LABEL: plugin}});
            store
                .create(&config_maps, json!({"metadata": metadata, "data": data}))
                .await?;
        }
    }
    delete(store, stale).await
}

/// Those of every shard, since some may have no host any more.
pub async fn remove(store: &mut PluginStore<'_>) -> CallResult<()> {
    let names = stored_names(store, |_, _| true).await?;
    delete(store, names).await
}

async fn stored_names(
    store: &mut PluginStore<'_>,
    is_wanted: fn(&PluginStore<'_>, &Value) -> bool,
) -> CallResult<Vec<String>> {
    let ours = Predicate::equals(&["metadata", "labels", LAST_GOOD_LABEL], &store.plugin.name);
    let stored = store
        .list(
            &Resource::config_maps(),
            Some(ours),
            Projection::metadata(&["labels"]),
        )
        .await?;
    Ok(stored
        .iter()
        .filter(|found| is_wanted(store, &found.value()))
        .map(|found| found.key.name.to_string())
        .collect())
}

async fn delete(store: &mut PluginStore<'_>, names: Vec<String>) -> CallResult<()> {
    for name in names {
        store.delete(&Resource::config_maps(), &name).await?;
    }
    Ok(())
}
