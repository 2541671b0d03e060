//! The guest agent, for which a simulated guest or a real one answers.

use std::{collections::BTreeMap, time::Instant};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::context::{Answer, Context, data};
use crate::{
    delay::delay,
    proxmox::{
        Agent, Exit, Guest, Power,
        error::{Error, Result, ensure},
        schema::{Param, Type, optional, required},
        system::Interface,
    },
};

pub const EXEC: &[Param] = &[
    required("command", Type::Array),
    optional("input-data", Type::Text),
];
pub const EXEC_STATUS: &[Param] = &[required("pid", Type::Between(0, u32::MAX))];
pub const FILE_READ: &[Param] = &[required("file", Type::Text)];

const NO_AGENT: &str = "QEMU guest agent is not running";

#[derive(Default)]
pub struct Processes {
    last_pid: u32,
    by_vm_and_pid: BTreeMap<(u32, u32), Process>,
}

enum Process {
    /// It takes as long as a task.
    Simulated {
        command: Vec<String>,
        started: Instant,
    },
    Real(oneshot::Receiver<anyhow::Result<Exit>>),
}

/// Has `answer` reply to one of the agent's commands, if the agent takes it.
fn ask(
    cx: &mut Context,
    command: &str,
    answer: impl FnOnce(&mut Context, &Guest) -> Result<Answer>,
) -> Result<Answer> {
    let vm = cx.vm()?.clone();
    ensure(vm.get("agent").is_some(), "No QEMU guest agent configured")?;
    ensure(
        vm.power != Power::Stopped,
        format!("VM {} is not running", vm.id),
    )?;
    ensure(vm.has_agent_channel(), NO_AGENT)?;
    if vm.agent == Agent::NotRunning || vm.power == Power::Paused {
        let timeout = cx.state.options.agent_timeout;
        return Ok(Answer::Later(Box::pin(async move {
            delay(timeout).await;
            Err(Error::failed(NO_AGENT))
        })));
    }
    let is_powerful = command.starts_with("exec") || command.starts_with("file");
    ensure(
        !(is_powerful && vm.agent == Agent::ExecForbidden),
        format!("Agent error: Command guest-{command} has been disabled"),
    )?;
    answer(cx, &vm)
}

/// Answers from a command's result: the real guest's if there is one, and else `simulated`.
fn from_command(
    cx: &Context,
    command: &[&str],
    simulated: Option<String>,
    reply: impl FnOnce(Option<String>) -> Result<Value> + Send + 'static,
) -> Result<Answer> {
    let Some(hypervisor) = cx.state.hypervisor.clone() else {
        return data(reply(simulated)?);
    };
    let command = command.iter().map(ToString::to_string).collect();
    let exit = hypervisor.run(cx.params.id("vmid"), command);
    Ok(Answer::Later(Box::pin(async move {
        let exit = exit.await.map_err(|_| Error::failed(NO_AGENT))?;
        reply((exit.code == 0).then_some(exit.output))
    })))
}

pub fn ping(cx: &mut Context) -> Result<Answer> {
    ask(cx, "ping", |cx, _| {
        from_command(cx, &["true"], None, |_| Ok(json!({ "result": {} })))
    })
}

pub fn os_info(cx: &mut Context) -> Result<Answer> {
    ask(cx, "get-osinfo", |cx, vm| {
        let machine = if vm.is_arm(cx.dc()) {
            "aarch64"
        } else {
            "x86_64"
        };
        let path = "/etc/os-release";
        from_command(cx, &["cat", path], vm.file(path), move |text| {
            let text = text.unwrap_or_default();
            let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
            let [id, version] =
                ["ID=", "VERSION_ID="].map(|key| Some(value(key)?.trim_matches('"')));
            Ok(json!({ "result": { "id": id, "version-id": version, "machine": machine } }))
        })
    })
}

pub fn hostname(cx: &mut Context) -> Result<Answer> {
    ask(cx, "get-host-name", |cx, vm| {
        from_command(cx, &["uname", "-n"], Some(vm.hostname().into()), |name| {
            Ok(json!({ "result": { "host-name": name.unwrap_or_default().trim_end() } }))
        })
    })
}

