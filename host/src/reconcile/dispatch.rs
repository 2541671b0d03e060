//! Hands queued subjects to a reconciler, and subscribes each to what its pass read.

use std::collections::{BTreeSet, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::queue::{Next, Priority, Queue};
use crate::kube::cache::Change;
use crate::kube::{Key, Observer, Subscriptions, Tracker, Trigger, tenant};
use crate::util::vital;

pub trait Reconciler: Send + Sync + 'static {
    /// What is remembered of a subject between its passes.
    type ObjectState: Default + Send;

    /// How many passes may run at once. The queue divides this among the namespaces.
    fn concurrency(&self) -> usize;

    /// Runs one pass. It is never called for a key whose pass is still running.
    fn reconcile(
        &self,
        request: ReconcileRequest<'_, Self::ObjectState>,
    ) -> impl Future<Output = Next> + Send;

    /// Is told after each pass which changes will cause the subject's next one.
    fn subscribed(&self, _: &Key, _: &Subscriptions) {}
}

/// The object to reconcile, and what its pass works with.
pub struct ReconcileRequest<'a, M> {
    pub key: &'a Key,
    /// The lowest number that no other running pass has.
    pub lane: usize,
    pub tracker: &'a mut Tracker,
    pub state: &'a mut M,
    /// Queues this object again.
    pub trigger: &'a Trigger,
}

/// Queues objects as they appear. From then on, each subscribes to itself.
pub struct QueueNewObjects(pub Arc<Queue>);

impl Observer for QueueNewObjects {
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

struct SubjectEntry<M> {
    state: M,
    subscriptions: Subscriptions,
    trigger: Trigger,
}

/// Runs passes on `runtime` until `stop`, and then waits for the running ones.
/// Returns the state of each object that still exists.
pub async fn dispatch<R: Reconciler>(
    queue: Arc<Queue>,
    reconciler: Arc<R>,
    runtime: Handle,
    stop: CancellationToken,
) -> Vec<R::ObjectState> {
    let mut idle: HashMap<Key, SubjectEntry<R::ObjectState>> = HashMap::new();
    let mut lanes = BTreeSet::new();
    let mut running = HashMap::new();
    let mut passes = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            Some(ended) = passes.join_next_with_id() => {
                let (task, entry, next) = match ended {
                    Ok((task, (entry, next))) => (task, Some(entry), next),
                    Err(error) => {
                        // A pass catches its own panics, so this is the code around it, or a
                        // runtime that shuts down.
                        if error.is_panic() || !stop.is_cancelled() {
                            vital::report("a controller");
                        }
                        (error.id(), None, Next::RETRY)
                    }
                };
                let (key, lane) = running.remove(&task).expect("each task is noted as it starts");
                lanes.remove(&lane);
                queue.finish(&key, next);
                idle.extend(entry.filter(|_| !next.gone).map(|entry| (key, entry)));
            }
            () = stop.cancelled(), if passes.is_empty() => break,
            key = queue.pop(|| reconciler.concurrency()), if !stop.is_cancelled() => {
                if stop.is_cancelled() {
                    continue;
                }
                let lane = (0..).find(|&lane| lanes.insert(lane)).expect("some number is free");
                let mut entry = idle.remove(&key).unwrap_or_else(|| SubjectEntry {
                    state: R::ObjectState::default(),
                    subscriptions: Subscriptions::default(),
                    trigger: queue.trigger(&key),
                });
                let (reconciler, subject) = (Arc::clone(&reconciler), key.clone());
                let pass = tenant::scope(Arc::clone(&key.namespace), async move {
                    let next = run(&*reconciler, &subject, lane, &mut entry).await;
                    (entry, next)
                });
                running.insert(passes.spawn_on(pass, &runtime).id(), (key, lane));
            }
        }
    }
    idle.into_values().map(|entry| entry.state).collect()
}

async fn run<R: Reconciler>(
    reconciler: &R,
    key: &Key,
    lane: usize,
    entry: &mut SubjectEntry<R::ObjectState>,
) -> Next {
    let subscriptions = &mut entry.subscriptions;
    subscriptions.suspend();
    let mut tracker = Tracker::default();
    let pass = reconciler.reconcile(ReconcileRequest {
        key,
        lane,
        tracker: &mut tracker,
        state: &mut entry.state,
        trigger: &entry.trigger,
    });
    // The panic has been printed. It costs one pass, like a trap.
    let ended = AssertUnwindSafe(pass).catch_unwind().await;
    let next = ended.unwrap_or(Next::RETRY);
    tracker.finish_writes().await;
    subscriptions.renew(tracker, next.failed, &entry.trigger);
    reconciler.subscribed(key, subscriptions);
    next
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    /// Panics after its first pass, and stops the controller after its second.
    #[derive(Default)]
    struct Faulty {
        passes: AtomicUsize,
        stop: CancellationToken,
    }

    impl Reconciler for Faulty {
        type ObjectState = ();

        fn concurrency(&self) -> usize {
            1
        }

        async fn reconcile(&self, _: ReconcileRequest<'_, ()>) -> Next {
            Next::IDLE
        }

        fn subscribed(&self, _: &Key, _: &Subscriptions) {
            assert_ne!(self.passes.fetch_add(1, Relaxed), 0, "a bug");
            self.stop.cancel();
        }
    }

    #[tokio::test]
    async fn a_task_that_dies_is_reported_and_its_subject_gets_another_pass() {
        let queue = Queue::new(None, Arc::default());
        queue.push(&Key::new("a", "b"), Priority::Change);
        let faulty = Arc::new(Faulty::default());
        dispatch(
            queue,
            Arc::clone(&faulty),
            Handle::current(),
            faulty.stop.clone(),
        )
        .await;
        assert_eq!(faulty.passes.load(Relaxed), 2);
        assert!(vital::failure().unwrap().contains("a controller"));
    }
}
