//! Watches the Leases of a plugin's rivals, and decides when one has stopped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::cache::{Cache, NamedWatch};
use crate::calls::Rivals;
use crate::clients::resource::Resource;
use crate::model::error::{CallError, CallResult};
use crate::model::rollout::Rival;
use crate::model::selection::Key;

pub struct Rivalry {
    pub rivals: Arc<Rivals>,
    watches: BTreeMap<Rival, NamedWatch>,
}

impl Rivalry {
    pub fn new(waker: &Waker) -> Self {
        Self {
            rivals: Arc::new(Rivals::new(waker.clone())),
            watches: BTreeMap::new(),
        }
    }

    /// Once this has succeeded, `rivals` knows who of `wanted` is there.
    pub async fn watch(&mut self, cache: &Cache, wanted: &[Rival]) -> CallResult<()> {
        for rival in wanted {
            if !self.watches.contains_key(rival) {
                let place = (rival.namespace.as_deref(), rival.name.as_str());
                let watch = NamedWatch::start(cache, Resource::leases(), place, &self.rivals);
                let during =
                    |error: CallError| error.during(format!("looking for the rival {rival}"));
                self.watches
                    .insert(rival.clone(), watch.await.map_err(during)?);
            }
        }
        Ok(())
    }

    /// Forgets the rivals that are not `wanted` or have stopped, and says when to look again.
    pub async fn review(
        &mut self,
        cache: &Cache,
        wanted: &[Rival],
    ) -> CallResult<Option<Duration>> {
        self.watches.retain(|rival, _| wanted.contains(rival));
        let is_wanted = |key: &Key| {
            let is_there =
                |rival: &Rival| (rival.namespace.as_deref()).is_none_or(|n| *n == *key.namespace);
            wanted
                .iter()
                .any(|rival| rival.name == *key.name && is_there(rival))
        };
        self.rivals.dismiss(|key, _| !is_wanted(key));
        for (key, sighting) in self.rivals.present() {
            if sighting.runs_out <= Instant::now() {
                // A watch that has stalled looks just like a rival that has stopped.
                let lease = cache.fetch(&Resource::leases(), &key).await?;
                let lease = lease.map(|lease| lease.value()).unwrap_or_default();
                self.rivals.see(&key, &lease, false);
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
