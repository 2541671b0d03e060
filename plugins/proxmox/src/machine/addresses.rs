//! Publishes a machine's addresses in its status.

use capwasm_sdk::capi::{Address, AddressType};
use capwasm_sdk::{Result, pass};

use super::state::Machine;
use crate::family::Family;
use crate::kinds::{DeviceAddresses, ProxmoxMachine};
use crate::network::Lease;

/// Puts the leases into the status, and returns the machine's internal IPs.
pub fn publish(machine: &mut Machine, leases: &[Lease]) -> Result<Vec<String>> {
    let defaults = entry("default", leases.iter().filter(|lease| lease.is_default));
    let ips = [&defaults.ipv4[..], &defaults.ipv6].concat();
    let hostname = Address::new(AddressType::Hostname, &machine.metadata.name);
    let internal = |ip| Address::new(AddressType::InternalIp, ip);
    pass::set_addresses([hostname].into_iter().chain(ips.iter().map(internal)))?;

    let by_device = leases.chunk_by(|one, other| one.device == other.device);
    let mut devices = Vec::from_iter(by_device.map(|leases| entry(&leases[0].device, leases)));
    devices.extend((!ips.is_empty()).then_some(defaults));
    ProxmoxMachine::set_ip_addresses(machine, &devices)?;
    Ok(ips)
}

/// Returns the internal IPs that the status has, unless a move or a restore has emptied it.
///
/// It adds the entry `default` to `status.ipAddresses` after a conversion from `v1alpha1`, where
/// `net0` had that role.
pub fn published(machine: &mut Machine) -> Option<Vec<String>> {
    let addresses = machine.field("status.addresses")?.as_array()?;
    let internal = addresses.iter().filter(|it| it["type"] == "InternalIP");
    let ips = Vec::from_iter(internal.filter_map(|it| it["address"].as_str().map(String::from)));
    if let Some(entries) = machine.status.ip_addresses.as_array_mut()
        && !ips.is_empty()
        && entries.iter().all(|entry| entry["net"] != "default")
        && let Some(mut entry) = entries.iter().find(|it| it["net"] == "net0").cloned()
    {
        entry["net"] = "default".into();
        entries.push(entry);
    }
    (!machine.status.ip_addresses.is_null()).then_some(ips)
}

fn entry<'a>(net: &str, leases: impl IntoIterator<Item = &'a Lease>) -> DeviceAddresses {
    let mut entry = DeviceAddresses {
        net: net.to_owned(),
        ..DeviceAddresses::default()
    };
    for address in leases.into_iter().map(|lease| lease.address.addr()) {
        let list = Family::of(address).pick(&mut entry.ipv4, &mut entry.ipv6);
        list.push(address.to_string());
    }
    entry
}
