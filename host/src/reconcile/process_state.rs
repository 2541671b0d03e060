//! What all controllers of the process share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::controller::RunningController;
use super::layer::{LayerFactory, NoLayer};
use super::locks::Locks;
use super::outages::Outages;
use super::queue::Queue;
use crate::kube::cache::Workloads;
use crate::kube::{Api, Cache, EventRecorder, Shard};
use crate::util::WeakList;

/// The caches of the management cluster and of the workload clusters.
pub struct Clusters {
    pub management: Arc<Cache>,
    pub workloads: Workloads,
}

impl Clusters {
    pub fn new(management: Arc<Cache>) -> Arc<Self> {
        Arc::new(Self {
            workloads: Workloads::new(Arc::clone(&management)),
            management,
        })
    }
}

pub struct Shared {
    pub clusters: Arc<Clusters>,
    pub recorder: EventRecorder,
    pub controllers: WeakList<RunningController>,
    pub make_layer: LayerFactory,
    pub outages: Outages,
    pub locks: Arc<Locks>,
    /// The queue of held Secrets that may have to be released.
    pub held_secrets: Arc<Queue>,
    pub plugin_namespace: Arc<str>,
    pub shard: Shard,
    pub sync_period: Duration,
    /// The concurrency of each kind, by its name in lower case, in place of the plugin's own.
    pub concurrency: BTreeMap<String, usize>,
    /// The runtime of the passes, which is not that of the watches.
    pub passes: Handle,
    /// Stops every controller.
    pub stop: CancellationToken,
}

impl Shared {
    /// Makes the state for a command that runs passes itself. Their events are discarded.
    pub fn standalone(api: Api, shard: Shard, plugin_namespace: Arc<str>) -> Self {
        Self {
            clusters: Clusters::new(Cache::standalone(api.clone(), &shard, &plugin_namespace)),
            recorder: EventRecorder::new(api).0,
            controllers: WeakList::default(),
            make_layer: Box::new(|_| Box::new(NoLayer)),
            outages: Outages::default(),
            locks: Arc::default(),
            held_secrets: Queue::new(None, Arc::default()),
            sync_period: Duration::MAX,
            concurrency: BTreeMap::new(),
            passes: Handle::current(),
            stop: CancellationToken::new(),
            plugin_namespace,
            shard,
        }
    }
}
