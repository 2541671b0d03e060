//! The host's own copy of the last revision that ran, for a host that replaces it.
//!
//! Chunks are named by their content and written before the record that names them,
//! so a crash at any point leaves a whole copy, the old one or the new.

use std::sync::Arc;

use serde_json::{Value, json};

use super::ceilings::{Ceilings, Legible};
use super::claims::{self, Claim};
use super::history::History;
use super::loader::Loaded;
use super::shelf::Shelf;
use super::stored::{Stored, chunk_name};
use crate::clients::resource::Resource;
use crate::load::Refusal;
use crate::load::chunks::{self, Chunk};
use crate::model::digest::Digest;
use crate::model::error::CallResult;
use crate::model::grants::Grants;
use crate::model::limits::Positive;
use crate::model::manifest::{MANIFEST_KEY, Manifest};
use crate::model::names::LAST_GOOD_LABEL;
use crate::model::path::Projection;
use crate::model::selection::Predicate;
use crate::model::source::Source;
use crate::model::yaml;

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

fn record_name(shelf: &Shelf<'_>) -> String {
    shelf
        .shard
        .qualify(&format!("{}.last-good", shelf.plugin.name))
}

fn chunk_prefix(shelf: &Shelf<'_>, chunks: &[Chunk]) -> String {
    let contents: String = (chunks.iter())
        .map(|chunk| Digest::of(chunk).to_string())
        .collect();
    let digest = Digest::of(contents.as_bytes());
    format!("{}.{}", record_name(shelf), digest.short())
}

pub async fn read(shelf: &mut Shelf<'_>) -> CallResult<Option<Record>> {
    let stored = shelf
        .config_map(&record_name(shelf))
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
    shelf: &mut Shelf<'_>,
    digest: &Digest,
) -> Result<Option<Arc<[Chunk]>>, Refusal> {
    let mut copies = read(shelf).await?.into_iter().flat_map(Record::copies);
    let Some(copy) = copies.find(|copy| copy.manifest.digest == *digest) else {
        return Ok(None);
    };
    match async { copy.supply()?.read(shelf).await }.await {
        Ok(chunks) => Ok((chunk_prefix(shelf, &chunks) == copy.chunk_prefix).then_some(chunks)),
        Err(damage) if !damage.may_pass() => Ok(None),
        Err(unknown) => Err(unknown),
    }
}

/// Writes only what is not there yet.
pub async fn keep(
    shelf: &mut Shelf<'_>,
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
    let (name, plugin) = (record_name(shelf), &*shelf.plugin.name);
    let prefix = chunk_prefix(shelf, &loaded.chunks);
    history.advance(read(shelf).await?.map(|record| record.stored), manifest);
    if is_serving {
        history.note_serving();
    }
    let mut stale = stored_names(shelf, |shelf, copy| shelf.is_ours(copy)).await?;
    let mut is_stored = |name: &str| stale.extract_if(.., |stored| stored == name).count() > 0;

    for (index, chunk) in loaded.chunks.iter().enumerate() {
        let name = chunk_name(&prefix, index);
        if !is_stored(&name) {
            let copy =
                chunks::config_map(&name, (LAST_GOOD_LABEL, plugin), &manifest.digest, chunk);
            shelf.create(&config_maps, copy).await?;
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
    match shelf.config_map(&name).await? {
        Some(stored) => {
            let mut wanted: Value = stored.clone();
            wanted["data"] = data;
            shelf.update(&config_maps, &stored, &wanted, None).await?;
        }
        None => {
            let metadata = json!({"name": name, "labels": {LAST_GOOD_LABEL: plugin}});
            shelf
                .create(&config_maps, json!({"metadata": metadata, "data": data}))
                .await?;
        }
    }
    delete(shelf, stale).await
}

/// Those of every shard, since some may have no host any more.
pub async fn remove(shelf: &mut Shelf<'_>) -> CallResult<()> {
    let names = stored_names(shelf, |_, _| true).await?;
    delete(shelf, names).await
}

async fn stored_names(
    shelf: &mut Shelf<'_>,
    is_wanted: fn(&Shelf<'_>, &Value) -> bool,
) -> CallResult<Vec<String>> {
    let ours = Predicate::equals(&["metadata", "labels", LAST_GOOD_LABEL], &shelf.plugin.name);
    let stored = shelf
        .list(
            &Resource::config_maps(),
            Some(ours),
            Projection::metadata(&["labels"]),
        )
        .await?;
    Ok(stored
        .iter()
        .filter(|found| is_wanted(shelf, &found.value()))
        .map(|found| found.key.name.to_string())
        .collect())
}

async fn delete(shelf: &mut Shelf<'_>, names: Vec<String>) -> CallResult<()> {
    for name in names {
        shelf.delete(&Resource::config_maps(), &name).await?;
    }
    Ok(())
}
