//! What a plugin can go back to, and what it has gone back from. It is stored with the
//! last good revision, so that the next host neither forgets nor repeats a rollback.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::{LoadError, Reason};
use super::manifest::Manifest;
use super::source::Source;
use super::stored::Stored;
use crate::plugin::loader::Revision;
use crate::util::clock::since_epoch;
use crate::util::digest::Digest;
use crate::util::yaml;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The revision before the running one, while that is on probation or some namespaces
    /// are rolled back.
    pub previous: Option<Stored>,
    /// The running component.
    component: Option<Digest>,
    /// When that could first act, in seconds since the Unix epoch.
    since: Option<u64>,
    /// A component that has had a strike in every namespace, and so is nothing to go back to.
    suspect: Option<Digest>,
    pub rejected: Option<Rejection>,
    pub rejected_canary: Option<Rejection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<PartialRollback>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial_canary: Option<PartialRollback>,
}

impl History {
    pub fn note_suspect(&mut self, running: &Revision) {
        self.suspect = Some(running.manifest.digest.clone());
    }

    /// A probation begins only once no rival keeps the revision idle.
    pub fn note_serving(&mut self) {
        self.since.get_or_insert(since_epoch().as_secs());
    }

    /// `stored` is the last good revision so far, whose place `running` takes.
    pub fn advance(&mut self, stored: Option<Stored>, running: &Manifest) {
        if self.component.as_ref() != Some(&running.digest) {
            (self.component, self.since) = (Some(running.digest.clone()), None);
            let old = stored.filter(|old| old.manifest.digest != running.digest);
            let suspect = self.suspect.take();
            let is_suspect = suspect.as_ref() == old.as_ref().map(|old| &old.manifest.digest)
                || old
                    .as_ref()
                    .is_some_and(|old| self.is_partly_rolled_back(&old.manifest));
            self.previous = self.previous.take().filter(|_| is_suspect).or(old);
        }
        // Those namespaces get the revision again, and so it is on probation again.
        if self.partial.take_if(|it| !it.is_of(running)).is_some() {
            self.since = None;
        }
        if self.probation_left(running).is_none() && self.partial.is_none() {
            self.previous = None;
        }
    }

    fn is_partly_rolled_back(&self, manifest: &Manifest) -> bool {
        self.partial.as_ref().is_some_and(|it| it.is_of(manifest))
    }

    /// None once there is no going back. A revision that has failed in one namespace stays on
    /// probation for the others, which may not have needed a pass yet.
    pub fn probation_left(&self, running: &Manifest) -> Option<Duration> {
        running.rollback.strikes()?;
        (self.previous.as_ref()).filter(|previous| previous.manifest.digest != running.digest)?;
        if self.is_partly_rolled_back(running) {
            return Some(running.rollback.probation());
        }
        let since = self.since.map_or_else(since_epoch, Duration::from_secs);
        (since + running.rollback.probation()).checked_sub(since_epoch())
    }
}

/// The namespaces in which a revision has had all its strikes. The others keep that revision.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartialRollback {
    manifest: Digest,
    /// The empty name stands for the subjects that have no namespace.
    pub namespaces: BTreeSet<String>,
    pub last_strike: String,
}

impl PartialRollback {
    /// Adds the namespaces in which `revision` has had all its strikes since.
    pub fn extend(known: &mut Option<Self>, revision: &Revision) {
        let Some(enough) = revision.manifest.rollback.strikes() else {
            return;
        };
        for (namespace, last_strike) in revision.strikes.at_least(enough) {
            known.take_if(|known| !known.is_of(&revision.manifest));
            let known = known.get_or_insert_with(|| Self {
                manifest: fingerprint(&revision.manifest),
                namespaces: BTreeSet::new(),
                last_strike: String::new(),
            });
            if known.namespaces.insert(namespace) {
                known.last_strike = last_strike;
            }
        }
    }

    /// `known`, if it is about this revision.
    pub fn of<'a>(known: &'a Option<Self>, revision: &Revision) -> Option<&'a Self> {
        known.as_ref().filter(|it| it.is_of(&revision.manifest))
    }

    pub fn is_of(&self, manifest: &Manifest) -> bool {
        self.manifest == fingerprint(manifest)
    }

    /// For when no other namespace is left.
    pub fn rejection(&self) -> Rejection {
        Rejection {
            manifest: self.manifest.clone(),
            message: format!("it kept failing, last on {}", self.last_strike),
            promoted: false,
        }
    }
}

/// A revision that is not to run again: one that kept faulting, or a canary that was promoted.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    manifest: Digest,
    message: String,
    promoted: bool,
}

impl Rejection {
    /// Or the canary would return when the plugin's own revision moves on.
    pub fn of_promoted(canary: &Revision) -> Self {
        Self {
            manifest: fingerprint(&canary.manifest),
            message: format!("{canary} became the plugin's own revision; delete the canary"),
            promoted: true,
        }
    }

    pub fn refusal(&self) -> LoadError {
        match self.promoted {
            true => Reason::Promoted.because(&self.message),
            false => Reason::RolledBack.because(&self.message),
        }
    }

    /// Refuses the rejected manifest. Any other ends the rejection.
    pub fn check(rejection: &mut Option<Self>, manifest: &Manifest) -> Result<(), LoadError> {
        rejection.take_if(|rejected| rejected.manifest != fingerprint(manifest));
        rejection.as_ref().map(Self::refusal).map_or(Ok(()), Err)
    }

    pub fn without_way_back(&self, obstacle: LoadError) -> LoadError {
        let message = format!("{}; going back is not possible: {obstacle}", self.message);
        LoadError {
            retry: obstacle.retry,
            ..Reason::RollbackFailed.because(message)
        }
    }
}

/// Without the source, which differs in the host's own copy.
fn fingerprint(manifest: &Manifest) -> Digest {
    let source = Source::default();
    Digest::of(
        yaml::write(&Manifest {
            source,
            ..manifest.clone()
        })
        .as_bytes(),
    )
}
