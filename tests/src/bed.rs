//! The clusters that an end-to-end test starts from.

use std::{env, ops::Deref};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use crate::{
    ApiServer, Cluster, Flavour, HostCommand, Object, Plugin, Provider, cluster::Purpose,
    eventually, kinds,
};

pub const PLUGIN_NAMESPACE: &str = "capwasm-system";

/// Bounds the number of tests on real control planes, each of which needs about half a gigabyte.
static REAL_SERVER_PERMITS: Semaphore = Semaphore::const_new(3);

/// A management cluster that has the CRDs and the host's RBAC, and no host, plugin or other
/// object yet. It derefs to that cluster.
pub struct Bed {
    pub flavour: Flavour,
    purpose: Purpose,
    management: Cluster,
    workload: OnceCell<Cluster>,
    _permit: Option<SemaphorePermit<'static>>,
}

impl Bed {
    /// Returns a bed with the CRDs of Cluster API and of these providers. Its clusters are
    /// simulated, unless `flavour` or `CAPWASM_API_SERVER=real` asks for real ones.
    pub async fn lease(flavour: Flavour, providers: &[Provider]) -> Self {
        Self::try_lease(flavour, providers)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn try_lease(flavour: Flavour, providers: &[Provider]) -> Result<Self> {
        let flavour = match env::var("CAPWASM_API_SERVER").unwrap_or_default().as_str() {
            "" => flavour,
            "real" => flavour.on_real_server(),
            other => bail!("CAPWASM_API_SERVER is {other:?}; it can only be \"real\" or empty"),
        };
        let crds = flavour.crds(providers).await?;
        Self::lease_for(flavour, Purpose::Management(crds)).await
    }

    /// Returns a simulated cluster whatever the environment says, for tests of the simulator.
    pub async fn simulated() -> Self {
        let bed = Self::lease_for(Flavour::DEFAULT, Purpose::Management(Vec::new())).await;
        bed.expect("starting the API server simulator")
    }

    /// Returns a real cluster with no CRDs or manifests, for clusterctl to fill.
    pub async fn bare() -> Self {
        let bed = Self::lease_for(Flavour::DEFAULT.on_real_server(), Purpose::Bare).await;
        bed.expect("starting a management cluster")
    }

    async fn lease_for(flavour: Flavour, purpose: Purpose) -> Result<Self> {
        let permit = match flavour.server {
            ApiServer::Real => Some(REAL_SERVER_PERMITS.acquire().await?),
            ApiServer::Simulated => None,
        };
        Ok(Self {
            flavour,
            management: Cluster::lease(flavour.server, purpose.clone()).await?,
            purpose,
            workload: OnceCell::new(),
            _permit: permit,
        })
    }

    /// Returns a second management cluster with the same CRDs and the same workload cluster.
    /// A test that leased twice instead could wait forever for its own permit.
    pub async fn second_management_cluster(&self) -> Self {
        let management = Cluster::lease(self.flavour.server, self.purpose.clone()).await;
        Self {
            flavour: self.flavour,
            purpose: self.purpose.clone(),
            management: management.expect("starting a second management cluster"),
            workload: self.workload().await.clone().into(),
            _permit: None,
        }
    }

    /// A second API server, which serves as every workload cluster of this test.
    pub async fn workload(&self) -> &Cluster {
        let lease = self.workload.get_or_try_init(async || {
            let cluster = Cluster::lease(self.flavour.server, Purpose::Workload).await?;
            // The original programs install more than the pool knows how to remove.
            if self.purpose == Purpose::Bare {
                cluster.discard_after_test();
            }
            anyhow::Ok(cluster)
        });
        lease.await.expect("starting a workload cluster")
    }

    pub fn host(&self) -> HostCommand {
        HostCommand::new(self.management.clone())
    }

    /// Applies the output of `capwasm pack`, and returns the plugin's digest. It needs no
    /// running host.
    pub async fn install(&self, plugin: &Plugin) -> String {
        self.try_install(plugin)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    pub async fn try_install(&self, plugin: &Plugin) -> Result<String> {
        self.try_apply_yaml(&plugin.pack().await?).await?;
        if self.is_real() {
            self.wait_for_aggregation().await;
        }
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

    /// Waits until the host's ClusterRole has the rules of every role that aggregates into it.
    async fn wait_for_aggregation(&self) {
        eventually("ClusterRoles to aggregate", async || {
            let roles = self.api.list(kinds::CLUSTER_ROLE).await;
            for aggregate in roles
                .iter()
                .filter(|role| role.name().starts_with("capwasm"))
            {
                for selector in aggregate.items("/aggregationRule/clusterRoleSelectors") {
                    let labels = || selector["matchLabels"].as_object().into_iter().flatten();
                    let parts = roles.iter().filter(|role| {
                        labels().all(|(key, value)| role.label(key) == value.as_str())
                    });
                    let mut rules = parts.flat_map(|part| part.items("/rules"));
                    if let Some(rule) = rules.find(|rule| !aggregate.items("/rules").contains(rule))
                    {
                        return Err(format!("{} lacks {rule}", aggregate.name()));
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
