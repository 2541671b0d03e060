//! Destroying a machine's VM, and no other.

use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Code, Done, Error, Gone, Progress, Result, poll, ready, time};

use super::location::{self, Found};
use super::notes::{CloneNote, Note};
use super::{Machine, cloning, context, leftover_iso, media, ownership, tasks};
use crate::api::Proxmox;
use crate::api::credentials::Credentials;
use crate::api::vm::{Power, Vm};
use crate::settings;

pub fn destroy(machine: &mut Machine) -> Result<Progress<Gone>> {
    let Some(id) = machine.spec.vm_id() else {
        return Ok(Done(Gone));
    };
    ownership::note_earlier_clone(machine)?;
    let has_only_an_id = machine.spec.provider_id.is_empty() && CloneNote::read(machine).is_none();
    let (api, is_confirmed) = match connect(machine, id) {
        // It is a copy that has made nothing, and may never have had credentials.
        Err(_) if has_only_an_id => return Ok(Done(Gone)),
        connected => connected?,
    };
    // Its ID may be somebody else's by now.
    if ready!(tasks::follow(machine, &api)?).as_deref() == Some(tasks::DESTROY) {
        return Ok(Done(Gone));
    }
    let may_have_vm = ownership::may_have_vm(machine);
    let foreign = match location::find(machine, &api)? {
        Found::Ours(vm) => return take_down(machine, &vm, is_confirmed),
        Found::Unfinished => return locked(id, "while it is made or destroyed"),
        Found::Hidden(error) if may_have_vm => return Err(error),
        Found::Hidden(error) => Some((error, None)),
        Found::Foreign(error, vm) => Some((error, vm)),
        Found::Nothing => None,
    };
    if may_have_vm && !is_confirmed {
        ready!(wait_for_confirmation(machine, &api, id)?);
    }
    if let Some((error, vm)) = foreign {
        // The host reports what it has judged itself.
        if error.code() != Some(Code::NotOwner) {
            let message = format!("{error}; it is left alone");
            runtime::event(EventType::Warning, ownership::NOT_OWNER, &message);
        }
        ready!(leftover_iso::under_taken_id(
            machine,
            &api,
            id,
            vm.as_ref()
        )?);
    } else {
        ready!(cloning::outwait_request(machine)?);
        ready!(leftover_iso::under_free_id(machine, &api, id)?);
    }
    Ok(Done(Gone))
}

/// Also returns whether a record shows that this is the machine's Proxmox.
fn connect(machine: &Machine, id: u64) -> Result<(Proxmox, bool)> {
    let cluster = context::cluster_of(machine)?.ok_or_else(|| {
        Error::no_retry(
            "ClusterNotFound",
            format!("no ProxmoxCluster says where VM {id} is"),
        )
    })?;
    let api = Proxmox::connect(Credentials::of(&cluster)?)?;
    let is_confirmed = ownership::check_backend(machine, &cluster, &api)?;
    Ok((api, is_confirmed))
}

/// Without any record, a VM that is gone looks like credentials for another Proxmox. There is
/// time to correct those, but no end to the wait would mean that such a machine could never go.
fn wait_for_confirmation(machine: &Machine, api: &Proxmox, id: u64) -> Result<Progress> {
    let doubt = format!(
        "the machine's VM {id} is not at {}, and nothing records which Proxmox it was made on",
        api.credentials.url
    );
    if is_overdue(machine)? {
        let message = format!("{doubt}; if that was another, destroy the VM there");
        runtime::event(EventType::Warning, "UnconfirmedBackend", &message);
        return Ok(Done(()));
    }
    let seconds = settings::patience()?.as_secs();
    let message = format!("{doubt}; check the credentials, or it counts as gone after {seconds} s");
    Ok(poll("UnconfirmedBackend", settings::period()?).because(message))
}

/// Whether the machine is being deleted, and has waited long enough for what may never come.
pub fn is_overdue(machine: &Machine) -> Result<bool> {
    let since = machine.metadata.deletion_timestamp.as_deref();
    let since = since.map(time::parse).transpose()?;
    let patience = settings::patience()?;
    Ok(since.is_some_and(|since| runtime::now() > since + patience))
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
