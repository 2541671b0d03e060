//! Keeps every revision compiled that this host could need if it came to lead. It writes nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::error::LoadError;
use super::informer::PluginInformer;
use super::last_good::{self, Record};
use super::loader::{Attempt, Loader};
use super::registry::CONCURRENCY;
use super::store::PluginStore;
use super::track::Track;
use crate::kube::cache::Cache;
use crate::kube::error::CallResult;
use crate::kube::shard::Shard;
use crate::kube::trigger::Trigger;
use crate::reconcile::dispatch::{Reconciler, Turn, dispatch};
use crate::reconcile::queue::Next;

const RETRY: Duration = Duration::from_secs(30);

pub struct Standby {
    cache: Arc<Cache>,
    loader: Arc<Loader>,
    shard: Shard,
    roll: Arc<PluginInformer>,
}

/// For the wanted revision and the canary, and for the last good one and the one before.
#[derive(Default)]
pub struct Warm([Track; 2], [Option<Attempt>; 2]);

impl Standby {
    /// Runs until it is dropped, and calls `on_ready` once all that was there is compiled.
    pub async fn run(
        cache: Arc<Cache>,
        loader: Arc<Loader>,
        shard: Shard,
        namespace: &Arc<str>,
        on_ready: impl FnOnce(),
    ) {
        let roll = PluginInformer::new(&cache, namespace);
        let standby = Arc::new(Self {
            cache: Arc::clone(&cache),
            roll: Arc::clone(&roll),
            loader,
            shard,
        });
        let (queue, never) = (Arc::clone(&roll.queue), CancellationToken::new());
        let ready = async {
            roll.called(&cache, namespace).await;
            on_ready();
        };
        tokio::join!(dispatch(queue, standby, Handle::current(), never), ready);
    }

    /// Why a revision does not load is for the leader to say.
    async fn warm(
        &self,
        store: &mut PluginStore<'_>,
        warm: &mut Warm,
        trigger: &Trigger,
    ) -> CallResult<Next> {
        let Some(files) = store.files().await? else {
            return Ok(Next::GONE);
        };
        let mut results: Vec<Result<_, LoadError>> = Vec::new();
        for (head, track) in [Some(&files.head), files.canary.as_ref()]
            .into_iter()
            .zip(&mut warm.0)
        {
            let Some(head) = head else {
                *track = Track::default();
                continue;
            };
            let name = head["metadata"]["name"].as_str().unwrap_or_default();
            if let Ok(manifest) = track.read(head, files.site.as_ref()) {
                results.push(
                    track
                        .load(&self.loader, store, (name, manifest), trigger, None)
                        .await,
                );
            }
        }
        let record = last_good::read(store).await?;
        let copies = Vec::from_iter(record.into_iter().flat_map(Record::copies));
        for (stored, attempt) in copies.into_iter().zip(&mut warm.1) {
            if let Ok(supply) = stored.supply() {
                let ceiling = Arc::default();
                results.push(
                    self.loader
                        .load(store, stored.manifest, supply, &ceiling, attempt, None)
                        .await,
                );
            }
        }
        let is_transient =
            |result: &Result<_, LoadError>| result.as_ref().is_err_and(LoadError::is_transient);
        Ok(Next {
            after: results.iter().any(is_transient).then_some(RETRY),
            ..Next::IDLE
        })
    }
}

impl Reconciler for Standby {
    type ObjectState = Warm;

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn reconcile(&self, turn: Turn<'_, Warm>) -> Next {
        let mut store = PluginStore {
            cache: &self.cache,
            shard: &self.shard,
            tracker: turn.tracker,
            plugin: turn.key,
        };
        let span = tracing::error_span!("standby", plugin = %turn.key.name);
        let next = self
            .warm(&mut store, turn.memory, turn.trigger)
            .instrument(span)
            .await;
        self.roll.had_turn(turn.key);
        next.unwrap_or(Next::RETRY)
    }
}
