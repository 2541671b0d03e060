//! Leaves the machine's uninstall script with its host, which needs it after the machine has gone.

use capwasm_sdk::kube::{Api, Object, Operator};
use capwasm_sdk::runtime::{self, Level};
use capwasm_sdk::{Code, Result};

use super::identity::Identity;
use super::installation;
use crate::kinds::{ByoHost, ByoMachine};
use crate::reset::is_released;
use crate::uninstall_secret::{self, modify_if_supported};

/// Gives the host whatever either agent lacks to uninstall. Which agent will clean up is unknown,
/// since the owner can exchange it at any time.
pub fn supply(
    machine: &Object<ByoMachine>,
    identity: &Identity,
    host: &mut Object<ByoHost>,
) -> Result<()> {
    let is_attached = |host: &Object<ByoHost>| identity.owns(host) && !is_released(host);
    if !is_attached(host) {
        return Ok(());
    }
    let missing_script = if has_script(host)? {
        None
    } else if let Some(script) = rendered_script(machine)? {
        Some(script)
    } else {
        return Ok(());
    };
    modify_if_supported(host, |host| {
        uninstall_secret::add_reference(host);
        is_attached(host)
    })?;
    let Some(script) = missing_script else {
        return Ok(());
    };
    let is_stored = modify_if_supported(host, |host| {
        host.spec.uninstallation_script = Some(script.clone());
        is_attached(host)
    })?;
    if !is_stored && machine.metadata.namespace == host.metadata.namespace {
        uninstall_secret::create(host, &script)?;
    }
    Ok(())
}

/// A machine's queries for hosts leave the script out, because it is large.
fn has_script(host: &Object<ByoHost>) -> Result<bool> {
    Api::<ByoHost>::new()
        .namespace(&host.metadata.namespace)
        .field("metadata.name", host.metadata.name.as_str())
        .where_field("spec.uninstallationScript", Operator::Exists, &[])
        .any()
}

/// A broken installer config must hold up neither the machine nor its deletion, so only an error of
/// the API server counts.
fn rendered_script(machine: &Object<ByoMachine>) -> Result<Option<String>> {
    installation::uninstall_script(machine).or_else(|error| {
        let error = error.context("cannot read the uninstall script");
        if matches!(
            error.code(),
            Some(Code::Api | Code::NotSent | Code::UnknownOutcome)
        ) {
            return Err(error);
        }
        runtime::log(Level::Warn, &error.to_string());
        Ok(None)
    })
}
