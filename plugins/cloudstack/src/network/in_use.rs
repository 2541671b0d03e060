//! Detects that a network or an address is still in use, in the cases that its tags do not show.

use capwasm_sdk::kube::{Api, Object, Operator, Resource};
use capwasm_sdk::{Progress, Result};

use super::NetworkPass;
use super::tags::{self, ResourceKind, ResourceName};
use crate::cloud::response_types::{BalancerRule, Network, PublicAddress};
use crate::kinds::{FailureDomain, IsolatedNetwork};
use crate::{cluster_objects, mark, names};

/// The parameter that narrows a list of VMs to one network.
const VM_FILTER: &str = "networkid";

/// Waits while a machine of the network's failure domains may have a VM.
pub fn wait_for_machines(
    object: &Object<IsolatedNetwork>,
    domain: &Object<FailureDomain>,
) -> Result<Progress> {
    let owners = object.metadata.owner_references.iter();
    let owners = owners.filter(|owner| FailureDomain::KIND.is(&owner.api_version, &owner.kind));
    let mut domains = Vec::from_iter(owners.map(|owner| &*owner.name));
    domains.push(&domain.metadata.name);
    cluster_objects::wait_for_vms(Api::new().where_label(
        names::DOMAIN_LABEL,
        Operator::In,
        &domains,
    ))
}

/// Lists the objects of other clusters on the network.
pub fn other_users(network: &Network) -> Result<Vec<Object<IsolatedNetwork>>> {
    mark::live_with_other_marks(Api::new().field("spec.id", &*network.id))
}

impl NetworkPass<'_> {
    /// Waits while the network has a VM that the plugin will destroy. Until then, the checks below
    /// may take that VM for another cluster's.
    pub fn wait_for_own_vms(&self, network: &Network) -> Result<Progress> {
        cluster_objects::wait_for_own_vms(&self.object.metadata, self.cloud, VM_FILTER, &network.id)
    }

    /// Whether another cluster still uses the network under this cluster's tag.
    ///
    /// A tag whose UID differs from the CloudStackCluster's came from a move, a restore or a copy
    /// of the objects. Only after a copy does the other cluster still exist.
    pub fn is_used_by_copy(
        &mut self,
        network: &Network,
        address: Option<&PublicAddress>,
    ) -> Result<bool> {
        let tags = self.tags(&ResourceName::network(&network.name), &network.id)?;
        let tag = self.cluster_tag(ResourceKind::Network, &tags)?;
        if tag.is_some() && tag == self.tag_by_uid()? {
            return Ok(false);
        }
        let has_tag = |other: &Object<IsolatedNetwork>| {
            tag.is_some() && tags::recorded_cluster_tag(&other.metadata) == tag.as_deref()
        };
        if other_users(network)?.iter().any(has_tag) {
            return Ok(true);
        }
        // The objects of another management cluster cannot be seen, but their VMs can.
        let port = self.object.spec.control_plane_endpoint.port;
        if let Some(address) = address
            && self.serves_vms(address, Some(port))?
        {
            return Ok(true);
        }
        let is_only_tag = tag.is_some() && tags.clusters().eq(tag.as_deref());
        Ok(is_only_tag && self.has_vms(network)?)
    }

    /// Whether the network has a VM that is not destroyed, whoever made it.
    pub fn has_vms(&self, network: &Network) -> Result<bool> {
        Ok(!self.cloud.live_vms(VM_FILTER, &network.id)?.is_empty())
    }

    /// Whether another cluster uses the address. The original provider does not tag addresses so.
    pub fn serves_another(&self, address: &PublicAddress) -> Result<bool> {
        let users = Api::<IsolatedNetwork>::new().field("status.publicIPID", &*address.id);
        Ok(!mark::live_with_other_marks(users)?.is_empty() || self.serves_vms(address, None)?)
    }

    /// Whether a balancer rule on the address has a VM. With `port`, only rules for that port
    /// count.
    fn serves_vms(&self, address: &PublicAddress, port: Option<u16>) -> Result<bool> {
        let is_wanted =
            |rule: &&BalancerRule| port.is_none_or(|port| rule.publicport == port.to_string());
        for rule in self.balancer_rules(address)?.iter().filter(is_wanted) {
            if !self.cloud.members_of_rule(&rule.id)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
