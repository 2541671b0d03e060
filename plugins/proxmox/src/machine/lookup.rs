//! Finds a machine's VM by its ID or by its mark.

use capwasm_sdk::{Error, Result, pass};

use super::ownership::{self, NOT_OWNER};
use super::state::Machine;
use crate::api::vm::Vm;
use crate::api::{self, Proxmox};

/// The result of looking up a machine's VM ID.
pub enum Found<'a> {
    Ours(Vm<'a>),
    /// The VM is being cloned or destroyed, so its owner cannot be determined yet.
    Unfinished,
    /// The guest belongs to someone else, as the error explains. The VM is `None` for a container.
    Foreign(Error, Option<Vm<'a>>),
    /// The token sees the pool that the machine's VM was in, and the guest with the ID is not
    /// there.
    OutsidePool(Error),
    /// The ID is taken by a guest that the token cannot see, which may be the machine's VM.
    Hidden(Error),
    /// The ID is free, or the machine has none.
    Nothing,
}

/// Finds the guest that has the machine's VM ID, on any node, and determines who owns it.
pub fn find<'a>(machine: &Machine, api: &'a Proxmox) -> Result<Found<'a>> {
    let Some(id) = machine.spec.vm_id() else {
        return Ok(Found::Nothing);
    };
    let recorded = &machine.status.proxmox_node;
    let mut failure = None;
    if !recorded.is_empty() {
        match Vm::read(api, recorded, id) {
            Ok(vm) => return classify(machine, vm),
            Err(error) if api::affects_every_node(&error) => return Err(error),
            // No error proves that the VM is gone: a node returns the same for a migrated VM.
            Err(error) => failure = Some(error),
        }
    }
    if api.is_free(id)? {
        return Ok(Found::Nothing);
    }
    let Some(guest) = api.guests()?.into_iter().find(|guest| guest.vmid == id) else {
        return classify_hidden(machine, api, id);
    };
    match failure {
        _ if guest.type_ != "qemu" => {
            let message = format!("a container has the ID {id}");
            Ok(Found::Foreign(Error::new(NOT_OWNER, message), None))
        }
        Some(error) if guest.node == *recorded => Err(error),
        _ => classify(machine, Vm::read(api, &guest.node, id)?),
    }
}

fn classify_hidden<'a>(machine: &Machine, api: &Proxmox, id: u64) -> Result<Found<'a>> {
    let pool = &machine.spec.pool;
    // A clone joins its pool only when it is finished, and the provider ID shows that it was.
    let was_in_pool = !pool.is_empty() && machine.had_vm();
    let sees_pool = was_in_pool
        && api
            .privileges(&format!("/pool/{pool}"))?
            .contains("VM.Audit");
    // The guests are listed again, since the privilege may have been given just now.
    if sees_pool && api.guests()?.iter().all(|it| it.vmid != id) {
        let message = format!(
            "the guest with the ID {id} is not in the pool {pool}, so it counts as another's \
             (if it is the machine's VM, it has been taken out of that pool)"
        );
        return Ok(Found::OutsidePool(Error::new(NOT_OWNER, message)));
    }
    let mut message = format!("the ID {id} is taken, and the token may not see by what");
    if machine.may_have_vm() {
        message += &format!(
            "; give the token VM.Audit on /vms/{id}, or if the machine's VM is gone, delete the \
             Machine and remove the ProxmoxMachine's finalizer"
        );
        if let Some(iso) = machine.state.iso.as_ref().map(|iso| iso.describe(id)) {
            message += &format!(", and delete {iso}, which may hold its keys, unless a VM uses it");
        }
    }
    Ok(Found::Hidden(Error::new("PermissionDenied", message)))
}

fn classify<'a>(machine: &Machine, vm: Vm<'a>) -> Result<Found<'a>> {
    if is_unfinished(machine, &vm) {
        return Ok(Found::Unfinished);
    }
    match ownership::check(machine, &vm) {
        Ok(()) => Ok(Found::Ours(vm)),
        Err(error) if error.reason() == NOT_OWNER => Ok(Found::Foreign(error, Some(vm))),
        Err(error) => Err(error),
    }
}

/// Whether the VM is being cloned or destroyed. A clone is locked and nameless until its first disk
/// is copied. It then shows its name and mark, but can still fail and vanish. A VM that is being
/// destroyed is nameless too.
fn is_unfinished(machine: &Machine, vm: &Vm) -> bool {
    match &*vm.option("lock") {
        "" => false,
        "clone" => !machine.had_vm() && machine.state.clone_request.is_some(),
        _ => vm.option("name").is_empty() && machine.may_have_vm(),
    }
}

/// Looks for a VM with the machine's name and mark under any ID. There is one if the machine has
/// been restored from a backup that is older than its clone.
pub fn search<'a>(machine: &Machine, api: &'a Proxmox) -> Result<Option<Vm<'a>>> {
    let mark = pass::mark()?.text;
    for guest in api.guests()? {
        if guest.type_ == "qemu" && !guest.template && guest.name == machine.metadata.name {
            let vm = Vm::read(api, &guest.node, guest.vmid)?;
            if vm.description().mark.as_ref() == Some(&mark) {
                return Ok(Some(vm));
            }
        }
    }
    Ok(None)
}

/// Records the node, provider ID and installation of a VM. The machine must own the VM.
pub fn record(machine: &mut Machine, vm: &Vm) -> Result<()> {
    if !machine.had_vm() {
        let message = format!("VM {} has no uuid in its smbios1", vm.id);
        let provider_id = vm.provider_id().ok_or(Error::new("MissingUUID", message))?;
        pass::set_provider_id(&provider_id)?;
        machine.spec.provider_id = provider_id;
    }
    machine.status.proxmox_node.clone_from(&vm.node);
    pass::set_backend(&vm.api.installation)
}
