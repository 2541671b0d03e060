//! A CloudStackMachine takes its place, deploys one VM, and destroys it in the end.

mod affinity;
mod balancer;
mod deletion;
mod deployment;
pub mod instance;
mod networks;
mod placement;
mod quota;
mod user_data;

use capwasm_sdk::capi::MACHINE;
use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::event;
use capwasm_sdk::{
    Controller, Done, Error, Gone, Progress, Result, Subject, capi, pass, poll, ready, wait,
};

use self::placement::Place;
use crate::cloud::Cloud;
use crate::cloud::items::Vm;
use crate::journal::{self, Journal};
use crate::kinds::{Checker, CheckerSpec, CloudStackMachine};
use crate::settings;

const CHECKER_REASON: &str = "Machine State Checker";

type Owner = Object<capi::Machine>;

impl Controller for CloudStackMachine {
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        let Some(owner) = capi::machine(&[])? else {
            return Ok(wait("WaitingForMachine").because("the Machine does not exist"));
        };
        instance::restore_id(machine);
        let place = ready!(placement::settle(machine, &owner)?);
        let result = run(machine, &owner, &place);
        if result.is_err() {
            // What is mended in CloudStack sends no event, and backoff alone grows long.
            pass::requeue_after(settings::long_period()?);
        }
        result
    }

    fn delete(machine: &mut Subject<Self>) -> Result<Progress<Gone>> {
        pass::requeue_after(settings::period()? * 2);
        instance::restore_id(machine);
        deletion::destroy(machine)
    }
}

fn run(machine: &mut Subject<CloudStackMachine>, owner: &Owner, place: &Place) -> Result<Progress> {
    let checkers = Api::<Checker>::new().names_only();
    let is_watched = machine.status.ready
        && machine.status.instance_state == "Running"
        && !journal::has_entry(machine)
        && !machine.spec.instance_id.is_empty()
        && checkers.get(&checker_name(machine))?.is_some();
    let rule = balancer::rule(owner, place);
    if is_watched && rule.is_none() {
        return Ok(Done(()));
    }
    let order = match machine.spec.instance_id.is_empty() {
        true => Some(ready!(deployment::prepare(machine, owner, place)?)),
        false => None,
    };

    let cloud = Cloud::of(&place.domain).inspect_err(|error| {
        if order.is_some() {
            deployment::report(error);
        }
    })?;
    let journal = Journal::open(machine, &cloud)?;
    if !is_watched {
        let vm = match order {
            Some(order) => Some(ready!(order.fill(machine, place, &cloud, &journal)?)),
            None => instance::recorded(machine, &cloud)?,
        };
        ready!(boot(machine, owner, vm, &journal)?);
    }
    if let Some(rule) = rule {
        ready!(balancer::join(machine, ready!(rule), &cloud, &journal)?);
    }
    if !is_watched {
        watch(machine)?;
    }
    Ok(Done(()))
}

/// Waits until the VM runs, and gives up on the Machine if it never will.
fn boot(
    machine: &mut Subject<CloudStackMachine>,
    owner: &Owner,
    vm: Option<Vm>,
    journal: &Journal,
) -> Result<Progress> {
    let failure = journal.failure(&deployment::step(machine));
    let failure = failure.filter(|_| !vm.as_ref().is_some_and(Vm::is_running));
    failure.inspect(|error| deployment::report(error));

    let Some(vm) = vm.filter(|vm| !vm.is_destroyed()) else {
        let message = format!(
            "VM {} is gone, so the Machine is deleted",
            machine.spec.instance_id
        );
        event(Warning, "InstanceGone", &message);
        return give_up(owner, "InstanceGone", message);
    };
    instance::record(machine, &vm);
    if vm.state == "Error" {
        let message = "CloudStackMachine VM in error state. Deleting associated Machine";
        event(Warning, "Error", message);
        let cause = failure.map_or("the VM is in the state Error".to_owned(), Error::to_string);
        return give_up(owner, "InstanceFailed", cause);
    }
    if !vm.is_running() {
        let message = format!("Instance not ready, is {}", vm.state);
        event(Warning, &vm.state, &message);
        return match failure {
            Some(error) => Err(error.clone()),
            None => Ok(poll("InstanceNotRunning", settings::period()?).because(message)),
        };
    }
    ready!(journal.idle()?);
    event(Normal, "Running", "Machine instance is Running...");
    pass::set_provider_id(&machine.spec.provider_id)?;
    pass::set_provisioned().map(Done)
}

/// Deletes the Machine, so that whatever made it makes another.
fn give_up<T>(owner: &Owner, reason: &str, message: String) -> Result<Progress<T>> {
    if !owner.metadata.is_deleting() {
        Api::untyped(MACHINE).delete(&owner.metadata)?;
    }
    Ok(wait(reason).because(message))
}

fn checker_name(machine: &CloudStackMachine) -> String {
    machine.spec.instance_id.to_lowercase()
}

fn watch(machine: &Object<CloudStackMachine>) -> Result<()> {
    let mut checker = Object::new(checker_name(machine), Checker::default());
    checker.spec = CheckerSpec {
        instance_id: machine.spec.instance_id.clone(),
    };
    machine.adopt(&mut checker.metadata);
    let checkers = Api::new().names_only();
    if checkers.get(&checker.metadata.name)?.is_none()
        && let Err(error) = checkers.create_if_absent(&checker)
    {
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
