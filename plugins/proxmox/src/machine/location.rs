//! Finding the VM with the machine's ID, and telling whose it is.

use capwasm_sdk::{Error, Result};

use super::Machine;
use crate::api::vm::Vm;
use crate::api::{self, Proxmox};
use crate::names::PROVIDER_ID_PREFIX;

pub enum Found<'a> {
    Ours(Vm<'a>),
    /// It is being cloned or destroyed, and whose it is shows only afterwards.
    Unfinished,
    Foreign,
    /// The ID is taken by something that the token cannot see.
    Hidden(Error),
    /// The ID is free, or the machine has none.
    Nothing,
}

pub fn find<'a>(machine: &Machine, api: &'a Proxmox) -> Result<Found<'a>> {
    let Some(id) = machine.spec.vm_id() else {
        return Ok(Found::Nothing);
    };
    let recorded = &machine.status.proxmox_node;
    let mut failure = None;
    if !recorded.is_empty() {
        match Vm::read(api, recorded, id) {
            Ok(vm) => return Ok(judge(machine, vm)),
            Err(error) if api::is_locked_out(&error) => return Err(error),
            // No error proves absence: a node says the same of a VM that has migrated.
            Err(error) => failure = Some(error),
        }
    }
    if api.is_free(id)? {
        return Ok(Found::Nothing);
    }
    let Some(guest) = api.guests()?.into_iter().find(|guest| guest.vmid == id) else {
        let message = format!("the ID {id} is taken, and the token may not see by what");
        return Ok(Found::Hidden(Error::new("PermissionDenied", message)));
    };
    match failure {
        _ if guest.type_ != "qemu" => Ok(Found::Foreign),
        Some(error) if guest.node == *recorded => Err(error),
        _ => Ok(judge(machine, Vm::read(api, &guest.node, id)?)),
    }
}

fn judge<'a>(machine: &Machine, vm: Vm<'a>) -> Found<'a> {
    let (name, lock) = (vm.option("name"), vm.option("lock"));
    let wanted = machine.spec.provider_id.to_lowercase();
    let is_same = vm
        .uuid()
        .is_some_and(|uuid| wanted == format!("{PROVIDER_ID_PREFIX}{uuid}"));
    // A VM that is the source of a clone has that lock too.
    if !is_same && (lock == "clone" || (!lock.is_empty() && name.is_empty())) {
        Found::Unfinished
    } else if name == machine.metadata.name && (is_same || wanted.is_empty()) {
        Found::Ours(vm)
    } else {
        Found::Foreign
    }
}

pub fn record(machine: &mut Machine, vm: &Vm) -> Result<()> {
    machine.status.proxmox_node.clone_from(&vm.node);
    let uuid = vm.uuid().ok_or_else(|| {
        Error::new(
            "MissingUUID",
            format!("VM {} has no uuid in its smbios1", vm.id),
        )
    })?;
    if machine.spec.provider_id.is_empty() {
        machine.spec.provider_id = format!("{PROVIDER_ID_PREFIX}{uuid}");
    }
    Ok(())
}
