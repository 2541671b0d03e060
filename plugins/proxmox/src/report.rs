//! Reports the outcome of a pass in the conditions that each API version uses.

use std::fmt::Display;

use capwasm_sdk::kube::{Condition, Object, Severity};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Error, Progress, Result, pass, poll};

use crate::kinds::{ProxmoxCluster, ProxmoxMachine, Version};
use crate::names::{CLUSTER_CONDITIONS, MACHINE_CONDITIONS};
use crate::settings;

/// The reason of the wait for the ISO's removal, which does not affect a machine's readiness.
pub const REMOVING_ISO: &str = "RemovingBootstrapData";
const TERMINAL_FAILURE: &str = "VMProvisionFailed";

/// The only failure that ends a machine's provisioning permanently, as cloud-init runs only once.
pub const BOOTSTRAP_FAILED: &str = "BootstrapFailed";

/// Returns the machine's main condition, as the last pass left it.
fn last(machine: &Object<ProxmoxMachine>) -> Option<Condition> {
    let [old, new] = MACHINE_CONDITIONS;
    machine.condition(Version::of(machine).pick(old, new))
}

/// Waits for one poll period, since Proxmox sends no events.
pub fn polling<T>(reason: &str, message: String) -> Result<Progress<T>> {
    Ok(poll(reason, settings::poll_period()?).because(message))
}

/// Makes a wait repeat what the last pass reported, if that had one of these reasons. The cause
/// then stays visible, and a waiting machine does not rewrite its conditions on every pass.
pub fn keep_cause<T>(
    machine: &Object<ProxmoxMachine>,
    reasons: &[&str],
    progress: Progress<T>,
) -> Progress<T> {
    match last(machine).filter(|it| reasons.contains(&&*it.reason)) {
        Some(cause) => progress.with_reason(cause.reason).because(cause.message),
        None => progress,
    }
}

/// Whether the last pass, or the original provider, reported a failed task or a terminal failure.
pub fn reports_failed_step(machine: &Object<ProxmoxMachine>) -> bool {
    last(machine)
        .is_some_and(|it| [TERMINAL_FAILURE, "TaskFailure", "TaskFailed"].contains(&&*it.reason))
}

/// Returns the machine's terminal failure, if it has one. Earlier releases and the original
/// provider also treated temporary causes as terminal, and this clears such a failure.
pub fn check_no_terminal_failure(machine: &mut Object<ProxmoxMachine>) -> Result<()> {
    if let Some(reported) = last(machine).filter(|it| !it.is_true())
        && reported.reason == TERMINAL_FAILURE
        && reported.message.starts_with(BOOTSTRAP_FAILED)
    {
        return Err(Error::no_retry(TERMINAL_FAILURE, reported.message));
    }
    let status = &mut machine.status;
    if status.failure_reason.as_deref() == Some(BOOTSTRAP_FAILED) {
        let cause = status.failure_message.as_deref().unwrap_or_default();
        let message = format!("{BOOTSTRAP_FAILED}: {cause}");
        return Err(Error::no_retry(TERMINAL_FAILURE, message));
    }
    status.failure_reason = None;
    status.failure_message = None;
    Ok(())
}

pub fn warn(reason: &str, message: &str) {
    runtime::event(EventType::Warning, reason, message);
}

/// Warns about something that a deletion may leave behind.
pub fn warn_of_leftover(reason: &str, message: &str) {
    // Also log it, because a namespace that is being deleted accepts no events.
    runtime::log(Level::Warn, message);
    warn(reason, message);
}

/// Warns about an ISO that a deletion leaves behind.
pub fn warn_of_iso(iso: &str, why: impl Display) {
    let message = format!(
        "{iso} may hold the machine's bootstrap data and keys, and is not deleted: {why}; \
         delete it by hand unless a VM uses it"
    );
    warn_of_leftover("ISONotRemoved", &message);
}

/// Warns that a ready machine's ISO could not be removed, and retries later.
pub fn iso_remains(error: &Error) -> Result<Progress> {
    let message = format!("the ISO with the bootstrap data is still there: {error}");
    warn("ISONotRemoved", &message);
    Ok(poll(REMOVING_ISO, settings::long_period()?))
}

pub fn machine<T>(
    machine: &Object<ProxmoxMachine>,
    result: Result<Progress<T>>,
) -> Result<Progress<T>> {
    let version = Version::of(machine);
    let result = match result {
        Err(error) if error.reason() == BOOTSTRAP_FAILED => {
            if version == Version::V1Alpha1 {
                pass::set_terminal_failure(error.reason(), error.to_string())?;
            }
            let message = format!("{BOOTSTRAP_FAILED}: {error}");
            Err(Error::no_retry(TERMINAL_FAILURE, message))
        }
        result => result,
    };
    set_conditions(version, MACHINE_CONDITIONS, result)
}

pub fn cluster<T>(
    cluster: &Object<ProxmoxCluster>,
    result: Result<Progress<T>>,
) -> Result<Progress<T>> {
    let version = Version::of(cluster);
    let result = result.map_err(|error| match (version, error.reason()) {
        (Version::V1Alpha1, "CredentialsNotFound") => error.with_reason("ProxmoxUnreachable"),
        _ => error,
    });
    set_conditions(version, CLUSTER_CONDITIONS, result)
}

fn set_conditions<T>(
    version: Version,
    types: [&str; 2],
    result: Result<Progress<T>>,
) -> Result<Progress<T>> {
    let problem = match &result {
        Ok(Progress::Waiting(wait)) if wait.reason() != REMOVING_ISO => {
            Some((wait.reason(), wait.message().to_owned(), Severity::Info))
        }
        Ok(_) => None,
        Err(error) if error.reason() == TERMINAL_FAILURE => {
            Some((TERMINAL_FAILURE, error.to_string(), Severity::Error))
        }
        Err(error) => Some((error.reason(), error.to_string(), Severity::Warning)),
    };
    let [old, new] = types;
    let types = [version.pick(old, new), "Ready"];
    let reasons = match (version, &problem) {
        (Version::V1Alpha1, None) => ["", ""],
        (Version::V1Alpha1, Some((reason, ..))) => [*reason, *reason],
        (Version::V1Alpha2, None) => ["Provisioned", "InfoReported"],
        (Version::V1Alpha2, Some((reason, ..))) => [v1alpha2_reason(reason), "IssuesReported"],
    };
    let message = problem.as_ref().map_or("", |it| &it.1);
    for (type_, reason) in types.into_iter().zip(reasons) {
        let condition = Condition::new(type_, problem.is_none()).because(reason, message);
        pass::set_condition(match (version, &problem) {
            (Version::V1Alpha1, Some((.., severity))) => condition.severity(*severity),
            _ => condition,
        })?;
    }
    if version == Version::V1Alpha2 {
        // A conversion leaves the old condition behind, and nothing would update it.
        pass::remove_condition(old);
    }
    result
}

fn v1alpha2_reason(reason: &str) -> &str {
    match reason {
        "WaitingForClusterInfrastructure" => "WaitingForClusterInfrastructureReady",
        "PoweringOn" => "WaitingForVMPowerUp",
        "TaskFailure" => "TaskFailed",
        _ => reason,
    }
}
