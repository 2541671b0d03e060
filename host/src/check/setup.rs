//! A control plane with the plugin loaded and its CRDs installed, for any number of lives.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use super::crds;
use super::manifests::Manifests;
use super::objects::Objects;
use super::plane::ControlPlane;
use crate::clients::resource::Resource;
use crate::controller::{Assignment, Shared};
use crate::model::error::CallResult;
use crate::model::names::DEFAULT_PLUGIN_NAMESPACE;
use crate::model::patch::items;
use crate::model::shard::Shard;
use crate::plugins::{Candidate, Loader};

/// For a new CRD to be served.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Check {
    pub(super) shared: Shared,
    pub(super) assignments: Vec<Assignment>,
    pub(super) objects: Objects,
    pub(super) manifests: Manifests,
    pub(super) inventory: Option<String>,
    /// For one stage to settle.
    pub(super) patience: Duration,
    pub(super) plane: ControlPlane,
}

impl Check {
    /// `definitions` are the plugin's CRDs, which those of the manifests replace.
    pub async fn prepare(
        plane: ControlPlane,
        (candidate, loader): (Candidate, &Loader),
        definitions: Vec<Value>,
        mut manifests: Manifests,
        (inventory, patience): (Option<String>, Duration),
    ) -> anyhow::Result<Self> {
        let shared = Shared::standalone(
            plane.api.clone(),
            Shard::default(),
            DEFAULT_PLUGIN_NAMESPACE.into(),
        );
        let namespaces = manifests
            .namespaces()
            .into_iter()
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
        Ok(Self {
            assignments: candidate.load(&shared, loader).await?,
            shared,
            objects,
            manifests,
            inventory,
            patience,
            plane,
        })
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
