//! The network's public address: the cluster's endpoint if it can be, and else a free one.

use std::net::Ipv4Addr;
use std::time::Duration;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Done, Error, Progress, Result, poll, ready, runtime, secs};

use super::tags::{Sort, Thing};
use super::{Work, claims};
use crate::cloud::Cloud;
use crate::cloud::items::{Network, PublicAddress};
use crate::cloud::tenancy::Sought;
use crate::kinds::{CloudStackCluster, FailureDomain, IsolatedNetwork};
use crate::{family, journal, settings};

/// An address can be listed as free and yet be reserved for others. Once refused, it is the
/// last choice for this long.
const AVOIDED_FOR: Duration = secs(60 * 60);

impl Work<'_> {
    /// The address that the network has for this cluster, if it has one.
    pub fn find_address(&mut self, network: &Network) -> Result<Option<PublicAddress>> {
        let claimed = claims::claimed(&self.object.metadata, Sort::Address);
        let ip = claimed.or(as_address(&self.object.spec.control_plane_endpoint.host));
        let address = match (ip, &*self.object.status.public_ip_id) {
            (Some(ip), _) => self.address_named(ip)?,
            (None, "") => None,
            (None, id) => self.cloud.get(id)?,
        };
        match address {
            Some(address) if self.can_serve(&address, network)? => self.vetted(address).map(Some),
            _ => Ok(None),
        }
    }

    fn vetted(&mut self, address: PublicAddress) -> Result<PublicAddress> {
        let ip = &address.ipaddress;
        self.vet_claim(Thing::address(ip), ip, "", &address.allocated)?;
        Ok(address)
    }

    fn can_serve(&self, address: &PublicAddress, network: &Network) -> Result<bool> {
        let sought = if self.object.status.public_ip_id == address.id {
            Sought::ById
        } else {
            Sought::ByName
        };
        Ok(self.is_on(address, network)? && self.cloud.may_use(address, sought)?)
    }

    pub fn address(
        &mut self,
        network: &Network,
        cluster: &CloudStackCluster,
    ) -> Result<Progress<PublicAddress>> {
        if let Some(address) = self.find_address(network)? {
            return Ok(Done(address));
        }
        if let Some(ip) = claims::claimed(&self.object.metadata, Sort::Address).map(str::to_owned) {
            let step = Thing::address(&ip).creation();
            ready!(
                self.journal
                    .allows(&step)
                    .inspect_err(|error| avoid(self.cloud, &ip, error))?
            );
            // Until its job ends, an address does not show whose it is.
            if (self.address_named(&ip)?).is_some_and(|address| address.state == "Allocating") {
                return journal::underway(&step);
            }
            self.drop_claim(Thing::address(&ip));
        }

        let _turn = ready!(self.turn(Some("an address".to_owned()))?);
        let own = self.object.spec.control_plane_endpoint.host.clone();
        let endpoint = as_address(&cluster.spec.control_plane_endpoint.host);
        for ip in [as_address(&own), endpoint].into_iter().flatten() {
            match self.address_named(ip)? {
                Some(address) if self.can_serve(&address, network)? => return Ok(Done(address)),
                Some(address) if address.is_free() => return self.associate(&address, network),
                _ => {}
            }
        }
        if let Some(ip) = endpoint
            && !self.is_served_elsewhere(ip)?
        {
            return unavailable(ip, cluster);
        }
        let mut free = self.addresses("")?;
        free.retain(PublicAddress::is_free);
        let untried = free
            .iter()
            .find(|address| !is_avoided(self.cloud, &address.ipaddress));
        match untried.or(free.first()) {
            Some(address) => self.associate(address, network),
            None => Err(Error::new(
                "NoFreeAddress",
                "the zone has no free public address",
            )),
        }
    }

    fn address_named(&self, ip: &str) -> Result<Option<PublicAddress>> {
        let mut addresses = self.addresses(ip)?.into_iter();
        Ok(addresses.find(|address| address.ipaddress == ip))
    }

    /// The zone's public addresses, narrowed to `ip` unless that is empty.
    fn addresses(&self, ip: &str) -> Result<Vec<PublicAddress>> {
        let query = (self.cloud.query::<PublicAddress>())
            .with("zoneid", self.zone_id)
            .with("allocatedonly", false)
            .with("forvirtualnetwork", true)
            .with("listall", true);
        self.cloud.all(query.with_any("ipaddress", ip))
    }

    fn associate<T>(&mut self, address: &PublicAddress, network: &Network) -> Result<Progress<T>> {
        let ip = &address.ipaddress;
        let call = (self.cloud.call("associateIpAddress")).with("ipaddress", ip);
        let call = match &*network.vpcid {
            "" => call.with("networkid", &network.id),
            vpc => call.with("vpcid", vpc),
        };
        (self.make(Thing::address(ip), &call)).inspect_err(|error| avoid(self.cloud, ip, error))
    }

    fn is_on(&self, address: &PublicAddress, network: &Network) -> Result<bool> {
        if address.state == "Allocating" {
            return Ok(false);
        }
        if !address.associatednetworkid.is_empty() {
            return Ok(address.associatednetworkid == network.id);
        }
        // An address of a VPC gets its tier with its first rule. Until then, it is for the
        // tier that asked for it.
        let is_in_vpc = !network.vpcid.is_empty() && address.vpcid == network.vpcid;
        let has_it = |object: &Object<IsolatedNetwork>| {
            object.status.public_ip_id == address.id
                || claims::claimed(&object.metadata, Sort::Address) == Some(&address.ipaddress)
        };
        Ok(is_in_vpc && (has_it(self.object) || !self.siblings()?.iter().any(has_it)))
    }

    /// Whether another network of the cluster has its endpoint, or may have it without our
    /// knowing. This one then takes an address of its own.
    fn is_served_elsewhere(&self, ip: &str) -> Result<bool> {
        let domains: Vec<Object<FailureDomain>> =
            family::relatives(&self.object.metadata).list()?;
        let is_direct = |domain: &Object<FailureDomain>| {
            let network = &domain.spec.zone.network;
            domain.status.ready && (!network.is_isolated() || !network.routing_mode.is_empty())
        };
        Ok(domains.iter().any(is_direct) || self.siblings()?.iter().any(|it| it.holds(ip)))
    }
}

/// A DNS name is the site's to point at whichever address is taken.
fn as_address(host: &str) -> Option<&str> {
    host.parse::<Ipv4Addr>().is_ok().then_some(host)
}

fn avoid(cloud: &Cloud, ip: &str, error: &Error) {
    if matches!(error.status(), Some(431 | 531 | 533)) {
        runtime::memo_set(&refusal_key(cloud, ip), &[], AVOIDED_FOR);
    }
}

fn is_avoided(cloud: &Cloud, ip: &str) -> bool {
    runtime::memo_get(&refusal_key(cloud, ip)).is_some()
}

fn refusal_key(cloud: &Cloud, ip: &str) -> String {
    format!("refused/{}/{ip}", cloud.fingerprint)
}

fn unavailable<T>(ip: &str, cluster: &CloudStackCluster) -> Result<Progress<T>> {
    let reason = "AddressUnavailable";
    let message = format!("the endpoint {ip} is not a free public address of the zone");
    match cluster.spec.failure_domains.len() {
        0 | 1 => Err(Error::new(reason, message)),
        _ => Ok(poll(reason, settings::long_period()?)
            .because(format!("{message}, and no other failure domain has it yet"))),
    }
}
