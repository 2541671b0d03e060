//! Who still needs a network or an address, where its tags cannot tell.

use capwasm_sdk::kube::{Api, Object, Operator, Resource};
use capwasm_sdk::{Progress, Result};

use super::Work;
use super::tags::{self, Thing};
use crate::cloud::items::{BalancerRule, Network, PublicAddress};
use crate::kinds::{FailureDomain, IsolatedNetwork};
use crate::{family, mark, names};

/// Waits while a machine of the network's failure domains may have a VM.
pub fn wait_for_machines(
    object: &Object<IsolatedNetwork>,
    domain: &Object<FailureDomain>,
) -> Result<Progress> {
    let owners = object.metadata.owner_references.iter();
    let owners = owners.filter(|owner| FailureDomain::KIND.is(&owner.api_version, &owner.kind));
    let mut domains = Vec::from_iter(owners.map(|owner| &*owner.name));
    domains.push(&domain.metadata.name);
    family::wait_for_vms(Api::new().where_label(names::DOMAIN_LABEL, Operator::In, &domains))
}

impl Work<'_> {
    /// Whether the cluster's tag stands for another cluster, which still uses the network.
    ///
    /// A tag with another UID than the CloudStackCluster's came with a move or a restore, or
    /// with a copy of the objects. Only after a copy is somebody else still there.
    pub fn is_twin(&mut self, network: &Network, address: Option<&PublicAddress>) -> Result<bool> {
        let tags = self.tags(Thing::network(&network.name), &network.id)?;
        let tag = self.cluster_tag(&tags)?;
        if tag.is_some() && tag == self.tag_by_uid()? {
            return Ok(false);
        }
        let others = Api::<IsolatedNetwork>::new().field("spec.id", &*network.id);
        let has_tag = |other: &Object<IsolatedNetwork>| {
            tag.is_some() && tags::noted_cluster_tag(&other.metadata) == tag.as_deref()
        };
        if mark::strangers(others)?.iter().any(has_tag) {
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
        Ok(is_only_tag && self.cloud.has_live_vm("networkid", &network.id)?)
    }

    /// No tag says so of an address that upstream's controller made.
    pub fn serves_another(&self, address: &PublicAddress) -> Result<bool> {
        let users = Api::<IsolatedNetwork>::new().field("status.publicIPID", &*address.id);
        Ok(!mark::strangers(users)?.is_empty() || self.serves_vms(address, None)?)
    }

    /// Whether a balancer rule on the address, for this port or else any, leads to a VM.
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
