//! The controller of CloudStackMachines, which picks a failure domain, deploys one VM, and destroys
//! that VM when the machine is deleted.

mod affinity;
mod balancer;
mod deletion;
mod deployment;
pub mod instance;
mod networks;
mod ownership;
mod placement;
mod quota;
mod user_data;

use capwasm_sdk::capi::MACHINE;
use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::event;
use capwasm_sdk::{
    Controller, Done, Error, Gone, Progress, Result, Subject, capi, pass, ready, wait,
};

use self::placement::Placement;
use crate::checker::node_timeout;
use crate::cloud::response_types::Vm;
use crate::cloud::{self, Cloud, failure};
use crate::journal::{self, Journal};
use crate::kinds::{Checker, CheckerSpec, CloudStackMachine};
use crate::{account_check, mark, settings};

const CHECKER_REASON: &str = "Machine State Checker";

type Owner = Object<capi::Machine>;

impl Controller for CloudStackMachine {
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        let Some(owner) = capi::machine(&[])? else {
            return Ok(wait("WaitingForMachine").because("the Machine does not exist"));
        };
        ownership::complete_ids(machine)?;
        let placement = ready!(placement::resolve(machine, &owner)?);
        let result = provision(machine, &owner, &placement);
        if let Err(error) = &result {
            // A fix in CloudStack triggers no pass, and backoff alone grows long.
            pass::requeue_after(settings::long_period()?);
            if machine.status.ready && failure::is_unavailability(error) {
                account_check::report_unavailable()?;
            }
        }
        result
    }

    fn delete(machine: &mut Subject<Self>) -> Result<Progress<Gone>> {
        pass::requeue_after(settings::poll_period()? * 2);
        adopt_checker(machine)?;
        match ownership::complete_ids(machine).and_then(|()| deletion::destroy(machine)) {
            Err(error) if mark::is_refusal(&error) => Ok(Done(Gone)),
            result => result,
        }
    }
}

/// Takes the next missing step: deploy the VM, wait until it runs, add it to the load balancer, and
/// create its checker.
fn provision(
    machine: &mut Subject<CloudStackMachine>,
    owner: &Owner,
    placement: &Placement,
) -> Result<Progress> {
    let rule = balancer::rule(owner, placement);
    let has_checker = adopt_checker(machine)?;
    if rule.is_none() && has_checker && is_settled(machine) {
        if cloud::borrows_keys(&placement.domain)? {
            // Read the Secret so that the machine reports it if the owner stops sharing it.
            placement.domain.spec.acs_endpoint.read()?;
        }
        return Ok(report_state(machine));
    }
    let deployment = if machine.spec.instance_id.is_empty() {
        Some(ready!(deployment::prepare(machine, owner, placement)?))
    } else {
        None
    };

    let cloud = Cloud::of(&placement.domain).inspect_err(|error| {
        if deployment.is_some() {
            deployment::report(error);
        }
    })?;
    if let Some(deployment) = deployment {
        ready!(deployment.deploy(machine, placement, &cloud)?);
    }
    let journal = Journal::open(machine, &cloud)?;
    let vm = confirmed_vm(machine, &cloud).inspect_err(|error| {
        if !mark::is_refusal(error) {
            pass::report_backend_unavailable();
        }
    })?;
    ready!(wait_for_boot(machine, owner, vm.as_ref(), &journal)?);
    if let Some(rule) = rule {
        ready!(balancer::join(machine, ready!(rule), &cloud, &journal)?);
    }
    if !has_checker {
        create_checker(machine)?;
    }
    Ok(Done(()))
}

/// Whether the machine is ready and has proven that it owns its VM, so only the checker polls it.
fn is_settled(machine: &Subject<CloudStackMachine>) -> bool {
    machine.status.ready
        && !machine.status.instance_state.is_empty()
        && account_check::was_recorded(&machine.metadata)
        && !journal::has_entry(machine)
}

/// Returns the machine's VM, or `None` once CloudStack has confirmed that it is gone.
fn confirmed_vm(machine: &mut Subject<CloudStackMachine>, cloud: &Cloud) -> Result<Option<Vm>> {
    let vm = ownership::recorded(machine, cloud)?;
    if vm.is_none() {
        account_check::confirm(&machine.metadata, cloud)?;
        instance::confirm_gone(&machine.spec.instance_id, cloud)?;
    }
    Ok(vm)
}

