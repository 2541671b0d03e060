//! Releases a deleted machine's hosts, which makes their agents reset the computers.

use capwasm_sdk::Result;
use capwasm_sdk::capi::PAUSED_ANNOTATION;
use capwasm_sdk::kube::Object;
use capwasm_sdk::runtime::{self, EventType};

use super::attachment::{candidates, hosts, record_events, with_uid};
use super::identity::Identity;
use super::uninstallation;
use crate::kinds::{ByoHost, ByoMachine};
use crate::reset::is_released;
use crate::{keys, provider_id, reset};

/// Releases every host that the machine owns, and no other. It does not wait for the agents, since
/// one may be offline permanently.
pub fn release_all(machine: &Object<ByoMachine>, identity: &Identity) -> Result<()> {
    let mut found = candidates(identity).list()?;
    // Each write is conditional, so the cache can mislead only about a host's absence.
    if !found.iter().any(|host| identity.owns(host)) {
        found = candidates(identity).live().list()?;
    }
    for host in with_uid(identity).list()? {
        if found.iter().all(|it| it.metadata.uid != host.metadata.uid) {
            found.push(host);
        }
    }
    let (own, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|host| identity.owns(host));

    for host in others.iter().filter(|host| !is_released(host)) {
        let name = host.metadata.key();
        let message = format!(
            "ByoHost {name} is labelled with this machine's name, but this machine did not \
             claim it; it is left as it is"
        );
        runtime::event(EventType::Warning, "NotOwner", &message);
    }
    if let Ok(name) = provider_id::host_name(&machine.spec.provider_id)
        && own.is_empty()
        && machine.metadata.labels.contains_key(keys::HOST_LOST)
    {
        let message = format!("no ByoHost {name} is attached, so this deletion resets no computer");
        runtime::event(EventType::Warning, "ByoHostNotFound", &message);
    }
    for mut host in own {
        let name = host.metadata.key();
        let is_newly_released = release(machine, identity, &mut host)
            .map_err(|error| error.context(format_args!("cannot release ByoHost {name}")))?;
        if is_newly_released {
            record_events(machine, &host, "ByoHostReleaseSucceeded", "Released from")?;
        }
    }
    Ok(())
}

/// Asks the host's agent to clean up. Returns false if the host was already released, or is no
/// longer the machine's.
fn release(
    machine: &Object<ByoMachine>,
    identity: &Identity,
    host: &mut Object<ByoHost>,
) -> Result<bool> {
    // The host can lack the script after a restore, or if another program has attached it.
    if host.spec.installation_secret.is_some() {
        uninstallation::supply(machine, identity, host)?;
    }
    // The conditions go first, in a write of their own, since the agent acts on the request
    // at once. After the request they are the agent's answer, and must stay.
    let is_node = provider_id::names_host(&machine.spec.provider_id, &host.metadata.name);
    hosts().modify(host, |host| {
        if !identity.owns(host) || is_released(host) {
            return false;
        }
        if is_node || reset::has_run_bootstrap_data(host) {
            reset::enable(host);
        } else {
            reset::clear_reset_report(host);
        }
        true
    })?;

    let mut is_newly_released = false;
    let is_written = hosts().modify(host, |host| {
        if !identity.owns(host) {
            return false;
        }
        is_newly_released = !is_released(host);
        // An agent ignores a paused host, and with it the request.
        host.metadata.annotations.remove(PAUSED_ANNOTATION);
        if is_newly_released {
            let annotations = &mut host.metadata.annotations;
            annotations.insert(keys::UNREGISTERING.to_owned(), String::new());
            reset::require_if_used(host);
        }
        true
    })?;
    Ok(is_written && is_newly_released)
}
