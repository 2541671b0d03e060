//! A revision that needs nothing but the host's own ConfigMaps, wherever it came from.

use serde::{Deserialize, Serialize};

use super::error::LoadError;
use super::loader::Supply;
use super::manifest::Manifest;
use super::source::Source;
use crate::util::units::Positive;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub manifest: Manifest,
    pub chunk_prefix: String,
}

impl Stored {
    pub fn supply(&self) -> Result<Supply, LoadError> {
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
