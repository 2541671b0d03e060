//! Gets the component of an OCI source, without ever keeping a plugin's turn waiting.
//!
//! The registry is asked only for a digest that is neither running nor kept as the last
//! good one. That is why an outage stops nothing, and holds up no change of settings.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::artifact;
use super::client::{self, Access, Intent, Repository};
use super::login::{DockerConfig, Login};
use crate::kube::client::resource::Resource;
use crate::kube::trigger::Trigger;
use crate::plugin::chunks::{self, Chunk};
use crate::plugin::error::{LoadError, Reason};
use crate::plugin::last_good;
use crate::plugin::source::OciSource;
use crate::plugin::store::PluginStore;
use crate::reconcile::queue::backoff;
use crate::util::base64_bytes::decode;
use crate::util::digest::Digest;

const SECRET_KEY: &str = ".dockerconfigjson";
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(2 * 60);

type Outcome = Result<Arc<[Chunk]>, LoadError>;

/// How far one plugin has got. Dropping it ends a pull that is under way.
#[derive(Default)]
pub enum Pull {
    #[default]
    Idle,
    Ordered {
        order: Order,
        /// That of the last try, so that the status does not flicker during the next.
        outcome: Arc<Mutex<Outcome>>,
        _task: AbortOnDropHandle<()>,
    },
    Held(Digest, Arc<[Chunk]>),
}

#[derive(Clone, PartialEq)]
pub struct Order {
    digest: Digest,
    source: OciSource,
    login: Option<Login>,
}

impl Pull {
    /// Stops asking the registry, but keeps a component that is here.
    pub fn cancel(&mut self) {
        if matches!(self, Self::Ordered { .. }) {
            *self = Self::Idle;
        }
    }

    /// The component, or why it is not here yet. `trigger` hears when that changes.
    pub async fn poll(
        &mut self,
        store: &mut PluginStore<'_>,
        digest: &Digest,
        source: &OciSource,
        trigger: &Trigger,
    ) -> Outcome {
        let at_hand = match self {
            Self::Held(held, chunks) if held == digest => Some(Arc::clone(chunks)),
            Self::Ordered { order, outcome, .. } if order.digest == *digest => {
                outcome.lock().clone().ok()
            }
            _ => last_good::component(store, digest).await?,
        };
        if let Some(chunks) = at_hand {
            *self = Self::Held(digest.clone(), Arc::clone(&chunks));
            return Ok(chunks);
        }
        // Credentials that were taken away are not tried again.
        let wanted = Order::read(store, digest, source).await;
        let wanted = wanted.inspect_err(|_| self.cancel())?;
        match self {
            Self::Ordered { order, outcome, .. } if *order == wanted => outcome.lock().clone(),
            _ => {
                let reference = source.reference.reference();
                let pulling = Reason::Pulling.because(format!("pulling {reference}"));
                let outcome = Arc::new(Mutex::new(Err(pulling.clone())));
                let work = (wanted.clone()).fulfil(Arc::clone(&outcome), trigger.clone());
                *self = Self::Ordered {
                    order: wanted,
                    outcome,
                    _task: AbortOnDropHandle::new(tokio::spawn(work.in_current_span())),
                };
                Err(pulling)
            }
        }
    }
}

impl Order {
    async fn read(
        store: &mut PluginStore<'_>,
        digest: &Digest,
        source: &OciSource,
    ) -> Result<Self, LoadError> {
        if !source.ca.as_deref().is_none_or(client::is_ca) {
            let message = "plugin.yaml: source.oci.ca is not a set of PEM certificates";
            return Err(Reason::InvalidManifest.because(message));
        }
        Ok(Self {
            digest: digest.clone(),
            source: source.clone(),
            login: read_login(store, source).await?,
        })
    }

    /// Tries until it has the component, or knows that it never will.
    async fn fulfil(self, outcome: Arc<Mutex<Outcome>>, trigger: Trigger) {
        for failures in 0..=u32::MAX {
            let result = self.try_once().await;
            let is_transient = (result.as_ref()).is_err_and(LoadError::is_transient);
            *outcome.lock() = result.map_err(|refusal| {
                let reference = self.source.reference.reference();
                let (registry, repository) = (&reference.registry, &reference.repository);
                (refusal.reason).because(format!("pulling {registry}/{repository}: {refusal}"))
            });
            trigger.fire();
            if !is_transient {
                return;
            }
            tokio::time::sleep(backoff(FIRST_RETRY, LAST_RETRY, failures)).await;
        }
    }

    async fn try_once(&self) -> Outcome {
        let pinned = &self.source.reference;
        let access = Access {
            login: self.login.clone(),
            ca: self.source.ca.clone(),
            plain_http: self.source.plain_http,
        };
        let mut repository = Repository::new(pinned.reference(), access, Intent::Pull);
        let component = artifact::pull(&mut repository, pinned.digest(), &self.digest).await?;
        // What could not be kept in ConfigMaps must not run, or a restart might lose it.
        let chunks = tokio::task::spawn_blocking(move || chunks::split(&component)).await;
        let chunks = chunks.map_err(|error| Reason::Unavailable.because(error.to_string()))?;
        Ok(chunks?.into())
    }
}

async fn read_login(
    store: &mut PluginStore<'_>,
    source: &OciSource,
) -> Result<Option<Login>, LoadError> {
    let Some(name) = &source.pull_secret else {
        return Ok(None);
    };
    let reference = source.reference.reference();
    let secret = store.get(&Resource::secrets(), name).await?;
    let login = || {
        let secret = secret.ok_or("does not exist in the plugin namespace")?;
        let json = decode(&secret["data"][SECRET_KEY]);
        let json = json.ok_or_else(|| format!("has no key {SECRET_KEY}"))?;
        let login = DockerConfig::read(&json)?.login(reference)?;
        login.ok_or_else(|| format!("has no login for {}", reference.registry))
    };
    login().map(Some).map_err(|problem: String| {
        Reason::MissingSecret.because(format!("pull Secret {name} {problem}"))
    })
}
