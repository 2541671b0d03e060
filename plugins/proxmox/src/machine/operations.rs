//! Runs Proxmox's tasks as the host's operations, and shows them as the original provider does: in
//! `status.taskRef`, `status.retryAfter` and the condition's reason.

use capwasm_sdk::operation::{self, Accepted, Job, Operation, Request, State};
use capwasm_sdk::{Done, Progress, Result, poll, ready, runtime, time};

use super::state::Machine;
use crate::api::task::Task;
use crate::api::vm::Vm;
use crate::api::{self, Proxmox};
use crate::{installation_check, report, settings};

pub const CLONE: &str = "clone the template";
pub const RESIZE: &str = "grow the boot disk";
pub const ADD_DISK: &str = "add a disk";
pub const UPLOAD: &str = "upload the ISO";
pub const DELETE_ISO: &str = "delete the ISO";

/// Whether a request that takes effect late, or twice, can leave nothing behind.
pub fn is_repeatable(name: &str) -> bool {
    ![CLONE, UPLOAD].contains(&name)
}

/// Sends a request as an operation, and ends the pass. Some requests start no task on an old server.
pub fn start<T, R: Into<Option<Task>>>(
    machine: &mut Machine,
    name: &str,
    send: impl FnOnce() -> Result<R>,
) -> Result<Progress<T>> {
    let mut request = Request::new(name).refused_if(api::was_refused);
    if is_repeatable(name) {
        request = request.repeatable();
    } else {
        // The host saves these changes with the operation, before the request is sent.
        machine.stage()?;
    }
    let progress = request.send(|| {
        let job = send()?.into().map(|task| task.id);
        machine.status.task_ref.clone_from(&job);
        Ok(Accepted { job, data: None })
    })?;
    let reason = reason(machine, name);
    ready!(progress.with_reason(reason));
    Ok(poll(reason, settings::poll_period()? / 10))
}

/// Starts, stops or resumes the VM, and ends the pass. For a VM in HA, the task only files a
/// request, and the HA manager gets some time to carry that out.
pub fn change_power<T>(machine: &mut Machine, vm: &Vm, action: &str) -> Result<Progress<T>> {
    let key = format!("ha/{}/{action}", machine.metadata.uid);
    if runtime::memo_get(&key).is_some() {
        let id = vm.id;
        let message = format!("HA has been asked to {action} VM {id}; see `ha-manager status`");
        return report::polling("WaitingForHA", message);
    }
    let patience = settings::long_period()?;
    start(machine, &format!("{action} the VM"), || {
        let task = vm.change_power(action)?;
        if task.type_ == format!("ha{action}") {
            runtime::memo_set(&key, &[], patience);
        }
        Ok(task)
    })
}

/// Waits while an unanswered request of this name may still take effect.
pub fn wait_for_unanswered(machine: &Machine, name: &str) -> Result<Progress> {
    Ok(operation::check(name)?.with_reason(reason(machine, name)))
}

/// Waits while a task runs, and for a while after it has failed. It returns a task only if Proxmox
/// has just said that it succeeded, because the operation's own state can be forged.
pub fn follow(machine: &mut Machine, api: &Proxmox) -> Result<Progress<Option<Task>>> {
    let name = operation::last()?.map(|it| it.name).unwrap_or_default();
    let mut finished = None;
    let progress = operation::follow(|id| {
        machine.status.task_ref = Some(id.to_owned());
        let Some(task) = Task::parse(id) else {
            return Ok(Job::Unknown);
        };
        let job = ask(&task, api).map_err(installation_check::unavailable)?;
        finished = (job == Job::Succeeded).then_some(task);
        Ok(job)
    })?;
    let last = ready!(progress.with_reason(reason(machine, &name)));
    if let Some(failed) = last.filter(|it| it.state == State::Failed) {
        ready!(wait_after_failure(machine, &failed)?);
    }
    machine.status.task_ref = None;
    machine.status.retry_after = None;
    Ok(Done(finished))
}

/// Reads a task's state. An old task on an unreachable node counts as unknown, because the node may
/// be gone permanently. The VM itself then shows the result.
fn ask(task: &Task, api: &Proxmox) -> Result<Job> {
    let is_old = runtime::now() > task.started + settings::unreachable_timeout()?;
    match api.state_of(task) {
        Err(error) if is_old && error.status() >= Some(500) => Ok(Job::Unknown),
        job => job,
    }
}

fn wait_after_failure(machine: &mut Machine, failed: &Operation) -> Result<Progress> {
    let name = &*failed.name;
    if name == CLONE {
        machine.state.refuse_clone();
    }
    let is_needless =
        machine.metadata.is_deleting() && [CLONE, RESIZE, ADD_DISK, UPLOAD].contains(&name);
    if failed.expired || is_needless {
        return operation::forget().map(Done);
    }
    let due = time::format(runtime::now() + settings::long_period()?);
    machine.status.retry_after.get_or_insert(due);
    machine.status.task_ref.clone_from(&failed.job);
    match operation::check(name) {
        Err(error) if reason(machine, name) == report::REMOVING_ISO => report::iso_remains(&error),
        held => held,
    }
}

fn reason(machine: &Machine, name: &str) -> &'static str {
    match name {
        _ if machine.metadata.is_deleting() => "Deleting",
        CLONE => "Cloning",
        RESIZE | ADD_DISK => "WaitingForDiskReconciliation",
        DELETE_ISO if machine.status.bootstrap_data_provided => report::REMOVING_ISO,
        UPLOAD | DELETE_ISO => "WaitingForBootstrapDataReconciliation",
        _ => "PoweringOn",
    }
}
