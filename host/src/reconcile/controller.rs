//! A controller's queue and subscriptions, which outlive the revisions that serve it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join;
use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::task::JoinHandle;
use tokio::task::coop::unconstrained;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::assignment::{Assignment, Served};
use super::dispatch::{Arrivals, Reconciler, Turn, dispatch};
use super::metrics::controller::ControllerMetrics;
use super::pass::{self, ObjectState};
use super::queue::{Next, Priority, Queue};
use super::shared::Shared;
use crate::capi::subject::Binding;
use crate::debug::explain::directory::Explainer;
use crate::debug::explain::explanation::{Audience, Explanation};
use crate::debug::explain::journal::{Journal, Trace};
use crate::debug::record::recording::Recording;
use crate::debug::record::store;
use crate::kube::cache::{Store, Subscriptions};
use crate::kube::client::resource::Resource;
use crate::kube::error::Code;
use crate::kube::events::{Event, Notice, Reference, Repeat};
use crate::kube::selection::Key;

struct Worker {
    queue: Arc<Queue>,
    journal: Journal,
    shared: Arc<Shared>,
    assignment: RwLock<Arc<Assignment>>,
    /// What the host's flags say.
    concurrency: Option<usize>,
    metrics: Arc<ControllerMetrics>,
    stop: CancellationToken,
}

impl Explainer for Worker {
    fn resource(&self) -> Arc<Resource> {
        Arc::clone(&self.assignment.read().binding.resource)
    }

    fn served(&self) -> Vec<Served> {
        self.assignment.read().served()
    }

    fn explain(&self, key: &Key, audience: Audience) -> Option<Explanation> {
        let (next, assignment) = (self.queue.upcoming(key)?, self.assignment.read());
        let kind = &assignment.binding.spec.kind;
        let revision = &assignment.serving(key).unwrap_or(&assignment).revision;
        Some(self.journal.explain(revision, kind, key, next, audience))
    }
}

impl Worker {
    async fn keep(&self, key: &Key, recording: Recording) {
        let Shared {
            clusters,
            plugin_namespace,
            recorder,
            ..
        } = &*self.shared;
        let error = match store::keep(&clusters.management, plugin_namespace, recording).await {
            Ok(secret) => return self.journal.note_recording(key, &secret),
            Err(error) => error,
        };
        tracing::warn!(%error, "the pass was not recorded");
        let resource = self.resource();
        if let Some(object) = clusters.management.peek(&resource, key) {
            // Any other error is about the plugin namespace, which is not the tenant's to see.
            let message = match error.code {
                Code::TooLarge => error.message,
                _ => "the recording could not be stored; the host's log says why".into(),
            };
            let event = Event {
                warning: true,
                reason: "NotRecorded".into(),
                message,
            };
            let about = Reference::to(&resource, &object);
            recorder.record(Notice { about, event }, &"capwasm".into(), Repeat::Reminder);
        }
    }

    fn show_concurrency(&self) {
        let concurrency = self.concurrency().try_into().unwrap_or(i64::MAX);
        self.metrics.concurrency.set(concurrency);
    }
}

impl Reconciler for Worker {
    type ObjectState = ObjectState;

    fn concurrency(&self) -> usize {
        let asked = || self.assignment.read().binding.spec.concurrency();
        self.concurrency.unwrap_or_else(asked)
    }

    async fn reconcile(&self, turn: Turn<'_, ObjectState>) -> Next {
        // Before anything is read, since the subject may be paused during this wait.
        let admitting = Arc::clone(&self.assignment.read());
        let admission = async {
            let cache = &self.shared.clusters.management;
            let may_act = || join(cache.api.fence.opened(), admitting.rivals.watches_open());
            loop {
                may_act().await;
                let revision = admitting.likely_revision(cache, turn.key).await;
                let admission = revision.share.admit(&turn.key.namespace).await;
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
        let (key, began, mut trace) = (turn.key, Timestamp::now(), Trace::default());
        let pass = pass::run(&self.shared, &assignment, turn, &mut trace);
        let pass = Box::pin(pass.instrument(span.clone()));
        let threads = assignment.revision.share.threads();
        let next = threads.run(&key.namespace, pass).await;
        if next.gone {
            self.journal.forget(key);
            return next;
        }
        let served_by = trace.revision.take();
        let served_by = served_by.as_ref().unwrap_or(&assignment.revision);
        let recording = trace.recording.take();
        self.journal.add(key, served_by, began, trace);
        if let Some(recording) = recording {
            self.keep(key, recording).instrument(span).await;
        }
        next
    }

    fn rested(&self, key: &Key, subscriptions: &Subscriptions) {
        self.journal.note_reads(key, subscriptions);
    }
}

pub struct Controller {
    worker: Arc<Worker>,
    store: Arc<Store>,
    arrivals: Arc<Arrivals>,
    stop: DropGuard,
    task: JoinHandle<Vec<ObjectState>>,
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
            queue: Arc::clone(&queue),
            journal: Journal::default(),
            stop: stop.clone(),
            shared: Arc::clone(shared),
            assignment: RwLock::new(Arc::new(assignment)),
            concurrency: shared.concurrency.get(&kind).copied(),
            metrics,
        });
        worker.show_concurrency();
        shared.directory.add(&worker);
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
