//! A revision that needs nothing but the host's own ConfigMaps, wherever it came from.

use serde::{Deserialize, Serialize};

use super::loader::Supply;
use crate::load::Refusal;
use crate::model::limits::Positive;
use crate::model::manifest::Manifest;
use crate::model::source::Source;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub manifest: Manifest,
    pub chunk_prefix: String,
}

impl Stored {
    pub fn supply(&self) -> Result<Supply, Refusal> {
        Supply::shelved(self.chunk_count(), |index| {
            chunk_name(&self.chunk_prefix, index)
        })
    }

    fn chunk_count(&self) -> usize {
        match self.manifest.source {
            Source::Chunks(Positive(count)) => count,
            Source::Oci(_) => 0,
        }
    }

    pub fn chunk_names(&self) -> impl Iterator<Item = String> {
        (0..self.chunk_count()).map(|index| chunk_name(&self.chunk_prefix, index))
    }
}

pub fn chunk_name(prefix: &str, index: usize) -> String {
    format!("{prefix}.{index}")
}
