//! Grants the agent of a host the right to read its ByoHost and its Secrets.
//!
//! The names of a machine's Secrets come from its own objects. They never come from the ByoHost,
//! whose owner can be another tenant.

use capwasm_sdk::kube::{Object, ObjectReference};
use capwasm_sdk::{Reader, Result, pass};

use crate::kinds::{ByoHost, ByoMachine};
use crate::uninstall_secret;

/// The pattern that matches the user name of every agent.
pub const USERS: &str = "byoh:host:*";

fn reader_for(host: &Object<ByoHost>) -> Reader {
    Reader::new(format!("byoh:host:{}", host.metadata.name))
}

/// Lets the agent watch its ByoHost, and get the host's Secret with the uninstall script. The subject
/// of the pass must be that host.
pub fn allow_host(host: &Object<ByoHost>) -> Result<()> {
    let names = uninstall_secret::name(host).into_iter();
    pass::set_reader(Some(names.fold(reader_for(host).subject(), Reader::secret)))
        .map_err(|error| error.context("cannot let the agent watch its host"))
}

/// Lets the agent read the machine's bootstrap data and scripts. The subject of the pass must be
/// that machine. For a Secret in another namespace, an administrator has to provide the RBAC.
pub fn allow_secrets(
    host: &Object<ByoHost>,
    machine: &Object<ByoMachine>,
    bootstrap_secret: Option<&str>,
    installation_secret: Option<&ObjectReference>,
) -> Result<()> {
    let scripts =
        installation_secret.filter(|secret| secret.namespace == machine.metadata.namespace);
    let names = bootstrap_secret
        .into_iter()
        .chain(scripts.map(|secret| secret.name.as_str()));
    pass::set_reader(Some(names.fold(reader_for(host), Reader::secret)))
        .map_err(|error| error.context("cannot let the agent read its Secrets"))
}

/// Ends any agent's access to the Secrets of the machine that is the subject of the pass. The
/// agent needs none of them to clean up, since its host has a copy of the uninstall script.
pub fn revoke_secrets() -> Result<()> {
    pass::set_reader(None).map_err(|error| error.context("cannot take the agent's Secrets back"))
}
