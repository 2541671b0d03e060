//! A control plane with the plugin loaded and its CRDs installed, for any number of lives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::inventory::inventory;
use super::manifests::Manifests;
use super::objects::Objects;
use super::plane::ControlPlane;
use super::state::State;
use super::twin::Twins;
use super::{crds, readers};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::names::DEFAULT_PLUGIN_NAMESPACE;
use crate::kube::shard::Shard;
use crate::plugin::load::{Loader, StandalonePlugin};
use crate::reconcile::controller::config::ControllerConfig;
use crate::reconcile::credentials::release::HeldSecrets;
use crate::reconcile::shared::Shared;
use crate::util::merge_patch::items;

/// For a new CRD to be served.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a backend's lists may lag behind what it has done, and how often to look meanwhile.
const LAG: Duration = Duration::from_secs(5);
const LAG_POLL: Duration = Duration::from_millis(500);

pub struct Check {
    pub(super) shared: Arc<Shared>,
    pub(super) held_secrets: HeldSecrets,
    pub(super) configs: Vec<ControllerConfig>,
    pub(super) objects: Objects,
    pub(super) manifests: Manifests,
    pub(super) twins: Twins,
    pub(super) inventory: Option<String>,
    /// For one stage to settle.
    pub(super) patience: Duration,
    pub(super) plane: ControlPlane,
    /// The inventory from before the life that is under way, if one is.
    baseline: Mutex<Option<Vec<String>>>,
    is_interrupted: AtomicBool,
}

impl Check {
    /// `definitions` are the plugin's CRDs, which those of the manifests replace.
    pub async fn prepare(
        plane: ControlPlane,
        (candidate, loader): (StandalonePlugin, &Loader),
        definitions: Vec<Value>,
        mut manifests: Manifests,
        (inventory, patience): (Option<String>, Duration),
    ) -> anyhow::Result<Self> {
        let shared = Shared::standalone(
            plane.api.clone(),
            Shard::default(),
            DEFAULT_PLUGIN_NAMESPACE.into(),
        );
        let twins = Twins::of(&manifests);
        let namespaces = manifests
            .namespaces()
            .into_iter()
            .chain(twins.namespaces())
            .map(String::from)
            .collect();
        let mut objects = Objects::new(Arc::clone(&shared.clusters.management), namespaces);
        for name in &objects.namespaces {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            match objects.create(&namespace).await {
                Err(error) if !error.is_conflict() => return Err(error.into()),
                _ => {}
            }
        }
        for crd in definitions.into_iter().chain(crds::all()) {
            if !(manifests.crds.iter())
                .any(|known| known["metadata"]["name"] == crd["metadata"]["name"])
            {
                manifests.crds.push(crd);
            }
        }
        objects.kinds = install_crds(&objects, &manifests).await?;
        objects.overlook_present().await?;
        let configs = candidate.load(&shared, loader).await?;
        readers::install_plugin_role(&objects, &configs).await?;
        let served = configs.iter().flat_map(|it| it.served());
        let shared = Arc::new(shared);
        Ok(Self {
            held_secrets: HeldSecrets::new(&shared, served.collect()),
            configs,
            shared,
            objects,
            manifests,
            twins,
            inventory,
            patience,
            plane,
            baseline: Mutex::default(),
            is_interrupted: AtomicBool::new(false),
        })
    }

    /// Makes the life that is under way end with an error, as soon as no pass is running.
    pub fn interrupt(&self) {
        self.is_interrupted.store(true, Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Relaxed)
    }

    /// Whether a life has begun and has not ended well, so that the backend may hold something.
    pub fn needs_cleanup(&self) -> bool {
        self.baseline.lock().is_some()
    }

    pub(super) async fn begin_life(&self) -> anyhow::Result<()> {
        for mut left in self.objects.all().await? {
            self.objects.destroy(&mut left).await?;
        }
        readers::remove_all(&self.objects).await?;
        let baseline = self.backend().await?;
        *self.baseline.lock() = Some(baseline);
        Ok(())
    }

    pub(super) fn end_life(&self) {
        *self.baseline.lock() = None;
    }

    pub(super) async fn state(&self) -> anyhow::Result<State> {
        let baseline = self.baseline.lock().clone().unwrap_or_default();
        Ok(State {
            backend: self.backend().await?,
            baseline,
            objects: self.objects.all().await?,
        })
    }

    /// The first state that `is_right`, or the last one when an inventory can lag no longer.
    pub(super) async fn state_once(
        &self,
        is_right: impl Fn(&State) -> bool,
    ) -> anyhow::Result<State> {
        let began = Instant::now();
        loop {
            let state = self.state().await?;
            if is_right(&state) || self.inventory.is_none() || began.elapsed() > LAG {
                return Ok(state);
            }
            tokio::time::sleep(LAG_POLL).await;
        }
    }

    async fn backend(&self) -> anyhow::Result<Vec<String>> {
        match &self.inventory {
            Some(command) => inventory(command).await,
            None => Ok(Vec::new()),
        }
    }
}

/// Creates the manifests' CRDs, and returns the kinds that a life can have objects of.
async fn install_crds(
    objects: &Objects,
    manifests: &Manifests,
) -> anyhow::Result<Vec<Arc<Resource>>> {
    let mut kinds =
        Vec::from([Resource::secrets(), Resource::config_maps(), crds::nodes()].map(Arc::new));
    for crd in &manifests.crds {
        let mut crd = crd.clone();
        crd["status"].take();
        objects.create(&crd).await?;
    }
    for crd in &manifests.crds {
        let stored =
            (items(&crd["spec"]["versions"]).iter()).find(|version| version["storage"] == true);
        let [group, version] = [&crd["spec"]["group"], &stored.unwrap_or_default()["name"]]
            .map(|it| it.as_str().unwrap_or_default());
        let sample = json!({"apiVersion": format!("{group}/{version}"), "kind": crd["spec"]["names"]["kind"]});
        kinds.push(once_served(async || objects.kind_of(&sample).await).await?);
    }
    for object in &manifests.objects {
        let kind = objects.kind_of(object).await;
        let kind =
            kind.context("the manifests need the CRD of each kind that is not the plugin's")?;
        if !kinds.iter().any(|known| known.is_same_kind(&kind)) {
            kinds.push(kind);
        }
    }
    Ok(kinds)
}

async fn once_served<T>(attempt: impl AsyncFn() -> CallResult<T>) -> CallResult<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(_) if began.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            result => return result,
        }
    }
}
