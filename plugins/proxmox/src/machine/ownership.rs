//! Decides whether a machine owns a VM, and whether this is the installation that should have it.

use capwasm_sdk::kube::{Api, Metadata, Object, Operator};
use capwasm_sdk::{Error, Result, pass};

use super::state::{CloneRequest, Machine};
use super::{bootstrap_iso, migration};
use crate::api::Proxmox;
use crate::api::vm::{Power, Vm};
use crate::installation_check;
use crate::kinds::{ProxmoxCluster, ProxmoxMachine, Version};

pub const NOT_OWNER: &str = "NotOwner";
/// The annotation in which the host stores an object's mark.
const MARK_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/mark";

/// Fails if the machine belongs on another installation. Otherwise it returns whether a record
/// confirms this one, in which case a VM that is not found here is gone.
pub fn check_backend(
    machine: &Machine,
    cluster: &Object<ProxmoxCluster>,
    api: &Proxmox,
) -> Result<bool> {
    // A refused request binds the machine to no installation.
    if machine.may_have_vm() && pass::check_backend(&api.installation)? {
        return Ok(true);
    }
    let request = machine.state.pending_clone();
    Ok(installation_check::check_cluster(cluster, api)? || was_sent_here(request, api))
}

/// Whether a pending clone request went to this URL. Earlier releases recorded only the
/// URL, and only during a clone.
fn was_sent_here(request: Option<&CloneRequest>, api: &Proxmox) -> bool {
    request.is_some_and(|it| it.server == api.credentials.url)
}

/// Fails while a machine of a cluster without records may have a VM that has not been found here.
/// Otherwise a new VM would make a wrong installation count as the cluster's.
pub fn check_no_vm_is_missed(cluster: &Object<ProxmoxCluster>, api: &Proxmox) -> Result<()> {
    let machines = installation_check::machines_without_record(cluster)
        .where_field("status.vmStatus", Operator::NotIn, &["notfound".into()])
        .fields([&migration::clone_fields()[..], &["spec.providerID".into()]].concat());
    for machine in machines.list()? {
        let request = migration::pending_clone_of(&machine.metadata);
        let may_have_vm = request.is_some() || !machine.spec.provider_id.is_empty();
        if may_have_vm && !was_sent_here(request.as_ref(), api) {
            let vm = format!("the VM of ProxmoxMachine {}", machine.metadata.name);
            return Err(installation_check::unconfirmed(api, &vm));
        }
    }
    Ok(())
}

/// Fails with the reason [`NOT_OWNER`] unless the machine owns the VM. The message omits the VM's
/// name, because users can ask about any ID.
pub fn check(machine: &Machine, vm: &Vm) -> Result<()> {
    let mark = vm.description().mark;
    let what = format!("VM {}", vm.id);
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
    let own_id = &machine.spec.provider_id;
    let is_same = has_provider_id(machine, vm);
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
/// provider IDs only literally and within one recorded backend, which users can edit. They cannot
/// edit a name or an age, so the machine with the VM's name wins, and then the older machine.
fn has_owner_elsewhere(machine: &Machine, vm: &Vm) -> Result<bool> {
    let own = &machine.metadata;
    let own_mark = pass::mark()?.text;
    let name = vm.option("name");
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
    vm.provider_id()
        .is_some_and(|id| id.eq_ignore_ascii_case(&machine.spec.provider_id))
}

/// Whether the machine records a request to this server that carried no mark.
fn awaits_unmarked_clone(machine: &Machine, api: &Proxmox) -> bool {
    let request = machine.state.pending_clone().filter(|it| !it.marked);
    !machine.had_vm() && request.is_some_and(|it| ["", &api.credentials.url].contains(&&*it.server))
}

/// Whether the VM has the machine's name, has not been prepared or started, and no other machine
/// has a better claim to it.
fn is_fresh_clone(machine: &Machine, vm: &Vm) -> Result<bool> {
    Ok(vm.option("name") == machine.metadata.name
        && !vm.is_set("template")
        && !bootstrap_iso::is_attached(vm)
        && vm.power()? == Power::Stopped
        && !has_prior_claimant(machine, vm)?)
}

/// Whether another machine has the VM's provider ID, or is the older original of this machine. A
/// copy of a machine can have its clone record too.
fn has_prior_claimant(machine: &Machine, vm: &Vm) -> Result<bool> {
    let others = Api::<ProxmoxMachine>::of(Version::of(machine).machines())
        .all_namespaces()
        .field("spec.virtualMachineID", vm.id)
        .fields(["metadata.creationTimestamp", "spec.providerID"]);
    let own = &machine.metadata;
    Ok(others.list()?.iter().any(|other| {
        let is_older_original = other.spec.provider_id.is_empty()
            && other.metadata.uid != own.uid
            && other.metadata.name == own.name
            && other.metadata.creation_timestamp <= own.creation_timestamp;
        is_older_original || has_provider_id(other, vm)
    }))
}

/// Whether the machine chose its ID itself and another guest took it first, so that it may choose
/// again. Otherwise the ID was copied, or the guest may still prove to be the machine's VM.
pub fn has_lost_race(machine: &Machine, winner: Option<&Vm>) -> bool {
    let has_same_name = winner.is_some_and(|vm| vm.option("name") == machine.metadata.name);
    let request = machine.state.clone_request.as_ref();
    !machine.had_vm() && request.is_some_and(|it| it.marked || it.refused || !has_same_name)
}
