//! A checker watches a VM that has run, and deletes its Machine if the VM is lost.

mod survey;

use capwasm_sdk::capi::{MACHINE, PAUSED_ANNOTATION};
use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Progress, Result, Subject, pass, ready, secs, time, wait};

use crate::cloud::Cloud;
use crate::cloud::items::Vm;
use crate::family::{self, Clusters};
use crate::kinds::{Checker, CloudStackMachine};
use crate::machine::instance;
use crate::settings::{self, Settings};

impl Controller for Checker {
    fn reconcile(checker: &mut Subject<Self>) -> Result<Progress> {
        ready!(Clusters::read()?);
        let Some((mut machine, owner)) = watched(checker)? else {
            return Ok(wait("NothingToWatch").because("the machine is gone, or being deleted"));
        };
        pass::requeue_after(settings::period()?);
        let vm = ready!(look(&mut machine)?);

        let id = &machine.spec.instance_id;
        match vm {
            None => return replace(&machine, &owner, "InstanceGone", format!("VM {id} is gone")),
            Some(vm) if vm.is_down() => {
                let cause = format!("VM {id} is in the state {}", vm.state);
                return replace(&machine, &owner, "InstanceDown", cause);
            }
            Some(vm) if !vm.is_running() => {
                return Ok(wait("InstanceNotRunning").because(format!("the VM is {}", vm.state)));
            }
            Some(_) => {}
        }
        // Once a Node, it is for a MachineHealthCheck to judge.
        checker.status.ready |= owner["status"]["phase"] == "Running";
        if checker.status.ready {
            return Ok(Done(()));
        }
        let timeout = *pass::settings::<Settings>()?.node_timeout;
        let since = machine.status.instance_state_last_updated.as_deref();
        let since = since.map(time::parse).transpose()?;
        // The timestamp is cut to the second.
        let is_overdue = since.is_some_and(|since| runtime::now() > since + timeout + secs(1));
        if is_overdue && !has_node(&owner) && !has_node_now(&owner)? {
            let cause = format!("VM {id} has run for {timeout:?} without becoming a Node");
            return replace(&machine, &owner, "NodeTimeout", cause);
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

/// The VM as it is, and on record. The survey settles only that nothing is new.
fn look(machine: &mut Object<CloudStackMachine>) -> Result<Progress<Option<Vm>>> {
    if machine.metadata.annotations.contains_key(PAUSED_ANNOTATION) {
        return Ok(wait("MachinePaused").because("the CloudStackMachine is paused"));
    }
    let domain = family::domain(&machine.metadata, &machine.spec.failure_domain_name)?;
    let cloud = Cloud::of(&domain)?;
    let surveyed = ready!(survey::vm(&cloud, &domain.spec, &machine.spec.instance_id)?);
    let vm = match surveyed {
        Some(vm) if !vm.is_down() && instance::is_recorded(machine, &vm) => Some(vm),
        _ => instance::recorded(machine, &cloud)?,
    };
    if let Some(vm) = &vm {
        instance::note_owner(machine, &cloud);
        instance::record(machine, vm);
        // Until then the machine's own passes record it, and this would collide with them.
        if machine.status.ready {
            Api::new().update(machine)?;
        }
    }
    Ok(Done(vm))
}

fn has_node(owner: &Object) -> bool {
    owner["status"]["phase"] == "Running" || owner.field("status.nodeRef.name").is_some()
}

fn has_node_now(owner: &Object) -> Result<bool> {
    let owner = machines().live().get(&owner.metadata.name)?;
    Ok(owner.is_some_and(|owner| has_node(&owner)))
}

/// Deletes the Machine, so that whatever made it makes another.
fn replace(
    machine: &Object<CloudStackMachine>,
    owner: &Object,
    reason: &str,
    cause: String,
) -> Result<Progress> {
    let message = format!("{cause}, so Machine {} is deleted", owner.metadata.name);
    Api::<CloudStackMachine>::new().event(
        &machine.metadata,
        EventType::Warning,
        reason,
        &message,
    )?;
    machines().delete(&owner.metadata)?;
    Ok(wait(reason).because(message))
}
