//! Finding or making the network and its VPC.

use capwasm_sdk::runtime::Lease;
use capwasm_sdk::{Done, Error, Progress, Result, poll, ready};

use super::Work;
use super::tags::Thing;
use crate::cloud::items::{Item, Network, NetworkOffering, Vpc, VpcOffering};
use crate::cloud::lookup::not_found;
use crate::kinds::{Reference, VpcSpec};
use crate::{backend, mark, settings};

const NETWORK_OFFERING: &str = "DefaultIsolatedNetworkOfferingWithSourceNatService";
const TIER_OFFERING: &str = "DefaultIsolatedNetworkOfferingForVpcNetworks";
const VPC_OFFERING: &str = "Default VPC offering";

impl Work<'_> {
    /// The network, once it exists and is tagged.
    pub fn network(&mut self) -> Result<Progress<Network>> {
        if let Some(vpc) = self.object.spec.vpc().cloned() {
            ready!(self.vpc(&vpc)?);
        }
        let name = self.object.spec.name.clone();
        let thing = Thing::network(&name);
        let is_known = !self.object.spec.id.is_empty();
        let turn = ready!(self.turn((!is_known).then(|| thing.to_string()))?);
        let network = match self.find_network()? {
            Some(network) => network,
            None if is_known => return Err(not_found::<Network>(&self.object.spec.id)),
            None => return self.make_network(thing),
        };
        drop(turn);
        if network.r#type != "Isolated" {
            let message = format!("{thing} is {}, not Isolated", network.r#type);
            return Err(Error::new("InvalidSpec", message));
        }
        ready!(self.tag(thing, &network.id)?);
        Ok(Done(network))
    }

    /// Looks for the network, and records what it finds.
    pub fn find_network(&mut self) -> Result<Option<Network>> {
        let spec = &mut self.object.spec;
        let (name, is_new) = (spec.name.clone(), spec.id.is_empty());
        let thing = Thing::network(&name);
        if let Some(id) = self.journal.made(&thing.creation()) {
            id.clone_into(&mut spec.id);
        }
        let vpc = spec.vpc().map_or("", |vpc| &vpc.id);
        let Some(network) = (self.cloud).network(self.zone_id, vpc, &spec.id, &spec.name)? else {
            let id = spec.id.clone();
            return self.absent(&id);
        };
        spec.id.clone_from(&network.id);
        if is_new {
            self.claim_if_marked(thing, &network.id, &network.displaytext)?;
        }
        self.vet_claim(thing, &network.id, &network.displaytext, &network.created)?;
        backend::record(&mut self.object.metadata, self.cloud)?;
        Ok(Some(network))
    }

    /// Looks for the VPC if there is to be one, and records what it finds.
    pub fn find_vpc(&mut self) -> Result<Option<Vpc>> {
        let Some(spec) = self.object.spec.vpc.as_mut().filter(|vpc| vpc.is_given()) else {
            return Ok(None);
        };
        let given = spec.clone();
        let thing = Thing::vpc(&given);
        if let Some(id) = self.journal.made(&thing.creation()) {
            id.clone_into(&mut spec.id);
        }
        let Some(vpc) = self.cloud.vpc(self.zone_id, &spec.id, &spec.name)? else {
            return self.absent(&given.id);
        };
        spec.id.clone_from(&vpc.id);
        if given.id.is_empty() {
            self.claim_if_marked(thing, &vpc.id, &vpc.displaytext)?;
        }
        self.vet_claim(thing, &vpc.id, &vpc.displaytext, &vpc.created)?;
        backend::record(&mut self.object.metadata, self.cloud)?;
        Ok(Some(vpc))
    }

    /// What was known by its ID is gone only if the right CloudStack says so. If it is there, but
    /// is another namespace's, that shows the right CloudStack too, and a copy can be deleted.
    fn absent<T: Item>(&mut self, id: &str) -> Result<Option<T>> {
        if id.is_empty() {
            return Ok(None);
        }
        if self.cloud.get::<T>(id)?.is_some() {
            backend::record(&mut self.object.metadata, self.cloud)?;
        } else {
            backend::confirm(&self.object.metadata, self.cloud)?;
        }
        Ok(None)
    }

    fn claim_if_marked(&mut self, thing: Thing, id: &str, display_text: &str) -> Result<()> {
        if display_text == mark::description()? {
            self.claim(thing, id);
        }
        Ok(())
    }

    fn vpc(&mut self, spec: &VpcSpec) -> Result<Progress> {
        let thing = Thing::vpc(spec);
        let turn = ready!(self.turn(spec.id.is_empty().then(|| thing.to_string()))?);
        let vpc = match self.find_vpc()? {
            Some(vpc) => vpc,
            None if !spec.id.is_empty() => return Err(not_found::<Vpc>(&spec.id)),
            None => return self.make_vpc(spec),
        };
        drop(turn);
        self.tag(thing, &vpc.id)
    }

    fn make_vpc(&mut self, spec: &VpcSpec) -> Result<Progress> {
        let thing = Thing::vpc(spec);
        if spec.cidr.is_empty() {
            let message = format!("{thing} does not exist, and has no cidr to make it with");
            return Err(Error::new("InvalidSpec", message));
        }
        let offering: VpcOffering = self.cloud.resolve(
            self.cloud
                .query::<VpcOffering>()
                .with("zoneid", self.zone_id),
            &offering(&spec.offering, VPC_OFFERING),
            |offering: &VpcOffering| !offering.zoneid.is_empty(),
        )?;
        let call = (self.cloud.call("createVPC"))
            .with("name", &spec.name)
            .with("displaytext", mark::description()?)
            .with("cidr", &spec.cidr)
            .with("vpcofferingid", offering.id)
            .with("zoneid", self.zone_id)
            .with("start", true);
        self.make(thing, &call)
    }

    fn make_network(&mut self, thing: Thing) -> Result<Progress<Network>> {
        let spec = &self.object.spec;
        let default = spec.vpc().map_or(NETWORK_OFFERING, |_| TIER_OFFERING);
        let offering: NetworkOffering = self.cloud.resolve(
            (self.cloud.query::<NetworkOffering>()).with("zoneid", self.zone_id),
            &offering(&spec.offering, default),
            |offering: &NetworkOffering| !offering.zoneid.is_empty(),
        )?;
        let call = (self.cloud.call("createNetwork"))
            .with("name", &spec.name)
            .with("displaytext", mark::description()?)
            .with("networkofferingid", offering.id)
            .with("zoneid", self.zone_id)
            .with_any("gateway", &spec.gateway)
            .with_any("netmask", &spec.netmask)
            .with_any("vpcid", spec.vpc().map_or("", |vpc| &vpc.id));
        self.make(thing, &call)
    }

    /// Keeps other clusters from looking for `wanted` and making it at the same time. CloudStack
    /// would let each make its own network of one name. Namespaces that cannot use each other's
    /// things do not wait for each other either.
    pub fn turn(&self, wanted: Option<String>) -> Result<Progress<Option<Lease>>> {
        let Some(wanted) = wanted.map(|wanted| wanted.to_lowercase()) else {
            return Ok(Done(None));
        };
        let namespace = if settings::cross_namespace()? {
            ""
        } else {
            &self.object.metadata.namespace
        };
        let key = format!("making/{namespace}/{}/{wanted}", self.cloud.place());
        Ok(match Lease::take(&key) {
            Some(lease) => Done(Some(lease)),
            None => poll("WaitingForTurn", settings::period()? / 10)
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
