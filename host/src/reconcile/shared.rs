//! What all controllers of the process share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::calls::environment::Clusters;
use super::outages::Outages;
use super::queue::Queue;
use crate::debug::dry_run::request_pattern::RequestPattern;
use crate::debug::explain::directory::Directory;
use crate::kube::cache::{Cache, CacheLimits, Quotas, Scope};
use crate::kube::client::api::Api;
use crate::kube::events::EventRecorder;
use crate::kube::shard::Shard;

pub struct Shared {
    pub clusters: Arc<Clusters>,
    pub recorder: EventRecorder,
    pub directory: Directory,
    pub outages: Outages,
    /// The Secrets that may have to be let go.
    pub held_secrets: Arc<Queue>,
    pub plugin_namespace: Arc<str>,
    pub shard: Shard,
    /// For rehearsals: the only HTTP requests that are sent. Nothing is recorded then.
    pub sendable: Option<Arc<[RequestPattern]>>,
    pub sync_period: Duration,
    /// By kind in lower case, in place of what plugins ask for.
    pub concurrency: BTreeMap<String, usize>,
    /// Passes run here, apart from the watches.
    pub passes: Handle,
    /// Stops every controller.
    pub stop: CancellationToken,
}

impl Shared {
    /// For passes in a process that is no host. Their events go nowhere.
    pub fn standalone(api: Api, shard: Shard, plugin_namespace: Arc<str>) -> Self {
        let scope = Scope::of(&shard, &plugin_namespace);
        let quotas = Quotas::new(CacheLimits::NONE, &plugin_namespace);
        Self {
            clusters: Clusters::new(Cache::new(api.clone(), scope, quotas, Handle::current())),
            recorder: EventRecorder::new(api).0,
            directory: Directory::default(),
            outages: Outages::default(),
            held_secrets: Queue::new(None, Arc::default()),
            sendable: None,
            sync_period: Duration::MAX,
            concurrency: BTreeMap::new(),
            passes: Handle::current(),
            stop: CancellationToken::new(),
            plugin_namespace,
            shard,
        }
    }
}
