//! Builds the ISO with a VM's bootstrap data, chooses a storage for it, and uploads it.

use capwasm_sdk::{Code, Error, Progress, Result, ready};

use super::context::Context;
use super::operations::{self, UPLOAD};
use super::state::{Iso, Machine};
use super::{bootstrap_iso, hardware};
use crate::api::storage::{ANSWERING_NODE, Storage};
use crate::api::task::Task;
use crate::api::vm::Vm;
use crate::api::{self, Proxmox};
use crate::kinds::Network;
use crate::network::{Lease, NetworkConfig};
use crate::seed::Seed;
use crate::{names, report, settings};

pub const NO_STORAGE: &str = "NoISOStorage";
const FAILED: &str = "UploadFailed";
/// What it takes to upload an ISO, and to delete it again.
const PRIVILEGES: [&str; 2] = ["Datastore.AllocateTemplate", "Datastore.Allocate"];

/// Builds the ISO, records where it goes, starts the upload, and ends the pass.
pub fn start<T>(
    machine: &mut Machine,
    context: &Context,
    vm: &Vm,
    network: &Network,
    leases: &[Lease],
) -> Result<Progress<T>> {
    let unanswered = operations::wait_for_unanswered(machine, UPLOAD)?;
    ready!(report::keep_cause(machine, &[FAILED], unanswered));
    let image = image(machine, context, vm, network, leases)?;
    let storage = choose_storage(machine, vm, image.len())?;
    let iso = Iso::at(&vm.node, &storage.name, vm.uuid());
    if let Some(earlier) = machine.state.iso.clone().filter(|earlier| *earlier != iso) {
        ready!(bootstrap_iso::delete_at(machine, vm.api, &earlier, vm.id)?);
    }
    let node = receiving_node(vm, &storage)?;
    let file = names::iso(vm.id, &iso.uuid);
    let is_first = machine.state.iso.replace(iso).is_none();
    let started = operations::start(machine, UPLOAD, || {
        vm.api.upload_iso(node, &storage.name, &file, &image)
    });
    if is_first && started.as_ref().is_err_and(api::was_refused) {
        machine.state.iso = None;
    }
    started.map_err(|error| explain(error, node))
}

/// Returns the machine's ISO if this task has uploaded it. Users can edit the state and the task,
/// but a file with the VM's UUID in its name holds no other VM's keys.
pub fn finished_by(task: &Task, machine: &Machine, vm: &Vm) -> Option<Iso> {
    let is_own = |iso: &Iso| iso.node == vm.node && iso.uuid.is_some() && iso.uuid == vm.uuid();
    let iso = machine.state.iso.clone().filter(is_own);
    iso.filter(|_| task.type_ == "imgcopy")
}

fn image(
    machine: &Machine,
    context: &Context,
    vm: &Vm,
    network: &Network,
    leases: &[Lease],
) -> Result<Vec<u8>> {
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
    seed.image(&context.given.bootstrap_data()?)
}

/// Chooses the storage that the site has named, or else the first that can take the ISO. The node's
/// own come first, since fewer people can read them.
fn choose_storage(machine: &Machine, vm: &Vm, size: usize) -> Result<Storage> {
    let named = settings::iso_storage(&machine.spec)?;
    let mut storages = vm.api.iso_storages(&vm.node)?;
    storages.retain(|it| named.is_empty() || it.name == named);
    storages.sort_by_key(|it| it.shared);
    let mut findings = Vec::new();
    for storage in storages {
        match obstacle(vm.api, &storage, size)? {
            Some(obstacle) => findings.push(obstacle),
            None => return Ok(storage),
        }
    }
    if findings.is_empty() {
        let which = if named.is_empty() { "storage" } else { &named };
        findings.push(format!("the token sees no active {which} for ISOs there"));
    }
    let findings = findings.join("; ");
    let message = format!("node {} cannot take the ISO: {findings}", vm.node);
    Err(Error::new(NO_STORAGE, message))
}

fn obstacle(api: &Proxmox, storage: &Storage, size: usize) -> Result<Option<String>> {
    if !storage.has_room_for(size as u64) {
        return Ok(Some(format!("{} is full", storage.name)));
    }
    let path = format!("/storage/{}", storage.name);
    let held = api.privileges(&path)?;
    let missing = PRIVILEGES.into_iter().find(|it| !held.contains(*it));
    Ok(missing.map(|privilege| format!("the token lacks {privilege} on {path}")))
}

/// The node that answers writes to a shared storage itself, which spares it SSH.
fn receiving_node<'a>(vm: &'a Vm, storage: &Storage) -> Result<&'a str> {
    let has_it = |storages: Vec<Storage>| storages.iter().any(|it| it.name == storage.name);
    if storage.shared && has_it(vm.api.iso_storages(ANSWERING_NODE)?) {
        Ok(ANSWERING_NODE)
    } else {
        Ok(&vm.node)
    }
}

fn explain(error: Error, node: &str) -> Error {
    let is_cut_off = error.code() == Some(Code::UnknownOutcome) || error.status() >= Some(500);
    if !is_cut_off || node == ANSWERING_NODE {
        return error.context("cannot upload the ISO");
    }
    error.with_reason(FAILED).context(format!(
        "cannot upload the ISO (any node but {node} passes it on over SSH, and drops the request \
         if that takes five seconds; make SSH between the nodes quick, or use a shared isoStorage)"
    ))
}
