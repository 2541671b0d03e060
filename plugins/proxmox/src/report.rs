//! Showing the outcome of a pass in the conditions of each version.

use capwasm_sdk::kube::{Condition, Object, Severity};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Error, Progress, Result, pass};

use crate::kinds::{ProxmoxCluster, ProxmoxMachine, Version};

/// In `v1alpha1`, and in `v1alpha2`.
pub const CLUSTER_CONDITIONS: [&str; 2] = ["ClusterReady", "ProxmoxAvailable"];
pub const MACHINE_CONDITIONS: [&str; 2] = ["VMProvisioned", "VirtualMachineProvisioned"];

/// A wait during which a machine is as ready as it was.
pub const TIDYING: &str = "RemovingBootstrapData";
const HALTED: &str = "VMProvisionFailed";

/// The one cause that ends a machine's provisioning permanently, as cloud-init runs only once.
pub const BOOTSTRAP_FAILED: &str = "BootstrapFailed";

/// The machine's main condition, as the last pass left it.
pub fn last(machine: &Object<ProxmoxMachine>) -> Option<Condition> {
    let [old, new] = MACHINE_CONDITIONS;
    machine.condition(Version::of(machine).pick(old, new))
}

/// Whether the last pass, or the original provider, showed a failed task or gave up.
pub fn shows_failed_step(machine: &Object<ProxmoxMachine>) -> bool {
    last(machine).is_some_and(|it| [HALTED, "TaskFailure", "TaskFailed"].contains(&&*it.reason))
}

/// Repeats the failure that has halted a machine, if one has. Earlier releases and the original
/// provider also gave up for causes that can pass, and such a failure is taken back.
pub fn check_not_halted(machine: &mut Object<ProxmoxMachine>) -> Result<()> {
    let shown = last(machine).filter(|shown| shown.reason == HALTED && !shown.is_true());
    if let Some(shown) = shown.filter(|shown| shown.message.starts_with(BOOTSTRAP_FAILED)) {
        return Err(Error::no_retry(HALTED, shown.message));
    }
    let status = &mut machine.status;
    if status.failure_reason.as_deref() == Some(BOOTSTRAP_FAILED) {
        let cause = status.failure_message.as_deref().unwrap_or_default();
        let message = format!("{BOOTSTRAP_FAILED}: {cause}");
        return Err(Error::no_retry(HALTED, message));
    }
    status.failure_reason = None;
    status.failure_message = None;
    Ok(())
}

/// Warns of something that a deletion may leave behind.
pub fn leftover(reason: &str, message: &str) {
    // A namespace that is being deleted takes no events.
    runtime::log(Level::Warn, message);
    runtime::event(EventType::Warning, reason, message);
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
            Err(Error::no_retry(
                HALTED,
                format!("{}: {error}", error.reason()),
            ))
        }
        result => result,
    };
    show(version, MACHINE_CONDITIONS, result)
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
    show(version, CLUSTER_CONDITIONS, result)
}

fn show<T>(version: Version, types: [&str; 2], result: Result<Progress<T>>) -> Result<Progress<T>> {
    let trouble = match &result {
        Ok(Progress::Waiting(wait)) if wait.reason() != TIDYING => {
            Some((wait.reason(), wait.message().to_owned(), Severity::Info))
        }
        Ok(_) => None,
        Err(error) if error.reason() == HALTED => {
            Some((HALTED, error.to_string(), Severity::Error))
        }
        Err(error) => Some((error.reason(), error.to_string(), Severity::Warning)),
    };
    let [old, new] = types;
    let types = [version.pick(old, new), "Ready"];
    let reasons = match (version, &trouble) {
        (Version::V1Alpha1, None) => ["", ""],
        (Version::V1Alpha1, Some((reason, ..))) => [*reason, *reason],
        (Version::V1Alpha2, None) => ["Provisioned", "InfoReported"],
        (Version::V1Alpha2, Some((reason, ..))) => [renamed(reason), "IssuesReported"],
    };
    let message = trouble.as_ref().map_or("", |it| &it.1);
    for (type_, reason) in types.into_iter().zip(reasons) {
        let condition = Condition::new(type_, trouble.is_none()).because(reason, message);
        pass::set_condition(match (version, &trouble) {
            (Version::V1Alpha1, Some((.., severity))) => condition.severity(*severity),
            _ => condition,
        })?;
    }
    if version == Version::V1Alpha2 {
        // A conversion leaves it behind, and it would never change again.
        pass::remove_condition(old);
    }
    result
}

fn renamed(reason: &str) -> &str {
    match reason {
        "WaitingForClusterInfrastructure" => "WaitingForClusterInfrastructureReady",
        "PoweringOn" => "WaitingForVMPowerUp",
        "TaskFailure" => "TaskFailed",
        _ => reason,
    }
}
