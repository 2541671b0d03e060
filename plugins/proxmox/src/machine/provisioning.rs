//! Decides which step a machine needs next, from its clone to the removal of its ISO.

use capwasm_sdk::capi::AddressType;
use capwasm_sdk::{Done, Error, Instance, Progress, Result, operation, pass, ready, wait};

use super::context::Context;
use super::lookup::{self, Found};
use super::state::Machine;
use super::{
    addresses, boot_checks, bootstrap_iso, claims, cloning, dhcp, high_availability, migration,
    nodes, operations, ownership, preparation, reservations,
};
use crate::api::Proxmox;
use crate::api::credentials::Credentials;
use crate::api::vm::{Power, Vm};
use crate::installation_check::{unavailable, unconfirmed};
use crate::kinds::{ProxmoxMachine, Version};
use crate::names::ZONE_LABEL;
use crate::{lost_vms, report, settings};

/// Takes the next missing step: clone the VM, prepare it, start it, wait for it to boot, and remove
/// its ISO once the machine has joined its cluster.
pub fn provision(
    machine: &mut Machine,
    given: &capwasm_sdk::Machine,
) -> Result<Progress<Instance>> {
    migration::run(machine)?;
    report::check_no_terminal_failure(machine)?;
    let context = ready!(Context::read(machine, given)?);
    let api = Credentials::of(&context.cluster).and_then(Proxmox::connect);
    let api = api.map_err(unavailable)?;
    let is_confirmed = ownership::check_backend(machine, &context.cluster, &api)?;
    if !context.is_provisioned {
        machine.status.vm_status = "pending".into();
    }
    lost_vms::subscribe(&context.cluster, machine.spec.vm_id().unwrap_or_default())?;
    let finished = ready!(operations::follow(machine, &api)?);
    let mut vm = ready!(find_or_clone(machine, &context, &api, is_confirmed)?);
    lookup::record(machine, &vm)?;

    let power = vm.power().map_err(unavailable)?;
    let ips = if preparation::is_needed(machine, &context, &vm, power)? {
        if power != Power::Stopped {
            let message = format!("VM {} was started before it had its data; stop it", vm.id);
            return report::polling("StartedEarly", message);
        }
        ready!(preparation::advance(machine, &context, &mut vm, finished)?)
    } else if let Some(ips) = addresses::published(machine) {
        ips
    } else {
        let leases = ready!(claims::existing(machine, &context)?);
        addresses::publish(machine, &leases)?
    };
    machine.status.bootstrap_data_provided = true;
    if machine.state.clone_request.take().is_some() {
        reservations::release(machine, &api)?;
    }

    ready!(power_on(machine, &context, &vm, power)?);
    // The ISO is removed only after the checks have passed.
    if !context.is_provisioned && bootstrap_iso::is_attached(&vm) {
        ready!(boot_checks::wait_for_boot(machine, &context, &vm, &ips)?);
    }
    let ips = ready!(dhcp::publish(machine, &context, &vm, ips)?);
    machine.status.vm_status = "ready".into();
    if context.version == Version::V1Alpha2 {
        let zone = ProxmoxMachine::network(machine)?.zone;
        machine.metadata.labels.insert(ZONE_LABEL.into(), zone);
    }
    let instance = Instance::new(&machine.spec.provider_id);
    let instance = instance.address(AddressType::Hostname, given.name());
    let instance = ips.iter().fold(instance, Instance::internal_ip);
    let zone = nodes::zone_of(&context, &vm.node);
    let instance = zone.into_iter().fold(instance, Instance::failure_domain);
    if bootstrap_iso::has_served(machine, &vm)? {
        instance.clone().publish()?;
        let removal = bootstrap_iso::remove(machine, &mut vm);
        ready!(removal.or_else(|error| report::iso_remains(&error))?);
    }
    if !bootstrap_iso::is_attached(&vm) {
        high_availability::reconcile(machine, &context, &api)?;
    }
    Ok(Done(instance))
}

