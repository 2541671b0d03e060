//! The ISO of a machine whose VM is gone. It holds keys, so it is deleted or reported.
//!
//! Its name has only the VM's ID in it, and whoever has that ID next uploads under the same name.

use capwasm_sdk::{Done, Progress, Result};

use super::location::Found;
use super::notes::{IsoNote, Note};
use super::{Machine, media, ownership, patience};
use crate::api::Proxmox;
use crate::api::storage::{self, FileStamp};
use crate::api::vm::Vm;
use crate::{names, report};

/// No VM can need an ISO that is named after a free ID, so the one that the machine uploaded goes.
pub fn under_free_id(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    if IsoNote::read(machine).is_none() {
        report_unnoted(machine, api, id);
    }
    media::delete_noted(machine, api, id)
}

/// The ISO goes only if it is still the very file that the machine uploaded, and the guest which
/// has the ID now is seen not to use it.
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
    // A machine has its provider ID before it uploads. One that has another's is a copy, and so
    // is its note.
    if machine.spec.provider_id.is_empty()
        || other.is_some_and(|vm| ownership::has_provider_id(machine, vm))
    {
        return Ok(Done(()));
    }
    let Some(note) = IsoNote::read(machine) else {
        report_unnoted(machine, api, id);
        return Ok(Done(()));
    };
    let is_uploaded = machine.status.bootstrap_data_provided || note.file.is_some();
    let why = match api.iso(&note.node, &note.storage, &names::iso(id)) {
        Ok(None) if is_uploaded => return Ok(Done(())),
        Ok(Some(file)) if is_seen && note.file == Some(file) && !may_need(other, file) => {
            return media::delete_noted(machine, api, id);
        }
        Ok(_) => format!("another guest has the ID {id} now, and the file may be that guest's"),
        Err(error) if patience::has_run_out(machine, patience::ISO)? => error.to_string(),
        Err(error) => return Err(error),
    };
    warn(&note.place(id), &why);
    Ok(Done(()))
}

/// Whether a VM uses this file, or is a machine's and may be about to. The note's node does not
/// tell, since a storage can be shared and users can edit the note.
fn may_need(vm: Option<&Vm>, file: FileStamp) -> bool {
    let Some(vm) = vm.filter(|vm| media::is_attached(vm) || vm.description().mark.is_some()) else {
        return false;
    };
    let may_have_file = |storage: &String| {
        let found = vm.api.iso(&vm.node, storage, &names::iso(vm.id));
        found.is_err() || found.is_ok_and(|found| found == Some(file))
    };
    match vm.api.iso_storages(&vm.node) {
        Ok(storages) => storages.iter().any(may_have_file),
        Err(_) => true,
    }
}

/// The original provider keeps no record of its upload, so there is no proof of whose a file is.
fn report_unnoted(machine: &Machine, api: &Proxmox, id: u64) {
    if machine.spec.provider_id.is_empty() {
        return;
    }
    let (node, file) = (&machine.status.proxmox_node, names::iso(id));
    if node.is_empty() {
        return warn(&file, "nothing records which node had the VM");
    }
    match media::find(api, node, id) {
        Ok(None) => {}
        Ok(Some(found)) => warn(
            &format!("{} on {node}", storage::volume(&found, &file)),
            "nothing shows that this machine uploaded it",
        ),
        Err(error) => warn(&format!("{file} on {node}"), &error.to_string()),
    }
}

pub fn warn(place: &str, why: &str) {
    let message = format!(
        "{place} may hold the machine's bootstrap data and keys, and is not deleted: {why}; \
         delete it by hand unless a VM uses it"
    );
    report::leftover("ISONotRemoved", &message);
}
