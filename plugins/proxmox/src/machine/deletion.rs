//! Destroys the VM of a deleted machine, after proving that the machine owns it.

use capwasm_sdk::{Code, Done, Error, Gone, Progress, Result, poll, ready};

use super::lookup::{self, Found};
use super::records::{CloneRecord, Record};
use super::{
    Machine, bootstrap_iso, cloning, context, deletion_timeout, leftover_iso, ownership, tasks,
};
use crate::api::credentials::Credentials;
use crate::api::vm::{Power, Vm};
use crate::api::{self, Proxmox};
use crate::{report, settings};

const NO_CLUSTER: &str = "ClusterNotFound";

/// Takes the next step of a deletion. It never changes a VM that the machine does not own, and
/// records a warning for any VM or ISO that it may leave behind.
pub fn destroy(machine: &mut Machine) -> Result<Progress<Gone>> {
    ownership::import_original_clone_status(machine)?;
    let has_provider_id = !machine.spec.provider_id.is_empty();
    let has_record =
        machine.spec.vm_id().is_some() && (has_provider_id || CloneRecord::read(machine).is_some());
    let (api, is_confirmed) = match connect(machine) {
        Err(error) if !has_record => {
            wait_for_search(machine, error)?;
            return Ok(Done(Gone));
        }
        connected => connected?,
    };
    // Do not look again after a successful destroy: another VM may have the ID by now.
    if ready!(tasks::follow(machine, &api)?).as_deref() == Some(tasks::DESTROY) {
        return Ok(Done(Gone));
    }
    let id = machine.spec.vm_id().unwrap_or_default();
    let may_have_vm = ownership::may_have_vm(machine);
    let found = match lookup::find(machine, &api)? {
        Found::Ours(vm) => return stop_and_destroy(machine, &vm, is_confirmed),
        Found::Unfinished => return locked(id, "while it is made or destroyed"),
        Found::Hidden(error) if may_have_vm => return Err(error),
        found => found,
    };
    if !has_provider_id {
        match lookup::search(machine, &api) {
            Ok(Some(vm)) => {
                machine.spec.virtual_machine_id = Some(vm.id.cast_signed());
                // The machine has not recorded this ID yet, so it is saved before anything changes.
                return stop_and_destroy(machine, &vm, false);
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
    if may_have_vm && !is_confirmed && !is_copy {
        ready!(wait_for_confirmation(machine, &api, id)?);
    }
    if let Found::Foreign(error, _) | Found::OutsidePool(error) | Found::Hidden(error) = &found {
        // The host already records an event for a refusal of its own.
        if error.code() != Some(Code::NotOwner) {
            report::warn_of_leftover(ownership::NOT_OWNER, &format!("{error}; it is left alone"));
        }
        ready!(leftover_iso::under_taken_id(machine, &api, id, &found)?);
    } else {
        ready!(cloning::wait_for_earlier_request(machine)?);
        ready!(leftover_iso::under_free_id(machine, &api, id)?);
    }
    Ok(Done(Gone))
}

/// Connects to Proxmox, and also returns whether a record confirms the installation.
fn connect(machine: &Machine) -> Result<(Proxmox, bool)> {
    let cluster = context::cluster_of(machine)?.ok_or_else(|| {
        Error::no_retry(
            NO_CLUSTER,
            "no ProxmoxCluster says where the machine's VM is",
        )
    })?;
    let api = Proxmox::connect(Credentials::of(&cluster)?)?;
    let is_confirmed = ownership::check_backend(machine, &cluster, &api)?;
    Ok((api, is_confirmed))
}

/// Returns the error while the search by mark is worth retrying, and then warns and succeeds. A
/// machine with no recorded VM seldom has one, so it retries only for a limited time, and not at
/// all if the credentials are missing or wrong.
fn wait_for_search(machine: &mut Machine, error: Error) -> Result<()> {
    let lacks_access = error.reason() == NO_CLUSTER || api::lacks_access(&error);
    if !lacks_access && !deletion_timeout::has_expired(machine, deletion_timeout::SEARCH)? {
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
    if deletion_timeout::has_expired(machine, &api.installation)? {
        let message = format!("{problem}; if that was another, destroy the VM there");
        report::warn_of_leftover("UnconfirmedBackend", &message);
        return Ok(Done(()));
    }
    let seconds = settings::unreachable_timeout()?.as_secs();
    let message =
        format!("{problem}; check the credentials, or it counts as gone after {seconds} s");
    Ok(poll("UnconfirmedBackend", settings::poll_period()?).because(message))
}

fn stop_and_destroy(machine: &mut Machine, vm: &Vm, is_confirmed: bool) -> Result<Progress<Gone>> {
    if vm.uuid().is_some() {
        lookup::record(machine, vm)?;
    }
    if !is_confirmed {
        // If a reply is lost, only the recorded installation shows that the VM is gone.
        machine.save()?;
    }
    let lock = vm.option("lock");
    let task = match vm.power()? {
        // Only starting the VM removes the hibernation lock.
        Power::Hibernated => vm.change_power("start")?,
        _ if !lock.is_empty() => return locked(vm.id, &format!("for {lock}")),
        Power::Running | Power::Paused => vm.change_power("stop")?,
        Power::Stopped => {
            ready!(bootstrap_iso::delete(machine, vm)?);
            vm.destroy()?
        }
    };
    tasks::start(machine, task)
}

fn locked(id: u64, why: &str) -> Result<Progress<Gone>> {
    Ok(poll("Deleting", settings::poll_period()?).because(format!("VM {id} is locked {why}")))
}
