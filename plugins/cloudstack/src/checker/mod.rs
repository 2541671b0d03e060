//! The controller of CloudStackMachineStateCheckers, which copies a VM's state to its machine.
//!
//! It only reports. Replacing a Machine is left to a MachineHealthCheck, which has limits for mass
//! failure. The one exception is `nodeTimeout`, which is off by default.

pub mod node_timeout;

use std::time::Duration;

use capwasm_sdk::capi::{MACHINE, PAUSED_ANNOTATION};
use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::{Controller, Done, Progress, Result, Subject, pass, ready, shared, wait};

use crate::cloud::Cloud;
use crate::cloud::response_types::Vm;
use crate::cluster_objects::{self, Clusters};
use crate::kinds::{Checker, CloudStackMachine, FailureDomain};
use crate::machine::instance;
use crate::{account_check, mark, settings};

impl Controller for Checker {
    fn reconcile(checker: &mut Subject<Self>) -> Result<Progress> {
        ready!(Clusters::read()?);
        let Some((mut machine, owner)) = watched_machine(checker)? else {
            return Ok(wait("NothingToWatch").because("the machine is gone, or being deleted"));
        };
        if machine.metadata.annotations.contains_key(PAUSED_ANNOTATION) {
            return Ok(wait("MachinePaused").because("the CloudStackMachine is paused"));
        }
        pass::requeue_after(settings::poll_period()?);
        if has_node(&owner) {
            node_timeout::cancel(&mut machine)?;
        }

        let domain = cluster_objects::domain(&machine.metadata, &machine.spec.failure_domain_name)?;
        let vm = current_vm(&machine, &domain).inspect_err(|_| pass::report_backend_unavailable());
        instance::record(&mut machine.status, ready!(vm?).as_ref());
        // Until the machine is ready, its own passes write the state, and this would conflict.
        if machine.status.ready {
            Api::new().update(&mut machine)?;
        }
        ready!(instance::running(
            &machine.spec.instance_id,
            &machine.status
        ));

        checker.status.ready |= owner["status"]["phase"] == "Running";
        if checker.status.ready {
            return Ok(Done(()));
        }
        if let Some(timeout) = ready!(node_timeout::exceeded(&machine)?)
            && lacks_node_now(&owner)?
        {
            return delete_timed_out_machine(&machine, &owner, timeout);
        }
        Ok(wait("WaitingForNode").because("the VM runs, and its Machine does not yet"))
    }
}

fn machines() -> Api {
    Api::untyped(MACHINE).fields([
        "metadata.deletionTimestamp",
        "status.phase",
        "status.nodeRef",
    ])
}

/// Returns the CloudStackMachine and its Machine, unless either is gone or being deleted.
fn watched_machine(
    checker: &Object<Checker>,
) -> Result<Option<(Object<CloudStackMachine>, Object)>> {
    let Some(reference) = checker.metadata.owner(&CloudStackMachine::KIND) else {
        return Ok(None);
    };
    let machine = Api::<CloudStackMachine>::new().get(&reference.name)?;
    let Some(machine) = machine.filter(|machine| {
        machine.spec.instance_id == checker.spec.instance_id && !machine.metadata.is_deleting()
    }) else {
        return Ok(None);
    };
    let owner = machine.metadata.owner(&MACHINE);
    let owner = owner.map(|owner| machines().get(&owner.name)).transpose()?;
    let owner = owner
        .flatten()
        .filter(|owner| !owner.metadata.is_deleting());
    Ok(owner.map(|owner| (machine, owner)))
}

/// Returns the VM's current state, or `None` if it is gone. The shared list is trusted only when it
/// shows no change.
fn current_vm(
    machine: &Object<CloudStackMachine>,
    domain: &Object<FailureDomain>,
) -> Result<Progress<Option<Vm>>> {
    let cloud = Cloud::of(domain)?;
    let id = &machine.spec.instance_id;
    let cached = listed_vm(&cloud, id);
    if cached.is_err() {
        // Another installation rejects the zone's ID, and that error would not explain the cause.
        account_check::compare(&machine.metadata, &cloud.identity.owner())?;
    }
    if let Some(vm) = ready!(cached?).filter(|vm| instance::is_recorded(&machine.status, vm)) {
        return Ok(Done(Some(vm)));
    }
    let vm = cloud.get::<Vm>(id)?;
    // Users can create a checker themselves, for a machine that does not own this VM.
    let found_mark = vm.as_ref().and_then(Vm::mark);
    if cloud.has_borrowed_keys && found_mark.is_some_and(|it| !mark::is_on(&machine.metadata, it)) {
        return Ok(wait(mark::NOT_OWNER).because("the VM has another machine's mark"));
    }
    if vm.is_none() && !instance::is_missing(&machine.status) {
        account_check::confirm_for(&machine.metadata, &cloud)?;
        instance::confirm_gone(id, &cloud)?;
    }
    Ok(Done(vm))
}

/// Returns a VM from its network's list, which all checkers share for one poll period. `None` does
/// not prove that the VM is gone, because the VM may be newer than the list.
fn listed_vm(cloud: &Cloud, id: &str) -> Result<Progress<Option<Vm>>> {
    let network = &cloud.domain.zone.network.id;
    let key = format!("vms/{}/{network}", cloud.fingerprint);
    shared::fetch_member(&key, id, settings::poll_period()?, || {
        let query = cloud.in_zone::<Vm>().with("networkid", network);
        let vms: Vec<Vm> = cloud.all(query.with("details", "nics"))?;
        Ok(vms.into_iter().map(|vm| (vm.id.clone(), vm)).collect())
    })
}

fn has_node(owner: &Object) -> bool {
    owner["status"]["phase"] == "Running" || owner.field("status.nodeRef.name").is_some()
}

fn lacks_node_now(owner: &Object) -> Result<bool> {
    let owner = machines().live().get(&owner.metadata.name)?;
    Ok(owner.is_some_and(|owner| !has_node(&owner)))
}

/// Deletes the Machine, so that its owner creates a replacement.
fn delete_timed_out_machine(
    machine: &Object<CloudStackMachine>,
    owner: &Object,
    timeout: Duration,
) -> Result<Progress> {
    let reason = "NodeTimeout";
    let message = format!(
        "VM {} has run for {timeout:?} without becoming a Node, so Machine {} is deleted",
        machine.spec.instance_id, owner.metadata.name
    );
    let own = Api::<CloudStackMachine>::new();
    own.event(&machine.metadata, EventType::Warning, reason, &message)?;
    machines().delete(&owner.metadata)?;
    Ok(wait(reason).because(message))
}
