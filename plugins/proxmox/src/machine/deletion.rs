//! Destroys the VM of a deleted machine, after proving that the machine owns it.

use capwasm_sdk::{Code, Done, Error, Gone, Progress, Result, operation, ready};

use super::lookup::{self, Found};
use super::operations::{self, CLONE, UPLOAD};
use super::state::Machine;
use super::{
    bootstrap_iso, context, hardware, high_availability, leftover_iso, migration, ownership,
};
use crate::api::credentials::Credentials;
use crate::api::vm::{Power, Vm};
use crate::api::{self, Proxmox};
use crate::{report, settings};

const NO_CLUSTER: &str = "ClusterNotFound";

/// Takes the next step of a deletion. It never changes a VM that the machine does not own, and
/// records a warning for any VM or ISO that it may leave behind.
pub fn destroy(machine: &mut Machine) -> Result<Progress<Gone>> {
    migration::run(machine)?;
    let was_requested = machine.had_vm() || machine.state.clone_request.is_some();
    let has_record = machine.spec.vm_id().is_some() && was_requested;
    let (api, is_confirmed) = match connect(machine) {
        Err(error) if !has_record => {
            wait_for_search(machine, error)?;
            return Ok(Done(Gone));
        }
        connected => connected?,
    };
    let finished = ready!(operations::follow(machine, &api)?);
    // Do not look again after a successful destroy: another VM may have the ID by now.
    if finished.is_some_and(|task| task.type_ == "qmdestroy") {
        return Ok(Done(Gone));
    }
    ready!(operations::wait_for_unanswered(machine, UPLOAD)?);
    let id = machine.spec.vm_id().unwrap_or_default();
    let found = match lookup::find(machine, &api)? {
        Found::Ours(vm) => return stop_and_destroy(machine, vm, is_confirmed),
        Found::Unfinished => return locked(id, "while it is made or destroyed"),
        Found::Hidden(error) if machine.may_have_vm() => return Err(error),
        found => found,
    };
    if !machine.had_vm() {
        match lookup::search(machine, &api) {
            Ok(Some(vm)) => {
                machine.spec.virtual_machine_id = Some(vm.id.cast_signed());
                // The machine has not recorded this ID yet, so it is saved before anything changes.
                return stop_and_destroy(machine, vm, false);
            }
            Ok(None) => {}
            Err(error) => wait_for_search(machine, error)?,
        }
    }
    if machine.spec.vm_id().is_none() {
        return Ok(Done(Gone));
    }
    // If another owner's VM has this provider ID, the machine is a copy of that owner.
    let is_copy =
        matches!(&found, Found::Foreign(_, Some(vm)) if ownership::has_provider_id(machine, vm));
    if machine.may_have_vm() && !is_confirmed && !is_copy {
        ready!(wait_for_confirmation(machine, &api, id)?);
    }
    if let Found::Foreign(error, _) | Found::OutsidePool(error) | Found::Hidden(error) = &found {
        // The host already records an event for a refusal of its own.
        if error.code() != Some(Code::NotOwner) {
            report::warn_of_leftover(ownership::NOT_OWNER, &format!("{error}; it is left alone"));
        }
        // No request for an ID that is taken can take effect.
        operation::forget()?;
        if !is_copy {
            let vm = match &found {
                Found::Foreign(_, vm) => vm.as_ref(),
                _ => None,
            };
            high_availability::leave_taken_id(machine, &api, vm)?;
        }
        ready!(leftover_iso::under_taken_id(machine, &api, id, &found)?);
    } else {
        ready!(operations::wait_for_unanswered(machine, CLONE)?);
        high_availability::leave(machine, &api)?;
        ready!(leftover_iso::under_free_id(machine, &api, id)?);
    }
    Ok(Done(Gone))
}

/// Connects to Proxmox, and also returns whether a record confirms the installation.
fn connect(machine: &Machine) -> Result<(Proxmox, bool)> {
    let missing = Error::no_retry(
        NO_CLUSTER,
        "no ProxmoxCluster says where the machine's VM is",
    );
    let cluster = context::cluster_of(machine)?.ok_or(missing)?;
    let api = Proxmox::connect(Credentials::of(&cluster)?)?;
    let is_confirmed = ownership::check_backend(machine, &cluster, &api)?;
    Ok((api, is_confirmed))
}

/// Returns the error while the search by mark is worth retrying, and then warns and succeeds. A
/// machine with no recorded VM seldom has one, so it retries only for a limited time, and not at
/// all if the credentials are missing or wrong.
fn wait_for_search(machine: &mut Machine, error: Error) -> Result<()> {
    let lacks_access = error.reason() == NO_CLUSTER || api::lacks_access(&error);
    if !lacks_access && !machine.has_given_up_on("search")? {
        return Err(error.context("cannot look for a VM with the machine's mark"));
    }
    let message = format!(
        "Proxmox was not searched for a VM with the machine's mark: {error}; if the machine was \
         restored from a backup, look for a VM called {}",
        machine.metadata.name
    );
    report::warn_of_leftover("VMNotSearchedFor", &message);
    Ok(())
}

/// Waits for a limited time before treating a VM as gone when no record confirms the installation.
/// The credentials may lead to another Proxmox, and the wait gives time to correct them.
fn wait_for_confirmation(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    let problem = format!(
        "the machine's VM {id} is not at {}, and nothing records which Proxmox it was made on",
        api.credentials.url
    );
    if machine.has_given_up_on(&api.installation)? {
        let message = format!("{problem}; if that was another, destroy the VM there");
        report::warn_of_leftover("UnconfirmedBackend", &message);
        return Ok(Done(()));
    }
    let seconds = settings::unreachable_timeout()?.as_secs();
    let message =
        format!("{problem}; check the credentials, or it counts as gone after {seconds} s");
    report::polling("UnconfirmedBackend", message)
}

fn stop_and_destroy(
    machine: &mut Machine,
    mut vm: Vm,
    is_confirmed: bool,
) -> Result<Progress<Gone>> {
    if vm.uuid().is_some() {
        lookup::record(machine, &vm)?;
    }
    if !is_confirmed {
        // If a reply is lost, only the recorded installation shows that the VM is gone.
        machine.save()?;
    }
    // Outside HA, the VM stops at once, even if HA has given up on it.
    high_availability::leave(machine, vm.api)?;
    let power = vm.power()?;
    let lock = vm.option("lock");
    // Proxmox destroys a hibernated VM in spite of its lock.
    if !lock.is_empty() && power != Power::Hibernated {
        return locked(vm.id, &format!("for {lock}"));
    }
    if matches!(power, Power::Running | Power::Paused) {
        return operations::change_power(machine, &vm, "stop");
    }
    let has_had_iso = bootstrap_iso::is_attached(&vm) || bootstrap_iso::was_ejected(&vm);
    if machine.state.clone_request.is_some() && !has_had_iso {
        hardware::unprotect(&mut vm)?;
    }
    ready!(bootstrap_iso::delete(machine, &vm)?);
    operations::start(machine, "destroy the VM", || vm.destroy())
}

fn locked(id: u64, why: &str) -> Result<Progress<Gone>> {
    report::polling("Deleting", format!("VM {id} is locked {why}"))
}
