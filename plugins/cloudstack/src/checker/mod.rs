//! A checker watches a VM that has run, and records its state on the CloudStackMachine.
//!
//! It only reports. Replacing a Machine is for a MachineHealthCheck, which has limits for mass
//! failure. The one exception is `nodeTimeout`, which a site must ask for.

pub mod deadline;
mod survey;

use std::time::Duration;

use capwasm_sdk::capi::{MACHINE, PAUSED_ANNOTATION};
use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::{Controller, Done, Progress, Result, Subject, pass, ready, wait};

use crate::cloud::Cloud;
use crate::cloud::items::Vm;
use crate::family::{self, Clusters};
use crate::kinds::{Checker, CloudStackMachine, FailureDomain};
use crate::machine::instance;
use crate::{backend, mark, settings};

impl Controller for Checker {
    fn reconcile(checker: &mut Subject<Self>) -> Result<Progress> {
        ready!(Clusters::read()?);
        let Some((mut machine, owner)) = watched(checker)? else {
            return Ok(wait("NothingToWatch").because("the machine is gone, or being deleted"));
        };
        if machine.metadata.annotations.contains_key(PAUSED_ANNOTATION) {
            return Ok(wait("MachinePaused").because("the CloudStackMachine is paused"));
        }
        pass::requeue_after(settings::period()?);
        if has_node(&owner) {
            deadline::lift(&mut machine)?;
        }

        let domain = family::domain(&machine.metadata, &machine.spec.failure_domain_name)?;
        let vm = look(&machine, &domain).inspect_err(|_| pass::report_backend_unavailable());
        instance::record(&mut machine, ready!(vm?).as_ref());
        // Until then the machine's own passes record it, and this would collide with them.
        if machine.status.ready {
            Api::new().update(&mut machine)?;
        }
        ready!(instance::running(&machine));

        checker.status.ready |= owner["status"]["phase"] == "Running";
        if checker.status.ready {
            return Ok(Done(()));
        }
        if let Some(timeout) = deadline::exceeded(&machine)?
            && lacks_node_now(&owner)?
        {
            return replace(&machine, &owner, timeout);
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

/// The CloudStackMachine and its Machine, unless they are on their way out.
fn watched(checker: &Object<Checker>) -> Result<Option<(Object<CloudStackMachine>, Object)>> {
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

/// The VM as it is, or none if it is gone. The survey settles only that nothing is new.
fn look(
    machine: &Object<CloudStackMachine>,
    domain: &Object<FailureDomain>,
) -> Result<Progress<Option<Vm>>> {
    let (cloud, id) = (Cloud::of(domain)?, &machine.spec.instance_id);
    let surveyed = survey::vm(&cloud, &domain.spec, id);
    if surveyed.is_err() {
        // Another installation refuses the zone's ID, which would explain little.
        backend::compare(&machine.metadata, &cloud.identity.owner())?;
    }
    if let Some(vm) = ready!(surveyed?).filter(|vm| instance::is_recorded(machine, vm)) {
        return Ok(Done(Some(vm)));
    }
    let vm = cloud.get::<Vm>(id)?;
    // Users can make a checker themselves, for a machine that was refused this VM.
    let found_mark = vm.as_ref().and_then(Vm::mark);
    if cloud.has_borrowed_keys && found_mark.is_some_and(|it| !mark::is_on(&machine.metadata, it)) {
        return Ok(wait(mark::NOT_OWNER).because("the VM has another machine's mark"));
    }
    if vm.is_none() && !instance::is_missing(machine) {
        backend::confirm_for(&machine.metadata, &cloud)?;
        instance::confirm_gone(id, &cloud)?;
    }
    Ok(Done(vm))
}

fn has_node(owner: &Object) -> bool {
    owner["status"]["phase"] == "Running" || owner.field("status.nodeRef.name").is_some()
}

fn lacks_node_now(owner: &Object) -> Result<bool> {
    let owner = machines().live().get(&owner.metadata.name)?;
    Ok(owner.is_some_and(|owner| !has_node(&owner)))
}

/// Deletes the Machine, so that whatever made it makes another.
fn replace(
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
