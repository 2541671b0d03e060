//! The process: its runtimes, its connection, and how it stops.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cache::{Cache, Scope, Workloads};
use crate::calls::Clusters;
use crate::clients::api::Api;
use crate::controller::{Capacity, Shared};
use crate::load::compiler::{CONCURRENT_LOADS, Compiler};
use crate::model::limits::Size;
use crate::plugins::Registry;
use crate::sandbox::Engine;
use crate::write::Recorder;

/// How long passes under way may take to end, well within a Pod's 30 seconds.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

pub struct Options {
    pub kubeconfig: Option<PathBuf>,
    pub plugin_namespace: String,
    pub cache_dir: PathBuf,
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
    pub sync_period: Duration,
    pub slots: u16,
    pub memory_budget: Size,
}

/// Runs until SIGINT or SIGTERM.
pub async fn run(options: Options) -> anyhow::Result<()> {
    // Guests have threads of their own, so that no plugin can delay a watch.
    let passes = Builder::new_multi_thread()
        .thread_name("pass")
        .enable_all()
        .build()?;
    let result = serve(options, passes.handle().clone()).await;
    passes.shutdown_background();
    result
}

async fn serve(options: Options, passes: Handle) -> anyhow::Result<()> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let config = connection(options.kubeconfig).await?;
    let server = config.cluster_url.clone();
    let api = Api::management(config).context("cannot use the kubeconfig")?;
    let engine = Engine::pooled(u32::from(options.slots) + CONCURRENT_LOADS as u32);
    let engine = engine.context("cannot set aside address space for --slots")?;
    let compiler = Compiler::new(engine, &options.cache_dir)?;

    let scope = match &options.namespace {
        Some(home) => Scope::Namespaces {
            home: Some(home.as_str().into()),
        },
        None => Scope::Cluster {
            apart: options.plugin_namespace.as_str().into(),
        },
    };
    let management = Cache::new(api.clone(), scope, Handle::current());
    let workloads = Workloads::new(Arc::clone(&management));
    let clusters = Arc::new(Clusters {
        management,
        workloads,
    });
    let (recorder, sending) = Recorder::new(api);
    tokio::spawn(sending);
    let stop = CancellationToken::new();
    let shared = Shared {
        stop: stop.clone(),
        clusters: Arc::clone(&clusters),
        recorder,
        watch_filter: options.watch_filter,
        sync_period: options.sync_period,
        passes,
    };
    let capacity = Capacity::of_host(options.slots.into(), options.memory_budget);
    let registry = Registry::new(shared, compiler, capacity, options.namespace);

    let (version, namespace) = (env!("CARGO_PKG_VERSION"), &options.plugin_namespace);
    tracing::info!(%server, "capwasm {version} is looking for plugins in {namespace}");
    let shutdown = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping");
        stop.cancel();
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        () = registry.run(namespace) => {}
        () = shutdown => tracing::warn!("some passes did not end within {SHUTDOWN_GRACE:?}"),
        () = clusters.workloads.tidy() => {}
    }
    Ok(())
}

/// Never `~/.kube/config` unasked: that may be any cluster at all.
async fn connection(path: Option<PathBuf>) -> anyhow::Result<kube::Config> {
    let kubeconfig = match path {
        Some(path) => Some(
            Kubeconfig::read_from(&path)
                .with_context(|| format!("cannot read {}", path.display()))?,
        ),
        None => Kubeconfig::from_env().context("cannot read the files in KUBECONFIG")?,
    };
    match kubeconfig {
        Some(kubeconfig) => {
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .context("cannot use the kubeconfig")
        }
        None => {
            kube::Config::incluster().context("not in a Pod; pass --kubeconfig or set KUBECONFIG")
        }
    }
}
