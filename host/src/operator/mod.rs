//! The operator's process. It connects to the cluster, elects a leader, runs the plugins and shuts
//! down.

mod address_space;
mod election;
mod endpoints;
mod metrics;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, bail};
use kube::config::Kubeconfig;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::election::Election;
pub use self::election::Timing;
use self::endpoints::Health;
pub use self::endpoints::{Address, Endpoints};
use self::metrics::ProcessMetrics;
use crate::capi::ownership::records::create_records;
use crate::debug::controller_layer;
use crate::debug::explain::history::Histories;
use crate::debug::explain::inquiries::Inquiries;
use crate::kube::cache::Scope;
use crate::kube::client::kubeconfig;
use crate::kube::client::throttle::Rate;
use crate::kube::{Api, Cache, CacheLimits, EventRecorder, Fence, Key, Quotas, Shard};
use crate::plugin::load::Loader;
use crate::plugin::registry::{Registry, Standby};
use crate::reconcile::Queue;
use crate::reconcile::process_state::{Clusters, Shared};
use crate::util::metrics::register;
use crate::util::{Size, vital};

/// Running passes get this long to end at shutdown, which is well within a Pod's 30 seconds.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// The last passes' events get this long to be sent.
const EVENT_FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the plugins wait for the host's records, without which some passes are repeated.
const RECORDS_TIMEOUT: Duration = Duration::from_secs(2);
const LEASE_NAME: &str = "capwasm";

pub struct Options {
    pub kubeconfig: Option<PathBuf>,
    pub plugin_namespace: Arc<str>,
    pub cache_dir: PathBuf,
    /// Whether plugins are compiled quickly rather than to fast code.
    pub prefers_baseline: bool,
    pub shard: Shard,
    /// This is `None` for a host that elects no leader.
    pub election: Option<Timing>,
    pub sync_period: Duration,
    pub slots: u16,
    pub memory_budget: Size,
    pub cache_limits: CacheLimits,
    /// The concurrency of each kind, by its name in lower case. It overrides what plugins ask for.
    pub concurrency: BTreeMap<String, usize>,
    /// The rate limit for requests to the management cluster.
    pub rate: Option<Rate>,
    pub endpoints: Endpoints,
}

/// Runs until SIGINT or SIGTERM.
pub async fn run(options: Options) -> anyhow::Result<()> {
    // Guests have threads of their own, so that no plugin can delay a watch.
    let mut builder = Builder::new_multi_thread();
    let passes = builder.thread_name("pass").enable_all().build()?;
    let result = serve(options, passes.handle().clone()).await;
    passes.shutdown_background();
    result
}

async fn serve(options: Options, passes: Handle) -> anyhow::Result<()> {
    let stop = stop_on_signal()?;
    let config = connection(options.kubeconfig.as_deref()).await?;
    let connect =
        |fence| Api::management(config.clone(), fence).context("cannot use the kubeconfig");
    let runtimes = vec![("main", Handle::current()), ("passes", passes.clone())];
    let _process = ProcessMetrics::of(runtimes);
    let health = Health::new(stop.clone());
    // A review changes nothing, so a standby may ask for one too.
    let reviewer = connect(Fence::open())?;
    let _servers = options.endpoints.serve(&health, reviewer).await?;
    let (compiler, capacity) = address_space::reserve(&options)?;
    let fence = match options.election {
        Some(_) => Fence::closed(),
        None => Fence::open(),
    };
    let host = Host {
        loader: Arc::new(Loader::new(compiler, capacity, fence.clone())),
        options: &options,
        passes,
        health,
        stop,
    };
    let version = env!("CARGO_PKG_VERSION");
    let namespace = &options.plugin_namespace;
    tracing::info!(server = %config.cluster_url, "capwasm {version} is looking for plugins in {namespace}");
    let Some(timing) = options.election else {
        host.lead(connect(fence)?).await;
        return Ok(());
    };

    let lease = Key::new(namespace, &options.shard.qualify(LEASE_NAME));
    let _leadership = register(&[("name", &lease.name)], || fence.clone());
    let mut election = Election::new(connect(Fence::open())?, lease, timing, fence.clone());
    let mut all_passes_ended = true;
    tokio::select! {
        () = election.acquire(|| !host.health.lacking.lock().is_empty()) => {}
        () = host.stand_by(connect(Fence::closed())?) => {}
        () = host.stop.cancelled() => {}
    }
    if !host.stop.is_cancelled() {
        // The leader starts new caches, which cannot be older than the previous leader's writes.
        all_passes_ended = tokio::select! {
            all_passes_ended = host.lead(connect(fence)?) => all_passes_ended,
            loss = election.hold() => bail!("this host no longer leads: {loss}"),
        };
    }
    if all_passes_ended && let Err(error) = election.release().await {
        tracing::warn!(%error, "the Lease was not released, and has to run out");
    }
    Ok(())
}

