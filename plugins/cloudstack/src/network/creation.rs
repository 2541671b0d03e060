//! Finds or creates an isolated network and its VPC.

use capwasm_sdk::prelude::*;
use capwasm_sdk::shared::Lease;

use super::NetworkPass;
use super::tags::ResourceName;
use crate::cloud::lookup::not_found;
use crate::cloud::response_types::{Item, Network, NetworkOffering, Vpc, VpcOffering};
use crate::kinds::{Reference, VpcSpec};
use crate::{account_check, mark, names, settings};

const NETWORK_OFFERING: &str = "DefaultIsolatedNetworkOfferingWithSourceNatService";
const TIER_OFFERING: &str = "DefaultIsolatedNetworkOfferingForVpcNetworks";
const VPC_OFFERING: &str = "Default VPC offering";

impl NetworkPass<'_> {
    /// Returns the network, and waits until it and its VPC exist and are tagged.
    pub fn network(&mut self) -> Result<Progress<Network>> {
        if let Some(spec) = self.object.spec.vpc().cloned() {
            let resource = ResourceName::vpc(&spec);
            let create = |state: &mut Self| state.create_vpc(&resource, &spec);
            let vpc = ready!(self.ensure(&resource, &spec.id, Self::find_vpc, create)?);
            ready!(self.tag(&resource, &vpc.id)?);
        }
        let resource = ResourceName::network(&self.object.spec.name);
        let id = self.object.spec.id.clone();
        let create = |state: &mut Self| state.create_network(&resource);
        let network = ready!(self.ensure(&resource, &id, Self::find_network, create)?);
        if network.r#type != "Isolated" {
            let message = format!("{resource} is {}, not Isolated", network.r#type);
            return Err(Error::new("InvalidSpec", message));
        }
        ready!(self.tag(&resource, &network.id)?);
        Ok(Done(network))
    }

    /// Returns a network or a VPC. One that is missing is created only if no ID is recorded for it.
    fn ensure<T: Item>(
        &mut self,
        resource: &ResourceName,
        id: &str,
        find: impl FnOnce(&mut Self) -> Result<Option<T>>,
        create: impl FnOnce(&mut Self) -> Result<Progress<T>>,
    ) -> Result<Progress<T>> {
        if !id.is_empty() {
            return find(self)?.map(Done).ok_or_else(|| not_found::<T>(id));
        }
        let _lock = ready!(self.lock_creation(&resource.to_string())?);
        find(self)?.map_or_else(|| create(self), |found| Ok(Done(found)))
    }

    /// Looks for the network, and records what it finds.
    pub fn find_network(&mut self) -> Result<Option<Network>> {
        let spec = &mut self.object.spec;
        let resource = ResourceName::network(&spec.name);
        let is_new = spec.id.is_empty();
        if let Some(id) = self.last.created_id(&resource.creation()) {
            spec.id = id;
        }
        let vpc = spec.vpc().map_or("", |vpc| &vpc.id);
        let found = self.cloud.network(vpc, &spec.id, &spec.name);
        let Some(found) = forget_if_unseen(found, is_new, &mut spec.id)? else {
            let id = spec.id.clone();
            return self.absent(&id);
        };
        spec.id.clone_from(&found.id);
        self.record(
            &resource,
            is_new,
            &found.id,
            &found.displaytext,
            &found.created,
        )?;
        Ok(Some(found))
    }

    /// Looks for the VPC if the spec names one, and records what it finds.
    pub fn find_vpc(&mut self) -> Result<Option<Vpc>> {
        let Some(spec) = self.object.spec.vpc.as_mut().filter(|vpc| vpc.is_given()) else {
            return Ok(None);
        };
        let resource = ResourceName::vpc(spec);
        let is_new = spec.id.is_empty();
        if let Some(id) = self.last.created_id(&resource.creation()) {
            spec.id = id;
        }
        let Some(found) = forget_if_unseen(self.cloud.vpc(spec), is_new, &mut spec.id)? else {
            let id = spec.id.clone();
            return self.absent(&id);
        };
        spec.id.clone_from(&found.id);
        self.record(
            &resource,
            is_new,
            &found.id,
            &found.displaytext,
            &found.created,
        )?;
        Ok(Some(found))
    }

    /// Records the backend of a resource that was found, and claims a new one if it has the mark.
    fn record(
        &mut self,
        resource: &ResourceName,
        is_new: bool,
        id: &str,
        description: &str,
        created: &str,
    ) -> Result<()> {
        if is_new && description == mark::description()? {
            self.claim(resource, id);
        }
        self.drop_claim_if_forged(resource, id, description, created)?;
        account_check::record(&mut self.object.metadata, self.cloud)
    }

    /// Handles a lookup that found nothing. A recorded ID counts as deleted only if the recorded
    /// backend says so. Finding the ID in another namespace's use also confirms the backend, which
    /// lets a copy of the object be deleted.
    fn absent<T: Item>(&mut self, id: &str) -> Result<Option<T>> {
        if id.is_empty() {
            return Ok(None);
        }
        if self.cloud.get::<T>(id)?.is_some() {
            account_check::record(&mut self.object.metadata, self.cloud)?;
        } else {
            account_check::confirm(&self.object.metadata, self.cloud)?;
        }
        Ok(None)
    }

    fn create_vpc(&mut self, resource: &ResourceName, spec: &VpcSpec) -> Result<Progress<Vpc>> {
        if spec.cidr.is_empty() {
            let message = format!("{resource} does not exist, and has no cidr to make it with");
            return Err(Error::new("InvalidSpec", message));
        }
        let offering: VpcOffering = self.offering(&spec.offering, VPC_OFFERING)?;
        let call = self
            .cloud
            .call("createVPC")
            .with("name", &spec.name)
            .with("displaytext", mark::description()?)
            .with("cidr", &spec.cidr)
            .with("vpcofferingid", offering.id)
            .with("zoneid", self.cloud.zone_id())
            .with("start", true);
        self.create(resource, &call)
    }

    fn create_network(&mut self, resource: &ResourceName) -> Result<Progress<Network>> {
        let spec = &self.object.spec;
        let default = spec.vpc().map_or(NETWORK_OFFERING, |_| TIER_OFFERING);
        let offering: NetworkOffering = self.offering(&spec.offering, default)?;
        let call = self
            .cloud
            .call("createNetwork")
            .with("name", &spec.name)
            .with("displaytext", mark::description()?)
            .with("networkofferingid", offering.id)
            .with("zoneid", self.cloud.zone_id())
            .with_non_empty("gateway", &spec.gateway)
            .with_non_empty("netmask", &spec.netmask)
            .with_non_empty("vpcid", spec.vpc().map_or("", |vpc| &vpc.id));
        self.create(resource, &call)
    }

    fn offering<T: Item>(&self, given: &str, default: &str) -> Result<T> {
        self.cloud.offering(&Reference {
            id: String::new(),
            name: if given.is_empty() { default } else { given }.to_owned(),
        })
    }

    /// Locks `wanted`, so that two clusters do not both find it missing and create it. CloudStack
    /// allows several networks with one name. Namespaces that cannot use each other's resources
    /// have separate locks.
    pub fn lock_creation(&self, wanted: &str) -> Result<Progress<Lease>> {
        let namespace = if settings::cross_namespace()? {
            ""
        } else {
            &self.object.metadata.namespace
        };
        let scope = self.cloud.scope_key();
        let key = format!("{namespace}/{scope}/{}", wanted.to_lowercase());
        // A URL or a name can be longer than a key.
        Lease::acquire(&names::digest(&key))
    }
}

/// Clears a new ID if its lookup has failed. The next pass then finds the resource by its name, and
/// claims it, whereas one with a recorded ID would count as made by hand and never be deleted.
fn forget_if_unseen<T>(lookup: Result<T>, is_new: bool, id: &mut String) -> Result<T> {
    if is_new && lookup.is_err() {
        id.clear();
    }
    lookup
}
