//! Finds or allocates a network's public address: the cluster's endpoint, or else a free address.

use std::net::Ipv4Addr;
use std::time::Duration;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Done, Error, Progress, Result, operation, poll, ready, runtime, secs};

use super::tags::{ResourceKind, ResourceName};
use super::{NetworkPass, claims};
use crate::cloud::Cloud;
use crate::cloud::response_types::{Network, PublicAddress};
use crate::cloud::tenancy::{LookupBy, Tagged};
use crate::kinds::{CloudStackCluster, FailureDomain, IsolatedNetwork};
use crate::{cluster_objects, jobs, settings};

/// How long a refused address is tried last. An address can be listed as free and still be reserved
/// for others.
const REFUSED_ADDRESS_TTL: Duration = secs(60 * 60);

impl NetworkPass<'_> {
    /// Returns the address that the network already has for this cluster, if any.
    pub fn find_address(&mut self, network: &Network) -> Result<Option<PublicAddress>> {
        let claimed = claims::claimed(&self.object.metadata, ResourceKind::Address);
        let ip = claimed.or(as_address(&self.object.spec.control_plane_endpoint.host));
        let address = match (ip, &*self.object.status.public_ip_id) {
            (Some(ip), _) => self.address_named(ip)?,
            (None, "") => None,
            (None, id) => self.cloud.get(id)?,
        };
        match address {
            Some(address) if self.can_serve(&address, network)? => {
                let ip = &address.ipaddress;
                self.drop_claim_if_forged(&ResourceName::address(ip), ip, "", address.created())?;
                Ok(Some(address))
            }
            _ => Ok(None),
        }
    }

    fn can_serve(&self, address: &PublicAddress, network: &Network) -> Result<bool> {
        let lookup_by = if self.object.status.public_ip_id == address.id {
            LookupBy::Id
        } else {
            LookupBy::Name
        };
        Ok(self.is_on(address, network)? && self.cloud.may_use(address, lookup_by)?)
    }

    /// Returns the network's public address, and allocates one first if it has none.
    pub fn address(
        &mut self,
        network: &Network,
        cluster: &CloudStackCluster,
    ) -> Result<Progress<PublicAddress>> {
        if let Some(address) = self.find_address(network)? {
            return Ok(Done(address));
        }
        if let Some(ip) = claims::claimed(&self.object.metadata, ResourceKind::Address) {
            let held = operation::check(&ResourceName::address(ip).creation());
            ready!(held.inspect_err(|error| avoid(self.cloud, ip, error))?);
            // An address does not show its network until the allocation job ends.
            let address = self.address_named(ip)?;
            if address.is_some_and(|address| address.state == "Allocating") {
                return jobs::look_again(format!("address {ip} is being allocated"));
            }
            self.drop_claim(ResourceKind::Address);
        }

        let _lock = ready!(self.lock_creation("an address")?);
        let own = self.object.spec.control_plane_endpoint.host.clone();
        let endpoint = as_address(&cluster.spec.control_plane_endpoint.host);
        for ip in [as_address(&own), endpoint].into_iter().flatten() {
            match self.address_named(ip)? {
                Some(address) if self.can_serve(&address, network)? => return Ok(Done(address)),
                Some(address) if address.is_free() || self.is_reserved_for_us(&address) => {
                    return self.associate(&address, network);
                }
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

    pub fn address_named(&self, ip: &str) -> Result<Option<PublicAddress>> {
        let mut addresses = self.addresses(ip)?.into_iter();
        Ok(addresses.find(|address| address.ipaddress == ip))
    }

    /// Lists the zone's public addresses, or only `ip` if that is not empty.
    fn addresses(&self, ip: &str) -> Result<Vec<PublicAddress>> {
        let query = self
            .cloud
            .in_zone::<PublicAddress>()
            .with("allocatedonly", false)
            .with("forvirtualnetwork", true)
            .with("listall", true);
        self.cloud.all(query.with_non_empty("ipaddress", ip))
    }

    fn associate<T>(&mut self, address: &PublicAddress, network: &Network) -> Result<Progress<T>> {
        let ip = &address.ipaddress;
        let resource = ResourceName::address(ip);
        // An address that was released with its network has kept the tags of that network's
        // clusters.
        if let Some(stale) = self.tags(&resource, &address.id)?.of_providers().next() {
            return self.untag(&resource, &address.id, stale);
        }
        self.record_reservation(address);
        let call = self.cloud.call("associateIpAddress").with("ipaddress", ip);
        let call = match &*network.vpcid {
            "" => call.with("networkid", &network.id),
            vpc => call.with("vpcid", vpc),
        };
        self.create(&resource, &call)
            .inspect_err(|error| avoid(self.cloud, ip, error))
    }

    fn is_on(&self, address: &PublicAddress, network: &Network) -> Result<bool> {
        if address.state == "Allocating" {
            return Ok(false);
        }
        if !address.associatednetworkid.is_empty() {
            return Ok(address.associatednetworkid == network.id);
        }
        // A VPC's address is bound to a tier by its first rule. Until then, it belongs to the tier
        // that requested it.
        let is_in_vpc = !network.vpcid.is_empty() && address.vpcid == network.vpcid;
        let has_it = |object: &Object<IsolatedNetwork>| {
            object.status.public_ip_id == address.id
                || claims::claimed(&object.metadata, ResourceKind::Address)
                    == Some(&address.ipaddress)
        };
        Ok(is_in_vpc && (has_it(self.object) || !self.siblings()?.iter().any(has_it)))
    }

    /// Whether another network of the cluster has the endpoint, or may have it because it is shared
    /// or routed. This network then allocates a different address.
    fn is_served_elsewhere(&self, ip: &str) -> Result<bool> {
        let domains: Vec<Object<FailureDomain>> =
            cluster_objects::in_same_cluster(&self.object.metadata).list()?;
        let is_direct = |domain: &Object<FailureDomain>| {
            let network = &domain.spec.zone.network;
            domain.status.ready && (!network.is_isolated() || !network.routing_mode.is_empty())
        };
        Ok(domains.iter().any(is_direct) || self.siblings()?.iter().any(|it| it.holds(ip)))
    }
}

/// Returns the host if it is an IP address. The site must point a DNS name at the chosen address.
fn as_address(host: &str) -> Option<&str> {
    host.parse::<Ipv4Addr>().is_ok().then_some(host)
}

fn avoid(cloud: &Cloud, ip: &str, error: &Error) {
    let refusals = ["InvalidRequest", "PermissionDenied", "InsufficientCapacity"];
    if refusals.contains(&error.reason()) {
        runtime::memo_set(&refusal_key(cloud, ip), &[], REFUSED_ADDRESS_TTL);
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
    let message = format!(
        "the endpoint {ip} is not a free public address of the zone, or one that the account has reserved"
    );
    match cluster.spec.failure_domains.len() {
        0 | 1 => Err(Error::new(reason, message)),
        _ => Ok(poll(reason, settings::long_period()?)
            .because(format!("{message}, and no other failure domain has it yet"))),
    }
}
