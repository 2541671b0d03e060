//! Builds the guest's network configuration from the spec, the VM's MACs and its addresses.

pub mod netplan;
pub mod networkd;
mod routing;
pub mod validation;

use std::net::IpAddr;

use capwasm_sdk::{Error, Result};
use ipnet::IpNet;

pub use self::routing::{Route, Routing};
use crate::family::Family;
use crate::kinds::{Network, Version};

/// The metric of the routes that a further device gets by DHCP, before its index is added. It is
/// above the defaults of netplan and networkd, so that the default device's routes win.
const FURTHER_DHCP_METRIC: usize = 2000;

/// An address that IPAM or DHCP has given to a device.
pub struct Lease {
    /// The name of the IPAddress object.
    pub name: String,
    pub device: String,
    pub address: IpNet,
    pub gateway: Option<IpAddr>,
    pub metric: Option<u32>,
    /// Whether the address is published in the machine's `status.addresses`.
    pub is_default: bool,
}

/// The guest's complete network configuration, before it is rendered for cloud-init or Ignition.
pub struct NetworkConfig {
    pub links: Vec<Link>,
    pub vrfs: Vec<Vrf>,
}

pub struct Link {
    /// The interface's name in the guest, such as `eth0`.
    pub name: String,
    pub mac: String,
    pub addresses: Vec<IpNet>,
    pub dhcp4: bool,
    pub dhcp6: bool,
    pub dhcp_metric: Option<usize>,
    pub routing: Routing,
    pub name_servers: Vec<IpAddr>,
    pub mtu: Option<u32>,
}

pub struct Vrf {
    pub name: String,
    pub table: u32,
    /// The names of the VRF's links.
    pub members: Vec<String>,
    pub routing: Routing,
}

impl NetworkConfig {
    /// Builds and validates the configuration. `macs` has one entry for each device, and
    /// `name_servers` are the cluster's.
    pub fn new(
        version: Version,
        network: &Network,
        macs: Vec<String>,
        leases: &[Lease],
        name_servers: &[String],
    ) -> Result<Self> {
        let mut links = Vec::new();
        for (index, (device, mac)) in network.network_devices.iter().zip(macs).enumerate() {
            let mut leases = Vec::from_iter(leases.iter().filter(|it| it.device == device.name));
            leases.sort_by_key(|lease| &lease.name);
            let mut routing = Routing::read(&device.routing, None)?;
            let gateways = leases.iter().copied().filter_map(Route::through_gateway);
            routing.routes.splice(..0, gateways);
            let own = &device.nic.dns_servers;
            let is_further = |family| device.uses_dhcp(family) && !device.is_default(family);
            let is_further_dhcp = Family::ALL.into_iter().any(is_further);
            links.push(Link {
                name: format!("eth{index}"),
                mac,
                addresses: leases.iter().map(|lease| lease.address).collect(),
                dhcp4: device.nic.dhcp4,
                dhcp6: device.nic.dhcp6,
                dhcp_metric: is_further_dhcp.then_some(FURTHER_DHCP_METRIC + index),
                routing,
                name_servers: addresses(if own.is_empty() { name_servers } else { own })?,
                mtu: device.link_mtu,
            });
        }
        let mut vrfs = Vec::new();
        for vrf in &network.vrfs {
            let devices = network.network_devices.iter().zip(&links);
            let members = devices.filter(|(device, _)| vrf.interfaces.contains(&device.name));
            vrfs.push(Vrf {
                name: vrf.name.clone(),
                table: vrf.table,
                members: members.map(|(_, link)| link.name.clone()).collect(),
                routing: Routing::read(&vrf.routing, Some(vrf.table))?,
            });
        }
        let config = Self { links, vrfs };
        match version {
            Version::V1Alpha1 => validation::gateways(network, leases)?,
            Version::V1Alpha2 => validation::routes(&config)?,
        }
        Ok(config)
    }

    pub fn vrf_of(&self, link: &Link) -> Option<&Vrf> {
        self.vrfs.iter().find(|it| it.members.contains(&link.name))
    }
}

fn addresses(texts: &[String]) -> Result<Vec<IpAddr>> {
    texts.iter().map(|text| address(text)).collect()
}

fn address(text: &str) -> Result<IpAddr> {
    text.trim()
        .parse()
        .map_err(|_| invalid(format!("{text:?} is not an IP address")))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::no_retry("InvalidNetwork", message)
}
