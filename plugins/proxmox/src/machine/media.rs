//! The ISO in the VM's drive. It holds keys, so it stays no longer than it must.

use capwasm_sdk::{Done, Error, Progress, Result, capi, poll, ready};

use super::context::{Context, no_bootstrap_data};
use super::notes::{IsoNote, Moment, Note};
use super::{Machine, hardware, tasks};
use crate::api::vm::Vm;
use crate::api::{self, Form, Proxmox, storage};
use crate::kinds::{Network, Version};
use crate::names::{self, ISO_TAG};
use crate::network::{Lease, Plan};
use crate::seed::Seed;
use crate::{report, settings};

const DRIVE: &str = "ide0";

pub fn is_attached(vm: &Vm) -> bool {
    let file = format!(":iso/{}", names::iso(vm.id));
    vm.option(DRIVE)
        .split(',')
        .any(|part| part.ends_with(&file))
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
    };
    note.write(machine)?;
    machine.save()?;
    let task = vm
        .api
        .upload_iso(&note.node, &note.storage, &names::iso(vm.id), &image);
    if earlier.is_none() && task.as_ref().is_err_and(api::was_refused) {
        IsoNote::remove(machine);
    }
    tasks::start(
        machine,
        task.map_err(|error| error.context("cannot upload the ISO"))?,
    )
}

pub fn attach(machine: &Machine, vm: &mut Vm, ip_tag: Option<String>) -> Result<()> {
    // Without a note, it was upstream's controller that uploaded it.
    let note = IsoNote::read(machine).filter(|note| note.node == vm.node);
    let storage = match note {
        Some(note) => Some(note.storage),
        None => find(vm.api, &vm.node, vm.id)?,
    };
    let storage = storage
        .ok_or_else(|| Error::new("ISONotFound", "the uploaded ISO is not on the VM's node"))?;
    let drive = format!(
        "{},media=cdrom",
        storage::volume(&storage, &names::iso(vm.id))
    );
    let tags = Vec::from_iter(ip_tag.into_iter().chain([ISO_TAG.to_owned()]));
    let options = vm.retag(Form::default().with(DRIVE, drive), &tags, "");
    vm.configure(options)
}

pub fn remove_once_joined(
    machine: &mut Machine,
    context: &Context,
    vm: &mut Vm,
) -> Result<Progress> {
    if !may_exist(machine, vm) || !has_joined(context.version)? {
        return Ok(Done(()));
    }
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
    if IsoNote::read(machine).is_some() {
        return delete_noted(machine, vm.api, vm.id);
    }
    if may_exist(machine, vm)
        && let Some(storage) = find(vm.api, &vm.node, vm.id)?
    {
        return delete_at(machine, vm.api, &vm.node, &storage, vm.id);
    }
    Ok(Done(()))
}

/// Deletes the ISO that this machine uploaded, if it did.
pub fn delete_noted(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    let Some(note) = IsoNote::read(machine) else {
        return Ok(Done(()));
    };
    ready!(delete_at(machine, api, &note.node, &note.storage, id)?);
    if !machine.status.bootstrap_data_provided && note.sent.is_recent()? {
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
    if !api.has_iso(node, storage, &file)? {
        return Ok(Done(()));
    }
    match api.delete_iso(node, storage, &file)? {
        Some(task) => tasks::start(machine, task),
        None => Ok(poll(report::TIDYING, settings::period()? / 10)),
    }
}

/// The storage on a node that has a VM's ISO.
fn find(api: &Proxmox, node: &str, id: u64) -> Result<Option<String>> {
    for storage in api.iso_storages(node)? {
        if api.has_iso(node, &storage, &names::iso(id))? {
            return Ok(Some(storage));
        }
    }
    Ok(None)
}
