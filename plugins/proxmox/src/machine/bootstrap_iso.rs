//! Uploads, attaches and removes the ISO with a VM's bootstrap data. The ISO contains keys, so it
//! is deleted as soon as the machine has joined its cluster.

use std::time::Duration;

use capwasm_sdk::{Done, Error, Progress, Result, capi, ready, runtime, secs};

use super::context::Context;
use super::hardware;
use super::operations::{self, DELETE_ISO, UPLOAD};
use super::state::{Iso, Machine};
use crate::api::storage::{self, FileStamp};
use crate::api::task::Task;
use crate::api::vm::Vm;
use crate::api::{self, Form, Proxmox};
use crate::kinds::{Network, Version};
use crate::names::{self, ISO_TAG};
use crate::network::{Lease, NetworkConfig};
use crate::report;
use crate::seed::Seed;

/// The name of a deletion's wait for the storage that has the ISO.
pub const STORAGE_WAIT: &str = "iso";
const DRIVE: &str = "ide0";
/// How long the memo keeps an upload. An upload that takes longer is repeated.
const UPLOAD_MEMO_TTL: Duration = secs(60 * 60);

pub fn is_attached(vm: &Vm) -> bool {
    let file = format!(":iso/{}", names::iso(vm.id));
    vm.option(DRIVE).split(',').any(|it| it.ends_with(&file))
}

/// Whether the VM once had an ISO, judging by its empty drive or its address tag.
pub fn was_ejected(vm: &Vm) -> bool {
    let mut tags = vm.tags().into_iter();
    vm.option(DRIVE).starts_with("none,") || tags.any(|tag| tag.starts_with(names::IP_TAG_PREFIX))
}

/// Builds the ISO, records where it goes, starts the upload, and ends the pass.
pub fn upload<T>(
    machine: &mut Machine,
    context: &Context,
    vm: &Vm,
    network: &Network,
    leases: &[Lease],
) -> Result<Progress<T>> {
    ready!(operations::wait_for_unanswered(machine, UPLOAD)?);
    let devices = network.network_devices.iter();
    let macs = devices
        .map(|it| hardware::mac(vm, it))
        .collect::<Result<_>>()?;
    let name_servers = &context.cluster.spec.dns_servers;
    let seed = Seed {
        hostname: &machine.metadata.name,
        uuid: &vm.uuid().unwrap_or_default(),
        kubernetes_version: context.owner.spec.version.as_deref(),
        injects_provider_id: machine.spec.metadata_settings.provider_id_injection,
        network_config: NetworkConfig::new(context.version, network, macs, leases, name_servers)?,
        leases,
    };
    let image = seed.image(&context.given.bootstrap_data()?)?;

    let node = &vm.node;
    let Some(storage) = vm.api.iso_storages(node)?.into_iter().next() else {
        let message = format!("node {node} has no storage for ISOs that the token may use");
        return Err(Error::new("NoISOStorage", message));
    };
    let iso = Iso::at(node, storage);
    if let Some(earlier) = machine.state.iso.clone()
        && (earlier.node != iso.node || earlier.storage != iso.storage)
    {
        ready!(delete_at(machine, vm.api, &earlier, vm.id)?);
    }
    let is_first = machine.state.iso.replace(iso.clone()).is_none();
    let started = operations::start(machine, UPLOAD, || {
        let task = vm.api.upload_iso(node, &iso.storage, vm.id, &image)?;
        runtime::memo_set(&upload_key(&task, vm, &iso), &[], UPLOAD_MEMO_TTL);
        Ok(task)
    });
    if is_first && started.as_ref().is_err_and(api::was_refused) {
        machine.state.iso = None;
    }
    started.map_err(|error| error.context("cannot upload the ISO"))
}

/// Returns the machine's ISO, if the memo confirms that this task uploaded it for this VM.
///
/// An existing ISO may hold the keys of an earlier VM with this ID, and users can edit the state,
/// the operation and `status.taskRef`. After a restart of the host, the upload is repeated.
pub fn uploaded_by(task: &Task, machine: &Machine, vm: &Vm) -> Option<Iso> {
    let iso = machine.state.iso.clone().filter(|it| it.node == vm.node)?;
    runtime::memo_get(&upload_key(task, vm, &iso)).map(|_| iso)
}

fn upload_key(task: &Task, vm: &Vm, iso: &Iso) -> String {
    let url = &vm.api.credentials.url;
    let uuid = vm.uuid().unwrap_or_default();
    format!("upload/{url} {uuid} {} {}", task.id, iso.describe(vm.id))
}

pub fn attach(machine: &mut Machine, vm: &mut Vm, iso: Iso, ip_tag: Option<String>) -> Result<()> {
    let drive = format!("{},media=cdrom", storage::volume(&iso.storage, vm.id));
    let file = vm.api.iso(&iso.node, &iso.storage, vm.id)?;
    let file = file.filter(FileStamp::is_distinctive);
    machine.state.iso = Some(Iso { file, ..iso });
    let tags = Vec::from_iter(ip_tag.into_iter().chain([ISO_TAG.to_owned()]));
    vm.configure(vm.retag(Form::of(DRIVE, drive), &tags, ""))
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
    if is_attached(vm) {
        vm.configure(Form::of(DRIVE, "none,media=cdrom"))?;
    }
    ready!(delete(machine, vm)?);
    vm.configure(vm.retag(Form::default(), &[], ISO_TAG))?;
    Ok(Done(()))
}

/// Deletes the ISO of a VM that the machine owns, from whichever node has it.
pub fn delete(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    // A shared storage is reachable from the VM's node, even if the recorded node is down.
    let recorded_node = machine.state.iso.as_ref().map(|iso| &iso.node);
    if may_exist(machine, vm)
        && recorded_node != Some(&vm.node)
        && let Some(iso) = find(vm.api, &vm.node, vm.id)?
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

fn delete_at(machine: &mut Machine, api: &Proxmox, iso: &Iso, id: u64) -> Result<Progress> {
    let Iso { node, storage, .. } = iso;
    if api.iso(node, storage, id)?.is_none() {
        return Ok(Done(()));
    }
    operations::start(machine, DELETE_ISO, || api.delete_iso(node, storage, id))
}

/// Looks for a VM's ISO in each storage of a node.
pub fn find(api: &Proxmox, node: &str, id: u64) -> Result<Option<Iso>> {
    for storage in api.iso_storages(node)? {
        if api.iso(node, &storage, id)?.is_some() {
            return Ok(Some(Iso::at(node, storage)));
        }
    }
    Ok(None)
}
