//! Waits for the guest agent and cloud-init of a started VM.

use capwasm_sdk::{Done, Error, Progress, Result, poll, runtime, secs};

use super::state::Machine;
use crate::api::vm::{Exit, Vm};
use crate::report::{self, BOOTSTRAP_FAILED};
use crate::settings;

const REASON: &str = "WaitingForCloudInit";

pub fn wait_for_boot(machine: &Machine, vm: &Vm) -> Result<Progress> {
    match check_guest(machine, vm) {
        // Every error of a booting guest's agent has one of these statuses. A proxy may drop the
        // text.
        Err(error) if matches!(error.status(), Some(500 | 596)) => {
            report::polling(REASON, format!("the guest agent is not answering: {error}"))
        }
        result => result,
    }
}

fn check_guest(machine: &Machine, vm: &Vm) -> Result<Progress> {
    let checks = &machine.spec.checks;
    if checks.skip_qemu_guest_agent {
        return Ok(Done(()));
    }
    vm.ping_agent()?;
    if checks.skip_cloud_init_status {
        return Ok(Done(()));
    }
    // The command may outlast this pass. If the memo loses its process ID, it is run again.
    let key = format!("exec/{}", machine.metadata.uid);
    let process = match runtime::memo_get(&key).and_then(|bytes| bytes.try_into().ok()) {
        Some(bytes) => u64::from_le_bytes(bytes),
        None => vm.execute(&["cloud-init", "status"])?,
    };
    runtime::memo_set(&key, &[], secs(0));
    let period = settings::poll_period()?;
    let delay = match vm.exit_of(process)? {
        Some(exit) if is_finished(&exit)? => return Ok(Done(())),
        Some(_) => period,
        None => {
            runtime::memo_set(&key, &process.to_le_bytes(), secs(5 * 60));
            period / 10
        }
    };
    Ok(poll(REASON, delay).because("cloud-init has not finished"))
}

/// Whether cloud-init has finished. The exit code alone does not say: 2 means warnings, at any
/// stage.
fn is_finished(exit: &Exit) -> Result<bool> {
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
