//! A revision that has loaded: one component with its manifest and resolved settings.

use std::fmt;
use std::sync::Arc;

use super::manifest::Manifest;
use super::source::chunks::Chunk;
use crate::reconcile::{self, Settings};
use crate::sandbox::{Description, Rival};
use crate::util::Digest;

/// The rollout is generic over the code `C`, so it can run none, and its tests compile none.
pub struct Revision<C = Code> {
    /// The plugin's name, version and short digest, for messages.
    pub label: String,
    pub manifest: Manifest,
    pub settings: Settings,
    pub description: Description,
    pub code: C,
}

#[derive(Clone)]
pub struct Code {
    /// What the controllers run.
    pub runtime: Arc<reconcile::revision::Revision>,
    /// The compressed component, from which the last good copy is written.
    pub chunks: Arc<[Chunk]>,
    pub chunks_digest: Digest,
}

impl<C> Revision<C> {
    /// Whether running `other` instead would change nothing.
    pub fn is_same(&self, other: &Self) -> bool {
        self.manifest == other.manifest && self.settings == other.settings
    }

    /// Whether `other` has the same component, settings, grants and limits, from any source.
    pub fn behaves_like(&self, other: &Self) -> bool {
        let own = &self.manifest;
        own.digest == other.manifest.digest
            && own.grants.has_same_entries(&other.manifest.grants)
            && own.limits == other.manifest.limits
            && self.settings == other.settings
    }

    pub fn rivals(&self) -> &[Rival] {
        let overridden = self.manifest.rivals.as_ref();
        overridden.unwrap_or(&self.description.rivals)
    }
}

impl<C> fmt::Display for Revision<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
