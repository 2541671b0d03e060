//! Reads the Machine, Cluster and ProxmoxCluster that a ProxmoxMachine depends on.

use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::{Done, Error, Progress, Result, capi, wait};

use super::Machine;
use crate::kinds::{Network, ProxmoxCluster, ProxmoxMachine, Version, ZonePools};
use crate::network::validation;

pub struct Context {
    pub version: Version,
    pub owner: Object<capi::Machine>,
    pub cluster: Object<ProxmoxCluster>,
    pub is_provisioned: bool,
}

impl Context {
    pub fn read(machine: &Machine) -> Result<Progress<Self>> {
        let is_set = |path| machine.field(path).is_some_and(|flag| *flag == true);
        let is_provisioned = is_set("status.ready") || is_set("status.initialization.provisioned");
        let (Some(owner), Some(core)) = (capi::machine(&["spec.providerID"])?, capi::cluster(&[])?)
        else {
            return Ok(wait("WaitingForOwner").because("the Machine or the Cluster is gone"));
        };
        let is_open = is_provisioned || core.status.initialization.infrastructure_provisioned;
        let Some(cluster) = cluster_of(machine)?.filter(|_| is_open) else {
            let message = "the ProxmoxCluster is missing, or the Cluster does not show it ready";
            return Ok(wait("WaitingForClusterInfrastructure").because(message));
        };
        if !is_provisioned && owner.spec.bootstrap.data_secret_name.is_none() {
            return Ok(no_bootstrap_data());
        }
        Ok(Done(Self {
            version: Version::of(machine),
            owner,
            cluster,
            is_provisioned,
        }))
    }

    pub fn checked_network(&self, machine: &Machine) -> Result<Network> {
        let network = ProxmoxMachine::network(machine)?;
        validation::spec(self.version, &network, &self.cluster.spec.dns_servers)?;
        self.pools_of(&network.zone)?;
        Ok(network)
    }

    pub fn pools_of(&self, zone: &str) -> Result<&ZonePools> {
        let found = self.cluster.spec.zones().find(|(name, _)| *name == zone);
        let missing = || {
            Error::new(
                "UnknownZone",
                format!("the ProxmoxCluster has no zone {zone}"),
            )
        };
        Ok(found.ok_or_else(missing)?.1)
    }
}

pub fn no_bootstrap_data<T>() -> Progress<T> {
    wait("WaitingForBootstrapData").because("the Machine names no bootstrap Secret yet")
}

/// Returns the machine's ProxmoxCluster without its status, which changes with every machine.
pub fn cluster_of(machine: &Machine) -> Result<Option<Object<ProxmoxCluster>>> {
    let clusters = Api::of(Version::of(machine).clusters()).fields([
        "metadata.labels",
        "metadata.ownerReferences",
        "spec",
    ]);
    if let Some(core) = capi::cluster(&[])? {
        let name = core.infrastructure_name(&ProxmoxCluster::KIND);
        return Ok(name.map(|name| clusters.get(name)).transpose()?.flatten());
    }
    let name = machine.metadata.cluster_name();
    let mut clusters = clusters.list()?.into_iter();
    Ok(clusters.find(|cluster| name.is_some() && cluster.metadata.cluster_name() == name))
}
