//! A controller's queue and subscriptions, which outlive the revisions that serve it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join;
use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::dispatch::{Reconciler, Turn, dispatch};
use super::pass::{self, Memory};
use super::queue::{Next, Priority, Queue};
use super::revision::Revision;
use crate::cache::{Cache, Change, Observer, Store, Tracker};
use crate::calls::{Clusters, Context, Rivals};
use crate::metrics::{ControllerMetrics, RevisionMetrics};
use crate::model::label_selector::LabelSelector;
use crate::model::selection::Key;
use crate::model::shard::Shard;
use crate::write::{Binding, Recorder, Subject};

/// What all controllers of the process share.
pub struct Shared {
    pub clusters: Arc<Clusters>,
    pub recorder: Recorder,
    pub shard: Shard,
    pub sync_period: Duration,
    /// By kind in lower case, in place of what plugins ask for.
    pub concurrency: BTreeMap<String, usize>,
    /// Passes run here, apart from the watches.
    pub passes: Handle,
    /// Stops every controller.
    pub stop: CancellationToken,
}

/// What serves a controller for now.
pub struct Assignment {
    pub revision: Arc<Revision>,
    pub binding: Arc<Binding>,
    /// Has the plugin's permissions checked again.
    pub on_missing_rbac: Waker,
    pub on_last_strike: Waker,
    pub rivals: Arc<Rivals>,
    pub metrics: Arc<RevisionMetrics>,
    /// What serves the subjects of some Clusters instead. They wait while that is `None`.
    pub canary: Option<Box<(LabelSelector, Option<Assignment>)>>,
}

impl Assignment {
    /// The revision that a pass over `key` would pick now. This subscribes to nothing.
    async fn likely_revision(&self, cache: &Arc<Cache>, key: &Key) -> &Revision {
        let canary = async {
            let (selector, canary) = self.canary.as_deref()?;
            let object = cache.peek(&self.binding.resource, key)?;
            let subject = Subject::new(Arc::clone(&self.binding), Arc::clone(cache), object);
            let cluster = Context::cluster_labels(&mut Tracker::default(), cache, &subject)
                .await
                .ok()??;
            canary.as_ref().filter(|_| selector.matches(&cluster))
        };
        &canary.await.unwrap_or(self).revision
    }

    /// Whether every subject would get the same pass from `other`.
    fn is_same(&self, other: &Self) -> bool {
        let canaries_agree = match (self.canary.as_deref(), other.canary.as_deref()) {
            (Some((ours, Some(one))), Some((theirs, Some(other)))) => {
                ours == theirs && one.is_same(other)
            }
            (Some((ours, None)), Some((theirs, None))) => ours == theirs,
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        canaries_agree
            && Arc::ptr_eq(&self.revision, &other.revision)
            && self.binding == other.binding
    }
}

struct Worker {
    shared: Arc<Shared>,
    assignment: RwLock<Arc<Assignment>>,
    /// What the host's flags say.
    concurrency: Option<usize>,
    metrics: Arc<ControllerMetrics>,
    stop: CancellationToken,
}

impl Worker {
    fn show_concurrency(&self) {
        let concurrency = self.concurrency().try_into().unwrap_or(i64::MAX);
        self.metrics.concurrency.set(concurrency);
    }
}

impl Reconciler for Worker {
    type Memory = Memory;

    fn concurrency(&self) -> usize {
        let asked = || self.assignment.read().binding.spec.concurrency();
        self.concurrency.unwrap_or_else(asked)
    }

    async fn reconcile(&self, turn: Turn<'_, Memory>) -> Next {
        // Before anything is read, since the subject may be paused during this wait.
        let admitting = Arc::clone(&self.assignment.read());
        let admission = async {
            let cache = &self.shared.clusters.management;
            let may_act = || join(cache.api.fence.opened(), admitting.rivals.sight.clear());
            loop {
                may_act().await;
                let revision = admitting.likely_revision(cache, turn.key).await;
                let admission = revision.share.admit().await;
                // That may have taken long, and slots are not for waiting in.
                if unconstrained(may_act()).now_or_never().is_some() {
                    break admission;
                }
            }
        };
        let Some(_admission) = self.stop.run_until_cancelled(admission).await else {
            return Next::IDLE;
        };
        let assignment = Arc::clone(&self.assignment.read());
        // At the highest level, so that no filter strips it from a line.
        let span = tracing::error_span!(
            "pass",
            plugin = %assignment.revision.plugin,
            revision = tracing::field::Empty,
            controller = %assignment.binding.spec.kind,
            object = %turn.key,
        );
        pass::run(&self.shared, &assignment, turn)
            .instrument(span)
            .await
    }
}

/// Queues objects as they appear. From then on, each subscribes to itself.
struct Arrivals(Arc<Queue>);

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

pub struct Controller {
    worker: Arc<Worker>,
    store: Arc<Store>,
    arrivals: Arc<Arrivals>,
    stop: DropGuard,
    task: JoinHandle<Vec<Memory>>,
}

impl Controller {
    pub fn start(shared: &Arc<Shared>, assignment: Assignment) -> Self {
        let store = shared
            .clusters
            .management
            .store(&assignment.binding.resource, None);
        let kind = assignment.binding.spec.kind.to_ascii_lowercase();
        let metrics = ControllerMetrics::of(&assignment.revision.plugin, &kind);
        let queue = Queue::new(Some(shared.sync_period), Arc::clone(&metrics));
        let arrivals = Arc::new(Arrivals(Arc::clone(&queue)));
        store.observe(&arrivals);
        let stop = shared.stop.child_token();
        let worker = Arc::new(Worker {
            stop: stop.clone(),
            shared: Arc::clone(shared),
            assignment: RwLock::new(Arc::new(assignment)),
            concurrency: shared.concurrency.get(&kind).copied(),
            metrics,
        });
        worker.show_concurrency();
        let passes = dispatch(
            queue,
            Arc::clone(&worker),
            shared.passes.clone(),
            stop.clone(),
        );
        Self {
            worker,
            store,
            arrivals,
            stop: stop.drop_guard(),
            task: tokio::spawn(passes),
        }
    }

    /// Whether [`Self::assign`] can take `binding`; another version needs another watch.
    pub fn watches(&self, binding: &Binding) -> bool {
        self.store.resource == binding.resource
    }

    /// Passes that begin from now on use `assignment`.
    pub fn assign(&self, assignment: Assignment) {
        let new = Arc::new(assignment);
        let old = std::mem::replace(&mut *self.worker.assignment.write(), Arc::clone(&new));
        self.worker.show_concurrency();
        if !old.is_same(&new) {
            self.resync();
        }
    }

    /// Gives every subject a pass, from the cache.
    pub fn resync(&self) {
        for key in self.store.keys() {
            self.arrivals.0.push(&key, Priority::Routine);
        }
    }

    /// Starts no more passes. The future ends with the last one under way.
    pub fn stop(self) -> impl Future<Output = ()> {
        drop(self.stop);
        async { _ = self.task.await }
    }
}