struct Host<'a> {
    options: &'a Options,
    loader: Arc<Loader>,
    passes: Handle,
    health: Arc<Health>,
    stop: CancellationToken,
}

impl Host<'_> {
    /// Runs until it is dropped.
    async fn stand_by(&self, api: Api) {
        let cache = self.cache(api.throttled(self.options.rate));
        let loader = Arc::clone(&self.loader);
        let shard = self.options.shard.clone();
        let namespace = &self.options.plugin_namespace;
        let lacking = Arc::clone(&self.health.lacking);
        let on_ready = || self.health.set_loaded();
        Standby::run(cache, loader, shard, namespace, lacking, on_ready).await;
    }

    /// Runs the plugins until the host is told to stop. Says whether all their passes ended.
    async fn lead(&self, api: Api) -> bool {
        self.health.is_leading.store(true, Relaxed);
        let api = api.throttled(self.options.rate);
        let clusters = Clusters::new(self.cache(api.clone()));
        let (recorder, sending) = EventRecorder::new(api);
        let sending = tokio::spawn(vital::watch("the sender of events", sending));
        let histories = Arc::<Histories>::default();
        let shared = Shared {
            stop: self.stop.clone(),
            clusters: Arc::clone(&clusters),
            recorder,
            controllers: Default::default(),
            make_layer: controller_layer::factory(Arc::clone(&histories)),
            locks: Arc::default(),
            outages: Default::default(),
            held_secrets: Queue::new(None, Arc::default()),
            plugin_namespace: Arc::clone(&self.options.plugin_namespace),
            shard: self.options.shard.clone(),
            sync_period: self.options.sync_period,
            concurrency: self.options.concurrency.clone(),
            passes: self.passes.clone(),
        };
        let work = async {
            let loader = Arc::clone(&self.loader);
            let namespace = &self.options.plugin_namespace;
            let records = create_records(Arc::clone(&clusters.management), Arc::clone(namespace));
            let records = vital::watch("the creation of records", records);
            let mut records = AbortOnDropHandle::new(tokio::spawn(records));
            _ = tokio::time::timeout(RECORDS_TIMEOUT, &mut records).await;
            // The events end when the last reference to this is dropped.
            let shared = Arc::new(shared);
            let inquiries = Inquiries::run(Arc::clone(&shared), histories);
            let plugins = Registry::run(shared, loader, namespace, || self.health.set_loaded());
            tokio::join!(plugins, inquiries);
            _ = tokio::time::timeout(EVENT_FLUSH_TIMEOUT, sending).await;
        };
        let shutdown_timeout = async {
            self.stop.cancelled().await;
            tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
            tracing::warn!("some passes did not end within {SHUTDOWN_TIMEOUT:?}");
        };
        tokio::select! {
            () = work => true,
            () = shutdown_timeout => false,
            () = clusters.workloads.drop_unused() => false,
        }
    }

    fn cache(&self, api: Api) -> Arc<Cache> {
        let scope = Scope::of(&self.options.shard, &self.options.plugin_namespace);
        let quotas = Quotas::new(self.options.cache_limits, &self.options.plugin_namespace);
        Cache::new(api, scope, quotas, Handle::current())
    }
}

fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let on_signal = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        on_signal.cancel();
        tracing::info!("stopping");
    });
    Ok(stop)
}

/// Never falls back to `~/.kube/config`, which may name any cluster at all.
async fn connection(path: Option<&Path>) -> anyhow::Result<kube::Config> {
    let file = if let Some(path) = path {
        Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?
    } else if let Some(file) =
        Kubeconfig::from_env().context("cannot read the files in KUBECONFIG")?
    {
        file
    } else {
        return kube::Config::incluster()
            .context("not in a Pod; pass --kubeconfig or set KUBECONFIG");
    };
    let config = kubeconfig::config(file).await;
    config.context("cannot use the kubeconfig")
}