pub fn read_file(cx: &mut Context) -> Result<Answer> {
    ask(cx, "file-open", |cx, vm| {
        let path = cx.params.required("file");
        let missing = Error::failed(format!(
            "Agent error: failed to open file '{path}' (mode: 'r'): No such file or directory"
        ));
        from_command(cx, &["cat", path], vm.file(path), |text| {
            let text = text.ok_or(missing)?;
            Ok(json!({ "content": text, "bytes-read": text.len() }))
        })
    })
}

pub fn interfaces(cx: &mut Context) -> Result<Answer> {
    ask(cx, "network-get-interfaces", |cx, vm| {
        let simulated = vm.interfaces(&mut cx.state.dc.dhcp);
        from_command(cx, &["ip", "-json", "address"], None, |real| {
            let all = real.map_or(simulated, |text| real_interfaces(&text));
            Ok(json!({ "result": Value::from_iter(all.iter().map(describe)) }))
        })
    })
}

fn real_interfaces(listing: &str) -> Vec<Interface> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let interface = |link: Value| {
        let addresses = link["addr_info"].as_array().into_iter().flatten();
        let cidr = |it: &Value| format!("{}/{}", text(&it["local"]), it["prefixlen"]);
        Interface {
            name: text(&link["ifname"]),
            mac: text(&link["address"]),
            addresses: addresses.map(cidr).collect(),
        }
    };
    let links: Vec<Value> = serde_json::from_str(listing).unwrap_or_default();
    links.into_iter().map(interface).collect()
}

fn describe(interface: &Interface) -> Value {
    let addresses = interface.addresses.iter().filter_map(|cidr| {
        let (address, prefix) = cidr.split_once('/')?;
        let family = if address.contains(':') {
            "ipv6"
        } else {
            "ipv4"
        };
        let prefix: u8 = prefix.parse().ok()?;
        Some(json!({ "ip-address": address, "ip-address-type": family, "prefix": prefix }))
    });
    json!({
        "name": interface.name,
        "hardware-address": interface.mac,
        "ip-addresses": Value::from_iter(addresses),
    })
}

pub fn exec(cx: &mut Context) -> Result<Answer> {
    ask(cx, "exec", |cx, vm| {
        let id = vm.id;
        let command = cx.params.all("command").to_vec();
        let process = if let Some(hypervisor) = cx.state.hypervisor.clone() {
            let (sender, receiver) = oneshot::channel();
            tokio::spawn(async move { sender.send(hypervisor.run(id, command).await) });
            Process::Real(receiver)
        } else {
            let program = &command[0];
            let missing = format!(
                "Agent error: Guest agent command failed, error was \
                'Failed to execute child process \u{201c}{program}\u{201d} (No such file or directory)'"
            );
            ensure(vm.has_program(program), missing)?;
            let started = Instant::now();
            Process::Simulated { command, started }
        };
        let processes = &mut cx.state.processes;
        processes.last_pid += 1;
        let pid = processes.last_pid;
        processes.by_vm_and_pid.insert((id, pid), process);
        data(json!({ "pid": pid }))
    })
}

/// Reports a process, which is forgotten once its end is reported.
pub fn exec_status(cx: &mut Context) -> Result<Answer> {
    ask(cx, "exec-status", |cx, vm| {
        let pid = cx.params.id("pid");
        let processes = &mut cx.state.processes.by_vm_and_pid;
        let unknown = || Error::failed(format!("Agent error: PID {pid} does not exist"));
        let exit = match processes.get_mut(&(vm.id, pid)).ok_or_else(unknown)? {
            Process::Simulated { command, started } => {
                let has_ended = started.elapsed() >= cx.state.options.task_duration;
                has_ended.then(|| Ok(vm.run(command)))
            }
            Process::Real(exit) => exit
                .try_recv()
                .ok()
                .map(|exit| Ok::<_, anyhow::Error>((exit?, String::new()))),
        };
        let Some(exit) = exit else {
            return data(json!({ "exited": 0 }));
        };
        processes.remove(&(vm.id, pid));
        let (exit, errors) = exit.map_err(|_| Error::failed(NO_AGENT))?;
        let mut status = json!({ "exited": 1, "exitcode": exit.code });
        for (stream, text) in [("out", exit.output), ("err", errors)] {
            if !text.is_empty() {
                status[format!("{stream}-data")] = json!(text);
                status[format!("{stream}-truncated")] = json!(0);
            }
        }
        data(status)
    })
}
