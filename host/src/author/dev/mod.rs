//! `capwasm dev`: builds a plugin on each save, applies it, and follows what it does.
//!
//! A real host runs the plugin, so it is loaded and swapped as in production. That host is the
//! given cluster's own, or else a child process on a disposable control plane.

mod apply;
mod cleanup;
mod disposable;
mod host_log;
mod pod_logs;
mod rebuild;
mod sources;
mod stand_in_loop;
mod status;

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use parking_lot::Mutex;

use self::disposable::Disposable;
use self::rebuild::Builder;
use super::progress;
use super::project::Project;
use super::signals::Signals;
use crate::capi::ControllerSpec;
use crate::kube::{Api, Cache, CallResult, Fence, Resource, Shard};
use crate::plugin::compile::compiler::Compiler;
use crate::plugin::status::wasm_plugin;
use crate::sandbox::OriginPattern;
use crate::util::Digest;

pub struct Options {
    pub project: Project,
    /// Without one, a disposable cluster is started.
    pub cluster: Option<kube::Config>,
    pub plugin_namespace: Arc<str>,
    pub origins: Vec<OriginPattern>,
    pub settings: BTreeMap<String, String>,
    /// It keeps its results in `cache_dir`, where the disposable cluster's host finds them.
    pub compiler: Compiler,
    pub cache_dir: PathBuf,
    /// How long the plugin may take to delete what it has made in a disposable cluster.
    pub timeout: Duration,
}

/// The cluster that the plugin is applied to.
struct Cluster {
    cache: Arc<Cache>,
    plugin_namespace: Arc<str>,
    applied: Mutex<Option<Arc<Applied>>>,
    /// The problems that have been shown, and that would otherwise be shown at each poll.
    shown_problems: Mutex<HashSet<String>>,
}

/// The revision that was applied last.
struct Applied {
    name: String,
    digest: Digest,
    /// The name, the version and the short digest.
    label: String,
    /// This includes the controllers of earlier revisions, whose objects may still exist.
    controllers: Vec<ControllerSpec>,
    /// When the save that led to it was seen. The first build has none.
    saved_at: Option<Instant>,
}

/// Runs until a signal arrives. It fails if the plugin may have left something in its backend.
pub async fn run(options: Options) -> Result<()> {
    let mut signals = Signals::listen()?;
    let _lock = lock(&options.project)?;
    let mut builder = Builder::new(&options)?;
    let start = async { tokio::try_join!(connect(&options), builder.build(None).map(Ok)) };
    let Some(started) = signals.unless_received(start).await else {
        return Ok(());
    };
    let ((cluster, disposable), first_build) = started?;

    let mut work = pin!(async {
        let host = async {
            match &disposable {
                Some(disposable) => disposable.run(&cluster).await,
                None => Ok(pod_logs::follow(&cluster).await),
            }
        };
        let Err(error): Result<Infallible> = tokio::select! {
            never = builder.run(&cluster, first_build) => Ok(never),
            never = status::follow(&cluster) => Ok(never),
            result = host => result,
        };
        error
    });
    let mut failure = signals.unless_received(&mut work).await;
    if disposable.is_none() {
        progress::show("The plugin and its objects stay in the cluster.");
        return Ok(());
    }
    if failure.is_none() {
        progress::show(
            "Letting the plugin delete what it has made. Interrupt again to stop and list what is left.",
        );
        // Saves are still built, because it may take a fix for the deletion to finish.
        let deletion = async {
            tokio::select! {
                _ = tokio::time::timeout(options.timeout, cleanup::delete_all(&cluster)) => None,
                error = work => Some(error),
            }
        };
        failure = signals.unless_received(deletion).await.flatten();
    }
    let verdict = signals.unless_received(cleanup::ensure_nothing_is_left(&cluster));
    let verdict = verdict.await.context(cleanup::UNKNOWN_LEFTOVERS).flatten();
    match (failure, verdict) {
        (None, verdict) => verdict,
        (Some(failure), Ok(())) => Err(failure),
        (Some(failure), Err(leftovers)) => bail!("{failure:#}; {leftovers:#}"),
    }
}

/// Two commands in one project would overwrite each other's builds and kubeconfigs.
fn lock(project: &Project) -> Result<File> {
    let path = project.work_folder()?.join("dev.lock");
    let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        bail!(
            "another `capwasm dev` is running in {}",
            project.folder.display()
        );
    }
    Ok(file)
}

async fn connect(options: &Options) -> Result<(Cluster, Option<Disposable>)> {
    let Some(config) = &options.cluster else {
        let (cluster, disposable) = Disposable::start(options).await?;
        return Ok((cluster, Some(disposable)));
    };
    let cluster = Cluster::new(config.clone(), &options.plugin_namespace)?;
    let server = &config.cluster_url;
    let Resource { group, kind, .. } = wasm_plugin::resource();
    let served = cluster.cache.discover(&group, &kind, &[]).await;
    served.with_context(|| format!("cannot find a capwasm host at {server}"))?;
    progress::show(&format!(
        "Using the cluster at {server}. Each save replaces the plugin there, for all its objects."
    ));
    Ok((cluster, None))
}

impl Cluster {
    fn new(config: kube::Config, plugin_namespace: &Arc<str>) -> Result<Self> {
        let api = Api::management(config, Fence::open()).context("cannot use the kubeconfig")?;
        Ok(Self {
            cache: Cache::standalone(api, &Shard::default(), plugin_namespace),
            plugin_namespace: Arc::clone(plugin_namespace),
            applied: Mutex::default(),
            shown_problems: Mutex::default(),
        })
    }

    fn applied(&self) -> Option<Arc<Applied>> {
        self.applied.lock().clone()
    }

    async fn resource_of(&self, spec: &ControllerSpec) -> CallResult<Arc<Resource>> {
        let versions = Vec::from_iter(spec.versions.iter().map(String::as_str));
        let found = self.cache.discover(&spec.group, &spec.kind, &versions);
        Ok(found.await?.resource)
    }

    fn show_once(&self, problem: String) {
        if self.shown_problems.lock().insert(problem.clone()) {
            progress::show(&problem);
        }
    }
}

impl Applied {
    /// Returns the end of a sentence about something that has just happened to this revision.
    fn time_since_save(&self) -> String {
        let phrase = |at: Instant| format!(", {} after the save", seconds(at.elapsed()));
        self.saved_at.map(phrase).unwrap_or_default()
    }
}

fn seconds(duration: Duration) -> String {
    format!("{:.1}s", duration.as_secs_f64())
}
