//! The guest agent. The only program that a guest has is `cloud-init status`.

use std::{collections::BTreeMap, time::Instant};

use serde_json::json;

use super::context::{Answer, Context, data, ensure};
use crate::proxmox::{
    Agent, CloudInit, Guest, Power,
    error::{Error, Result},
    schema::{Param, Type, optional, required},
};

pub const EXEC: &[Param] = &[
    required("command", Type::Array),
    optional("input-data", Type::Text),
];
pub const EXEC_STATUS: &[Param] = &[required("pid", Type::Between(0, u32::MAX))];

#[derive(Default)]
pub struct Processes {
    last_pid: u32,
    start_by_vm_and_pid: BTreeMap<(u32, u32), Instant>,
}

/// Returns the VM in the path, if its agent responds. Old releases have one privilege for the
/// agent.
fn vm_with_agent<'a>(cx: &'a Context, privilege: &str) -> Result<&'a Guest> {
    let vm = cx.vm(if cx.is_old() { "VM.Monitor" } else { privilege })?;
    let first = vm.get("agent").and_then(|option| option.split(',').next());
    let enabled = vm.property("agent", "enabled").or(first) == Some("1");
    ensure(enabled, "No QEMU guest agent configured")?;
    ensure(
        vm.power != Power::Stopped,
        format!("VM {} is not running", vm.id),
    )?;
    let answers = vm.agent == Agent::Running && vm.power == Power::Running;
    ensure(answers, "QEMU guest agent is not running")?;
    Ok(vm)
}

pub fn os_info(cx: &mut Context) -> Result<Answer> {
    vm_with_agent(cx, "VM.GuestAgent.Audit")?;
    data(json!({ "result": { "id": "ubuntu", "version-id": "24.04", "machine": "x86_64" } }))
}

pub fn exec(cx: &mut Context) -> Result<Answer> {
    let vm = vm_with_agent(cx, "VM.GuestAgent.Unrestricted")?;
    let id = vm.id;
    let command = cx.params.all("command");
    ensure(
        command == ["cloud-init", "status"] && vm.cloud_init != CloudInit::Missing,
        format!(
            "Agent error: Failed to execute child process '{}' (No such file or directory)",
            command[0]
        ),
    )?;
    let processes = &mut cx.state.processes;
    processes.last_pid += 1;
    let pid = processes.last_pid;
    processes
        .start_by_vm_and_pid
        .insert((id, pid), Instant::now());
    data(json!({ "pid": pid }))
}

/// Reports a process, which takes as long as a task and is forgotten once its end is reported.
pub fn exec_status(cx: &mut Context) -> Result<Answer> {
    let vm = vm_with_agent(cx, "VM.GuestAgent.Unrestricted")?;
    let id = vm.id;
    let pid = cx.params.id("pid");
    let cloud_init = vm.cloud_init;
    let starts = &mut cx.state.processes.start_by_vm_and_pid;
    let unknown = || Error::failed(format!("Agent error: PID {pid} does not exist"));
    if starts.get(&(id, pid)).ok_or_else(unknown)?.elapsed() < cx.state.options.task_duration {
        return data(json!({ "exited": 0 }));
    }
    starts.remove(&(id, pid));
    let (code, status) = match cloud_init {
        CloudInit::NotStarted | CloudInit::Missing => (0, "not started"),
        CloudInit::Running => (0, "running"),
        CloudInit::RunningWithWarnings => (2, "running"),
        CloudInit::Done => (0, "done"),
        CloudInit::DoneWithWarnings => (2, "done"),
        CloudInit::Error => (1, "error"),
    };
    data(json!({ "exited": 1, "exitcode": code, "out-data": format!("status: {status}\n") }))
}
