//! The kinds of Cluster API that a provider meets, without their schemas, and installing CRDs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};

use super::manifests::Manifests;
use super::objects::Objects;
use crate::clients::resource::Resource;
use crate::contract::core;
use crate::model::error::CallResult;
use crate::model::patch::items;

const PATIENCE: Duration = Duration::from_secs(60);
const IPAM: &str = "ipam.cluster.x-k8s.io";

fn kind(group: &str, version: &str, kind: &str, plural: &str) -> Resource {
    Resource::new(&format!("{group}/{version}"), kind, plural, true)
}

pub fn clusters() -> Resource {
    kind(core::GROUP, "v1beta2", "Cluster", "clusters")
}

pub fn machines() -> Resource {
    kind(core::GROUP, "v1beta2", "Machine", "machines")
}

pub fn claims() -> Resource {
    kind(IPAM, "v1beta2", "IPAddressClaim", "ipaddressclaims")
}

pub fn addresses() -> Resource {
    kind(IPAM, "v1beta2", "IPAddress", "ipaddresses")
}

pub fn pools() -> Resource {
    kind(IPAM, "v1alpha2", "InClusterIPPool", "inclusterippools")
}

pub fn nodes() -> Resource {
    Resource::new("v1", "Node", "nodes", false)
}

pub fn all() -> impl Iterator<Item = Value> {
    let sets = kind(core::GROUP, "v1beta2", "MachineSet", "machinesets");
    let kinds = [clusters(), machines(), sets, claims(), addresses(), pools()];
    kinds.into_iter().map(|resource| {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({
            "name": resource.version, "served": true, "storage": true,
            "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
        });
        json!({
            "apiVersion": Resource::crds().api_version(),
            "kind": Resource::crds().kind,
            "metadata": {"name": resource.to_string()},
            "spec": {
                "group": resource.group, "scope": "Namespaced", "versions": [version],
                "names": {"kind": resource.kind, "plural": resource.plural},
            },
        })
    })
}

/// Creates the manifests' CRDs, and returns the kinds that a life can have objects of.
pub async fn install(
    objects: &Objects,
    manifests: &Manifests,
) -> anyhow::Result<Vec<Arc<Resource>>> {
    let mut kinds =
        Vec::from([Resource::secrets(), Resource::config_maps(), nodes()].map(Arc::new));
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
