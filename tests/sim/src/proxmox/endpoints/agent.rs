//! The guest agent. Unless a guest is real, its only program is `cloud-init status`.

use std::{collections::BTreeMap, time::Instant};

use serde_json::json;
use tokio::sync::oneshot;

use super::context::{Answer, Context, data, ensure};
use crate::proxmox::{
    Agent, CloudInit, Exit, Guest, Power,
    error::{Error, Result},
    schema::{Param, Type, optional, required},
};

pub const EXEC: &[Param] = &[
    required("command", Type::Array),
    optional("input-data", Type::Text),
];
pub const EXEC_STATUS: &[Param] = &[required("pid", Type::Between(0, u32::MAX))];

const NO_AGENT: &str = "QEMU guest agent is not running";

#[derive(Default)]
pub struct Processes {
    last_pid: u32,
    by_vm_and_pid: BTreeMap<(u32, u32), Process>,
}

enum Process {
    /// It takes as long as a task.
    Simulated {
        started: Instant,
    },
    Real(oneshot::Receiver<anyhow::Result<Exit>>),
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
    ensure(answers, NO_AGENT)?;
    Ok(vm)
}

pub fn os_info(cx: &mut Context) -> Result<Answer> {
    let id = vm_with_agent(cx, "VM.GuestAgent.Audit")?.id;
    let describe = |name: &str, version: &str| json!({ "result": { "id": name, "version-id": version, "machine": "x86_64" } });
    let Some(hypervisor) = cx.state.hypervisor.clone() else {
        return data(describe("ubuntu", "24.04"));
    };
    let script = r#". /etc/os-release && echo "$ID $VERSION_ID""#;
    let exit = hypervisor.run(id, ["sh", "-c", script].map(String::from).into());
    Ok(Answer::Later(Box::pin(async move {
        let output = exit.await.map_err(|_| Error::failed(NO_AGENT))?.output;
        let (name, version) = output.trim_end().split_once(' ').unwrap_or_default();
        Ok(describe(name, version))
    })))
}

pub fn exec(cx: &mut Context) -> Result<Answer> {
    let vm = vm_with_agent(cx, "VM.GuestAgent.Unrestricted")?;
    let id = vm.id;
    let command = cx.params.all("command");
    let process = if let Some(hypervisor) = cx.state.hypervisor.clone() {
        let command = command.iter().map(ToString::to_string).collect();
        let (sender, receiver) = oneshot::channel();
        tokio::spawn(async move { sender.send(hypervisor.run(id, command).await) });
        Process::Real(receiver)
    } else {
        ensure(
            command == ["cloud-init", "status"] && vm.cloud_init != CloudInit::Missing,
            format!(
                "Agent error: Failed to execute child process '{}' (No such file or directory)",
                command[0]
            ),
        )?;
        Process::Simulated {
            started: Instant::now(),
        }
    };
    let processes = &mut cx.state.processes;
    processes.last_pid += 1;
    let pid = processes.last_pid;
    processes.by_vm_and_pid.insert((id, pid), process);
    data(json!({ "pid": pid }))
}

/// Reports a process, which is forgotten once its end is reported.
pub fn exec_status(cx: &mut Context) -> Result<Answer> {
    let vm = vm_with_agent(cx, "VM.GuestAgent.Unrestricted")?;
    let id = vm.id;
    let pid = cx.params.id("pid");
    let cloud_init = vm.cloud_init;
    let processes = &mut cx.state.processes.by_vm_and_pid;
    let unknown = || Error::failed(format!("Agent error: PID {pid} does not exist"));
    let exit = match processes.get_mut(&(id, pid)).ok_or_else(unknown)? {
        Process::Simulated { started } => {
            let has_ended = started.elapsed() >= cx.state.options.task_duration;
            has_ended.then(|| Ok(cloud_init_status(cloud_init)))
        }
        Process::Real(exit) => exit.try_recv().ok(),
    };
    let Some(exit) = exit else {
        return data(json!({ "exited": 0 }));
    };
    processes.remove(&(id, pid));
    let exit = exit.map_err(|_| Error::failed(NO_AGENT))?;
    data(json!({ "exited": 1, "exitcode": exit.code, "out-data": exit.output }))
}

fn cloud_init_status(cloud_init: CloudInit) -> Exit {
    let (code, status) = match cloud_init {
        CloudInit::NotStarted | CloudInit::Missing => (0, "not started"),
        CloudInit::Running => (0, "running"),
        CloudInit::RunningWithWarnings => (2, "running"),
        CloudInit::Done => (0, "done"),
        CloudInit::DoneWithWarnings => (2, "done"),
        CloudInit::Error => (1, "error"),
    };
    let output = format!("status: {status}\n");
    Exit { code, output }
}
