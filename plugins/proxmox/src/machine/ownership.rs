//! The proof that a VM is a machine's own, and that it is sought on the right Proxmox.

use capwasm_sdk::kube::{Api, Metadata, Object, Operator};
use capwasm_sdk::{Error, Result, pass};

use super::notes::{CloneNote, Moment, Note};
use super::{Machine, media};
use crate::api::Proxmox;
use crate::api::vm::{Power, Vm};
use crate::kinds::{ProxmoxCluster, ProxmoxMachine, Version};
use crate::{backend, report};

pub const NOT_OWNER: &str = "NotOwner";
/// Where the host keeps an object's mark.
const MARK_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/mark";

/// Whether the machine has had a VM, or has asked for one.
pub fn may_have_vm(machine: &Object<ProxmoxMachine>) -> bool {
    !machine.spec.provider_id.is_empty() || CloneNote::pending(machine).is_some()
}

/// Fails if the machine belongs on another installation. Otherwise it says whether any record
/// shows that it belongs on this one, so that a VM which is not found here is gone.
pub fn check_backend(
    machine: &Machine,
    cluster: &Object<ProxmoxCluster>,
    api: &Proxmox,
) -> Result<bool> {
    // A refused request binds the machine to no installation.
    if may_have_vm(machine) && pass::check_backend(&api.installation)? {
        return Ok(true);
    }
    Ok(backend::check_cluster(cluster, api)? || was_sent_here(machine, api))
}

/// Earlier releases recorded only the URL, and only during a clone.
fn was_sent_here(machine: &Object<ProxmoxMachine>, api: &Proxmox) -> bool {
    CloneNote::pending(machine).is_some_and(|it| it.server == api.credentials.url)
}

/// For a cluster without records: fails while one of its machines may have a VM, which has then
/// not been found here. A new VM would otherwise make a wrong installation count as the cluster's.
pub fn check_no_vm_is_missed(cluster: &Object<ProxmoxCluster>, api: &Proxmox) -> Result<()> {
    let machines = backend::machines_without_record(cluster)
        .where_field("status.vmStatus", Operator::NotIn, &["notfound".into()])
        .fields(["metadata.annotations", "spec.providerID"]);
    let mut machines = machines.list()?.into_iter();
    match machines.find(|it| may_have_vm(it) && !was_sent_here(it, api)) {
        Some(missed) => {
            let vm = format!("the VM of ProxmoxMachine {}", missed.metadata.name);
            Err(backend::unconfirmed(api, &vm))
        }
        None => Ok(()),
    }
}

/// Fails with the reason [`NOT_OWNER`] unless the VM is the machine's. The message does not have
/// the VM's name, since users can ask about any ID.
pub fn check(machine: &Machine, vm: &Vm) -> Result<()> {
    let (mark, what) = (vm.description().mark, format!("VM {}", vm.id));
    let are_credentials_borrowed = vm.api.credentials.are_borrowed;
    let refusal = |why: &str| Err(Error::new(NOT_OWNER, format!("{what} {why}")));
    if mark.is_none() && awaits_unmarked_clone(machine, vm.api) {
        // A forged record would give the machine any stopped VM whose name its author knows.
        if are_credentials_borrowed {
            return refusal(
                "has no mark, and the record of a clone is no proof with credentials of another \
                 namespace or of the settings; if the machine did ask for it, put proxmox:// and \
                 its UUID into providerID",
            );
        }
        if is_fresh_clone(machine, vm)? {
            return Ok(());
        }
    }
    let (own_id, is_same) = (&machine.spec.provider_id, has_provider_id(machine, vm));
    pass::check_owner(&what, mark.as_deref(), is_same.then_some(own_id))?;
    if !own_id.is_empty() && !is_same {
        return refusal("has the machine's mark but another UUID, so it is only a copy");
    }
    if mark.is_none() && are_credentials_borrowed && has_owner_elsewhere(machine, vm)? {
        return refusal("belongs to another namespace");
    }
    Ok(())
}

