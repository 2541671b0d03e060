//! Tracks the one Proxmox task that a machine is waiting for.

use capwasm_sdk::{Done, Error, Progress, Result, pass, poll, ready, runtime, secs, time};

use super::records::{CloneRecord, Record};
use super::{Machine, bootstrap_iso};
use crate::api::Proxmox;
use crate::api::task::{State, Task};
use crate::{installation_check, report, settings};

const CLONE: &str = "qmclone";
const UPLOAD: &str = "imgcopy";
pub const DESTROY: &str = "qmdestroy";
const DELETE_ISO: &str = "imgdel";

/// Records a task, and ends the pass.
pub fn start<T>(machine: &mut Machine, upid: String) -> Result<Progress<T>> {
    let Some(task) = Task::parse(&upid) else {
        return Err(Error::new(
            "InvalidResponse",
            format!("{upid:?} is not a task's ID"),
        ));
    };
    let wait = wait_for(machine, &task)?;
    machine.status.task_ref = Some(upid);
    Ok(wait)
}

/// Waits while a task runs, and for a while after it has failed. Returns the type of one that
/// has just succeeded.
pub fn follow(machine: &mut Machine, api: &Proxmox) -> Result<Progress<Option<String>>> {
    let upid = machine.status.task_ref.clone().unwrap_or_default();
    let retry_after = machine
        .status
        .retry_after
        .as_deref()
        .map(time::parse)
        .transpose()?;
    let is_due = retry_after.is_some_and(|time_due| time_due <= runtime::now());
    let mut finished = None;
    if let Some(task) = Task::parse(&upid).filter(|_| !is_due) {
        match state_of(&task, api).map_err(installation_check::unavailable)? {
            State::Running => return wait_for(machine, &task),
            State::Succeeded => finished = Some(task.type_.to_owned()),
            State::Unknown => {}
            State::Failed(exit_status) => ready!(fail(machine, &task, &exit_status)?),
        }
    }
    machine.status.task_ref = None;
    machine.status.retry_after = None;
    Ok(Done(finished))
}

/// Reads a task's state. An old task on an unreachable node counts as unknown, because the node may
/// be gone permanently. The VM itself then shows the result.
fn state_of(task: &Task, api: &Proxmox) -> Result<State> {
    let is_old = runtime::now() > task.started + settings::unreachable_timeout()?;
    match api.state_of(task) {
        Err(error) if is_old && error.status().is_some_and(|it| it >= 500) => Ok(State::Unknown),
        state => state,
    }
}

fn fail(machine: &mut Machine, task: &Task, exit_status: &str) -> Result<Progress> {
    if let Some(mut record) = CloneRecord::pending(machine).filter(|_| task.type_ == CLONE) {
        record.refused = true;
        record.write(machine)?;
    }
    let is_provisioning = [CLONE, UPLOAD, "resize"].contains(&task.type_);
    if machine.metadata.is_deleting() && is_provisioning {
        return Ok(Done(()));
    }
    let delay = settings::long_period()?;
    // The timestamp is truncated to whole seconds.
    let time_due = || time::format(runtime::now() + delay + secs(1));
    let time_due = time::parse(machine.status.retry_after.get_or_insert_with(time_due))?;
    pass::requeue_after(time_due.saturating_sub(runtime::now()));
    let message = format!("the task {} failed: {exit_status}", task.type_);
    let error = Error::no_retry("TaskFailure", message);
    if task.type_ == DELETE_ISO && !machine.metadata.is_deleting() {
        bootstrap_iso::warn_and_retry_later(&error)
    } else {
        Err(error)
    }
}

fn wait_for<T>(machine: &Machine, task: &Task) -> Result<Progress<T>> {
    let reason = match task.type_ {
        _ if machine.metadata.is_deleting() => "Deleting",
        CLONE => "Cloning",
        "resize" => "WaitingForDiskReconciliation",
        UPLOAD => "WaitingForBootstrapDataReconciliation",
        DELETE_ISO => report::REMOVING_ISO,
        _ => "PoweringOn",
    };
    // Most tasks take a moment, and a full clone takes minutes.
    let period = settings::poll_period()?;
    let delay = runtime::now()
        .saturating_sub(task.started)
        .clamp(period / 10, period);
    Ok(poll(reason, delay).because(format!("the task {} is running", task.type_)))
}
