//! Loads a revision in a task, so that no reconcile of a plugin waits for a compilation.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{LoadRequest, Loader, resolve_settings};
use crate::kube::Trigger;
use crate::kube::names::check_plugin_name;
use crate::plugin::error::{LoadResult, Reason, Retry};
use crate::plugin::loaded_revision::Revision;
use crate::plugin::manifest::{Manifest, Source};
use crate::plugin::oci::Pull;
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::rollout::history::StoredRevision;
use crate::plugin::source::config_maps::ChunkLocation;
use crate::reconcile::{GrantLimit, Settings};
use crate::util::Digest;

const RETRY_SOON_DELAY: Duration = Duration::from_secs(5);
const RETRY_SELDOM_DELAY: Duration = Duration::from_secs(60);

/// The load of one of a plugin's revisions.
///
/// Polling it starts a task if the inputs have changed, and otherwise returns the last result.
/// The trigger fires when there is a result, and when a failed load should be tried again.
pub struct Load {
    loader: Arc<Loader>,
    grant_limit: Arc<GrantLimit>,
    trigger: Trigger,
    pull: Pull,
    attempt: Option<Attempt>,
}

pub enum Polled {
    /// The task is running, and has to compile a component if there is a digest.
    Pending {
        compiling: Option<Digest>,
    },
    Loaded(Arc<Revision>),
}

struct Attempt {
    inputs: Inputs,
    compiling: Option<Digest>,
    state: Arc<Mutex<TaskState>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(PartialEq)]
struct Inputs {
    manifest: Manifest,
    settings: Settings,
    chunk_versions: Vec<u64>,
}

enum TaskState {
    Running,
    Done(LoadResult<Arc<Revision>>),
    RetryDue,
}

impl Load {
    pub fn new(loader: &Arc<Loader>, grant_limit: &Arc<GrantLimit>, trigger: &Trigger) -> Self {
        Self {
            loader: Arc::clone(loader),
            grant_limit: Arc::clone(grant_limit),
            trigger: trigger.clone(),
            pull: Pull::Idle,
            attempt: None,
        }
    }

    /// Ends the task and any pull, but keeps a component that has been pulled.
    pub fn cancel(&mut self) {
        self.attempt = None;
        self.pull.cancel();
    }

    /// Loads the manifest of the ConfigMap `name`. The component of `running` is not pulled again.
    pub async fn poll_manifest(
        &mut self,
        store: &mut PluginStore<'_>,
        name: &str,
        manifest: Manifest,
        running: Option<&Arc<Revision>>,
    ) -> LoadResult<Polled> {
        check_plugin_name(&store.plugin.name).map_err(|it| Reason::InvalidManifest.because(it))?;
        let digest = &manifest.digest;
        self.cancel_unless_for(digest);
        let running = running.filter(|running| running.manifest.digest == *digest);
        if running.is_some() || matches!(manifest.source, Source::Chunks(_)) {
            self.pull = Pull::Idle;
        }
        let chunks = match (&manifest.source, running) {
            (Source::Chunks(count), _) => ChunkLocation::beside(name, count.0)?,
            (_, Some(running)) => ChunkLocation::Memory(Arc::clone(&running.code.chunks)),
            (Source::Oci(source), None) => {
                ChunkLocation::Memory(self.pull.poll(store, digest, source, &self.trigger).await?)
            }
        };
        self.poll(store, manifest, chunks).await
    }

    pub async fn poll_stored(
        &mut self,
        store: &mut PluginStore<'_>,
        stored: StoredRevision,
    ) -> LoadResult<Polled> {
        let chunks = stored.chunks()?;
        self.poll(store, stored.manifest, chunks).await
    }

    /// Loads `running` again if a Secret of its settings has changed. If it has not, or the new
    /// value does not work, the result is `running` itself.
    pub async fn poll_running(
        &mut self,
        store: &mut PluginStore<'_>,
        running: &Arc<Revision>,
    ) -> Polled {
        let unchanged = Polled::Loaded(Arc::clone(running));
        match resolve_settings(store, &running.manifest).await {
            Ok((settings, _)) if settings != running.settings => {
                let chunks = ChunkLocation::Memory(Arc::clone(&running.code.chunks));
                let polled = self.poll(store, running.manifest.clone(), chunks).await;
                polled.unwrap_or(unchanged)
            }
            _ => unchanged,
        }
    }

    fn cancel_unless_for(&mut self, digest: &Digest) {
        self.attempt
            .take_if(|it| it.inputs.manifest.digest != *digest);
    }

    async fn poll(
        &mut self,
        store: &mut PluginStore<'_>,
        manifest: Manifest,
        chunks: ChunkLocation,
    ) -> LoadResult<Polled> {
        self.cancel_unless_for(&manifest.digest);
        let chunk_versions = chunks.versions(store, &manifest.digest).await?;
        let (settings, redactor) = resolve_settings(store, &manifest).await?;
        let inputs = Inputs {
            manifest,
            settings,
            chunk_versions,
        };
        if let Some(attempt) = &self.attempt {
            match &*attempt.state.lock() {
                // Even if other inputs have changed, the next load needs this compilation.
                TaskState::Running => {
                    let compiling = attempt.compiling.clone();
                    return Ok(Polled::Pending { compiling });
                }
                TaskState::Done(result) if attempt.inputs == inputs => {
                    return result.clone().map(Polled::Loaded);
                }
                TaskState::Done(_) | TaskState::RetryDue => {}
            }
        }

        let request = LoadRequest {
            plugin: store.plugin.clone(),
            manifest: inputs.manifest.clone(),
            settings: inputs.settings.clone(),
            redactor,
            chunks: chunks.read(store).await?,
            grant_limit: Arc::clone(&self.grant_limit),
        };
        let digest = &inputs.manifest.digest;
        let compiling = (!self.loader.compiler.is_cached(digest)).then(|| digest.clone());
        if compiling.is_some() {
            tracing::info!("compiling the revision {}", digest.short());
        }
        let state = Arc::new(Mutex::new(TaskState::Running));
        let loader = Arc::clone(&self.loader);
        let task = run(loader, request, Arc::clone(&state), self.trigger.clone());
        self.attempt = Some(Attempt {
            inputs,
            compiling: compiling.clone(),
            state,
            _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())),
        });
        Ok(Polled::Pending { compiling })
    }
}

async fn run(
    loader: Arc<Loader>,
    request: LoadRequest,
    state: Arc<Mutex<TaskState>>,
    trigger: Trigger,
) {
    let result = AssertUnwindSafe(loader.load(request)).catch_unwind().await;
    let result = result.unwrap_or_else(|_| Err(Reason::Unavailable.because("the load panicked")));
    let retry = result.as_ref().err().map(|error| error.retry);
    *state.lock() = TaskState::Done(result);
    trigger.fire();
    let delay = match retry {
        Some(Retry::Soon) => RETRY_SOON_DELAY,
        Some(Retry::Seldom) => RETRY_SELDOM_DELAY,
        Some(Retry::After(delay)) => delay,
        Some(Retry::Never) | None => return,
    };
    tokio::time::sleep(delay).await;
    *state.lock() = TaskState::RetryDue;
    trigger.fire();
}
