//! Pulls the component of an OCI source in a task.
//!
//! The registry is asked only for a digest that is neither running nor kept as the last
//! good one. That is why an outage stops nothing, and delays no change of settings.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::artifact;
use super::client::{self, Repository, Transport};
use super::login::{DockerConfig, Login};
use super::reference::Pinned;
use crate::kube::{Resource, Trigger};
use crate::plugin::error::{LoadResult, Reason, Retry};
use crate::plugin::plugin_store::PluginStore;
use crate::plugin::source::chunks::{self, Chunk};
use crate::plugin::source::last_good;
use crate::reconcile::queue::backoff;
use crate::util::Digest;
use crate::util::vital;

const SECRET_KEY: &str = ".dockerconfigjson";
const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2 * 60);

type Outcome = LoadResult<Arc<[Chunk]>>;

/// `source.oci` in `plugin.yaml`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OciSource {
    pub reference: Pinned,
    /// The name of a `kubernetes.io/dockerconfigjson` Secret in the plugin namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret: Option<String>,
    /// Certificates in PEM, which are trusted besides the system's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plain_http: bool,
}

/// The state of a pull. Dropping it ends a pull that is under way.
pub enum Pull {
    Idle,
    Running {
        inputs: PullInputs,
        /// The result of the last try, so that the status does not flicker during the next.
        outcome: Arc<Mutex<Outcome>>,
        _task: AbortOnDropHandle<()>,
    },
    Done(Digest, Arc<[Chunk]>),
}

#[derive(Clone, PartialEq)]
pub struct PullInputs {
    digest: Digest,
    source: OciSource,
    login: Option<Login>,
}

impl Pull {
    /// Stops asking the registry, but keeps a component that is here.
    pub fn cancel(&mut self) {
        if matches!(self, Self::Running { .. }) {
            *self = Self::Idle;
        }
    }

    /// Returns the component, or why it is not here yet. `trigger` fires after each try.
    pub async fn poll(
        &mut self,
        store: &mut PluginStore<'_>,
        digest: &Digest,
        source: &OciSource,
        trigger: &Trigger,
    ) -> Outcome {
        let available = match self {
            Self::Done(done, chunks) if done == digest => Some(Arc::clone(chunks)),
            Self::Running {
                inputs, outcome, ..
            } if inputs.digest == *digest => outcome.lock().clone().ok(),
            _ => last_good::component(store, digest).await?,
        };
        if let Some(chunks) = available {
            *self = Self::Done(digest.clone(), Arc::clone(&chunks));
            return Ok(chunks);
        }
        // Credentials that were taken away are not tried again.
        let login = check_access(store, source).await;
        let wanted = PullInputs {
            digest: digest.clone(),
            source: source.clone(),
            login: login.inspect_err(|_| self.cancel())?,
        };
        match self {
            Self::Running {
                inputs, outcome, ..
            } if *inputs == wanted => outcome.lock().clone(),
            _ => {
                let reference = source.reference.reference();
                let pulling = Reason::Pulling.because(format!("pulling {reference}"));
                let outcome = Arc::new(Mutex::new(Err(pulling.clone())));
                let work = wanted.clone().run(Arc::clone(&outcome), trigger.clone());
                let work = vital::watch("a pull", work).in_current_span();
                *self = Self::Running {
                    inputs: wanted,
                    outcome,
                    _task: AbortOnDropHandle::new(tokio::spawn(work)),
                };
                Err(pulling)
            }
        }
    }
}

impl PullInputs {
    /// Tries until it has the component, or knows that it never will.
    async fn run(self, outcome: Arc<Mutex<Outcome>>, trigger: Trigger) {
        for failures in 0..=u32::MAX {
            let result = self.try_once().await;
            let retry = result.as_ref().err().map(|error| error.retry);
            *outcome.lock() = result.map_err(|error| {
                let from = self.source.reference.reference();
                let message = format!("pulling {}/{}: {error}", from.registry, from.repository);
                error.reason.because(message)
            });
            trigger.fire();
            let usual = backoff(MIN_RETRY_DELAY, MAX_RETRY_DELAY, failures);
            let delay = match retry {
                None | Some(Retry::Never) => return,
                Some(Retry::After(pause)) => pause.max(usual),
                Some(Retry::Soon | Retry::Seldom) => usual,
            };
            tokio::time::sleep(delay).await;
        }
    }

    async fn try_once(&self) -> Outcome {
        let pinned = &self.source.reference;
        let reference = pinned.reference();
        let url = reference.url(self.source.plain_http);
        let transport = Transport::new(url, self.source.ca.clone());
        let mut repository = Repository::new(reference, transport, self.login.clone(), "pull");
        let component = artifact::pull(&mut repository, pinned.digest(), &self.digest).await?;
        // What could not be kept in ConfigMaps must not run, or a restart might lose it.
        let chunks = tokio::task::spawn_blocking(move || chunks::split(&component));
        Ok(chunks.await??.into())
    }
}

/// Checks the CA of `source`, and returns the login in its pull Secret.
async fn check_access(
    store: &mut PluginStore<'_>,
    source: &OciSource,
) -> LoadResult<Option<Login>> {
    if !source.ca.as_deref().is_none_or(client::is_ca) {
        let message = "plugin.yaml: source.oci.ca is not a set of PEM certificates";
        return Err(Reason::InvalidManifest.because(message));
    }
    let Some(name) = &source.pull_secret else {
        return Ok(None);
    };
    let reference = source.reference.reference();
    let secret: Option<Secret> = store.get_as(&Resource::secrets(), name).await?;
    let login = || {
        let secret = secret.ok_or("does not exist in the plugin namespace")?;
        let json = secret.data.unwrap_or_default().remove(SECRET_KEY);
        let json = json.ok_or_else(|| format!("has no key {SECRET_KEY}"))?;
        let login = DockerConfig::read(&json.0)?.login(reference)?;
        login.ok_or_else(|| format!("has no login for {}", reference.registry))
    };
    let unusable = |problem: String| format!("pull Secret {name} {problem}");
    let login = login().map_err(|it| Reason::MissingSecret.because(unusable(it)))?;
    Ok(Some(login))
}
