//! Reads the Machine, Cluster and ProxmoxCluster that a ProxmoxMachine depends on.

use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::{Done, Error, Progress, Result, capi, wait};

use super::state::Machine;
use crate::kinds::{Network, ProxmoxCluster, ProxmoxMachine, Version, ZonePools};
use crate::network::validation;

pub struct Context<'a> {
    /// What the host has given to the provider.
    pub given: &'a capwasm_sdk::Machine,
    pub version: Version,
    pub owner: Object<capi::Machine>,
    pub cluster: Object<ProxmoxCluster>,
    pub is_provisioned: bool,
}

impl<'a> Context<'a> {
    /// Waits for what a new machine needs. The host's gates would not show that in the original
    /// provider's condition.
    pub fn read(machine: &Machine, given: &'a capwasm_sdk::Machine) -> Result<Progress<Self>> {
        let is_set = |path| machine.field(path).is_some_and(|flag| *flag == true);
        let is_provisioned = is_set("status.ready") || is_set("status.initialization.provisioned");
        let owner = given.owner()?;
        let core = given.cluster()?;
        let is_open = is_provisioned || core.status.initialization.infrastructure_provisioned;
        let Some(cluster) = cluster_of(machine)?.filter(|_| is_open) else {
            let message = "the ProxmoxCluster is missing, or the Cluster does not show it ready";
            return Ok(wait("WaitingForClusterInfrastructure").because(message));
        };
        if !is_provisioned && owner.spec.bootstrap.data_secret_name.is_none() {
            let message = "the Machine names no bootstrap Secret yet";
            return Ok(wait("WaitingForBootstrapData").because(message));
        }
        Ok(Done(Self {
            given,
            version: Version::of(machine),
            owner,
            cluster,
            is_provisioned,
        }))
    }

    pub fn is_control_plane(&self) -> bool {
        let labels = &self.owner.metadata.labels;
        labels.contains_key(capi::CONTROL_PLANE_LABEL)
    }

    /// Returns the machine's network, with DHCP wherever its zone uses that.
    pub fn network(&self, machine: &Machine) -> Result<Network> {
        let mut network = ProxmoxMachine::network(machine)?;
        if let Ok(zone) = self.pools_of(&network.zone) {
            network.inherit_dhcp(zone);
        }
        Ok(network)
    }

    pub fn checked_network(&self, machine: &Machine) -> Result<Network> {
        let network = self.network(machine)?;
        validation::spec(self.version, &network, &self.cluster.spec.dns_servers)?;
        self.pools_of(&network.zone)?;
        Ok(network)
    }

    pub fn pools_of(&self, zone: &str) -> Result<&ZonePools> {
        let found = self.cluster.spec.zones().find(|(name, _)| *name == zone);
        let message = format!("the ProxmoxCluster has no zone {zone}");
        Ok(found.ok_or(Error::new("UnknownZone", message))?.1)
    }
}

/// Returns the machine's ProxmoxCluster without its status, which changes with every machine.
pub fn cluster_of(machine: &Machine) -> Result<Option<Object<ProxmoxCluster>>> {
    let fields = ["metadata.labels", "metadata.ownerReferences", "spec"];
    let clusters = Api::of(Version::of(machine).clusters()).fields(fields);
    if let Some(core) = capi::cluster(&[])? {
        let name = core.infrastructure_name(&ProxmoxCluster::KIND);
        return Ok(name.map(|name| clusters.get(name)).transpose()?.flatten());
    }
    let name = machine.metadata.cluster_name();
    let mut clusters = clusters.list()?.into_iter();
    Ok(clusters.find(|cluster| name.is_some() && cluster.metadata.cluster_name() == name))
}