/// Returns the machine's VM, or requests a clone if the machine has never had one. `is_confirmed`
/// says whether a record shows that the machine belongs on this installation.
fn find_or_clone<'a>(
    machine: &mut Machine,
    context: &Context,
    api: &'a Proxmox,
    is_confirmed: bool,
) -> Result<Progress<Vm<'a>>> {
    let had_vm = machine.had_vm();
    let id = machine.spec.vm_id().unwrap_or_default();
    match lookup::find(machine, api).map_err(unavailable)? {
        Found::Ours(vm) => return Ok(Done(vm)),
        Found::Unfinished => {
            let message = format!("VM {id} is locked while it is made or destroyed");
            return report::polling("Cloning", message);
        }
        Found::Hidden(error) if machine.may_have_vm() => return Err(unavailable(error)),
        // A mark identifies the VM's owner on any installation.
        Found::Foreign(error, Some(vm))
            if ownership::has_provider_id(machine, &vm)
                || (!had_vm && !ownership::has_lost_race(machine, Some(&vm))) =>
        {
            return Err(not_owner_error(&error));
        }
        _ if machine.may_have_vm() && !is_confirmed => {
            return Err(unconfirmed(api, &format!("the machine's VM {id}")));
        }
        Found::Foreign(error, _) if had_vm => return report_vm_lost(machine, id, &error),
        Found::OutsidePool(error) => return report_vm_lost(machine, id, &error),
        Found::Nothing if had_vm => {
            let message = format!("VM {id} is gone, and no other will be cloned");
            return report_vm_lost(machine, id, &Error::new("NotFound", message));
        }
        Found::Foreign(error, None) | Found::Hidden(error)
            if !ownership::has_lost_race(machine, None) =>
        {
            return Err(not_owner_error(&error));
        }
        Found::Foreign(..) | Found::Hidden(_) => {
            machine.spec.virtual_machine_id = None;
            machine.status.proxmox_node.clear();
            machine.state.clone_request = None;
            // No request for an ID that is taken can take effect.
            operation::forget()?;
        }
        Found::Nothing => ready!(cloning::wait_for_earlier_request(machine)?),
    }
    if !is_confirmed {
        ownership::check_no_vm_is_missed(&context.cluster, api)?;
    }
    cloning::start(machine, context, api)
}

/// Returns the error for a machine that names a VM which it never owned.
fn not_owner_error(owner: &Error) -> Error {
    let advice = "for a VM of its own, make this machine without virtualMachineID and providerID";
    Error::new(ownership::NOT_OWNER, format!("{owner}; {advice}"))
}

/// Reports that the machine's VM no longer has its ID. The machine recovers if the VM is restored.
fn report_vm_lost<T>(machine: &mut Machine, id: u64, cause: &Error) -> Result<T> {
    machine.status.vm_status = "notfound".into();
    pass::requeue_after(settings::long_period()?);
    let mut message = cause.to_string();
    if let Some(iso) = machine.state.iso.as_ref().map(|iso| iso.describe(id)) {
        message += &format!("; the machine's ISO {iso} may still hold its keys");
    }
    Err(Error::no_retry(cause.reason(), message))
}

fn power_on(machine: &mut Machine, context: &Context, vm: &Vm, power: Power) -> Result<Progress> {
    let action = match power {
        Power::Running => return Ok(Done(())),
        Power::Paused => "resume",
        Power::Stopped | Power::Hibernated => "start",
    };
    let lock = vm.option("lock");
    if lock.is_empty() || power == Power::Hibernated {
        let started = operations::change_power(machine, vm, action);
        return started.map_err(|error| error.with_reason("PoweringOnFailed"));
    }
    // A backup or a migration starts it again by itself.
    pass::requeue_after(settings::poll_period()?);
    if context.is_provisioned {
        return Ok(Done(()));
    }
    Ok(wait("PoweringOn").because(format!("VM {} is locked for {lock}", vm.id)))
}
