//! A machine's hold on its host.
//!
//! The agent writes the same object, and frees it for others. So every edit here is made
//! only to a version that is still the machine's.

use capwasm_sdk::capi::PAUSED_ANNOTATION;
use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Error, Result, pass};

use super::identity::{Identity, mark_on};
use crate::kinds::{ByoHost, ByoMachine};
use crate::{Settings, keys, provider_id, reset};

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

/// The hosts with the machine's label, which need not be its own.
pub fn candidates(identity: &Identity) -> Api<ByoHost> {
    hosts()
        .all_namespaces()
        .label(keys::MACHINE, &identity.label)
}

/// The machine's host. One that is on its way out is nobody's, whatever its label says.
pub fn find(machine: &Object<ByoMachine>, identity: &Identity) -> Result<Option<Object<ByoHost>>> {
    let cross_namespace = pass::settings::<Settings>()?.cross_namespace;
    let is_near = |host: &Object<ByoHost>| host.metadata.namespace == machine.metadata.namespace;

    let mut hosts = candidates(identity).list()?;
    hosts.retain(|host| identity.owns(host) && !is_leaving(host));
    if hosts.len() > 1 {
        let names: Vec<_> = hosts.iter().map(|host| host.metadata.key()).collect();
        let message = format!("several ByoHosts are attached: {}", names.join(", "));
        runtime::log(Level::Error, &message);
    }
    match provider_id::host_name(&machine.spec.provider_id) {
        Ok(name) => hosts.retain(|host| host.metadata.name == name),
        // What anybody can guess does not get a host past the setting.
        Err(_) => hosts.retain(|host| {
            cross_namespace
                || is_near(host)
                || identity.is_recorded_on(host)
                || mark_on(host).is_some()
        }),
    }
    Ok(hosts
        .into_iter()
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
