//! The controller of one kind. Its queue and subscriptions outlive the revisions that serve it.

pub mod config;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join;
use parking_lot::RwLock;
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use self::config::ControllerConfig;
use super::capacity::Admission;
use super::dispatch::{QueueNewObjects, ReconcileRequest, Reconciler, dispatch};
use super::layer::ControllerLayer;
use super::metrics::ControllerMetrics;
use super::{Next, ObjectState, Pass, PassOptions, Priority, Queue, Shared};
use crate::capi::Binding;
use crate::kube::cache::Store;
use crate::kube::{Key, Subscriptions};
use crate::util::vital;

/// The part of a controller that other code can look at while it runs.
pub struct RunningController {
    pub queue: Arc<Queue>,
    config: RwLock<Arc<ControllerConfig>>,
}

impl RunningController {
    /// Returns what a pass that began now would use.
    pub fn config(&self) -> Arc<ControllerConfig> {
        Arc::clone(&self.config.read())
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
        let config = self.controller.config();
        let cache = &self.shared.clusters.management;
        let may_act = || join(cache.api.fence.opened(), config.rivals.watches_open());
        loop {
            may_act().await;
            let revision = config.likely_revision(cache, key).await;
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
        let asked = || self.controller.config().binding.spec.concurrency();
        self.concurrency.unwrap_or_else(asked)
    }

    async fn reconcile(&self, request: ReconcileRequest<'_, ObjectState>) -> Next {
        let key = request.key;
        // This comes before any read, because the subject may be paused during the wait.
        let Some(_admission) = self.stop.run_until_cancelled(self.admit(key)).await else {
            return Next::IDLE;
        };
        let config = self.controller.config();
        // The span has the highest level, so that no log filter strips it from a line.
        let span = tracing::error_span!(
            "pass",
            plugin = %config.revision.plugin,
            revision = tracing::field::Empty,
            controller = %config.binding.spec.kind,
            object = %key,
        );
        let pass = self.layer.run_pass(Pass {
            shared: &self.shared,
            config: &config,
            request,
            options: PassOptions::ALL,
        });
        let threads = config.revision.share.threads();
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
    arrivals: Arc<QueueNewObjects>,
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Controller {
    /// Starts to watch the kind, and gives each of its objects a pass.
    pub fn start(shared: &Arc<Shared>, config: ControllerConfig) -> Self {
        let cache = &shared.clusters.management;
        let store = cache.store(&config.binding.resource, None);
        let kind = config.binding.spec.kind.to_ascii_lowercase();
        let metrics = ControllerMetrics::of(&config.revision.plugin, &kind);
        let queue = Queue::new(Some(shared.sync_period), Arc::clone(&metrics));
        let arrivals = Arc::new(QueueNewObjects(Arc::clone(&queue)));
        store.observe(&arrivals);
        let stop = shared.stop.child_token();
        let controller = Arc::new(RunningController {
            queue: Arc::clone(&queue),
            config: RwLock::new(Arc::new(config)),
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
            task: tokio::spawn(vital::watch("a controller", passes)),
        }
    }

    /// Says whether [`Self::configure`] can take `binding`. Another API version needs another watch.
    pub fn watches(&self, binding: &Binding) -> bool {
        self.store.resource == binding.resource
    }

    /// Passes that begin from now on use `config`.
    pub fn configure(&self, config: ControllerConfig) {
        let new = Arc::new(config);
        let current = &self.worker.controller.config;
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
