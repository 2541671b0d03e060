//! Finds or creates an isolated network and its VPC.

use capwasm_sdk::prelude::*;
use capwasm_sdk::shared::Lease;

use super::NetworkPass;
use super::tags::ResourceName;
use crate::cloud::Cloud;
use crate::cloud::lookup::not_found;
use crate::cloud::response_types::{Item, Network, NetworkOffering, Vpc, VpcOffering};
use crate::cloud::tenancy::Tagged;
use crate::kinds::{IsolatedNetworkSpec, Reference, VpcSpec};
use crate::{account_check, mark, names, settings};

const NETWORK_OFFERING: &str = "DefaultIsolatedNetworkOfferingWithSourceNatService";
const TIER_OFFERING: &str = "DefaultIsolatedNetworkOfferingForVpcNetworks";
const VPC_OFFERING: &str = "Default VPC offering";
/// The prefix length of a routed network whose spec has no netmask.
const DEFAULT_CIDR_SIZE: u8 = 24;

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
        let spec = &self.object.spec;
        let resource = ResourceName::network(&spec.name);
        let vpc = spec.vpc().map(|vpc| vpc.id.clone()).unwrap_or_default();
        let look_up = |cloud: &Cloud, id: &str| cloud.network(&vpc, id, &resource.name);
        self.find(&resource, |spec| &mut spec.id, look_up)
    }

    /// Looks for the VPC if the spec names one, and records what it finds.
    pub fn find_vpc(&mut self) -> Result<Option<Vpc>> {
        let Some(spec) = self.object.spec.vpc().cloned() else {
            return Ok(None);
        };
        let look_up = |cloud: &Cloud, id: &str| cloud.vpc(id, &spec.name);
        self.find(
            &ResourceName::vpc(&spec),
            |it| &mut it.vpc.get_or_insert_default().id,
            look_up,
        )
    }

    /// Records the ID and the backend of what `look_up` finds, and claims it if it is new and has
    /// the mark. An ID is recorded only with that claim, as the resource would count as made by
    /// hand.
    fn find<T: Tagged>(
        &mut self,
        resource: &ResourceName,
        id_in: fn(&mut IsolatedNetworkSpec) -> &mut String,
        look_up: impl FnOnce(&Cloud, &str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let recorded = id_in(&mut self.object.spec);
        let is_new = recorded.is_empty();
        let id = self.last.created_id(&resource.creation());
        let id = id.unwrap_or_else(|| recorded.clone());
        let Some(found) = look_up(self.cloud, &id)? else {
            recorded.clone_from(&id);
            return self.absent(&id);
        };
        found.id().clone_into(recorded);
        let description = found.description().unwrap_or_default();
        if is_new && description == mark::description()? {
            self.claim(resource, found.id());
        }
        self.drop_claim_if_forged(resource, found.id(), description, found.created())?;
        account_check::record(&mut self.object.metadata, self.cloud)?;
        Ok(Some(found))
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
            .with("networkofferingid", &offering.id)
            .with("zoneid", self.cloud.zone_id())
            .with_non_empty("vpcid", spec.vpc().map_or("", |vpc| &vpc.id));
        // CloudStack has no default subnet for a routed network, and picks one of a given size.
        let call = if offering.networkmode == "ROUTED" && spec.gateway.is_empty() {
            call.with("cidrsize", cidr_size(&spec.netmask)?)
        } else {
            call.with_non_empty("gateway", &spec.gateway)
                .with_non_empty("netmask", &spec.netmask)
        };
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

/// Returns the prefix length of a netmask, which may be empty.
fn cidr_size(netmask: &str) -> Result<u8> {
    if netmask.is_empty() {
        return Ok(DEFAULT_CIDR_SIZE);
    }
    let size = netmask.parse().ok().map(ipnet::ipv4_mask_to_prefix);
    size.and_then(|size| size.ok()).ok_or_else(|| {
        Error::no_retry(
            "InvalidSpec",
            format!("netmask {netmask:?} is not like 255.255.255.0"),
        )
    })
}
