//! The public address and the balancer rule through which the API server is reached.

use std::net::Ipv4Addr;

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Error, Progress, Result, poll, ready};

use super::Work;
use super::tags::{self, Sort, Thing};
use crate::cloud::items::{BalancerRule, Network, PublicAddress};
use crate::kinds::{CloudStackCluster, FailureDomain, IsolatedNetwork};
use crate::{family, journal, settings};

const API_SERVER_PORT: u16 = 6443;

impl Work<'_> {
    pub fn endpoint(
        &mut self,
        network: &Network,
        cluster: &mut Object<CloudStackCluster>,
    ) -> Result<Progress> {
        let address = ready!(self.address(network, cluster)?);
        let ports = [
            &cluster.spec.control_plane_endpoint,
            &self.object.spec.control_plane_endpoint,
        ]
        .map(|endpoint| endpoint.port);
        let port = ports.into_iter().find(|&port| port != 0);
        let port = port.unwrap_or(API_SERVER_PORT);

        self.object.status.public_ip_id.clone_from(&address.id);
        let own = &mut self.object.spec.control_plane_endpoint;
        (own.host, own.port) = (address.ipaddress.clone(), port);
        // Another network of the cluster may be doing the same.
        Api::new().modify(cluster, |cluster| {
            let endpoint = &mut cluster.spec.control_plane_endpoint;
            if endpoint.host.is_empty() {
                endpoint.host.clone_from(&address.ipaddress);
            }
            if endpoint.port == 0 {
                endpoint.port = port;
            }
            true
        })?;

        ready!(self.tag(thing(&address.ipaddress), &address.id)?);
        self.balancer_rule(network, &address, port)
    }

    /// The address that the network has for this cluster, if it has one.
    pub fn find_address(&self, network: &Network) -> Result<Option<PublicAddress>> {
        let address = match (self.intended_address(), &*self.object.status.public_ip_id) {
            (Some(ip), _) => self
                .addresses(ip)?
                .into_iter()
                .find(|it| it.ipaddress == ip),
            (None, "") => None,
            (None, id) => self.cloud.get(id)?,
        };
        Ok(address.filter(|address| is_on(address, network)))
    }

    /// The address that was asked for last, or else the one in the spec.
    fn intended_address(&self) -> Option<&str> {
        let claimed = tags::claimed(&self.object.metadata, Sort::Address);
        claimed.or(as_address(&self.object.spec.control_plane_endpoint.host))
    }

    fn address(
        &mut self,
        network: &Network,
        cluster: &Object<CloudStackCluster>,
    ) -> Result<Progress<PublicAddress>> {
        if let Some(address) = self.find_address(network)? {
            return Ok(Done(address));
        }
        if let Some(ip) = tags::claimed(&self.object.metadata, Sort::Address).map(str::to_owned) {
            // Until its job ends, an address does not show whose it is.
            ready!(self.journal.allows(&thing(&ip).creation())?);
            let is_underway = |it: &PublicAddress| it.ipaddress == ip && it.state == "Allocating";
            if self.addresses(&ip)?.iter().any(is_underway) {
                return journal::underway(&thing(&ip).creation());
            }
            self.drop_claim(thing(&ip));
        }

        let _turn = ready!(self.turn(true)?);
        let endpoint = as_address(&cluster.spec.control_plane_endpoint.host);
        let own = self.object.spec.control_plane_endpoint.host.clone();
        for ip in [as_address(&own), endpoint].into_iter().flatten() {
            match self
                .addresses(ip)?
                .into_iter()
                .find(|it| it.ipaddress == ip)
            {
                Some(address) if is_on(&address, network) => return Ok(Done(address)),
                Some(address) if address.is_free() => return self.associate(&address, network),
                _ => {}
            }
        }
        if let Some(ip) = endpoint
            && !self.is_served_elsewhere(ip)?
        {
            return unavailable(ip, cluster);
        }
        match self.addresses("")?.into_iter().find(PublicAddress::is_free) {
            Some(address) => self.associate(&address, network),
            None => Err(Error::new(
                "NoFreeAddress",
                "the zone has no free public address",
            )),
        }
    }

    /// The zone's public addresses, or only the one that is given.
    fn addresses(&self, ip: &str) -> Result<Vec<PublicAddress>> {
        let query = (self.cloud.query::<PublicAddress>())
            .with("zoneid", self.zone_id)
            .with("allocatedonly", false)
            .with("forvirtualnetwork", true)
            .with("listall", true);
        self.cloud.all(query.with_any("ipaddress", ip))
    }

    fn associate<T>(&mut self, address: &PublicAddress, network: &Network) -> Result<Progress<T>> {
        let call = (self.cloud.call("associateIpAddress")).with("ipaddress", &address.ipaddress);
        let call = match &*network.vpcid {
            "" => call.with("networkid", &network.id),
            vpc => call.with("vpcid", vpc),
        };
        self.make(thing(&address.ipaddress), &call)
    }

    /// Whether another network of the cluster has its endpoint, or may have it without our
    /// knowing. This one then takes an address of its own.
    fn is_served_elsewhere(&self, ip: &str) -> Result<bool> {
        let own = &self.object.metadata;
        let networks: Vec<Object<IsolatedNetwork>> = family::relatives(own).list()?;
        let has_it = |other: &Object<IsolatedNetwork>| {
            other.metadata.uid != own.uid
                && other.spec.control_plane_endpoint.host == ip
                && !other.status.public_ip_id.is_empty()
        };
        let domains: Vec<Object<FailureDomain>> = family::relatives(own).list()?;
        let is_direct = |domain: &Object<FailureDomain>| {
            let network = &domain.spec.zone.network;
            domain.status.ready && (!network.is_isolated() || !network.routing_mode.is_empty())
        };
        Ok(networks.iter().any(has_it) || domains.iter().any(is_direct))
    }

    fn balancer_rule(
        &mut self,
        network: &Network,
        address: &PublicAddress,
        port: u16,
    ) -> Result<Progress> {
        let query = (self.cloud.query::<BalancerRule>())
            .with("publicipid", &address.id)
            .with("listall", true);
        let mut rules = self.cloud.all::<BalancerRule>(query)?.into_iter();
        if let Some(rule) = rules.find(|rule| rule.publicport == port.to_string()) {
            self.object.status.load_balancer_rule_id = rule.id;
            return Ok(Done(()));
        }
        let call = (self.cloud.call("createLoadBalancerRule"))
            .with("name", "Kubernetes_API_Server")
            .with("algorithm", "roundrobin")
            .with("protocol", "tcp")
            .with("publicport", port)
            .with("privateport", API_SERVER_PORT)
            .with("publicipid", &address.id)
            .with("networkid", &network.id);
        let step = format!("create the balancer rule for {}:{port}", address.ipaddress);
        self.journal.change(self.object, &step, &call)
    }
}

pub fn thing(ip: &str) -> Thing<'_> {
    Thing {
        sort: Sort::Address,
        name: ip,
    }
}

/// A DNS name is the site's to point at whichever address is taken.
fn as_address(host: &str) -> Option<&str> {
    host.parse::<Ipv4Addr>().is_ok().then_some(host)
}

fn is_on(address: &PublicAddress, network: &Network) -> bool {
    let is_in_vpc = !network.vpcid.is_empty() && address.vpcid == network.vpcid;
    address.state != "Allocating" && (is_in_vpc || address.associatednetworkid == network.id)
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
