//! Grants the agent of a host the right to read its ByoHost and its Secrets.
//!
//! The names of the Secrets come from the machine's own objects. They never come from the ByoHost,
//! whose owner can be another tenant.

use capwasm_sdk::kube::{Object, ObjectReference};
use capwasm_sdk::{Reader, Result, pass};

use crate::kinds::{ByoHost, ByoMachine};

/// The pattern that matches the user name of every agent.
pub const USERS: &str = "byoh:host:*";

fn reader_for(host: &Object<ByoHost>) -> Reader {
    Reader::new(format!("byoh:host:{}", host.metadata.name))
}

/// Lets the agent watch its ByoHost. The subject of the pass must be that host.
pub fn allow_watching(host: &Object<ByoHost>) -> Result<()> {
    pass::set_reader(Some(reader_for(host).subject()))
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
/// agent needs no Secret to clean up, since it keeps the uninstall script in its ByoHost.
pub fn revoke_secrets() -> Result<()> {
    pass::set_reader(None).map_err(|error| error.context("cannot take the agent's Secrets back"))
}
