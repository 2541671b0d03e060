//! What a plugin can be rolled back to, and what it has been rolled back from. This is stored
//! with the last good revision, so that the next host neither forgets nor repeats a rollback.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::plugin::error::{LoadResult, Reason};
use crate::plugin::loaded_revision::Revision;
use crate::plugin::manifest::{Manifest, Source};
use crate::util::{Digest, yaml};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The revision before the stable one, while that is on probation or partly rolled back.
    pub previous: Option<StoredRevision>,
    /// The stable revision's component.
    pub(super) component: Option<Digest>,
    /// When its probation began, in seconds since the Unix epoch.
    pub(super) since: Option<u64>,
    /// A component that has failed in every namespace, and so is nothing to roll back to.
    pub(super) suspect: Option<Digest>,
    pub rejected: Option<Rejection>,
    pub rejected_canary: Option<Rejection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<PartialRollback>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial_canary: Option<PartialRollback>,
}

/// A revision whose component is in the host's own ConfigMaps, wherever it came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredRevision {
    pub manifest: Manifest,
    /// The ConfigMaps are named `PREFIX.0`, `PREFIX.1` and so on.
    pub chunk_prefix: String,
}

impl History {
    /// Notes that `stable` runs, in place of `last_good` if that is another component.
    pub(super) fn advance(
        &mut self,
        last_good: Option<&StoredRevision>,
        stable: &Manifest,
        unix_time: Duration,
    ) {
        if self.component.as_ref() != Some(&stable.digest) {
            self.component = Some(stable.digest.clone());
            self.since = None;
            let replaced = last_good.filter(|old| old.manifest.digest != stable.digest);
            let suspect = self.suspect.take();
            let is_suspect = suspect.as_ref() == replaced.map(|old| &old.manifest.digest)
                || replaced.is_some_and(|old| self.is_partly_rolled_back(&old.manifest));
            let kept = self.previous.take().filter(|_| is_suspect);
            self.previous = kept.or_else(|| replaced.cloned());
        }
        // Those namespaces get the revision again, and so it is on probation again.
        if self.partial.take_if(|it| !it.is_of(stable)).is_some() {
            self.since = None;
        }
        if self.probation_left(stable, unix_time).is_none() && self.partial.is_none() {
            self.previous = None;
        }
    }

    fn is_partly_rolled_back(&self, manifest: &Manifest) -> bool {
        PartialRollback::of(&self.partial, manifest).is_some()
    }

    /// `None` once no rollback is possible. A revision that has failed in one namespace stays on
    /// probation for the others, which may not have needed a pass yet.
    pub(super) fn probation_left(
        &self,
        stable: &Manifest,
        unix_time: Duration,
    ) -> Option<Duration> {
        stable.rollback.failure_limit()?;
        if self.previous.as_ref()?.manifest.digest == stable.digest {
            return None;
        }
        if self.is_partly_rolled_back(stable) {
            return Some(stable.rollback.probation());
        }
        let since = self.since.map_or(unix_time, Duration::from_secs);
        (since + stable.rollback.probation()).checked_sub(unix_time)
    }
}

/// The namespaces in which a revision was rolled back. The others keep that revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartialRollback {
    manifest: Digest,
    /// The empty name stands for the subjects that have no namespace.
    pub(super) namespaces: BTreeSet<String>,
    #[serde(rename = "lastStrike")]
    pub(super) last_failure: String,
}

impl PartialRollback {
    /// Adds namespaces, each with its last failure. They replace those of another manifest.
    pub(super) fn extend(
        known: &mut Option<Self>,
        manifest: &Manifest,
        failures: &BTreeMap<String, String>,
    ) {
        for (namespace, failure) in failures {
            known.take_if(|known| !known.is_of(manifest));
            let known = known.get_or_insert_with(|| Self {
                manifest: fingerprint(manifest),
                namespaces: BTreeSet::new(),
                last_failure: String::new(),
            });
            if known.namespaces.insert(namespace.clone()) {
                known.last_failure.clone_from(failure);
            }
        }
    }

    /// Returns `known` if it is about this manifest.
    pub(super) fn of<'a>(known: &'a Option<Self>, manifest: &Manifest) -> Option<&'a Self> {
        known.as_ref().filter(|it| it.is_of(manifest))
    }

    /// The namespaces in which this manifest was rolled back.
    pub fn namespaces(known: &Option<Self>, manifest: &Manifest) -> BTreeSet<String> {
        Self::of(known, manifest).map_or_else(BTreeSet::new, |it| it.namespaces.clone())
    }

    pub(super) fn is_of(&self, manifest: &Manifest) -> bool {
        self.manifest == fingerprint(manifest)
    }

    /// What this becomes when no other namespace is left.
    pub(super) fn rejection(&self) -> Rejection {
        Rejection {
            manifest: self.manifest.clone(),
            message: format!("it kept failing, last on {}", self.last_failure),
            promoted: false,
        }
    }
}

/// A revision that must not run again: one that kept failing, or a canary that was promoted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    manifest: Digest,
    pub(super) message: String,
    pub promoted: bool,
}

impl Rejection {
    pub(super) fn of_promoted<C>(canary: &Revision<C>) -> Self {
        Self {
            manifest: fingerprint(&canary.manifest),
            message: format!("{canary} became the plugin's own revision; delete the canary"),
            promoted: true,
        }
    }

    pub(super) fn is_of(&self, manifest: &Manifest) -> bool {
        self.manifest == fingerprint(manifest)
    }

    /// Returns `manifest`, unless it is the rejected one.
    pub(super) fn check<'a>(
        rejection: &Option<Self>,
        manifest: &'a Manifest,
    ) -> LoadResult<&'a Manifest> {
        match rejection.as_ref().filter(|it| it.is_of(manifest)) {
            None => Ok(manifest),
            Some(it) if it.promoted => Err(Reason::Promoted.because(&it.message)),
            Some(it) => Err(Reason::RolledBack.because(&it.message)),
        }
    }
}

/// The digest of a manifest without its source, which differs in the host's own copy.
fn fingerprint(manifest: &Manifest) -> Digest {
    let without_source = Manifest {
        source: Source::default(),
        ..manifest.clone()
    };
    Digest::of(yaml::write(&without_source).as_bytes())
}