/// Whether a machine of another namespace has a better claim to an unmarked VM. The host compares
/// provider IDs only as they are spelt and within one recorded backend, which users can edit. They
/// cannot edit a name or an age, so the VM's namesake wins, and then the older machine.
fn has_owner_elsewhere(machine: &Machine, vm: &Vm) -> Result<bool> {
    let (own, own_mark, name) = (&machine.metadata, pass::mark()?.text, vm.option("name"));
    let rank = |it: &Metadata| (it.name != name, it.creation_timestamp.clone());
    let others = Api::untyped(Version::of(machine).machines())
        .all_namespaces()
        .field("spec.providerID", vm.provider_id().unwrap_or_default())
        .fields(["metadata.creationTimestamp", "metadata.annotations"]);
    Ok(others.list()?.iter().any(|other| {
        let other = &other.metadata;
        // A copy has the same mark, and so has a machine that was handed over to this one.
        other.namespace != own.namespace
            && other.annotations.get(MARK_ANNOTATION) != Some(&own_mark)
            && rank(other) < rank(own)
    }))
}

pub fn has_provider_id(machine: &Object<ProxmoxMachine>, vm: &Vm) -> bool {
    (vm.provider_id()).is_some_and(|id| id.eq_ignore_ascii_case(&machine.spec.provider_id))
}

/// Whether the machine records a request to this server that carried no mark.
fn awaits_unmarked_clone(machine: &Machine, api: &Proxmox) -> bool {
    machine.spec.provider_id.is_empty()
        && CloneNote::pending(machine).is_some_and(|note| {
            !note.marked && (note.server.is_empty() || note.server == api.credentials.url)
        })
}

/// Whether the VM has the machine's name, and nobody has prepared or started it, or has a better
/// claim.
fn is_fresh_clone(machine: &Machine, vm: &Vm) -> Result<bool> {
    Ok(vm.option("name") == machine.metadata.name
        && !vm.is_template()
        && !media::is_attached(vm)
        && vm.power()? == Power::Stopped
        && !has_prior_claimant(machine, vm)?)
}

/// A copy of a machine can have its note too, but is the younger of the two.
fn has_prior_claimant(machine: &Machine, vm: &Vm) -> Result<bool> {
    let others = Api::<ProxmoxMachine>::of(Version::of(machine).machines())
        .all_namespaces()
        .field("spec.virtualMachineID", vm.id)
        .fields(["metadata.creationTimestamp", "spec.providerID"]);
    let own = &machine.metadata;
    Ok(others.list()?.iter().any(|other| {
        let is_earlier_twin = other.spec.provider_id.is_empty()
            && other.metadata.uid != own.uid
            && other.metadata.name == own.name
            && other.metadata.creation_timestamp <= own.creation_timestamp;
        is_earlier_twin || has_provider_id(other, vm)
    }))
}

/// Turns the original provider's record of a clone into a note, before this pass overwrites it.
///
/// That provider stores the ID, the node and the task once Proxmox has accepted the request. The
/// last two are in the status, which a copied manifest does not bring along.
pub fn note_earlier_clone(machine: &mut Machine) -> Result<()> {
    let (spec, status) = (&machine.spec, &machine.status);
    if spec.vm_id().is_none()
        || status.proxmox_node.is_empty()
        || !spec.provider_id.is_empty()
        || CloneNote::read(machine).is_some()
    {
        return Ok(());
    }
    let has_failed = status.task_ref.is_none() && report::shows_failed_step(machine);
    let note = CloneNote {
        sent: Moment::now(),
        server: String::new(),
        memory_mib: spec.memory_mib,
        refused: status.retry_after.is_some() || has_failed,
        marked: false,
    };
    note.write(machine)
}

/// Whether the machine chose its ID itself and has lost it to another guest, so that it may
/// choose again. Otherwise the ID has been copied, or the guest may yet prove to be its VM.
pub fn has_lost_race(machine: &Machine, winner: Option<&Vm>) -> bool {
    let is_namesake = winner.is_some_and(|vm| vm.option("name") == machine.metadata.name);
    machine.spec.provider_id.is_empty()
        && CloneNote::read(machine).is_some_and(|it| it.marked || it.refused || !is_namesake)
}
