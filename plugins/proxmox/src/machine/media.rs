//! The ISO in the VM's drive. It holds keys, so it stays no longer than it must.

use std::time::Duration;

use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Done, Error, Progress, Result, capi, poll, ready, secs};

use super::context::{Context, no_bootstrap_data};
use super::notes::{IsoNote, Moment, Note};
use super::{Machine, hardware, leftover_iso, patience, tasks};
use crate::api::storage::{self, FileStamp};
use crate::api::vm::Vm;
use crate::api::{self, Form, Proxmox};
use crate::kinds::{Network, Version};
use crate::names::{self, ISO_TAG};
use crate::network::{Lease, Plan};
use crate::seed::Seed;
use crate::{report, settings};

const DRIVE: &str = "ide0";
/// How long an upload is remembered. One that takes longer is repeated.
const UPLOAD_REMEMBERED_FOR: Duration = secs(60 * 60);

pub fn is_attached(vm: &Vm) -> bool {
    let file = format!(":iso/{}", names::iso(vm.id));
    vm.option(DRIVE)
        .split(',')
        .any(|part| part.ends_with(&file))
}

/// Whether the VM has had an ISO, by the traces that outlast one.
pub fn was_ejected(vm: &Vm) -> bool {
    let mut tags = vm.tags().into_iter();
    vm.option(DRIVE).starts_with("none,") || tags.any(|tag| tag.starts_with(names::IP_TAG_PREFIX))
}

pub fn upload(
    machine: &mut Machine,
    context: &Context,
    vm: &Vm,
    network: &Network,
    leases: &[Lease],
) -> Result<Progress> {
    let Some(bootstrap) = capi::bootstrap_data()? else {
        return Ok(no_bootstrap_data());
    };
    let macs = network
        .network_devices
        .iter()
        .map(|device| hardware::mac(vm, device));
    let (macs, name_servers) = (
        macs.collect::<Result<_>>()?,
        &context.cluster.spec.dns_servers,
    );
    let seed = Seed {
        hostname: &machine.metadata.name,
        uuid: &vm.uuid().unwrap_or_default(),
        kubernetes_version: context.owner.spec.version.as_deref(),
        injects_provider_id: machine.spec.metadata_settings.provider_id_injection,
        plan: Plan::new(context.version, network, macs, leases, name_servers)?,
        leases,
    };
    let image = seed.image(&bootstrap)?;

    let storage = vm
        .api
        .iso_storages(&vm.node)?
        .into_iter()
        .next()
        .ok_or_else(|| {
            let message = format!(
                "node {} has no storage for ISOs that the token may use",
                vm.node
            );
            Error::new("NoISOStorage", message)
        })?;
    let earlier = IsoNote::read(machine);
    if let Some(note) = earlier
        .as_ref()
        .filter(|it| it.node != vm.node || it.storage != storage)
    {
        ready!(delete_at(
            machine,
            vm.api,
            &note.node,
            &note.storage,
            vm.id
        )?);
    }
    let note = IsoNote {
        sent: Moment::now(),
        node: vm.node.clone(),
        storage,
        file: None,
    };
    note.write(machine)?;
    machine.save()?;
    let task = vm
        .api
        .upload_iso(&note.node, &note.storage, &names::iso(vm.id), &image);
    if earlier.is_none() && task.as_ref().is_err_and(api::was_refused) {
        IsoNote::remove(machine);
    }
    let task = task.map_err(|error| error.context("cannot upload the ISO"))?;
    runtime::memo_set(&upload_key(&task, vm, &note), &[], UPLOAD_REMEMBERED_FOR);
    tasks::start(machine, task)
}

/// The note of the ISO, if the plugin remembers that this task uploaded it for this VM.
///
/// An ISO that is merely there may hold the keys of an earlier VM with this ID, and users can edit
/// the note and `status.taskRef`. After a restart of the host, the upload is repeated.
pub fn uploaded_by(task: &str, machine: &Machine, vm: &Vm) -> Option<IsoNote> {
    let note = IsoNote::read(machine).filter(|note| note.node == vm.node)?;
    runtime::memo_get(&upload_key(task, vm, &note)).map(|_| note)
}

fn upload_key(task: &str, vm: &Vm, note: &IsoNote) -> String {
    let (url, uuid) = (&vm.api.credentials.url, vm.uuid().unwrap_or_default());
    format!("upload/{url} {uuid} {task} {}", note.place(vm.id))
}

