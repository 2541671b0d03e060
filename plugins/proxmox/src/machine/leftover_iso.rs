//! Deletes or reports the ISO of a machine whose VM is gone, because the ISO contains keys.
//!
//! The original provider and earlier releases name an ISO only by the VM's ID, so another VM with
//! that ID can have one of the same name.

use capwasm_sdk::{Done, Progress, Result};

use super::bootstrap_iso::{self, STORAGE_WAIT};
use super::lookup::Found;
use super::ownership;
use super::state::{Iso, Machine};
use crate::api::Proxmox;
use crate::api::storage::{FileStamp, Storage};
use crate::api::vm::Vm;
use crate::names::ISO_PREFIX;
use crate::report::warn_of_iso;

/// Deletes the ISO that the machine uploaded. No VM can need an ISO that is named after a free ID.
pub fn under_free_id(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    if machine.state.iso.is_none() && machine.had_vm() {
        report_unrecorded(machine, api, id);
    }
    bootstrap_iso::delete_recorded(machine, api, id)
}

/// Deletes the ISO only if it is still the file that the machine uploaded, and the guest that now
/// has the ID is known not to use it. Otherwise it records a warning.
pub fn under_taken_id(
    machine: &mut Machine,
    api: &Proxmox,
    id: u64,
    found: &Found,
) -> Result<Progress> {
    let (other, is_seen) = match found {
        Found::Foreign(_, vm) => (vm.as_ref(), true),
        _ => (None, false),
    };
    // A machine gets its provider ID before it uploads. If another owner's VM has that provider ID,
    // the machine and its upload record are copies.
    if !machine.had_vm() || other.is_some_and(|vm| ownership::has_provider_id(machine, vm)) {
        return Ok(Done(()));
    }
    let Some(record) = machine.state.iso.clone() else {
        report_unrecorded(machine, api, id);
        return Ok(Done(()));
    };
    let is_uploaded = machine.status.bootstrap_data_provided || record.file.is_some();
    let why = match record.stamp(api, id) {
        Ok(None) if is_uploaded => return Ok(Done(())),
        Ok(Some(file)) if is_seen && is_own(&record, file, other) => {
            return bootstrap_iso::delete_recorded(machine, api, id);
        }
        Ok(_) => format!("another guest has the ID {id} now, and the file may be that guest's"),
        Err(error) if machine.has_given_up_on(STORAGE_WAIT)? => error.to_string(),
        Err(error) => return Err(error),
    };
    warn_of_iso(&record.describe(id), why);
    Ok(Done(()))
}

/// Whether the file is the one that the machine uploaded, and `other` has no use for it.
fn is_own(record: &Iso, file: FileStamp, other: Option<&Vm>) -> bool {
    if record.uuid.is_none() {
        return record.file == Some(file) && !may_need(other, file);
    }
    other.is_none_or(|vm| {
        vm.uuid() != record.uuid && vm.drives().all(|it| it.volume != record.volume(vm.id))
    })
}

/// Whether a VM uses this file, or belongs to a machine and may be about to. The recorded node
/// proves nothing, because a storage can be shared and users can edit the record.
fn may_need(vm: Option<&Vm>, file: FileStamp) -> bool {
    let is_involved = |vm: &&Vm| bootstrap_iso::is_attached(vm) || vm.description().mark.is_some();
    let Some(vm) = vm.filter(is_involved) else {
        return false;
    };
    let may_have_file = |storage: &Storage| {
        let found = Iso::at(&vm.node, &storage.name, None).stamp(vm.api, vm.id);
        found.is_err() || found.is_ok_and(|found| found == Some(file))
    };
    match vm.api.iso_storages(&vm.node) {
        Ok(storages) => storages.iter().any(may_have_file),
        Err(_) => true,
    }
}

/// Warns about an ISO that has no upload record, and so no proven owner. The original provider
/// keeps no such record.
fn report_unrecorded(machine: &Machine, api: &Proxmox, id: u64) {
    let node = &machine.status.proxmox_node;
    let file = format!("{ISO_PREFIX}*{id}.iso");
    if node.is_empty() {
        return warn_of_iso(&file, "nothing records which node had the VM");
    }
    let why = "nothing shows that this machine uploaded it";
    match bootstrap_iso::find(api, node, id, machine.spec.uuid()) {
        Ok(None) => {}
        Ok(Some(found)) => warn_of_iso(&found.describe(id), why),
        Err(error) => warn_of_iso(&format!("{file} on {node}"), error),
    }
}
