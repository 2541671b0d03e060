//! Finds and edits the host that is attached to a machine.
//!
//! The agent writes the same ByoHost, and frees it for other machines. So every edit here is
//! conditional on the host still being the machine's.

use capwasm_sdk::capi::PAUSED_ANNOTATION;
use capwasm_sdk::kube::{Api, Object, Operator};
use capwasm_sdk::runtime::{self, EventType, Level};
use capwasm_sdk::{Error, Result};
use serde_json::Value;

use super::identity::Identity;
use crate::kinds::{ByoHost, ByoMachine};
use crate::{keys, provider_id, reset};

/// The limit of a query for one machine's hosts. Only the original provider gives a machine
/// several hosts, and then by mistake.
const MAX_HOSTS_PER_MACHINE: u32 = 16;

/// Queries hosts, with the fields that a machine acts on.
pub fn hosts() -> Api<ByoHost> {
    Api::new().fields([
        "metadata.labels",
        "metadata.annotations",
        "metadata.deletionTimestamp",
        "spec.bootstrapSecret",
        "spec.installationSecret",
        "spec.uninstallationSecret",
        "status.machineRef",
        "status.hostinfo",
        "status.conditions",
    ])
}

/// Queries the hosts with the machine's label in the namespaces that it trusts. Use
/// [`Identity::owns`] to learn whether one is really the machine's.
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

/// Queries the hosts of any namespace that refer to the machine's UID, which cannot be guessed.
/// The original provider and the first release attached hosts in any namespace, and did not record
/// which.
pub fn with_uid(identity: &Identity) -> Api<ByoHost> {
    labelled(identity)
        .all_namespaces()
        .field("status.machineRef.uid", identity.reference.uid.as_str())
        .limit(MAX_HOSTS_PER_MACHINE)
}

fn labelled(identity: &Identity) -> Api<ByoHost> {
    let labels = Vec::from_iter(identity.labels.iter().map(String::as_str));
    let hosts = hosts().fields(["status.network"]);
    hosts.where_label(keys::MACHINE_NAME, Operator::In, &labels)
}

/// Returns the machine's host. A host that is released or being deleted belongs to no machine,
/// whatever its label says.
pub fn find(machine: &Object<ByoMachine>, identity: &Identity) -> Result<Option<Object<ByoHost>>> {
    let is_in_own_namespace =
        |host: &Object<ByoHost>| host.metadata.namespace == machine.metadata.namespace;
    let paired = provider_id::host_name(&machine.spec.provider_id).ok();
    let is_paired = |host: &Object<ByoHost>| paired.is_none_or(|name| host.metadata.name == name);
    let attached = |hosts: Api<ByoHost>| -> Result<Vec<Object<ByoHost>>> {
        let mut hosts = hosts.list()?;
        hosts.retain(|host| identity.owns(host) && !is_released_or_deleting(host));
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
        .min_by_key(|host| (!identity.is_recorded_on(host), !is_in_own_namespace(host))))
}

/// Unpauses the host, and sets its `machineRef` if that does not name the machine. `has_joined`
/// says that the computer is already the machine's Node.
///
/// The reference can be missing because the second write of a claim was lost, because the agent's
/// previous cleanup erased it late, or because a restore dropped the status.
pub fn resume(identity: &Identity, host: &mut Object<ByoHost>, has_joined: bool) -> Result<()> {
    edit(identity, host, |host| {
        host.metadata.annotations.remove(PAUSED_ANNOTATION);
        if identity.is_recorded_on(host) {
            return;
        }
        set_mark(identity, host);
        host.status.machine_ref = Some(identity.reference.clone());
        if has_joined {
            reset::mark_as_joined(host);
        } else {
            reset::clear_reports_of_earlier_machines(host);
        }
    })
}

/// Puts the machine's mark on the host, and requires a reset before the host's next use.
pub fn set_mark(identity: &Identity, host: &mut Object<ByoHost>) {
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

/// Changes the machine's host. Fails if the host is no longer attached to the machine.
pub fn edit(
    identity: &Identity,
    host: &mut Object<ByoHost>,
    change: impl Fn(&mut Object<ByoHost>),
) -> Result<()> {
    let name = host.metadata.key();
    let written = hosts().modify(host, |host| {
        let is_attached = identity.owns(host) && !is_released_or_deleting(host);
        if is_attached {
            change(host);
        }
        is_attached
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

/// Records an event on the machine and one on the host. Each names the other object.
pub fn record_events(
    machine: &Object<ByoMachine>,
    host: &Object<ByoHost>,
    reason: &str,
    action: &str,
) -> Result<()> {
    let on_machine = format!("{action} ByoHost {}", host.metadata.key());
    runtime::event(EventType::Normal, reason, &on_machine);
    let on_host = format!("{action} ByoMachine {}", machine.metadata.key());
    hosts().event(&host.metadata, EventType::Normal, reason, &on_host)
}

pub fn is_released_or_deleting(host: &Object<ByoHost>) -> bool {
    host.metadata.is_deleting() || reset::is_released(host)
}
