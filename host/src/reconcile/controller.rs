//! The controller of one kind. Its queue and subscriptions outlive the revisions that serve it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join;
use parking_lot::RwLock;
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::assignment::Assignment;
use super::capacity::Admission;
use super::dispatch::{Arrivals, Reconciler, Turn, dispatch};
use super::layer::ControllerLayer;
use super::metrics::controller::ControllerMetrics;
use super::pass::{ObjectState, Pass, PassOptions};
use super::queue::{Next, Priority, Queue};
use super::shared::Shared;
use crate::capi::subject::Binding;
use crate::kube::cache::{Store, Subscriptions};
use crate::kube::selection::Key;

/// The part of a controller that other code can look at while it runs.
pub struct RunningController {
    pub queue: Arc<Queue>,
    assignment: RwLock<Arc<Assignment>>,
}

impl RunningController {
    /// Returns what a pass that began now would use.
    pub fn assignment(&self) -> Arc<Assignment> {
        Arc::clone(&self.assignment.read())
    }
}

/// Runs the passes of one controller.
struct Worker {
    controller: Arc<RunningController>,
    layer: Box<dyn ControllerLayer>,
    shared: Arc<Shared>,
    /// The concurrency that the host's flags set, in place of the plugin's.
    concurrency: Option<usize>,
    metrics: Arc<ControllerMetrics>,
    stop: CancellationToken,
}

impl Worker {
    /// Waits until the host may act, and has a slot and memory for a pass over `key`.
    async fn admit(&self, key: &Key) -> Admission {
        let assignment = self.controller.assignment();
        let cache = &self.shared.clusters.management;
        let may_act = || join(cache.api.fence.opened(), assignment.rivals.watches_open());
        loop {
            may_act().await;
            let revision = assignment.likely_revision(cache, key).await;
            let admission = revision.share.admit(&key.namespace).await;
            // The host may have lost the right to act meanwhile, and must not wait in a slot.
            if unconstrained(may_act()).now_or_never().is_some() {
                return admission;
            }
        }
    }

    fn export_concurrency(&self) {
        let concurrency = self.concurrency().try_into().unwrap_or(i64::MAX);
        self.metrics.concurrency.set(concurrency);
    }
}

impl Reconciler for Worker {
    type ObjectState = ObjectState;

    fn concurrency(&self) -> usize {
        let asked = || self.controller.assignment().binding.spec.concurrency();
        self.concurrency.unwrap_or_else(asked)
    }

    async fn reconcile(&self, request: Turn<'_, ObjectState>) -> Next {
        let key = request.key;
        // This comes before any read, because the subject may be paused during the wait.
        let Some(_admission) = self.stop.run_until_cancelled(self.admit(key)).await else {
            return Next::IDLE;
        };
        let assignment = self.controller.assignment();
        // The span has the highest level, so that no log filter strips it from a line.
        let span = tracing::error_span!(
            "pass",
            plugin = %assignment.revision.plugin,
            revision = tracing::field::Empty,
            controller = %assignment.binding.spec.kind,
            object = %key,
        );
        let pass = self.layer.run_pass(Pass {
            shared: &self.shared,
            assignment: &assignment,
            request,
            options: PassOptions::ALL,
        });
        let threads = assignment.revision.share.threads();
        threads.run(&key.namespace, pass.instrument(span)).await
    }

    fn subscribed(&self, key: &Key, subscriptions: &Subscriptions) {
        self.layer.subscribed(key, subscriptions);
    }
}

/// Owns a running controller. Dropping it starts no more passes.
pub struct Controller {
    worker: Arc<Worker>,
    store: Arc<Store>,
    arrivals: Arc<Arrivals>,
    stop: DropGuard,
    task: JoinHandle<Vec<ObjectState>>,
}

impl Controller {
    /// Starts to watch the kind, and gives each of its objects a pass.
    pub fn start(shared: &Arc<Shared>, assignment: Assignment) -> Self {
        let cache = &shared.clusters.management;
        let store = cache.store(&assignment.binding.resource, None);
        let kind = assignment.binding.spec.kind.to_ascii_lowercase();
        let metrics = ControllerMetrics::of(&assignment.revision.plugin, &kind);
        let queue = Queue::new(Some(shared.sync_period), Arc::clone(&metrics));
        let arrivals = Arc::new(Arrivals(Arc::clone(&queue)));
        store.observe(&arrivals);
        let stop = shared.stop.child_token();
        let controller = Arc::new(RunningController {
            queue: Arc::clone(&queue),
            assignment: RwLock::new(Arc::new(assignment)),
        });
        shared.controllers.add(&controller);
        let worker = Arc::new(Worker {
            layer: (shared.make_layer)(&controller),
            controller,
            stop: stop.clone(),
            shared: Arc::clone(shared),
            concurrency: shared.concurrency.get(&kind).copied(),
            metrics,
        });
        worker.export_concurrency();
        let runtime = shared.passes.clone();
        let passes = dispatch(queue, Arc::clone(&worker), runtime, stop.clone());
        Self {
            worker,
            store,
            arrivals,
            stop: stop.drop_guard(),
            task: tokio::spawn(passes),
        }
    }

    /// Says whether [`Self::assign`] can take `binding`. Another API version needs another watch.
    pub fn watches(&self, binding: &Binding) -> bool {
        self.store.resource == binding.resource
    }

    /// Passes that begin from now on use `assignment`.
    pub fn assign(&self, assignment: Assignment) {
        let new = Arc::new(assignment);
        let current = &self.worker.controller.assignment;
        let old = std::mem::replace(&mut *current.write(), Arc::clone(&new));
        self.worker.export_concurrency();
        if !old.is_same(&new) {
            self.resync();
        }
    }

    /// Queues every subject that is in the cache.
    pub fn resync(&self) {
        for key in self.store.keys() {
            self.arrivals.0.push(&key, Priority::Routine);
        }
    }

    /// Starts no more passes. The future completes when the running ones have ended.
    pub fn stop(self) -> impl Future<Output = ()> {
        drop(self.stop);
        async { _ = self.task.await }
    }
}
