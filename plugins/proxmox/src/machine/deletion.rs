//! Destroying a machine's VM, and no other.

use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Done, Error, Gone, Progress, Result, poll, ready};

use super::location::{self, Found};
use super::notes::CloneNote;
use super::{Machine, cloning, context, media, tasks};
use crate::api::Proxmox;
use crate::api::vm::{Power, Vm};
use crate::settings;

pub fn destroy(machine: &mut Machine) -> Result<Progress<Gone>> {
    let Some(id) = machine.spec.vm_id() else {
        return Ok(Done(Gone));
    };
    let cluster = context::cluster_of(machine)?.ok_or_else(|| {
        Error::no_retry(
            "ClusterNotFound",
            format!("no ProxmoxCluster says where VM {id} is"),
        )
    })?;
    let api = Proxmox::of(&cluster)?;
    // Its ID may be somebody else's by now.
    if ready!(tasks::follow(machine, &api)?).as_deref() == Some(tasks::DESTROY) {
        return Ok(Done(Gone));
    }
    let may_have_vm = !machine.spec.provider_id.is_empty() || CloneNote::pending(machine).is_some();
    match location::find(machine, &api)? {
        Found::Ours(vm) => take_down(machine, &vm),
        Found::Unfinished => locked(id, "while it is made or destroyed"),
        Found::Hidden(error) if may_have_vm => Err(error),
        Found::Foreign | Found::Hidden(_) => {
            let message = format!("VM {id} is not this machine's, and is left alone");
            runtime::event(EventType::Warning, "ForeignVM", &message);
            Ok(Done(Gone))
        }
        Found::Nothing => {
            ready!(cloning::outwait_request(machine)?);
            ready!(media::delete_noted(machine, &api, id)?);
            Ok(Done(Gone))
        }
    }
}

fn take_down(machine: &mut Machine, vm: &Vm) -> Result<Progress<Gone>> {
    if vm.uuid().is_some() {
        location::record(machine, vm)?;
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
