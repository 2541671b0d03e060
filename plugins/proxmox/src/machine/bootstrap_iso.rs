//! Attaches, ejects and deletes the ISO with a VM's bootstrap data. The ISO contains keys, so it is
//! deleted as soon as the machine has joined its cluster.

use capwasm_sdk::{Done, Error, Progress, Result, capi, ready};

use super::operations::{self, DELETE_ISO};
use super::state::{Iso, Machine};
use super::{drives, tags};
use crate::api::description::Description;
use crate::api::vm::Vm;
use crate::api::{Form, Proxmox};
use crate::kinds::Version;
use crate::names::{self, IP_TAG_PREFIX, ISO_TAG};
use crate::report;

/// The name of a deletion's wait for the storage that has the ISO.
pub const STORAGE_WAIT: &str = "iso";

/// Returns the slot and the ISO, if the VM has its ISO under either name.
fn attached(vm: &Vm) -> Option<(String, Iso)> {
    vm.drives().find_map(|drive| {
        let is_in_drive = |uuid: &Option<String>| drive.iso() == Some(&names::iso(vm.id, uuid));
        let uuid = [vm.uuid(), None].into_iter().find(is_in_drive)?;
        let iso = Iso::at(&vm.node, drive.storage()?, uuid);
        Some((drive.slot, iso))
    })
}

pub fn is_attached(vm: &Vm) -> bool {
    attached(vm).is_some()
}

/// Whether the VM once had its ISO. The original provider and earlier releases write no note. They
/// leave an address tag and an empty drive, and many templates have such a drive.
pub fn was_ejected(vm: &Vm) -> bool {
    let has_address = vm.tags().iter().any(|tag| tag.starts_with(IP_TAG_PREFIX));
    vm.description().has_booted || (has_address && vm.option("ide0").starts_with("none,"))
}

pub fn attach(machine: &Machine, vm: &mut Vm, iso: &Iso) -> Result<()> {
    vm.configure(drives::with_iso(&machine.spec, vm, &iso.volume(vm.id))?)?;
    if is_attached(vm) {
        return Ok(());
    }
    Err(still_pending(vm))
}

fn eject(machine: &mut Machine, vm: &mut Vm) -> Result<()> {
    let Some((slot, iso)) = attached(vm) else {
        return Ok(());
    };
    if machine.state.iso.is_none() {
        // The empty drive will not show where the file is.
        machine.state.iso = Some(iso);
        machine.stage()?;
    }
    let description = Description {
        has_booted: true,
        ..vm.description()
    };
    vm.configure(Form::of(&slot, "none,media=cdrom").with("description", description.text(vm.id)))?;
    if is_attached(vm) {
        return Err(still_pending(vm));
    }
    Ok(())
}

fn still_pending(vm: &Vm) -> Error {
    let message = format!("the change to the CD drive of VM {} is pending", vm.id);
    Error::new("ChangePending", message)
}

/// Whether the ISO may still exist, although the machine has joined its cluster or it is ejected.
pub fn has_served(machine: &Machine, vm: &Vm) -> Result<bool> {
    Ok(may_exist(machine, vm) && (!is_attached(vm) || has_joined(Version::of(machine))?))
}

fn has_joined(version: Version) -> Result<bool> {
    let fields: &[&str] = version.pick(
        &["status.nodeRef"],
        &["status.nodeRef", "status.conditions"],
    );
    Ok(capi::machine(fields)?.is_some_and(|owner| {
        let is_available = owner.condition("Available").is_some_and(|it| it.is_true());
        owner.field("status.nodeRef.name").is_some() && version.pick(true, is_available)
    }))
}

fn may_exist(machine: &Machine, vm: &Vm) -> bool {
    machine.state.iso.is_some() || is_attached(vm) || vm.tags().contains(ISO_TAG)
}

/// Ejects and deletes the ISO, and removes its tag.
pub fn remove(machine: &mut Machine, vm: &mut Vm) -> Result<Progress> {
    eject(machine, vm)?;
    ready!(delete(machine, vm)?);
    tags::remove_iso_tag(vm).map(Done)
}

/// Deletes the ISO of a VM that the machine owns, from whichever node has it.
pub fn delete(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    // A shared storage is reachable from the VM's node, even if the recorded node is down.
    let recorded_node = machine.state.iso.as_ref().map(|iso| &iso.node);
    if may_exist(machine, vm)
        && recorded_node != Some(&vm.node)
        && let Some(iso) = find(vm.api, &vm.node, vm.id, vm.uuid())?
    {
        ready!(delete_at(machine, vm.api, &iso, vm.id)?);
    }
    delete_recorded(machine, vm.api, vm.id)
}

/// Deletes the ISO that this machine has recorded uploading, if any.
pub fn delete_recorded(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    let Some(iso) = machine.state.iso.clone() else {
        return Ok(Done(()));
    };
    match delete_at(machine, api, &iso, id) {
        Err(error) if error.status() >= Some(500) && machine.has_given_up_on(STORAGE_WAIT)? => {
            report::warn_of_iso(&iso.describe(id), error);
        }
        result => ready!(result?),
    }
    machine.state.iso = None;
    Ok(Done(()))
}

pub fn delete_at(machine: &mut Machine, api: &Proxmox, iso: &Iso, id: u64) -> Result<Progress> {
    if iso.stamp(api, id)?.is_none() {
        return Ok(Done(()));
    }
    operations::start(machine, DELETE_ISO, || {
        api.delete_iso(&iso.node, &iso.storage, &iso.volume(id))
    })
}

/// Looks for a VM's ISO in each storage of a node, under either name.
pub fn find(api: &Proxmox, node: &str, id: u64, uuid: Option<String>) -> Result<Option<Iso>> {
    for storage in api.iso_storages(node)? {
        let files = api.isos(node, &storage.name)?;
        let candidates = [uuid.clone(), None].map(|uuid| Iso::at(node, &storage.name, uuid));
        let exists = |iso: &Iso| files.contains_key(&iso.volume(id));
        if let Some(iso) = candidates.into_iter().find(exists) {
            return Ok(Some(iso));
        }
    }
    Ok(None)
}
