//! Hands queued subjects to a reconciler, and subscribes each to what its pass read.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::queue::{Next, Priority, Queue};
use crate::kube::cache::{Change, Observer, Subscriptions, Tracker};
use crate::kube::selection::Key;
use crate::kube::tenant;
use crate::kube::trigger::Trigger;

pub trait Reconciler: Send + Sync + 'static {
    /// What is remembered of a subject between its passes.
    type ObjectState: Default + Send;

    /// How many turns one namespace may have at once. The queue shares it among several.
    fn concurrency(&self) -> usize;

    fn reconcile(&self, turn: Turn<'_, Self::ObjectState>) -> impl Future<Output = Next> + Send;

    /// Hears what will wake a subject after its turn.
    fn subscribed(&self, _: &Key, _: &Subscriptions) {}
}

/// One subject's turn.
pub struct Turn<'a, M> {
    pub key: &'a Key,
    /// The lowest number that no other running turn has.
    pub lane: usize,
    pub tracker: &'a mut Tracker,
    pub memory: &'a mut M,
    pub trigger: &'a Trigger,
}

/// Queues objects as they appear. From then on, each subscribes to itself.
pub struct Arrivals(pub Arc<Queue>);

impl Observer for Arrivals {
    fn observe(&self, change: &Change, listed: bool) {
        if change.old.is_none() {
            let priority = if listed {
                Priority::Routine
            } else {
                Priority::Change
            };
            self.0.push(&change.key, priority);
        }
    }
}

struct Known<M> {
    memory: M,
    subscriptions: Subscriptions,
    trigger: Trigger,
}

/// Runs passes on `runtime` until `stop`, and then waits for those under way.
/// Returns what was remembered.
pub async fn dispatch<R: Reconciler>(
    queue: Arc<Queue>,
    reconciler: Arc<R>,
    runtime: Handle,
    stop: CancellationToken,
) -> Vec<R::ObjectState> {
    let mut resting: HashMap<Key, Known<R::ObjectState>> = HashMap::new();
    let mut lanes = BTreeSet::new();
    let mut passes = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            Some(ended) = passes.join_next() => {
                // A pass catches its own panics, so this is the runtime shutting down.
                let Ok((key, lane, known, next)): Result<(Key, usize, _, Next), _> = ended else { break };
                lanes.remove(&lane);
                queue.finish(&key, next);
                if !next.gone {
                    resting.insert(key, known);
                }
            }
            () = stop.cancelled(), if passes.is_empty() => break,
            key = queue.pop(|| reconciler.concurrency()), if !stop.is_cancelled() => {
                if stop.is_cancelled() {
                    continue;
                }
                let lane = (0..).find(|&lane| lanes.insert(lane)).expect("some number is free");
                let mut known = resting.remove(&key).unwrap_or_else(|| Known {
                    memory: R::ObjectState::default(),
                    subscriptions: Subscriptions::default(),
                    trigger: queue.trigger(&key),
                });
                let reconciler = Arc::clone(&reconciler);
                let pass = tenant::scope(Arc::clone(&key.namespace), async move {
                    let next = run(&*reconciler, &key, lane, &mut known).await;
                    (key, lane, known, next)
                });
                passes.spawn_on(pass, &runtime);
            }
        }
    }
    resting.into_values().map(|known| known.memory).collect()
}

async fn run<R: Reconciler>(
    reconciler: &R,
    key: &Key,
    lane: usize,
    known: &mut Known<R::ObjectState>,
) -> Next {
    let Known {
        memory,
        subscriptions,
        trigger,
    } = known;
    subscriptions.suspend();
    let mut tracker = Tracker::default();
    let pass = reconciler.reconcile(Turn {
        key,
        lane,
        tracker: &mut tracker,
        memory,
        trigger,
    });
    // The panic has been printed. It costs one pass, like a trap.
    let next = AssertUnwindSafe(pass)
        .catch_unwind()
        .await
        .unwrap_or(Next::RETRY);
    tracker.finish_writes().await;
    subscriptions.renew(tracker, next.failed, trigger);
    reconciler.subscribed(key, subscriptions);
    next
}
