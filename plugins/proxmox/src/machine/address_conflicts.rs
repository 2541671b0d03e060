//! Keeps a VM from starting with an address that another machine's VM has on the same network.
//!
//! Each pool gives out its addresses on its own, so pools whose ranges overlap give out the same.
//! A machine publishes its addresses one pass before it attaches its ISO, and the first to attach
//! keeps the address.

use std::net::IpAddr;

use capwasm_sdk::kube::{Api, Object, Operator};
use capwasm_sdk::{Done, Progress, Result, ready, shared};

use super::state::Machine;
use super::{bootstrap_iso, ownership};
use crate::api::vm::Vm;
use crate::family::Family;
use crate::kinds::{ProxmoxMachine, Version};
use crate::network::Lease;
use crate::{installation_check, report};

/// Waits while another VM has one of the addresses. No other machine can take them for the rest of
/// the pass.
pub fn wait_until_free(machine: &Machine, vm: &Vm, leases: &[Lease]) -> Result<Progress> {
    for lease in leases {
        let address = lease.address.addr();
        let key = format!("address/{}/{address}", vm.api.installation);
        ready!(shared::Lease::acquire(&key)?).keep();
        for other in others_with(machine, address)? {
            if !has_address(&other, machine, vm, lease)? {
                continue;
            }
            let holder = if other.metadata.namespace == machine.metadata.namespace {
                format!("ProxmoxMachine {}", other.metadata.name)
            } else {
                "a machine of another namespace".to_owned()
            };
            let message = format!(
                "{holder} has {address} on the network of {}; give the clusters ranges that do \
                 not overlap, or one pool, and delete this Machine",
                lease.device
            );
            return report::polling("AddressInUse", message);
        }
    }
    Ok(Done(()))
}

fn others_with(machine: &Machine, address: IpAddr) -> Result<Vec<Object<ProxmoxMachine>>> {
    let version = Version::of(machine);
    let machines = Api::<ProxmoxMachine>::of(version.machines())
        .all_namespaces()
        .fields(["spec.virtualMachineID", "spec.providerID"])
        .fields(["status.ipAddresses", "status.bootstrapDataProvided"])
        .fields([installation_check::annotation_field()]);
    let path = Family::of(address).pick("status.ipAddresses.ipv4", "status.ipAddresses.ipv6");
    let machines = match version {
        // No path reaches into the map of this version.
        Version::V1Alpha1 => machines.where_field("status.ipAddresses", Operator::Exists, &[]),
        Version::V1Alpha2 => machines.field(path, address.to_string()),
    };
    let mut others = machines.list()?;
    others.retain(|it| it.metadata.uid != machine.metadata.uid);
    Ok(others)
}

/// Whether the other machine's VM has the lease's address where `vm` would have it. A status can be
/// forged, so that of another namespace counts only if Proxmox shows the VM.
fn has_address(
    other: &Object<ProxmoxMachine>,
    machine: &Machine,
    vm: &Vm,
    lease: &Lease,
) -> Result<bool> {
    let device = other.device_with(lease.address.addr());
    let Some((device, id)) = device.zip(other.spec.vm_id().filter(|&id| id != vm.id)) else {
        return Ok(false);
    };
    let has_data = other.status.bootstrap_data_provided;
    let guests = vm.api.guests()?;
    let Some(guest) = guests.iter().find(|it| it.vmid == id && it.type_ == "qemu") else {
        return Ok(has_data
            && other.metadata.namespace == machine.metadata.namespace
            && installation_check::is_recorded_on(&other.metadata, vm.api)
            && !vm.api.is_free(id)?);
    };
    let theirs = Vm::read(vm.api, &guest.node, id)?;
    let network = |vm: &Vm, device| ["bridge", "tag"].map(|key| vm.property(device, key));
    Ok(ownership::has_provider_id(other, &theirs)
        && (has_data || bootstrap_iso::is_attached(&theirs))
        && network(&theirs, device) == network(vm, &lease.device))
}
