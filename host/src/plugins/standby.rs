//! Keeps every revision compiled that this host could need if it came to lead. It writes nothing.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::last_good::{self, Record};
use super::loader::{Attempt, Loader};
use super::registry::CONCURRENCY;
use super::roll::Roll;
use super::shelf::Shelf;
use super::track::Track;
use crate::cache::Cache;
use crate::controller::{Next, Reconciler, Turn, dispatch};
use crate::load::Refusal;
use crate::model::error::CallResult;
use crate::model::shard::Shard;

const RETRY: Duration = Duration::from_secs(30);

pub struct Standby {
    cache: Arc<Cache>,
    loader: Arc<Loader>,
    shard: Shard,
    roll: Arc<Roll>,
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
        let roll = Roll::new(&cache, namespace);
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
        shelf: &mut Shelf<'_>,
        warm: &mut Warm,
        waker: &Waker,
    ) -> CallResult<Next> {
        let Some(files) = shelf.files().await? else {
            return Ok(Next::GONE);
        };
        let mut results: Vec<Result<_, Refusal>> = Vec::new();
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
                        .load(&self.loader, shelf, (name, manifest), waker, None)
                        .await,
                );
            }
        }
        let record = last_good::read(shelf).await?;
        let copies = Vec::from_iter(record.into_iter().flat_map(Record::copies));
        for (stored, attempt) in copies.into_iter().zip(&mut warm.1) {
            if let Ok(supply) = stored.supply() {
                let ceiling = Arc::default();
                results.push(
                    self.loader
                        .load(shelf, stored.manifest, supply, &ceiling, attempt, None)
                        .await,
                );
            }
        }
        let may_pass = |result: &Result<_, Refusal>| result.as_ref().is_err_and(Refusal::may_pass);
        Ok(Next {
            after: results.iter().any(may_pass).then_some(RETRY),
            ..Next::IDLE
        })
    }
}

impl Reconciler for Standby {
    type Memory = Warm;

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn reconcile(&self, turn: Turn<'_, Warm>) -> Next {
        let mut shelf = Shelf {
            cache: &self.cache,
            shard: &self.shard,
            tracker: turn.tracker,
            plugin: turn.key,
        };
        let span = tracing::error_span!("standby", plugin = %turn.key.name);
        let next = self
            .warm(&mut shelf, turn.memory, turn.waker)
            .instrument(span)
            .await;
        self.roll.had_turn(turn.key);
        next.unwrap_or(Next::RETRY)
    }
}
