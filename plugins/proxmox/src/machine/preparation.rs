//! The steps between a VM's clone and its first start.

use capwasm_sdk::{Done, Progress, Result, capi, ready};

use super::context::Context;
use super::state::Machine;
use super::{
    address_conflicts, addresses, bootstrap_iso, claims, drives, hardware, iso_upload, tags,
};
use crate::api::task::Task;
use crate::api::vm::{Power, Vm};

/// Whether the VM still needs its ISO. A move or a restore loses the status, so this checks several
/// signs: a VM that has booted must not be prepared again.
pub fn is_needed(machine: &Machine, context: &Context, vm: &Vm, power: Power) -> Result<bool> {
    let is_new = machine.state.clone_request.is_some();
    let has_run = vm.description().has_booted
        || (power != Power::Stopped && (!is_new || bootstrap_iso::was_ejected(vm)));
    let has_seed = machine.status.bootstrap_data_provided || bootstrap_iso::is_attached(vm);
    if has_run || has_seed || context.is_provisioned {
        return Ok(false);
    }
    // Cluster API copies the provider ID only from a machine that is ready.
    let owner = capi::machine(&["spec.providerID"])?;
    Ok(owner.is_some_and(|owner| owner.field("spec.providerID").is_none()))
}

/// Takes the next step: hardware, disks, addresses and ISO. `finished` is a task that has just
/// succeeded. It returns the machine's internal IPs.
pub fn advance(
    machine: &mut Machine,
    context: &Context,
    vm: &mut Vm,
    finished: Option<Task>,
) -> Result<Progress<Vec<String>>> {
    let network = context.checked_network(machine)?;
    hardware::configure(&machine.spec, &network, vm)?;
    tags::add(vm, &machine.spec.tags)?;
    ready!(drives::grow_boot_disk(machine, vm)?);
    ready!(drives::add_disks(machine, vm)?);
    let leases = ready!(claims::obtain(machine, context, &network)?);
    let ips = addresses::publish(machine, &leases)?;
    ready!(address_conflicts::wait_until_free(machine, vm, &leases)?);
    let Some(iso) = finished.and_then(|task| iso_upload::finished_by(&task, machine, vm)) else {
        tags::set_for_boot(vm, &leases)?;
        return iso_upload::start(machine, context, vm, &network, &leases);
    };
    bootstrap_iso::attach(machine, vm, &iso)?;
    Ok(Done(ips))
}
