//! A machine's hold on its host.
//!
//! The agent writes the same object, and frees it for others. So every edit here is made
//! only to a version that is still the machine's.

use capwasm_sdk::capi::PAUSED_ANNOTATION;
use capwasm_sdk::kube::{Api, Object, Operator};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Error, Result};
use serde_json::Value;

use super::identity::Identity;
use crate::kinds::{ByoHost, ByoMachine};
use crate::{keys, provider_id, reset};

/// Only the original provider gives a machine several hosts, and then by mistake.
const MOST_HOSTS: u32 = 16;

/// Hosts, with the fields that a machine acts on.
pub fn hosts() -> Api<ByoHost> {
    Api::new().fields([
        "metadata.labels",
        "metadata.annotations",
        "metadata.deletionTimestamp",
        "spec.bootstrapSecret",
        "spec.installationSecret",
        "status.machineRef",
        "status.hostinfo",
        "status.conditions",
    ])
}

/// The hosts with the machine's label in the namespaces that it trusts. They need not be its own.
pub fn candidates(identity: &Identity) -> Api<ByoHost> {
    let Some(namespaces) = &identity.trusted_namespaces else {
        return labelled(identity).all_namespaces();
    };
    if namespaces.len() == 1 {
        return labelled(identity);
    }
    let namespaces = Vec::from_iter(namespaces.iter().cloned().map(Value::from));
    let everywhere = labelled(identity).all_namespaces();
    everywhere.where_field("metadata.namespace", Operator::In, &namespaces)
}

/// The hosts of any namespace that have the machine's UID, which nobody can guess. The original
/// provider and the first release attached hosts anywhere, and did not record where.
pub fn with_uid(identity: &Identity) -> Api<ByoHost> {
    labelled(identity)
        .all_namespaces()
        .field("status.machineRef.uid", identity.reference.uid.as_str())
        .limit(MOST_HOSTS)
}

fn labelled(identity: &Identity) -> Api<ByoHost> {
    hosts().label(keys::MACHINE, &identity.label)
}

/// The machine's host. One that is on its way out is nobody's, whatever its label says.
pub fn find(machine: &Object<ByoMachine>, identity: &Identity) -> Result<Option<Object<ByoHost>>> {
    let is_near = |host: &Object<ByoHost>| host.metadata.namespace == machine.metadata.namespace;
    let paired = provider_id::host_name(&machine.spec.provider_id).ok();
    let is_paired = |host: &Object<ByoHost>| paired.is_none_or(|name| host.metadata.name == name);
    let attached = |hosts: Api<ByoHost>| -> Result<Vec<Object<ByoHost>>> {
        let mut hosts = hosts.list()?;
        hosts.retain(|host| identity.owns(host) && !is_leaving(host));
        Ok(hosts)
    };

    let mut hosts = attached(candidates(identity))?;
    let annotations = &machine.metadata.annotations;
    if !annotations.contains_key(keys::HOST_NAMESPACE) && !hosts.iter().any(is_paired) {
        hosts = attached(with_uid(identity))?;
    }
    if hosts.len() > 1 {
        let names: Vec<_> = hosts.iter().map(|host| host.metadata.key()).collect();
        let message = format!("several ByoHosts are attached: {}", names.join(", "));
        runtime::log(Level::Error, &message);
    }
    Ok(hosts
        .into_iter()
        .filter(is_paired)
        .min_by_key(|host| (!identity.is_recorded_on(host), !is_near(host))))
}

/// Lets the agent work, and sets `machineRef`. A claim's second write can be lost, the last
/// write of an agent's previous cleanup can come after it, and a restore can drop the status.
/// `has_joined` says that the computer is already the machine's Node.
pub fn resume(identity: &Identity, host: &mut Object<ByoHost>, has_joined: bool) -> Result<()> {
    edit(identity, host, |host| {
        host.metadata.annotations.remove(PAUSED_ANNOTATION);
        if identity.is_recorded_on(host) {
            return;
        }
        put_mark(identity, host);
        host.status.machine_ref = Some(identity.reference.clone());
        if has_joined {
            reset::restore_join(host);
        } else {
            reset::forget_earlier_machines(host);
        }
    })
}

/// Says on the host whose it is, and that it counts as used.
pub fn put_mark(identity: &Identity, host: &mut Object<ByoHost>) {
    let annotations = &mut host.metadata.annotations;
    annotations.insert(keys::MACHINE_MARK.to_owned(), identity.mark.clone());
    reset::require(host);
}

pub fn pause(identity: &Identity, host: &mut Object<ByoHost>) -> Result<()> {
    edit(identity, host, |host| {
        let annotations = &mut host.metadata.annotations;
        annotations.entry(PAUSED_ANNOTATION.to_owned()).or_default();
    })
}

/// Changes the machine's host, and fails if it has stopped being that.
pub fn edit(
    identity: &Identity,
    host: &mut Object<ByoHost>,
    change: impl Fn(&mut Object<ByoHost>),
) -> Result<()> {
    let name = host.metadata.key();
    let written = hosts().modify(host, |host| {
        let is_attached = identity.owns(host) && !is_leaving(host);
        is_attached.then(|| change(host)).is_some()
    });
    match written {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::new(
            "ByoHostNotFound",
            format!("ByoHost {name} has just been released or deleted"),
        )),
        Err(error) => Err(error.context(format_args!("cannot update ByoHost {name}"))),
    }
}

/// Records an event on both, each naming the other.
pub fn announce(
    machine: &Object<ByoMachine>,
    host: &Object<ByoHost>,
    reason: &str,
    what: &str,
) -> Result<()> {
    let on_machine = format!("{what} ByoHost {}", host.metadata.key());
    runtime::event(EventType::Normal, reason, &on_machine);
    let on_host = format!("{what} ByoMachine {}", machine.metadata.key());
    hosts().event(&host.metadata, EventType::Normal, reason, &on_host)
}

pub fn is_leaving(host: &Object<ByoHost>) -> bool {
    host.metadata.is_deleting() || is_released(host)
}

pub fn is_released(host: &Object<ByoHost>) -> bool {
    host.metadata.annotations.contains_key(keys::UNREGISTERING)
}
