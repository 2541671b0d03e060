//! Takes over the work that an earlier release or the original provider has begun for a machine.

use std::time::Duration;

use capwasm_sdk::kube::{Metadata, escape_key};
use capwasm_sdk::operation::{self, Operation};
use capwasm_sdk::{Result, runtime, time};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::operations::{self, CLONE, DELETE_ISO, RESIZE, UPLOAD};
use super::state::{CloneRequest, Machine, State, Timestamp};
use crate::api::task::Task;
use crate::report;

/// The annotations in which earlier releases kept the members of [`State`].
const OLD_CLONE: &str = "proxmox.capwasm.cluster.x-k8s.io/clone";
const OLD_ISO: &str = "proxmox.capwasm.cluster.x-k8s.io/iso";
const OLD_WAITS: &str = "proxmox.capwasm.cluster.x-k8s.io/waits";
/// The annotation in which the host stores the state.
const STATE: &str = "capwasm.cluster.x-k8s.io/state";

/// Brings the machine's state and operation up to date. Call it before the pass changes the status.
pub fn run(machine: &mut Machine) -> Result<()> {
    import_annotations(machine)?;
    import_clone_status(machine)?;
    import_task(machine)
}

/// Returns the fields that [`pending_clone_of`] reads.
pub fn clone_fields() -> [String; 2] {
    [OLD_CLONE, STATE].map(|key| format!("metadata.annotations.{}", escape_key(key)))
}

/// Returns another machine's pending clone request. That machine may be paused, or still waiting
/// for the pass that migrates it.
pub fn pending_clone_of(other: &Metadata) -> Option<CloneRequest> {
    let request = read(other, OLD_CLONE).or_else(|| read::<State>(other, STATE)?.clone_request);
    request.filter(|it| !it.refused)
}

fn read<T: DeserializeOwned>(metadata: &Metadata, annotation: &str) -> Option<T> {
    serde_json::from_str(metadata.annotations.get(annotation)?).ok()
}

fn import_annotations(machine: &mut Machine) -> Result<()> {
    let is_old = |key: &String| [OLD_CLONE, OLD_ISO, OLD_WAITS].contains(&key.as_str());
    if !machine.metadata.annotations.keys().any(is_old) {
        return Ok(());
    }
    let old = machine.metadata.clone();
    let state = &mut machine.state;
    state.clone_request = read(&old, OLD_CLONE).or(state.clone_request.take());
    state.iso = read(&old, OLD_ISO).or(state.iso.take());
    state.waits = read(&old, OLD_WAITS).unwrap_or_default();

    let uploaded = read::<Value>(&old, OLD_ISO).and_then(|iso| iso["sent"].as_u64());
    match uploaded.filter(|_| !machine.status.bootstrap_data_provided) {
        Some(sent) => restore(UPLOAD, None, Duration::from_millis(sent))?,
        None => restore_clone(machine)?,
    }
    machine.metadata.annotations.retain(|key, _| !is_old(key));
    // One write replaces them, so that no crash lets them overwrite a newer state.
    machine.save()
}

/// The original provider stores the ID, the node and the task once Proxmox has accepted a clone
/// request. The last two are in the status, which a copied manifest does not include.
fn import_clone_status(machine: &mut Machine) -> Result<()> {
    let status = &machine.status;
    let is_placed = machine.spec.vm_id().is_some() && !status.proxmox_node.is_empty();
    if !is_placed || machine.had_vm() || machine.state.clone_request.is_some() {
        return Ok(());
    }
    let has_failed = status.task_ref.is_none() && report::reports_failed_step(machine);
    let refused = status.retry_after.is_some() || has_failed;
    machine.state.clone_request = Some(CloneRequest {
        sent: Timestamp::now(),
        server: String::new(),
        memory_mib: machine.spec.memory_mib,
        refused,
        marked: false,
    });
    restore_clone(machine)
}

/// Makes the task in `status.taskRef` the operation, unless that has the same task or a later one.
/// The status is written last, so it lags after a crash.
fn import_task(machine: &mut Machine) -> Result<()> {
    let Some(task) = machine.status.task_ref.as_deref().and_then(Task::parse) else {
        return Ok(());
    };
    let own = operation::last()?.and_then(|it| Task::parse(&it.job?));
    if own.is_some_and(|own| own.started >= task.started) {
        return Ok(());
    }
    if let Some(due) = machine.status.retry_after.take()
        && time::parse(&due)? <= runtime::now()
    {
        machine.status.task_ref = None;
        return Ok(());
    }
    let name = match &*task.type_ {
        "qmclone" => CLONE,
        "resize" => RESIZE,
        "imgcopy" => UPLOAD,
        "imgdel" => DELETE_ISO,
        _ => "change the VM",
    };
    restore(name, Some(task.id), task.started)
}

fn restore_clone(machine: &Machine) -> Result<()> {
    match machine.state.pending_clone().filter(|_| !machine.had_vm()) {
        Some(request) => restore(CLONE, None, Duration::from_millis(request.sent.0)),
        None => Ok(()),
    }
}

fn restore(name: &str, job: Option<String>, started: Duration) -> Result<()> {
    let mut restored = Operation::new(name, job, started);
    restored.repeatable = operations::is_repeatable(name);
    operation::restore(&restored)
}
