//! Watches the Leases of a plugin's rivals, and decides when one has stopped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use super::lease_filter::LeaseFilter;
use super::leases::Rivals;
use crate::kube::cache::{Cache, Change, Feed, NamedWatch, Observer};
use crate::kube::client::resource::Resource;
use crate::kube::error::{CallError, CallResult};
use crate::kube::trigger::Trigger;
use crate::plugin::error::{LoadError, Reason};
use crate::plugin::loader::Revision;
use crate::sandbox::rival::Rival;

pub struct Rivalry {
    pub rivals: Arc<Rivals>,
    filter: Arc<LeaseFilter>,
    watches: BTreeMap<Rival, (NamedWatch, Arc<Lookout>)>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Rivalry {
    pub fn new(cache: &Arc<Cache>, trigger: &Trigger) -> Self {
        let rivals = Arc::new(Rivals::new(trigger.clone()));
        let (watched, trigger) = (Arc::clone(&rivals), trigger.clone());
        let announcing = tokio::spawn(async move { watched.sight.announce(trigger).await });
        let filter = Arc::new(LeaseFilter::new(cache, &rivals));
        let checking = tokio::spawn(Arc::clone(&filter).run());
        Self {
            rivals,
            filter,
            watches: BTreeMap::new(),
            _tasks: [announcing, checking].map(AbortOnDropHandle::new),
        }
    }

    /// Fails with what keeps the plugin idle.
    pub fn check(&self) -> Result<(), LoadError> {
        (self.rivals.check()).map_err(|rival| Reason::RivalActive.because(rival.message))?;
        (self.rivals.sight.check()).map_err(|gap| Reason::RivalUnknown.because(gap.message))
    }

    /// Once this has succeeded, `rivals` knows which of the revision's are there.
    pub async fn watch(&mut self, cache: &Cache, revision: &Revision) -> CallResult<()> {
        self.filter.add(revision);
        let wanted = revision.rivals();
        for rival in wanted {
            let is_seen_by =
                |other: &Rival| other != rival && rival.key().is_some_and(|key| other.covers(&key));
            if !self.watches.contains_key(rival) && !wanted.iter().any(is_seen_by) {
                let place = (rival.namespace.as_deref(), rival.name.as_str());
                let lookout = Arc::new(Lookout {
                    rival: rival.clone(),
                    rivals: Arc::clone(&self.rivals),
                    filter: Arc::clone(&self.filter),
                });
                let watch = NamedWatch::start(cache, Resource::leases(), place, &lookout).await;
                let during =
                    |error: CallError| error.during(format!("looking for the rival {rival}"));
                self.watches
                    .insert(rival.clone(), (watch.map_err(during)?, lookout));
            }
        }
        self.filter.check_new().await;
        Ok(())
    }

    /// Forgets the rivals that are not `wanted` or have stopped, and says when to look again.
    pub async fn review(
        &mut self,
        cache: &Cache,
        wanted: &[Rival],
    ) -> CallResult<Option<Duration>> {
        self.watches.retain(|rival, _| wanted.contains(rival));
        self.filter.retain(wanted);
        for (key, sighting) in self.rivals.present() {
            if sighting.runs_out <= Instant::now() {
                // A watch that has stalled looks just like a rival that has stopped.
                let lease = cache.fetch(&Resource::leases(), &key).await?;
                let lease = lease.map(|lease| lease.value()).unwrap_or_default();
                self.filter.see(&key, lease, false);
                (self.rivals)
                    .dismiss(|other, now| *other == key && now.runs_out <= sighting.runs_out);
            }
        }
        let next = self
            .rivals
            .present()
            .into_values()
            .map(|rival| rival.runs_out)
            .min();
        Ok(next.map(|at| at.saturating_duration_since(Instant::now())))
    }
}

/// Passes on what the watch for one rival sees, and when it sees nothing.
struct Lookout {
    rival: Rival,
    rivals: Arc<Rivals>,
    filter: Arc<LeaseFilter>,
}

impl Observer for Lookout {
    fn observe(&self, change: &Change, _: bool) {
        let [old, new] =
            [&change.old, &change.new].map(|lease| lease.as_ref().map(|one| one.value()));
        // A new label is no sign of life.
        if old.as_ref().map(|old| &old["spec"]) != new.as_ref().map(|new| &new["spec"]) {
            self.filter
                .see(&change.key, new.unwrap_or_default(), old.is_none());
        }
    }

    fn note_feed(&self, feed: Feed<'_>) {
        self.rivals.sight.note(&self.rival, feed);
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        self.rivals.sight.forget(&self.rival);
    }
}
