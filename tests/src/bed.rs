//! What a test starts from.

use std::ops::Deref;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use crate::{
    Cluster, Flavour, HostCommand, Object, Plugin, Provider, cluster::Purpose, eventually, kinds,
};

pub const PLUGIN_NAMESPACE: &str = "capwasm-system";

/// Bounds the memory that a machine with many test threads spends on control planes.
static SEATS: Semaphore = Semaphore::const_new(4);

/// A management cluster, to which it derefs, with the CRDs and the host's RBAC
/// installed. It has no host, plugin or other object yet.
pub struct Bed {
    pub flavour: Flavour,
    purpose: Purpose,
    management: Cluster,
    workload: OnceCell<Cluster>,
    _seat: Option<SemaphorePermit<'static>>,
}

impl Bed {
    pub async fn lease(flavour: Flavour, providers: &[Provider]) -> Self {
        Self::try_lease(flavour, providers)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn try_lease(flavour: Flavour, providers: &[Provider]) -> Result<Self> {
        Self::lease_for(flavour, Purpose::Management(flavour, providers.to_vec())).await
    }

    /// One with no CRDs or manifests, for clusterctl to fill.
    pub async fn bare() -> Self {
        let bed = Self::lease_for(Flavour::DEFAULT, Purpose::Bare).await;
        let bed = bed.expect("starting a management cluster");
        bed.workload().await.spend();
        bed
    }

    async fn lease_for(flavour: Flavour, purpose: Purpose) -> Result<Self> {
        let seat = SEATS.acquire().await?;
        Ok(Self {
            flavour,
            management: Cluster::lease(purpose.clone()).await?,
            purpose,
            workload: OnceCell::new(),
            _seat: Some(seat),
        })
    }

    /// A second management cluster of the same kind, with the same workload cluster.
    /// A test that leased twice instead could wait for itself.
    pub async fn twin(&self) -> Self {
        let management = Cluster::lease(self.purpose.clone()).await;
        Self {
            flavour: self.flavour,
            purpose: self.purpose.clone(),
            management: management.expect("starting a second management cluster"),
            workload: self.workload().await.clone().into(),
            _seat: None,
        }
    }

    /// A second API server, which plays every workload cluster of this test.
    pub async fn workload(&self) -> &Cluster {
        let lease = self
            .workload
            .get_or_try_init(|| Cluster::lease(Purpose::Workload));
        lease.await.expect("starting a workload cluster")
    }

    pub fn host(&self) -> HostCommand {
        HostCommand::new(self.management.clone())
    }

    /// Pipes `capwasm pack` into plain `kubectl apply`, and returns the digest.
    /// It needs no running host.
    pub async fn install(&self, plugin: &Plugin) -> String {
        self.try_install(plugin)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn try_install(&self, plugin: &Plugin) -> Result<String> {
        self.try_kubectl(&["apply", "-f", "-"], &plugin.pack().await?)
            .await?;
        self.wait_for_aggregation().await;
        self.installed_digest(plugin.name()).await
    }

    /// The digest that a plugin's ConfigMap asks for.
    pub async fn installed_digest(&self, name: &str) -> Result<String> {
        let system = self.api.within(PLUGIN_NAMESPACE);
        let config_map = system.get(kinds::CONFIG_MAP, name).await;
        let manifest: Value = serde_saphyr::from_str(config_map.text("/data/plugin.yaml"))?;
        Ok(manifest["digest"]
            .as_str()
            .context("plugin.yaml has no digest")?
            .into())
    }

    /// Makes or replaces a plugin's `site.yaml`.
    pub async fn write_site(&self, plugin: &str, text: &str) {
        let metadata = json!({"name": format!("{plugin}-site"), "namespace": PLUGIN_NAMESPACE});
        let data = json!({"site.yaml": text});
        let site =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        self.api.apply(site).await;
    }

    /// Waits until a plugin's `WasmPlugin` passes `check`.
    pub async fn wait_plugin(&self, name: &str, check: impl Fn(&Object) -> bool) -> Object {
        self.api
            .within(PLUGIN_NAMESPACE)
            .wait(kinds::WASM_PLUGIN, name, check)
            .await
    }

    /// Waits until this revision of a plugin is the running one, and ready.
    pub async fn wait_running(&self, name: &str, digest: &str) -> Object {
        self.wait_plugin(name, |plugin| {
            plugin.holds("Ready") && plugin.text("/status/digest") == digest
        })
        .await
    }

    /// Waits until the host's ClusterRole has the rules of all that aggregate into it.
    async fn wait_for_aggregation(&self) {
        eventually("ClusterRoles to aggregate", async || {
            let roles = self.api.list(kinds::CLUSTER_ROLE).await;
            for whole in roles
                .iter()
                .filter(|role| role.name().starts_with("capwasm"))
            {
                for selector in whole.items("/aggregationRule/clusterRoleSelectors") {
                    let labels = || selector["matchLabels"].as_object().into_iter().flatten();
                    let parts = roles.iter().filter(|role| {
                        labels().all(|(key, value)| role.label(key) == value.as_str())
                    });
                    let mut rules = parts.flat_map(|part| part.items("/rules"));
                    if let Some(rule) = rules.find(|rule| !whole.items("/rules").contains(rule)) {
                        return Err(format!("{} lacks {rule}", whole.name()));
                    }
                }
            }
            Ok(())
        })
        .await;
    }
}

impl Deref for Bed {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.management
    }
}
