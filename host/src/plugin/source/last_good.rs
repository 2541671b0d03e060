//! The host's own copy of the last revision that ran, for the host that replaces it.
//!
//! Chunks are named by their content and written before the record that names them, so a crash
//! at any point leaves a whole copy, the old one or the new.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::chunks::{self, Chunk};
use super::config_maps::{ChunkLocation, text};
use crate::kube::names::LAST_GOOD_LABEL;
use crate::kube::{CallResult, Object, Predicate, Projection, Resource};
use crate::plugin::checks::kind_claims::{self, Claim};
use crate::plugin::error::LoadResult;
use crate::plugin::loaded_revision::Revision;
use crate::plugin::manifest::{GrantsByFile, MANIFEST_KEY, Manifest, Source};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::rollout::history::{History, StoredRevision};
use crate::sandbox::Grants;
use crate::util::{Digest, Positive, yaml};

const CLAIMS_KEY: &str = "claims.yaml";
const HISTORY_KEY: &str = "history.yaml";
const CHUNK_PREFIX_KEY: &str = "chunk-prefix";
const NARROWED_GRANTS_KEY: &str = "narrowed-grants.yaml";
const GRANTS_BY_FILE_KEY: &str = "grants-by-file.yaml";

/// The content of the ConfigMap `PLUGIN.last-good`.
pub struct Record {
    pub revision: StoredRevision,
    /// The grants of a later `plugin.yaml` that did not load. They still limit the copy if that
    /// file has since become unreadable.
    pub narrowed_grants: Option<Grants>,
    pub grants_by_file: GrantsByFile,
    pub claims: Vec<Claim>,
    pub history: History,
}

impl StoredRevision {
    pub fn chunks(&self) -> LoadResult<ChunkLocation> {
        chunks::check_count(self.chunk_count())?;
        Ok(ChunkLocation::ConfigMaps(self.chunk_names().collect()))
    }

    fn chunk_count(&self) -> usize {
        match self.manifest.source {
            Source::Chunks(Positive(count)) => count,
            Source::Oci(_) => 0,
        }
    }

    fn chunk_names(&self) -> impl Iterator<Item = String> {
        (0..self.chunk_count()).map(|index| format!("{}.{index}", self.chunk_prefix))
    }
}

fn record_name(store: &PluginStore<'_>) -> String {
    let name = format!("{}.last-good", store.plugin.name);
    store.shard.qualify(&name)
}

fn chunk_prefix(store: &PluginStore<'_>, chunks_digest: &Digest) -> String {
    format!("{}.{}", record_name(store), chunks_digest.short())
}

/// Returns `None` if there is no record, or it cannot be understood.
pub async fn read(store: &mut PluginStore<'_>) -> CallResult<Option<Record>> {
    let config_map = store.config_map(&record_name(store)).await?;
    Ok(config_map.as_ref().and_then(parse))
}

fn parse(config_map: &ConfigMap) -> Option<Record> {
    let text = |key| text(config_map, key);
    let history = text(HISTORY_KEY).and_then(|it| yaml::read(it).ok());
    let grants_by_file = text(GRANTS_BY_FILE_KEY).and_then(|it| yaml::read(it).ok());
    Some(Record {
        revision: StoredRevision {
            manifest: Manifest::read(text(MANIFEST_KEY)?, None).ok()?,
            chunk_prefix: text(CHUNK_PREFIX_KEY)?.into(),
        },
        history: history.unwrap_or_default(),
        grants_by_file: grants_by_file.unwrap_or_default(),
        claims: yaml::read(text(CLAIMS_KEY)?).ok()?,
        narrowed_grants: text(NARROWED_GRANTS_KEY).map(yaml::read).transpose().ok()?,
    })
}

