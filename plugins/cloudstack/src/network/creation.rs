//! Finds or creates an isolated network and its VPC.

use capwasm_sdk::runtime::Lease;
use capwasm_sdk::{Done, Error, Progress, Result, poll, ready};

use super::NetworkPass;
use super::tags::ResourceName;
use crate::cloud::lookup::not_found;
use crate::cloud::response_types::{Item, Network, NetworkOffering, Vpc, VpcOffering};
use crate::kinds::{Reference, VpcSpec};
use crate::{account_check, mark, settings};

const NETWORK_OFFERING: &str = "DefaultIsolatedNetworkOfferingWithSourceNatService";
const TIER_OFFERING: &str = "DefaultIsolatedNetworkOfferingForVpcNetworks";
const VPC_OFFERING: &str = "Default VPC offering";

impl NetworkPass<'_> {
    /// Returns the network, and waits until it exists and is tagged.
    pub fn network(&mut self) -> Result<Progress<Network>> {
        if let Some(vpc) = self.object.spec.vpc().cloned() {
            ready!(self.vpc(&vpc)?);
        }
        let name = self.object.spec.name.clone();
        let resource = ResourceName::network(&name);
        let is_known = !self.object.spec.id.is_empty();
        let lock = ready!(self.lock_creation((!is_known).then(|| resource.to_string()))?);
        let network = match self.find_network()? {
            Some(network) => network,
            None if is_known => return Err(not_found::<Network>(&self.object.spec.id)),
            None => return self.create_network(resource),
        };
        drop(lock);
        if network.r#type != "Isolated" {
            let message = format!("{resource} is {}, not Isolated", network.r#type);
            return Err(Error::new("InvalidSpec", message));
        }
        ready!(self.tag(resource, &network.id)?);
        Ok(Done(network))
    }

    /// Looks for the network, and records what it finds.
    pub fn find_network(&mut self) -> Result<Option<Network>> {
        let spec = &mut self.object.spec;
        let name = spec.name.clone();
        let is_new = spec.id.is_empty();
        let resource = ResourceName::network(&name);
        if let Some(id) = self.journal.created_id(&resource.creation()) {
            id.clone_into(&mut spec.id);
        }
        let vpc = spec.vpc().map_or("", |vpc| &vpc.id);
        let Some(network) = self
            .cloud
            .network(self.zone_id, vpc, &spec.id, &spec.name)?
        else {
            let id = spec.id.clone();
            return self.absent(&id);
        };
        spec.id.clone_from(&network.id);
        if is_new {
            self.claim_if_marked(resource, &network.id, &network.displaytext)?;
        }
        self.drop_claim_if_forged(
            resource,
            &network.id,
            &network.displaytext,
            &network.created,
        )?;
        account_check::record(&mut self.object.metadata, self.cloud)?;
        Ok(Some(network))
    }

    /// Looks for the VPC if the spec names one, and records what it finds.
    pub fn find_vpc(&mut self) -> Result<Option<Vpc>> {
        let Some(spec) = self.object.spec.vpc.as_mut().filter(|vpc| vpc.is_given()) else {
            return Ok(None);
        };
        let given = spec.clone();
        let resource = ResourceName::vpc(&given);
        if let Some(id) = self.journal.created_id(&resource.creation()) {
            id.clone_into(&mut spec.id);
        }
        let Some(vpc) = self.cloud.vpc(self.zone_id, &spec.id, &spec.name)? else {
            return self.absent(&given.id);
        };
        spec.id.clone_from(&vpc.id);
        if given.id.is_empty() {
            self.claim_if_marked(resource, &vpc.id, &vpc.displaytext)?;
        }
        self.drop_claim_if_forged(resource, &vpc.id, &vpc.displaytext, &vpc.created)?;
        account_check::record(&mut self.object.metadata, self.cloud)?;
        Ok(Some(vpc))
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

    fn claim_if_marked(
        &mut self,
        resource: ResourceName,
        id: &str,
        display_text: &str,
    ) -> Result<()> {
        if display_text == mark::description()? {
            self.claim(resource, id);
        }
        Ok(())
    }

    fn vpc(&mut self, spec: &VpcSpec) -> Result<Progress> {
        let resource = ResourceName::vpc(spec);
        let lock = ready!(self.lock_creation(spec.id.is_empty().then(|| resource.to_string()))?);
        let vpc = match self.find_vpc()? {
            Some(vpc) => vpc,
            None if !spec.id.is_empty() => return Err(not_found::<Vpc>(&spec.id)),
            None => return self.create_vpc(spec),
        };
        drop(lock);
        self.tag(resource, &vpc.id)
    }

    fn create_vpc(&mut self, spec: &VpcSpec) -> Result<Progress> {
        let resource = ResourceName::vpc(spec);
        if spec.cidr.is_empty() {
            let message = format!("{resource} does not exist, and has no cidr to make it with");
            return Err(Error::new("InvalidSpec", message));
        }
        let offering: VpcOffering = self.cloud.resolve(
            self.cloud
                .query::<VpcOffering>()
                .with("zoneid", self.zone_id),
            &offering(&spec.offering, VPC_OFFERING),
            |offering: &VpcOffering| !offering.zoneid.is_empty(),
        )?;
        let call = self
            .cloud
            .call("createVPC")
            .with("name", &spec.name)
            .with("displaytext", mark::description()?)
            .with("cidr", &spec.cidr)
            .with("vpcofferingid", offering.id)
            .with("zoneid", self.zone_id)
            .with("start", true);
        self.create(resource, &call)
    }

    fn create_network(&mut self, resource: ResourceName) -> Result<Progress<Network>> {
        let spec = &self.object.spec;
        let default = spec.vpc().map_or(NETWORK_OFFERING, |_| TIER_OFFERING);
        let offering: NetworkOffering = self.cloud.resolve(
            self.cloud
                .query::<NetworkOffering>()
                .with("zoneid", self.zone_id),
            &offering(&spec.offering, default),
            |offering: &NetworkOffering| !offering.zoneid.is_empty(),
        )?;
        let call = self
            .cloud
            .call("createNetwork")
            .with("name", &spec.name)
            .with("displaytext", mark::description()?)
            .with("networkofferingid", offering.id)
            .with("zoneid", self.zone_id)
            .with_non_empty("gateway", &spec.gateway)
            .with_non_empty("netmask", &spec.netmask)
            .with_non_empty("vpcid", spec.vpc().map_or("", |vpc| &vpc.id));
        self.create(resource, &call)
    }

    /// Locks `wanted`, so that two clusters do not both find it missing and create it. CloudStack
    /// allows several networks with one name. Namespaces that cannot use each other's resources
    /// have separate locks.
    pub fn lock_creation(&self, wanted: Option<String>) -> Result<Progress<Option<Lease>>> {
        let Some(wanted) = wanted.map(|wanted| wanted.to_lowercase()) else {
            return Ok(Done(None));
        };
        let namespace = if settings::cross_namespace()? {
            ""
        } else {
            &self.object.metadata.namespace
        };
        let key = format!("making/{namespace}/{}/{wanted}", self.cloud.scope_key());
        Ok(match Lease::take(&key) {
            Some(lease) => Done(Some(lease)),
            None => poll("WaitingForTurn", settings::poll_period()? / 10)
                .because("another network in the zone is being set up"),
        })
    }
}

fn offering(given: &str, default: &str) -> Reference {
    Reference {
        id: String::new(),
        name: if given.is_empty() { default } else { given }.to_owned(),
    }
}