pub fn attach(
    machine: &mut Machine,
    vm: &mut Vm,
    mut note: IsoNote,
    ip_tag: Option<String>,
) -> Result<()> {
    let name = names::iso(vm.id);
    let file = vm.api.iso(&note.node, &note.storage, &name)?;
    note.file = file.filter(FileStamp::is_distinctive);
    note.write(machine)?;
    let drive = format!("{},media=cdrom", storage::volume(&note.storage, &name));
    let tags = Vec::from_iter(ip_tag.into_iter().chain([ISO_TAG.to_owned()]));
    let options = vm.retag(Form::default().with(DRIVE, drive), &tags, "");
    vm.configure(options)
}

pub fn remove_once_joined(
    machine: &mut Machine,
    context: &Context,
    vm: &mut Vm,
) -> Result<Progress> {
    if !may_exist(machine, vm) || (is_attached(vm) && !has_joined(context.version)?) {
        return Ok(Done(()));
    }
    remove(machine, vm).or_else(|error| try_later(&error))
}

/// An ISO that stays is worth a warning, and no reason to call a working machine unready.
pub fn try_later(error: &Error) -> Result<Progress> {
    let message = format!("the ISO with the bootstrap data is still there: {error}");
    runtime::event(EventType::Warning, "ISONotRemoved", &message);
    Ok(poll(report::TIDYING, settings::long_period()?))
}

fn remove(machine: &mut Machine, vm: &mut Vm) -> Result<Progress> {
    if is_attached(vm) {
        vm.configure(Form::default().with(DRIVE, "none,media=cdrom"))?;
    }
    ready!(delete(machine, vm)?);
    let options = vm.retag(Form::default(), &[], ISO_TAG);
    vm.configure(options).map(Done)
}

fn has_joined(version: Version) -> Result<bool> {
    let fields: &[&str] = version.pick(
        &["status.nodeRef"],
        &["status.nodeRef", "status.conditions"],
    );
    Ok(capi::machine(fields)?.is_some_and(|owner| {
        let is_available = || owner.condition("Available").is_some_and(|it| it.is_true());
        owner.field("status.nodeRef.name").is_some()
            && (version == Version::V1Alpha1 || is_available())
    }))
}

fn may_exist(machine: &Machine, vm: &Vm) -> bool {
    IsoNote::read(machine).is_some() || is_attached(vm) || vm.tags().contains(ISO_TAG)
}

/// Deletes the ISO of a VM that is ours, wherever it is.
pub fn delete(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    // A shared storage is within reach from here, whatever has become of the noted node.
    let is_noted_here = IsoNote::read(machine).is_some_and(|note| note.node == vm.node);
    if may_exist(machine, vm)
        && !is_noted_here
        && let Some(storage) = find(vm.api, &vm.node, vm.id)?
    {
        ready!(delete_at(machine, vm.api, &vm.node, &storage, vm.id)?);
    }
    delete_noted(machine, vm.api, vm.id)
}

/// Deletes the ISO that this machine uploaded, if it did.
pub fn delete_noted(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    let Some(note) = IsoNote::read(machine) else {
        return Ok(Done(()));
    };
    match delete_at(machine, api, &note.node, &note.storage, id) {
        Err(error)
            if error.status() >= Some(500) && patience::has_run_out(machine, patience::ISO)? =>
        {
            leftover_iso::warn(&note.place(id), &error.to_string());
        }
        result => ready!(result?),
    }
    if !machine.status.bootstrap_data_provided && note.sent.age() < settings::long_period()? {
        let message = "an upload was begun, and may yet finish";
        return Ok(poll("Deleting", settings::period()?).because(message));
    }
    IsoNote::remove(machine);
    Ok(Done(()))
}

fn delete_at(
    machine: &mut Machine,
    api: &Proxmox,
    node: &str,
    storage: &str,
    id: u64,
) -> Result<Progress> {
    let file = names::iso(id);
    if api.iso(node, storage, &file)?.is_none() {
        return Ok(Done(()));
    }
    match api.delete_iso(node, storage, &file)? {
        Some(task) => tasks::start(machine, task),
        None => Ok(poll(report::TIDYING, settings::period()? / 10)),
    }
}

/// The storage on a node that has a VM's ISO.
pub fn find(api: &Proxmox, node: &str, id: u64) -> Result<Option<String>> {
    for storage in api.iso_storages(node)? {
        if api.iso(node, &storage, &names::iso(id))?.is_some() {
            return Ok(Some(storage));
        }
    }
    Ok(None)
}
