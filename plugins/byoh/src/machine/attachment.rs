//! A machine's hold on its host, which is the host's label.
//!
//! The agent writes the same object, and frees it for others. So every edit here is made
//! only to a version that still carries the machine's label.

use capwasm_sdk::capi::PAUSED_ANNOTATION;
use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Error, Result, pass};

use super::node;
use crate::kinds::{ByoHost, ByoMachine};
use crate::{Settings, keys};

/// Hosts, with the fields that a machine acts on. The agent's progress wakes nobody.
pub fn hosts() -> Api<ByoHost> {
    Api::new().fields([
        "metadata.labels",
        "metadata.annotations",
        "metadata.deletionTimestamp",
        "spec.bootstrapSecret",
        "spec.installationSecret",
        "status.machineRef",
        "status.hostinfo",
    ])
}

/// The machine's host. One that is on its way out is nobody's, whatever its label says.
pub fn find(machine: &Object<ByoMachine>) -> Result<Option<Object<ByoHost>>> {
    let cross_namespace = pass::settings::<Settings>()?.cross_namespace;
    let is_recorded = |host: &Object<ByoHost>| {
        let holder = host.status.machine_ref.as_ref();
        holder.is_some_and(|holder| holder.uid == machine.metadata.uid)
    };
    let is_near = |host: &Object<ByoHost>| host.metadata.namespace == machine.metadata.namespace;

    let mut hosts = labelled_for(machine)?;
    hosts.retain(|host| !is_leaving(host));
    if hosts.len() > 1 {
        let names: Vec<_> = hosts.iter().map(|host| host.metadata.key()).collect();
        let message = format!("several ByoHosts are attached: {}", names.join(", "));
        runtime::log(Level::Error, &message);
    }
    match node::named_by(&machine.spec.provider_id) {
        Ok(name) => hosts.retain(|host| host.metadata.name == name),
        // A label alone is no claim, and does not get a host past the setting.
        Err(_) => hosts.retain(|host| {
            host.spec.bootstrap_secret.is_some()
                && (cross_namespace || is_near(host) || is_recorded(host))
        }),
    }
    Ok(hosts
        .into_iter()
        .min_by_key(|host| (!is_recorded(host), !is_near(host))))
}

/// Lets the agent work, and sets `machineRef`: a claim's second write can be lost, and the
/// last write of an agent's previous cleanup can come after it.
pub fn resume(machine: &Object<ByoMachine>, host: &mut Object<ByoHost>) -> Result<()> {
    edit(machine, host, |host| {
        host.metadata.annotations.remove(PAUSED_ANNOTATION);
        host.status.machine_ref = Some(machine.reference());
    })
}

pub fn pause(machine: &Object<ByoMachine>, host: &mut Object<ByoHost>) -> Result<()> {
    edit(machine, host, |host| {
        let annotations = &mut host.metadata.annotations;
        annotations.entry(PAUSED_ANNOTATION.to_owned()).or_default();
    })
}

/// Changes the machine's host, and fails if it has stopped being that.
pub fn edit(
    machine: &Object<ByoMachine>,
    host: &mut Object<ByoHost>,
    change: impl Fn(&mut Object<ByoHost>),
) -> Result<()> {
    let name = host.metadata.key();
    let written = hosts().modify(host, |host| {
        let is_attached = is_labelled_for(machine, host) && !is_leaving(host);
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

/// Has the agent of every host with the machine's label clean up. It does not wait for
/// them, since an agent may be offline for good.
pub fn release_all(machine: &Object<ByoMachine>) -> Result<()> {
    for mut host in labelled_for(machine)? {
        let name = host.metadata.key();
        let mut is_news = false;
        let written = hosts().modify(&mut host, |host| {
            if !is_labelled_for(machine, host) {
                return false;
            }
            let annotations = &mut host.metadata.annotations;
            // An agent ignores a paused host, and with it the request.
            annotations.remove(PAUSED_ANNOTATION);
            is_news = !annotations.contains_key(keys::UNREGISTERING);
            annotations
                .entry(keys::UNREGISTERING.to_owned())
                .or_default();
            true
        });
        let failed = |error: Error| error.context(format_args!("cannot release ByoHost {name}"));
        if written.map_err(failed)? && is_news {
            announce(machine, &host, "ByoHostReleaseSucceeded", "Released from")?;
        }
    }
    Ok(())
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

fn labelled_for(machine: &Object<ByoMachine>) -> Result<Vec<Object<ByoHost>>> {
    let label = keys::machine_label(&machine.metadata);
    hosts().all_namespaces().label(keys::MACHINE, &label).list()
}

fn is_labelled_for(machine: &Object<ByoMachine>, host: &Object<ByoHost>) -> bool {
    host.metadata.labels.get(keys::MACHINE) == Some(&keys::machine_label(&machine.metadata))
}

pub fn is_leaving(host: &Object<ByoHost>) -> bool {
    host.metadata.is_deleting() || host.metadata.annotations.contains_key(keys::UNREGISTERING)
}
