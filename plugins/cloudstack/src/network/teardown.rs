//! Deletes the address, network, VPC and rules that a provider created and no other cluster uses.

use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Done, Error, Gone, Progress, Result, Subject, ready};

use super::tags::{ResourceKind, ResourceName};
use super::{NetworkPass, claims};
use crate::cloud::response_types::PublicAddress;
use crate::cloud::{Call, failure};
use crate::kinds::IsolatedNetwork;
use crate::{account_check, jobs};

/// Whether the object has nothing in CloudStack, and so can be deleted without credentials. It
/// records its backend before it creates anything, and may do so long before it records an ID.
pub fn has_no_resources(object: &Subject<IsolatedNetwork>) -> bool {
    let is_claimed = |kind| claims::claimed(&object.metadata, kind).is_some();
    object.spec.id.is_empty()
        && object.spec.vpc().is_none_or(|vpc| vpc.id.is_empty())
        && !is_claimed(ResourceKind::Vpc)
        && !is_claimed(ResourceKind::Network)
        && !account_check::was_recorded(&object.metadata)
        && !jobs::has_operation(&object.metadata)
}

impl NetworkPass<'_> {
    /// Takes the next step of the deletion: the address, the network or else its rules, and then
    /// the VPC. It returns `Gone` only after CloudStack has confirmed that it is the recorded
    /// backend.
    pub fn tear_down(&mut self) -> Result<Progress<Gone>> {
        // This call and the check at the end both fail while the server wrongly returns empty
        // lists. That protects the lookups in between, which decide what is left behind.
        self.cloud.current_owner()?;
        // The next call would replace the record of one that may yet create something.
        ready!(self.last.wait_for_effect()?);
        let vpc = self.find_vpc()?;
        let vpc_spec = self.object.spec.vpc().cloned();
        // A tier's name means nothing without its VPC.
        let lacks_vpc = vpc_spec.is_some() && vpc.is_none() && self.object.spec.id.is_empty();
        let network = if lacks_vpc {
            None
        } else {
            self.find_network()?
        };

        if let Some(network) = network {
            let address = self.find_address(&network)?;
            let own_vms = self.wait_for_own_vms(&network)?;
            if self.is_used_by_copy(&network, address.as_ref())? {
                ready!(own_vms);
                let message = format!(
                    "network {} and its address stay in CloudStack, since another cluster's \
                     objects or VMs use them under the same tag",
                    network.name
                );
                runtime::event(EventType::Warning, "LeftAlone", &message);
                return Ok(Done(Gone));
            }
            match &address {
                Some(address) => ready!(self.release(address, own_vms.clone())?),
                None => {
                    self.drop_claim(ResourceKind::Address);
                    // Anyone can take a released address, and the network may take days to go.
                    ready!(self.restore_reservation()?);
                }
            }
            let resource = ResourceName::network(&self.object.spec.name);
            let deleted = self.delete(&resource, &network.id, "deleteNetwork");
            ready!(deleted.map_err(with_hint)?);
            // The network stays, and so does the address if there still is one.
            ready!(own_vms);
            if let Some(address) = &address {
                ready!(self.delete_balancer_rule(address)?);
            }
            let what = format!("delete the cluster's firewall rules from {resource}");
            ready!(jobs::if_allowed(&what, self.close_firewall(&network))?);
        } else {
            self.drop_claim(ResourceKind::Network);
            ready!(self.restore_reservation()?);
        }
        match vpc.zip(vpc_spec) {
            // The cluster has one tag on it, for all its tiers.
            Some((vpc, _)) if self.is_still_needed(&vpc.id)? => {}
            Some((vpc, spec)) => {
                ready!(self.delete(&ResourceName::vpc(&spec), &vpc.id, "deleteVPC")?)
            }
            None => self.drop_claim(ResourceKind::Vpc),
        }
        account_check::confirm(&self.object.metadata, self.cloud)?;
        Ok(Done(Gone))
    }

    fn is_still_needed(&self, vpc_id: &str) -> Result<bool> {
        Ok(self.siblings()?.iter().any(|other| {
            !other.metadata.is_deleting() && other.spec.vpc().is_some_and(|vpc| vpc.id == vpc_id)
        }))
    }

    /// Removes the cluster's tag, and returns whether this object should then delete the resource.
    pub fn remove_cluster_tag(
        &mut self,
        resource: &ResourceName,
        id: &str,
    ) -> Result<Progress<bool>> {
        let tags = self.tags(resource, id)?;
        if tags.clusters().next().is_some() {
            if let Some(own) = self
                .cluster_tag(resource.kind, &tags)?
                .filter(|own| tags.has(own))
            {
                return self.untag(resource, id, &own);
            }
            self.drop_claim_on(resource);
            return Ok(Done(false));
        }
        Ok(Done(tags.created().is_some() || self.claims(resource)))
    }

    /// Releases the address. If it seems to serve another cluster, it stays, once `own_vms` is done.
    fn release(&mut self, address: &PublicAddress, own_vms: Progress) -> Result<Progress> {
        let resource = &ResourceName::address(&address.ipaddress);
        let id = &address.id;
        if !ready!(self.remove_cluster_tag(resource, id)?) {
            return Ok(Done(()));
        }
        if self.serves_another(address)? {
            return Ok(own_vms);
        }
        // Its tags would outlast the release, and mislead the next holder.
        if let Some(created) = self.tags(resource, id)?.created() {
            self.claim(resource, &address.ipaddress);
            return self.untag(resource, id, created);
        }
        if address.issourcenat {
            // A source NAT address is released together with its network.
            self.drop_claim(resource.kind);
            return Ok(Done(()));
        }
        let call = Call::new("disassociateIpAddress").with("id", id);
        self.start(&format!("release {resource}"), &call)
    }

    fn delete(
        &mut self,
        resource: &ResourceName,
        id: &str,
        command: &'static str,
    ) -> Result<Progress> {
        if !ready!(self.remove_cluster_tag(resource, id)?) {
            return Ok(Done(()));
        }
        // A VPC loses its tags even when its deletion is refused.
        self.claim(resource, id);
        self.object.save()?;
        let call = Call::new(command).with("id", id);
        jobs::start_repeatable(self.cloud, &format!("delete {resource}"), &call)
    }
}

/// Adds the likely cause to a failed `deleteNetwork`. The server gives none, and an ordinary user
/// cannot list destroyed VMs.
fn with_hint(error: Error) -> Error {
    if error.reason() == "CloudStackError" && failure::message_contains(&error, "deleteNetwork") {
        error.context("VMs that are destroyed but not expunged may hold the network until CloudStack's expunge.delay has passed")
    } else {
        error
    }
}
