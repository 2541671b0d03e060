//! Reads what a ByoMachine needs from its Machine, Cluster and ByoCluster.

use capwasm_sdk::capi::{self, CLUSTER_NAME_LABEL};
use capwasm_sdk::kube::{Api, Object, ObjectReference, Resource};
use capwasm_sdk::{Done, Error, Progress, Result, wait};

use crate::kinds::{ByoCluster, ByoMachine};

pub struct Context {
    pub cluster_name: String,
    pub is_infrastructure_ready: bool,
    pub endpoint_host: String,
    pub bundle_registry: String,
    pub bootstrap_secret: Option<ObjectReference>,
    version: Option<String>,
}

impl Context {
    pub fn read(machine: &Object<ByoMachine>) -> Result<Progress<Self>> {
        let invalid = |message: String| Err(Error::no_retry("InvalidSpec", message));
        let Some(cluster_name) = machine.metadata.labels.get(CLUSTER_NAME_LABEL) else {
            return invalid(format!("the label {CLUSTER_NAME_LABEL} is missing"));
        };
        let (Some(owner), Some(cluster)) = (capi::machine(&[])?, capi::cluster(&[])?) else {
            return Ok(wait("WaitingForCluster").because("the Machine or its Cluster has gone"));
        };
        let name = cluster.infrastructure_name(&ByoCluster::KIND);
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return invalid(format!(
                "Cluster {cluster_name} has no ByoCluster in spec.infrastructureRef"
            ));
        };
        let clusters = Api::<ByoCluster>::new().fields(["spec.bundleLookupBaseRegistry"]);
        let Some(infrastructure) = clusters.get(name)? else {
            let message = format!("ByoCluster {name} does not exist");
            return Ok(wait("WaitingForClusterInfrastructure").because(message));
        };

        let endpoint = cluster.spec.control_plane_endpoint.clone();
        let bootstrap_secret = owner.spec.bootstrap.data_secret_name.clone();
        let bootstrap_secret = bootstrap_secret.filter(|name| !name.is_empty());
        Ok(Done(Self {
            cluster_name: cluster_name.clone(),
            is_infrastructure_ready: cluster.status.initialization.infrastructure_provisioned,
            endpoint_host: endpoint.unwrap_or_default().host,
            bundle_registry: infrastructure.spec.bundle_lookup_base_registry.clone(),
            bootstrap_secret: bootstrap_secret.map(|name| ObjectReference {
                kind: "Secret".to_owned(),
                namespace: machine.metadata.namespace.clone(),
                name,
                ..ObjectReference::default()
            }),
            version: owner.spec.version.clone(),
        }))
    }

    /// Returns the Kubernetes version without its build metadata, which no image tag can hold.
    pub fn version(&self) -> Result<&str> {
        let release = self.version.as_deref().and_then(|v| v.split('+').next());
        release
            .filter(|release| !release.is_empty())
            .ok_or_else(|| Error::no_retry("InvalidSpec", "the Machine has no spec.version"))
    }
}
