//! Rejects network configurations that no guest could apply. The original provider's webhook and
//! our CRDs reject some of them too.

use std::collections::BTreeSet;

use capwasm_sdk::Result;

use super::{Lease, NetworkConfig, Routing, addresses, invalid};
use crate::family::Family;
use crate::kinds::{Device, Network, Version, Vrf};

/// The smallest MTU that IPv6 allows.
const MIN_MTU: u32 = 1280;
const MAIN_TABLE: u32 = 254;

/// Runs every check that is possible before the VM and its addresses exist.
pub fn spec(version: Version, network: &Network, name_servers: &[String]) -> Result<()> {
    let devices = &network.network_devices;
    if devices.is_empty() {
        return Err(invalid("networkDevices is empty"));
    }
    addresses(name_servers).map_err(|error| error.context("the cluster's dnsServers"))?;
    for device in devices {
        self::device(device).map_err(|error| error.context(&device.name))?;
    }
    for family in Family::ALL {
        if devices.iter().filter(|it| it.is_default(family)).count() > 1 {
            let flag = family.pick("defaultIPv4", "defaultIPv6");
            return Err(invalid(format!("more than one device has {flag}")));
        }
    }
    let mut names = (0..devices.len()).map(|index| format!("net{index}"));
    if version == Version::V1Alpha2
        && let Some(gap) = names.find(|name| devices.iter().all(|it| it.name != *name))
    {
        let message = format!("the devices must count up from net0, and {gap} is missing");
        return Err(invalid(message));
    }
    let mut unowned = BTreeSet::from_iter(devices.iter().map(|device| &*device.name));
    for vrf in &network.vrfs {
        self::vrf(vrf, &mut unowned)
            .map_err(|error| error.context(format!("VRF {:?}", vrf.name)))?;
    }
    Ok(())
}

fn device(device: &Device) -> Result<()> {
    let index = device.name.strip_prefix("net");
    if index.is_none_or(|index| index.parse::<u8>().is_err()) {
        return Err(invalid("a device is named net and a number"));
    }
    let bridge = &device.nic.bridge;
    if !is_interface_name(bridge) {
        return Err(invalid(format!("{bridge:?} is not a bridge's name")));
    }
    let mtus = [device.nic.mtu.filter(|&mtu| mtu != 1), device.link_mtu];
    if let Some(mtu) = mtus.into_iter().flatten().find(|&mtu| mtu < MIN_MTU) {
        return Err(invalid(format!("the MTU {mtu} is below {MIN_MTU}")));
    }
    addresses(&device.nic.dns_servers).map_err(|error| error.context("dnsServers"))?;
    Routing::read(&device.routing, None).map(drop)
}

fn vrf(vrf: &Vrf, unowned: &mut BTreeSet<&str>) -> Result<()> {
    if vrf.name.len() > 15 || !is_interface_name(&vrf.name) {
        let message = "its name must have at most 15 letters, digits and -_.";
        return Err(invalid(message));
    }
    if let Some(member) = vrf
        .interfaces
        .iter()
        .find(|it| !unowned.remove(it.as_str()))
    {
        let message = format!("{member} is no device, or is in a VRF already");
        return Err(invalid(message));
    }
    Routing::read(&vrf.routing, Some(vrf.table)).map(drop)
}

/// Whether the name is safe to put into a Proxmox option or a networkd unit.
fn is_interface_name(name: &str) -> bool {
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Checks the pools' gateways, as `v1alpha1` requires.
pub(super) fn gateways(network: &Network, leases: &[Lease]) -> Result<()> {
    let first = network.network_devices.first();
    let routed = Vec::from_iter(leases.iter().filter(|lease| lease.gateway.is_some()));
    let is_routed = |device: &Device| routed.iter().any(|lease| lease.device == device.name);
    if !first.is_some_and(|it| it.nic.uses_dhcp() || is_routed(it)) {
        return Err(invalid("no pool of net0 has a gateway"));
    }
    let mut seen = BTreeSet::new();
    for lease in routed {
        if let Some(metric) = lease.metric
            && !seen.insert((lease.address.addr().is_ipv4(), metric))
        {
            let device = &lease.device;
            return Err(invalid(format!(
                "the gateway of {device} has the same metric as another, {metric}"
            )));
        }
    }
    Ok(())
}

/// Checks that there is a default route and that no two routes conflict, as `v1alpha2` requires.
pub(super) fn routes(config: &NetworkConfig) -> Result<()> {
    let mut on_links = config.links.iter().flat_map(|link| &link.routing.routes);
    let uses_dhcp = config.links.iter().any(|link| link.dhcp4 || link.dhcp6);
    if !uses_dhcp && !on_links.any(|route| route.to.prefix_len() == 0) {
        return Err(invalid("no device has a gateway or a default route"));
    }
    let links = config.links.iter();
    let links = links.map(|link| (&link.routing, config.vrf_of(link)));
    let vrfs = config.vrfs.iter().map(|vrf| (&vrf.routing, Some(vrf)));
    let mut seen = BTreeSet::new();
    for (routing, vrf) in links.chain(vrfs) {
        let default_table = vrf.map_or(MAIN_TABLE, |vrf| vrf.table);
        for route in &routing.routes {
            let table = route.table.unwrap_or(default_table);
            let to = route.to.trunc();
            let metric = route.metric.unwrap_or_default();
            if !seen.insert((to, metric, table)) {
                let message =
                    format!("two routes to {to} have the metric {metric} in table {table}");
                return Err(invalid(message));
            }
        }
    }
    Ok(())
}
