//! Uploads, attaches and removes the ISO with a VM's bootstrap data. The ISO contains keys, so it
//! is deleted as soon as the machine has joined its cluster.

use std::time::Duration;

use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Done, Error, Progress, Result, capi, poll, ready, secs};

use super::context::{Context, no_bootstrap_data};
use super::records::{IsoRecord, Record, Timestamp};
use super::{Machine, deletion_timeout, hardware, leftover_iso, tasks};
use crate::api::storage::{self, FileStamp};
use crate::api::vm::Vm;
use crate::api::{self, Form, Proxmox};
use crate::kinds::{Network, Version};
use crate::names::{self, ISO_TAG};
use crate::network::{Lease, NetworkConfig};
use crate::seed::Seed;
use crate::{report, settings};

const DRIVE: &str = "ide0";
/// How long the memo keeps an upload. An upload that takes longer is repeated.
const UPLOAD_MEMO_TTL: Duration = secs(60 * 60);

pub fn is_attached(vm: &Vm) -> bool {
    let file = format!(":iso/{}", names::iso(vm.id));
    vm.option(DRIVE)
        .split(',')
        .any(|part| part.ends_with(&file))
}

/// Whether the VM once had an ISO, judging by its empty drive or its address tag.
pub fn was_ejected(vm: &Vm) -> bool {
    let mut tags = vm.tags().into_iter();
    vm.option(DRIVE).starts_with("none,") || tags.any(|tag| tag.starts_with(names::IP_TAG_PREFIX))
}

/// Builds the ISO, saves a record of where it goes, starts the upload, and ends the pass.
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
    let macs = macs.collect::<Result<_>>()?;
    let name_servers = &context.cluster.spec.dns_servers;
    let seed = Seed {
        hostname: &machine.metadata.name,
        uuid: &vm.uuid().unwrap_or_default(),
        kubernetes_version: context.owner.spec.version.as_deref(),
        injects_provider_id: machine.spec.metadata_settings.provider_id_injection,
        network_config: NetworkConfig::new(context.version, network, macs, leases, name_servers)?,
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
    let earlier = IsoRecord::read(machine);
    if let Some(record) = earlier
        .as_ref()
        .filter(|it| it.node != vm.node || it.storage != storage)
    {
        ready!(delete_at(
            machine,
            vm.api,
            &record.node,
            &record.storage,
            vm.id
        )?);
    }
    let record = IsoRecord {
        sent: Timestamp::now(),
        node: vm.node.clone(),
        storage,
        file: None,
    };
    record.write(machine)?;
    machine.save()?;
    let task = vm
        .api
        .upload_iso(&record.node, &record.storage, &names::iso(vm.id), &image);
    if earlier.is_none() && task.as_ref().is_err_and(api::was_refused) {
        IsoRecord::remove(machine);
    }
    let task = task.map_err(|error| error.context("cannot upload the ISO"))?;
    runtime::memo_set(&upload_key(&task, vm, &record), &[], UPLOAD_MEMO_TTL);
    tasks::start(machine, task)
}

/// Returns the ISO's record, if the memo confirms that this task uploaded it for this VM.
///
/// An existing ISO may hold the keys of an earlier VM with this ID, and users can edit the record
/// and `status.taskRef`. After a restart of the host, the upload is repeated.
pub fn uploaded_by(task: &str, machine: &Machine, vm: &Vm) -> Option<IsoRecord> {
    let record = IsoRecord::read(machine).filter(|record| record.node == vm.node)?;
    runtime::memo_get(&upload_key(task, vm, &record)).map(|_| record)
}

fn upload_key(task: &str, vm: &Vm, record: &IsoRecord) -> String {
    let url = &vm.api.credentials.url;
    let uuid = vm.uuid().unwrap_or_default();
    format!("upload/{url} {uuid} {task} {}", record.describe(vm.id))
}

pub fn attach(
    machine: &mut Machine,
    vm: &mut Vm,
    mut record: IsoRecord,
    ip_tag: Option<String>,
) -> Result<()> {
    let name = names::iso(vm.id);
    let file = vm.api.iso(&record.node, &record.storage, &name)?;
    record.file = file.filter(FileStamp::is_distinctive);
    record.write(machine)?;
    let drive = format!("{},media=cdrom", storage::volume(&record.storage, &name));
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
    remove(machine, vm).or_else(|error| warn_and_retry_later(&error))
}

/// Warns that the ISO could not be removed, and retries later. The machine stays ready.
pub fn warn_and_retry_later(error: &Error) -> Result<Progress> {
    let message = format!("the ISO with the bootstrap data is still there: {error}");
    runtime::event(EventType::Warning, "ISONotRemoved", &message);
    Ok(poll(report::REMOVING_ISO, settings::long_period()?))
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
    IsoRecord::read(machine).is_some() || is_attached(vm) || vm.tags().contains(ISO_TAG)
}

/// Deletes the ISO of a VM that the machine owns, from whichever node has it.
pub fn delete(machine: &mut Machine, vm: &Vm) -> Result<Progress> {
    // A shared storage is reachable from the VM's node, even if the recorded node is down.
    let is_recorded_here = IsoRecord::read(machine).is_some_and(|record| record.node == vm.node);
    if may_exist(machine, vm)
        && !is_recorded_here
        && let Some(storage) = find(vm.api, &vm.node, vm.id)?
    {
        ready!(delete_at(machine, vm.api, &vm.node, &storage, vm.id)?);
    }
    delete_recorded(machine, vm.api, vm.id)
}

/// Deletes the ISO that this machine has recorded uploading, if any.
pub fn delete_recorded(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    let Some(record) = IsoRecord::read(machine) else {
        return Ok(Done(()));
    };
    match delete_at(machine, api, &record.node, &record.storage, id) {
        Err(error)
            if error.status() >= Some(500)
                && deletion_timeout::has_expired(machine, deletion_timeout::ISO)? =>
        {
            leftover_iso::warn(&record.describe(id), &error.to_string());
        }
        result => ready!(result?),
    }
    if !machine.status.bootstrap_data_provided && record.sent.age() < settings::long_period()? {
        let message = "an upload was begun, and may yet finish";
        return Ok(poll("Deleting", settings::poll_period()?).because(message));
    }
    IsoRecord::remove(machine);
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
        None => Ok(poll(report::REMOVING_ISO, settings::poll_period()? / 10)),
    }
}

/// Returns the storage on a node that has a VM's ISO.
pub fn find(api: &Proxmox, node: &str, id: u64) -> Result<Option<String>> {
    for storage in api.iso_storages(node)? {
        if api.iso(node, &storage, &names::iso(id))?.is_some() {
            return Ok(Some(storage));
        }
    }
    Ok(None)
}