/// Waits, and records a warning event, unless the VM is running.
fn report_state(machine: &CloudStackMachine) -> Progress {
    let progress = instance::running(machine);
    if let Progress::Waiting(wait) = &progress {
        event(Warning, &machine.status.instance_state, wait.message());
    }
    progress
}

/// Waits until the VM runs. If its deployment has ended in `Error`, this deletes the Machine.
fn wait_for_boot(
    machine: &mut Subject<CloudStackMachine>,
    owner: &Owner,
    vm: Option<&Vm>,
    journal: &Journal,
) -> Result<Progress> {
    let failure = journal.failure(&deployment::step(machine));
    let failure = failure.filter(|_| !vm.is_some_and(Vm::is_running));
    failure.inspect(|error| deployment::report(error));

    instance::record(machine, vm);
    if vm.is_some_and(|vm| vm.state == "Error") && has_never_run(machine, owner)? {
        ready!(journal.wait_until_idle()?);
        let message = "CloudStackMachine VM in error state. Deleting associated Machine";
        event(Warning, "Error", message);
        let cause = failure.map_or("the VM is in the state Error".to_owned(), Error::to_string);
        return delete_machine(owner, "InstanceFailed", cause);
    }
    if let waiting @ Progress::Waiting(_) = report_state(machine) {
        pass::requeue_after(settings::poll_period()?);
        return failure.map_or(Ok(waiting), |error| Err(error.clone()));
    }
    if !machine.status.ready {
        ready!(journal.wait_until_idle()?);
        if node_timeout::timeout()?.is_some() && has_never_run(machine, owner)? {
            node_timeout::start(machine);
        }
        event(Normal, "Running", "Machine instance is Running...");
    }
    pass::set_provisioned()?;
    journal.wait_until_idle()
}

/// Whether the VM has never run, according to the live Machine. A Machine gets its provider ID once
/// its VM has run, and keeps it through a move or a restore, which lose every status.
fn has_never_run(machine: &CloudStackMachine, owner: &Owner) -> Result<bool> {
    if machine.status.ready {
        return Ok(false);
    }
    let fields = ["spec.providerID", "status.nodeRef.name"];
    let machines = Api::untyped(MACHINE).live().fields(fields);
    let now = machines.get(&owner.metadata.name)?;
    Ok(now.is_some_and(|now| {
        let is_unset = |path: &&str| now.field(path).is_none_or(|value| value == "");
        now.metadata.uid == owner.metadata.uid && fields.iter().all(is_unset)
    }))
}

/// Deletes the Machine, so that its owner creates a replacement.
fn delete_machine<T>(owner: &Owner, reason: &str, message: String) -> Result<Progress<T>> {
    if !owner.metadata.is_deleting() {
        Api::untyped(MACHINE).delete(&owner.metadata)?;
    }
    Ok(wait(reason).because(message))
}

fn checker_name(machine: &CloudStackMachine) -> String {
    machine.spec.instance_id.to_lowercase()
}

/// Returns whether the VM has a checker, and makes the machine its owner if a restore has dropped
/// the reference. The checker needs it to find its machine and to be garbage-collected.
fn adopt_checker(machine: &Object<CloudStackMachine>) -> Result<bool> {
    if machine.spec.instance_id.is_empty() {
        return Ok(false);
    }
    let checkers =
        Api::untyped(Checker::KIND).fields(["metadata.labels", "metadata.ownerReferences"]);
    let Some(mut checker) = checkers.get(&checker_name(machine))? else {
        return Ok(false);
    };
    let owners = &checker.metadata.owner_references;
    if !owners.iter().any(|owner| owner.uid == machine.metadata.uid) {
        machine.adopt(&mut checker.metadata);
        checkers.update(&mut checker)?;
    }
    Ok(true)
}

fn create_checker(machine: &Object<CloudStackMachine>) -> Result<()> {
    let mut checker = Object::new(checker_name(machine), Checker::default());
    checker.spec = CheckerSpec {
        instance_id: machine.spec.instance_id.clone(),
    };
    machine.adopt(&mut checker.metadata);
    if let Err(error) = Api::new().create_if_absent(&checker) {
        let message = "error encountered when creating CloudStackMachineStateChecker";
        event(Warning, CHECKER_REASON, message);
        return Err(error.context(message));
    }
    event(
        Normal,
        CHECKER_REASON,
        "CloudStackMachineStateChecker created",
    );
    Ok(())
}