/// Returns the stored chunks of this component, if they are there and undamaged.
pub async fn component(
    store: &mut PluginStore<'_>,
    digest: &Digest,
) -> LoadResult<Option<Arc<[Chunk]>>> {
    let Some(record) = read(store).await? else {
        return Ok(None);
    };
    let mut copies = [record.revision].into_iter().chain(record.history.previous);
    let Some(copy) = copies.find(|copy| copy.manifest.digest == *digest) else {
        return Ok(None);
    };
    match async { copy.chunks()?.read(store).await }.await {
        Ok(chunks) => {
            let is_whole = chunk_prefix(store, &chunks::digest(&chunks)) == copy.chunk_prefix;
            Ok(is_whole.then_some(chunks))
        }
        Err(error) if error.is_transient() => Err(error),
        Err(_) => Ok(None),
    }
}

/// Makes `revision` the last good one. It writes only what differs, and deletes the chunks that
/// neither `revision` nor the previous one in `history` needs.
pub async fn save(
    store: &mut PluginStore<'_>,
    revision: &Revision,
    history: &History,
    grant_limit: Option<Grants>,
    grants_by_file: &GrantsByFile,
) -> CallResult<()> {
    let resource = Resource::config_maps();
    let label = (LAST_GOOD_LABEL, &*store.plugin.name);
    let copy = StoredRevision {
        manifest: Manifest {
            source: Source::Chunks(Positive(revision.code.chunks.len())),
            ..revision.manifest.clone()
        },
        chunk_prefix: chunk_prefix(store, &revision.code.chunks_digest),
    };
    let mut existing = list(store).await?;
    existing.retain(|it| store.is_ours(&it.value()));
    let mut unused = BTreeSet::from_iter(existing.iter().map(|it| it.key.name.to_string()));

    for (name, chunk) in copy.chunk_names().zip(&*revision.code.chunks) {
        if !unused.remove(&name) {
            let config_map = chunks::config_map(&name, label, &copy.manifest.digest, chunk);
            store.create(&resource, json!(config_map)).await?;
        }
    }
    for name in history.previous.iter().flat_map(|it| it.chunk_names()) {
        unused.remove(&name);
    }

    let claims = kind_claims::of_description(&revision.description);
    let mut data = BTreeMap::from([
        (MANIFEST_KEY.into(), yaml::write(&copy.manifest)),
        (CHUNK_PREFIX_KEY.into(), copy.chunk_prefix),
        (CLAIMS_KEY.into(), yaml::write(&claims)),
        (HISTORY_KEY.into(), yaml::write(history)),
        (GRANTS_BY_FILE_KEY.into(), yaml::write(grants_by_file)),
    ]);
    if let Some(narrowed) = grant_limit.filter(|limit| *limit != copy.manifest.grants) {
        data.insert(NARROWED_GRANTS_KEY.into(), yaml::write(&narrowed));
    }
    let name = record_name(store);
    let old = store.config_map(&name).await?;
    let before = old.as_ref().map(|old| json!(old));
    let mut new = old.unwrap_or_else(|| chunks::empty_config_map(&name, label));
    new.data = Some(data);
    match before {
        Some(before) => store.update(&resource, &before, &json!(new), None).await?,
        None => store.create(&resource, json!(new)).await?,
    }
    unused.remove(&name);
    for name in unused {
        store.delete(&resource, &name).await?;
    }
    Ok(())
}

/// Deletes the copies of every shard, since some may have no host any more.
pub async fn remove(store: &mut PluginStore<'_>) -> CallResult<()> {
    let resource = Resource::config_maps();
    for found in list(store).await? {
        store.delete(&resource, &found.key.name).await?;
    }
    Ok(())
}

async fn list(store: &mut PluginStore<'_>) -> CallResult<Vec<Arc<Object>>> {
    let labelled = Predicate::equals(&["metadata", "labels", LAST_GOOD_LABEL], &store.plugin.name);
    let fields = Projection::metadata(&["labels"]);
    let resource = Resource::config_maps();
    store.list(&resource, Some(labelled), fields).await
}
