//! Learns from the guest agent which addresses a guest has got by DHCP.

use std::net::IpAddr;

use capwasm_sdk::{Done, Progress, Result, ready};
use ipnet::IpNet;

use super::context::Context;
use super::state::Machine;
use super::{addresses, agent, claims, hardware};
use crate::api::agent::GuestAddress;
use crate::api::vm::Vm;
use crate::family::Family;
use crate::kinds::Network;
use crate::network::Lease;
use crate::report;

const REASON: &str = "WaitingForDHCP";

/// Adds the guest's addresses to those that are published, and returns the machine's internal IPs.
/// A provisioned machine keeps `known`, its present ones, while the guest does not tell.
pub fn publish(
    machine: &mut Machine,
    context: &Context,
    vm: &Vm,
    known: Vec<String>,
) -> Result<Progress<Vec<String>>> {
    let network = context.network(machine)?;
    if !network.uses_dhcp() || machine.spec.checks.skip_qemu_guest_agent {
        return Ok(Done(known));
    }
    let found = agent::ask(machine, vm, REASON, || {
        let leases = ready!(claims::existing(machine, context)?);
        add_leases(leases, context, &network, vm, &known)
    });
    if context.is_provisioned && !matches!(found, Ok(Done(_))) {
        return Ok(Done(known));
    }
    addresses::publish(machine, &ready!(found?)).map(Done)
}

fn add_leases(
    mut leases: Vec<Lease>,
    context: &Context,
    network: &Network,
    vm: &Vm,
    known: &[String],
) -> Result<Progress<Vec<Lease>>> {
    let endpoint = context.cluster.spec.control_plane_endpoint.host.parse();
    let mut seen = vm.addresses()?;
    seen.retain(|it| may_be_leased(it) && Ok(it.address) != endpoint);
    seen.retain(|it| leases.iter().all(|own| own.address.addr() != it.address));
    // A guest can have several IPv6 addresses, and the published one should stay.
    seen.sort_by_key(|it| !known.contains(&it.address.to_string()));
    let devices = &network.network_devices;
    for device in devices {
        let mac = hardware::mac(vm, device)?;
        for family in Family::ALL.into_iter().filter(|&it| device.uses_dhcp(it)) {
            let is_wanted = |it: &&GuestAddress| it.mac == mac && Family::of(it.address) == family;
            let Some(found) = seen.iter().find(is_wanted) else {
                let family = family.pick("IPv4", "IPv6");
                let message = format!("{} has no {family} address from DHCP", device.name);
                return report::polling(REASON, message);
            };
            leases.push(Lease {
                name: String::new(),
                device: device.name.clone(),
                address: IpNet::from(found.address),
                gateway: None,
                metric: None,
                is_default: device.is_default(family),
            });
        }
    }
    leases.sort_by_key(|lease| devices.iter().position(|it| it.name == lease.device));
    Ok(Done(leases))
}

/// Leaves out link-local addresses, and the single IPv4 addresses that load balancers add.
fn may_be_leased(seen: &GuestAddress) -> bool {
    match seen.address {
        IpAddr::V4(address) => !address.is_link_local() && seen.prefix < 32,
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    }
}
