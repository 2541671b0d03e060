//! Destroying a machine's VM, and no other.

use capwasm_sdk::{Code, Done, Error, Gone, Progress, Result, poll, ready};

use super::location::{self, Found};
use super::notes::{CloneNote, Note};
use super::{Machine, cloning, context, leftover_iso, media, ownership, patience, tasks};
use crate::api::credentials::Credentials;
use crate::api::vm::{Power, Vm};
use crate::api::{self, Proxmox};
use crate::{report, settings};

const NO_CLUSTER: &str = "ClusterNotFound";

pub fn destroy(machine: &mut Machine) -> Result<Progress<Gone>> {
    ownership::note_earlier_clone(machine)?;
    let has_provider_id = !machine.spec.provider_id.is_empty();
    let has_record =
        machine.spec.vm_id().is_some() && (has_provider_id || CloneNote::read(machine).is_some());
    let (api, is_confirmed) = match connect(machine) {
        Err(error) if !has_record => {
            wait_for_search(machine, error)?;
            return Ok(Done(Gone));
        }
        connected => connected?,
    };
    // Its ID may be somebody else's by now.
    if ready!(tasks::follow(machine, &api)?).as_deref() == Some(tasks::DESTROY) {
        return Ok(Done(Gone));
    }
    let id = machine.spec.vm_id().unwrap_or_default();
    let may_have_vm = ownership::may_have_vm(machine);
    let found = match location::find(machine, &api)? {
        Found::Ours(vm) => return take_down(machine, &vm, is_confirmed),
        Found::Unfinished => return locked(id, "while it is made or destroyed"),
        Found::Hidden(error) if may_have_vm => return Err(error),
        found => found,
    };
    if !has_provider_id {
        match location::search(machine, &api) {
            Ok(Some(vm)) => {
                machine.spec.virtual_machine_id = Some(vm.id.cast_signed());
                // The ID is new to the machine, so it is stored before anything is changed.
                return take_down(machine, &vm, false);
            }
            Ok(None) => {}
            Err(error) => wait_for_search(machine, error)?,
        }
    }
    if machine.spec.vm_id().is_none() {
        return Ok(Done(Gone));
    }
    // Another's VM with this provider ID is the very one that a copy names.
    let is_copy =
        matches!(&found, Found::Foreign(_, Some(vm)) if ownership::has_provider_id(machine, vm));
    if may_have_vm && !is_confirmed && !is_copy {
        ready!(wait_for_confirmation(machine, &api, id)?);
    }
    if let Found::Foreign(error, _) | Found::OutsidePool(error) | Found::Hidden(error) = &found {
        // The host reports what it has judged itself.
        if error.code() != Some(Code::NotOwner) {
            report::leftover(ownership::NOT_OWNER, &format!("{error}; it is left alone"));
        }
        ready!(leftover_iso::under_taken_id(machine, &api, id, &found)?);
    } else {
        ready!(cloning::outwait_request(machine)?);
        ready!(leftover_iso::under_free_id(machine, &api, id)?);
    }
    Ok(Done(Gone))
}

/// Also returns whether a record shows that this is the machine's Proxmox.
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

/// Fails while it is worth trying the search by mark again. A machine that knows of no VM seldom
/// has one, so it waits only for a while, and not at all for credentials that it may never have had.
fn wait_for_search(machine: &mut Machine, error: Error) -> Result<()> {
    let is_shut_out = error.reason() == NO_CLUSTER || api::lacks_access(&error);
    if !is_shut_out && !patience::has_run_out(machine, patience::SEARCH)? {
        return Err(error.context("cannot look for a VM with the machine's mark"));
    }
    let message = format!(
        "Proxmox was not searched for a VM with the machine's mark: {error}; if the machine was \
         restored from a backup, look for a VM called {}",
        machine.metadata.name
    );
    report::leftover("VMNotSearchedFor", &message);
    Ok(())
}

/// Without any record, a VM that is gone looks like credentials for another Proxmox. There is
/// time to correct those, but no end to the wait would mean that such a machine could never go.
fn wait_for_confirmation(machine: &mut Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    let doubt = format!(
        "the machine's VM {id} is not at {}, and nothing records which Proxmox it was made on",
        api.credentials.url
    );
    if patience::has_run_out(machine, &api.installation)? {
        let message = format!("{doubt}; if that was another, destroy the VM there");
        report::leftover("UnconfirmedBackend", &message);
        return Ok(Done(()));
    }
    let seconds = settings::patience()?.as_secs();
    let message = format!("{doubt}; check the credentials, or it counts as gone after {seconds} s");
    Ok(poll("UnconfirmedBackend", settings::period()?).because(message))
}

fn take_down(machine: &mut Machine, vm: &Vm, is_confirmed: bool) -> Result<Progress<Gone>> {
    if vm.uuid().is_some() {
        location::record(machine, vm)?;
    }
    if !is_confirmed {
        // If a reply is lost, only the recorded installation shows that the VM is gone.
        machine.save()?;
    }
    let lock = vm.option("lock");
    let task = match vm.power()? {
        // Only a start lifts the lock of hibernation.
        Power::Hibernated => vm.switch("start")?,
        _ if !lock.is_empty() => return locked(vm.id, &format!("for {lock}")),
        Power::Running | Power::Paused => vm.switch("stop")?,
        Power::Stopped => {
            ready!(media::delete(machine, vm)?);
            vm.destroy()?
        }
    };
    tasks::start(machine, task)
}

fn locked(id: u64, why: &str) -> Result<Progress<Gone>> {
    Ok(poll("Deleting", settings::period()?).because(format!("VM {id} is locked {why}")))
}
