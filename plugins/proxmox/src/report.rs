//! Showing the outcome of a pass in the conditions of each version.

use capwasm_sdk::kube::{Condition, Object, Severity};
use capwasm_sdk::{Error, Progress, Result, pass};

use crate::kinds::{ProxmoxCluster, ProxmoxMachine, Version};

/// In `v1alpha1`, and in `v1alpha2`.
pub const CLUSTER_CONDITIONS: [&str; 2] = ["ClusterReady", "ProxmoxAvailable"];
pub const MACHINE_CONDITIONS: [&str; 2] = ["VMProvisioned", "VirtualMachineProvisioned"];

/// A wait during which a machine is as ready as it was.
pub const TIDYING: &str = "RemovingBootstrapData";
const HALTED: &str = "VMProvisionFailed";

/// What ends a machine's provisioning for good. The names are upstream's.
#[derive(Clone, Copy)]
pub enum Fatal {
    InsufficientResources,
    TemplateNotFound,
    BootstrapFailed,
    UnknownMachine,
}

impl Fatal {
    const REASONS: [&str; 4] = [
        "InsufficientResources",
        "VMTemplateNotFound",
        "BootstrapFailed",
        "UnkownMachine",
    ];

    pub fn because(self, message: impl Into<String>) -> Error {
        Error::no_retry(Self::REASONS[self as usize], message)
    }

    pub fn is(error: &Error) -> bool {
        Self::REASONS.contains(&error.reason())
    }
}

/// The machine's main condition, as the last pass left it.
pub fn last(machine: &Object<ProxmoxMachine>) -> Option<Condition> {
    let [old, new] = MACHINE_CONDITIONS;
    machine.condition(Version::of(machine).pick(old, new))
}

/// Repeats the failure that has halted a machine, if one has.
pub fn check_not_halted(machine: &Object<ProxmoxMachine>) -> Result<()> {
    let shown = last(machine).filter(|shown| shown.reason == HALTED && !shown.is_true());
    let shown = shown.map(|shown| shown.message);
    let failure = ["status.failureMessage", "status.failureReason"]
        .iter()
        .find_map(|path| {
            machine
                .field(path)?
                .as_str()
                .filter(|text| !text.is_empty())
        });
    let message = match Version::of(machine) {
        Version::V1Alpha1 => failure.map(|failure| shown.unwrap_or_else(|| failure.to_owned())),
        Version::V1Alpha2 => shown,
    };
    message.map_or(Ok(()), |message| Err(Error::no_retry(HALTED, message)))
}

pub fn machine<T>(
    machine: &Object<ProxmoxMachine>,
    result: Result<Progress<T>>,
) -> Result<Progress<T>> {
    let version = Version::of(machine);
    let result = match result {
        Err(error) if Fatal::is(&error) => {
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
