//! What a plugin can go back to, and what it has gone back from. It is stored with the
//! last good revision, so that the next host neither forgets nor repeats a rollback.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::last_good::Stored;
use crate::controller::Revision;
use crate::load::{Reason, Refusal};
use crate::model::manifest::{Digest, Manifest};
use crate::model::source::Source;
use crate::model::yaml;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The revision before the running one, while that is on probation.
    pub previous: Option<Stored>,
    /// When the running component first ran, in seconds since the Unix epoch.
    since: u64,
    /// A component that has had a strike, and so is nothing to go back to.
    suspect: Option<Digest>,
    pub rejected: Option<Rejection>,
    pub rejected_canary: Option<Rejection>,
}

impl History {
    pub fn note_strikes(&mut self, running: &Revision) {
        if running.strikes.get().0 > 0 {
            self.suspect = Some(running.manifest.digest.clone());
        }
    }

    /// `stored` is the last good revision so far, whose place `running` takes.
    pub fn advance(&mut self, stored: Option<Stored>, running: &Manifest) {
        if let Some(old) = stored.filter(|old| old.manifest.digest != running.digest) {
            let is_suspect = self.suspect.take().as_ref() == Some(&old.manifest.digest);
            self.previous = self.previous.take().filter(|_| is_suspect).or(Some(old));
            self.since = now().as_secs();
        }
        if self.probation_left(running).is_none() {
            self.previous = None;
        }
    }

    /// None once there is no going back.
    pub fn probation_left(&self, running: &Manifest) -> Option<Duration> {
        running.rollback.strikes()?;
        (self.previous.as_ref()).filter(|previous| previous.manifest.digest != running.digest)?;
        (Duration::from_secs(self.since) + running.rollback.probation()).checked_sub(now())
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A revision that kept faulting.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    manifest: Digest,
    message: String,
}

impl Rejection {
    /// If the revision has had all its strikes.
    pub fn of(revision: &Revision) -> Option<Self> {
        let (count, last) = revision.strikes.get();
        (count >= revision.manifest.rollback.strikes()?).then(|| Self {
            manifest: fingerprint(&revision.manifest),
            message: format!("it kept failing, last on {last}"),
        })
    }

    /// Refuses the rejected manifest. Any other ends the rejection.
    pub fn check(rejection: &mut Option<Self>, manifest: &Manifest) -> Result<(), Refusal> {
        rejection.take_if(|rejected| rejected.manifest != fingerprint(manifest));
        rejection.as_ref().map_or(Ok(()), |Self { message, .. }| {
            Err(Reason::RolledBack.because(message))
        })
    }

    pub fn without_way_back(&self, obstacle: Refusal) -> Refusal {
        let message = format!("{}; going back is not possible: {obstacle}", self.message);
        Refusal {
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
