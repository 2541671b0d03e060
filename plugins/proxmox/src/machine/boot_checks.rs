//! Waits until the guest of a started VM shows that it has read the machine's bootstrap data.

use capwasm_sdk::{Done, Error, Progress, Result, poll, ready, runtime, secs};

use super::agent;
use super::context::Context;
use super::state::Machine;
use crate::api::agent::Exit;
use crate::api::vm::Vm;
use crate::report::{self, BOOTSTRAP_FAILED};
use crate::{seed, settings};

const REASON: &str = "WaitingForCloudInit";
const UNFINISHED: &str = "cloud-init has not finished";
const STATUS: &[&str] = &["cloud-init", "status"];
const INSTANCE_ID: &[&str] = &["cat", "/var/lib/cloud/data/instance-id"];

/// `ips` are the addresses that the ISO gives the guest.
pub fn wait_for_boot(
    machine: &Machine,
    context: &Context,
    vm: &Vm,
    ips: &[String],
) -> Result<Progress> {
    let checks = &machine.spec.checks;
    if checks.skip_qemu_guest_agent {
        return Ok(Done(()));
    }
    agent::ask(machine, vm, REASON, || {
        vm.ping_agent()?;
        if checks.skip_cloud_init_status {
            return Ok(Done(()));
        }
        if seed::is_ignition(&context.given.bootstrap_data()?) {
            return check_identity(machine, vm, ips, "Ignition");
        }
        match check_cloud_init(machine, vm) {
            Err(error) if cannot_execute(&error) => {
                let message = format!("cloud-init cannot be asked for its result: {error}");
                ready!(check_identity(machine, vm, ips, &message)?);
                report::warn("CloudInitNotChecked", &message);
                Ok(Done(()))
            }
            result => result,
        }
    })
}

/// Whether the token or the agent forbids commands, or the guest has no cloud-init.
fn cannot_execute(error: &Error) -> bool {
    let text = error.to_string();
    let signs = ["disabled", "not allowed", "Failed to execute"];
    error.status() == Some(403) || signs.iter().any(|sign| text.contains(sign))
}

/// Looks for the name or an address that only the ISO can have given the guest.
fn check_identity(machine: &Machine, vm: &Vm, ips: &[String], case: &str) -> Result<Progress> {
    let mut addresses = vm.addresses()?.into_iter().map(|it| it.address.to_string());
    if addresses.any(|it| ips.contains(&it)) || vm.host_name()? == machine.metadata.name {
        return Ok(Done(()));
    }
    let message = format!(
        "the guest has neither the machine's address nor its name, so it has not read its ISO \
         ({case})"
    );
    report::polling(REASON, message)
}

fn check_cloud_init(machine: &Machine, vm: &Vm) -> Result<Progress> {
    let is_past_status = runtime::memo_get(&process_key(machine, INSTANCE_ID)).is_some();
    if !is_past_status && !has_ended(&ready!(run(machine, vm, STATUS)?))? {
        return report::polling(REASON, UNFINISHED.to_owned());
    }
    let instance_id = ready!(run(machine, vm, INSTANCE_ID)?).output;
    if vm.uuid().as_deref() == Some(instance_id.trim()) {
        return Ok(Done(()));
    }
    let message = "cloud-init is disabled, or has run without the machine's ISO; the template \
                   must let it use the NoCloud data source";
    Ok(poll("BootstrapDataNotRead", settings::long_period()?).because(message))
}

/// The command may outlast this pass. If the memo loses its process ID, it is run again.
fn run(machine: &Machine, vm: &Vm, command: &[&str]) -> Result<Progress<Exit>> {
    let key = process_key(machine, command);
    let process = match runtime::memo_get(&key).and_then(|bytes| bytes.try_into().ok()) {
        Some(bytes) => u64::from_le_bytes(bytes),
        None => vm.execute(command)?,
    };
    runtime::memo_set(&key, &[], secs(0));
    if let Some(exit) = vm.exit_of(process)? {
        return Ok(Done(exit));
    }
    runtime::memo_set(&key, &process.to_le_bytes(), secs(5 * 60));
    Ok(poll(REASON, settings::poll_period()? / 10).because(UNFINISHED))
}

fn process_key(machine: &Machine, command: &[&str]) -> String {
    format!("exec/{}/{}", machine.metadata.uid, command[0])
}

/// Whether cloud-init has nothing more to do. The exit code alone does not say: 2 means warnings,
/// at any stage. Some guests disable cloud-init after its first run.
fn has_ended(exit: &Exit) -> Result<bool> {
    let mut lines = exit.output.lines();
    let status = lines.find_map(|line| line.strip_prefix("status:"));
    let failure = |message| Err(Error::no_retry(BOOTSTRAP_FAILED, message));
    match status.map(str::trim) {
        Some("done" | "degraded done" | "disabled") => Ok(true),
        Some(status) if status.starts_with("error") => failure("cloud-init ended with an error"),
        None if exit.exitcode == 1 => failure("cloud-init status failed"),
        _ => Ok(false),
    }
}
