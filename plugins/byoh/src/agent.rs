//! What the agent of a host may read.
//!
//! The Secrets follow from the machine's own objects and never from the ByoHost, whose owner can
//! be another tenant.

use capwasm_sdk::kube::{Object, ObjectReference};
use capwasm_sdk::{Reader, Result, pass};

use crate::kinds::{ByoHost, ByoMachine};

/// The grant that covers every agent's user.
pub const USERS: &str = "byoh:host:*";

fn reader_for(host: &Object<ByoHost>) -> Reader {
    Reader::new(format!("byoh:host:{}", host.metadata.name))
}

/// For a pass over the host.
pub fn allow_watching(host: &Object<ByoHost>) -> Result<()> {
    pass::set_reader(Some(reader_for(host).subject()))
        .map_err(|error| error.context("cannot let the agent watch its host"))
}

/// For a pass over the machine. A Secret in another namespace is left to the site's own RBAC.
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

/// For a pass over a machine that has no host, or gives it back. The agent needs no Secret to clean
/// up, since it keeps the uninstall script in its ByoHost.
pub fn revoke_secrets() -> Result<()> {
    pass::set_reader(None).map_err(|error| error.context("cannot take the agent's Secrets back"))
}
