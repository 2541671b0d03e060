//! Publishes a machine's addresses in its status and in a tag on its VM.

use capwasm_sdk::capi::{Address, AddressType};
use capwasm_sdk::{Result, pass};
use serde_json::Value;

use super::Machine;
use crate::kinds::{DeviceAddresses, ProxmoxMachine};
use crate::names::IP_TAG_PREFIX;
use crate::network::{Family, Lease};

pub fn publish(machine: &mut Machine, leases: &[Lease]) -> Result<()> {
    let mut defaults = Vec::from_iter(leases.iter().filter(|lease| lease.is_default));
    defaults.sort_by_key(|lease| lease.address.addr().is_ipv6());
    let internal = defaults
        .iter()
        .map(|it| Address::new(AddressType::InternalIp, it.address.addr()));
    let hostname = Address::new(AddressType::Hostname, &machine.metadata.name);
    pass::set_addresses([hostname].into_iter().chain(internal))?;

    let mut devices = Vec::new();
    for leases in leases.chunk_by(|one, other| one.device == other.device) {
        devices.push(entry(&leases[0].device, leases));
    }
    if !defaults.is_empty() {
        devices.push(entry("default", defaults));
    }
    ProxmoxMachine::set_ip_addresses(machine, &devices)
}

/// Adds the entry `default` to `status.ipAddresses` after a conversion from `v1alpha1`, where
/// `net0` had that role.
pub fn complete_converted(machine: &mut Machine) {
    let published = machine.field("status.addresses").and_then(Value::as_array);
    let has_default_address =
        published.is_some_and(|all| all.iter().any(|it| it["type"] == "InternalIP"));
    let Some(entries) = machine.status.ip_addresses.as_array_mut() else {
        return;
    };
    let find = |net: &str| entries.iter().find(|entry| entry["net"] == net).cloned();
    if has_default_address && let (None, Some(mut entry)) = (find("default"), find("net0")) {
        entry["net"] = "default".into();
        entries.push(entry);
    }
}

fn entry<'a>(net: &str, leases: impl IntoIterator<Item = &'a Lease>) -> DeviceAddresses {
    let mut entry = DeviceAddresses {
        net: net.to_owned(),
        ..DeviceAddresses::default()
    };
    for address in leases.into_iter().map(|lease| lease.address.addr()) {
        Family::of(address)
            .pick(&mut entry.ipv4, &mut entry.ipv6)
            .push(address.to_string());
    }
    entry
}

/// Returns the tag that shows a VM's IPv4 address in Proxmox. Tags cannot hold an IPv6 address.
pub fn tag(leases: &[Lease]) -> Option<String> {
    let mut defaults = leases.iter().filter(|lease| lease.is_default);
    let lease = defaults.find(|lease| lease.address.addr().is_ipv4())?;
    Some(format!("{IP_TAG_PREFIX}{}", lease.address.addr()))
}
