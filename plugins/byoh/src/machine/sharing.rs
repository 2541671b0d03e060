//! Records the namespace of a machine's host, and reports a host that is no longer shared with it.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Condition, Object};
use capwasm_sdk::runtime::{self, EventType};

use super::selection::Selection;
use crate::keys;
use crate::kinds::{ByoHost, ByoMachine};

const NOT_SHARED: &str = "NotShared";

/// Sets [`keys::HOST_NAMESPACE`] without saving the machine, and returns whether the value
/// changed.
pub fn record_namespace(machine: &mut Object<ByoMachine>, namespace: &str) -> bool {
    let annotations = &mut machine.metadata.annotations;
    let former = annotations.insert(keys::HOST_NAMESPACE.to_owned(), namespace.to_owned());
    former.as_deref() != Some(namespace)
}

/// Returns a true [`keys::HOST_READY`] for a machine with this host. If a new machine could not
/// claim the host, the condition and one Warning event say what to change.
pub fn ready_condition(machine: &Object<ByoMachine>, host: &Object<ByoHost>) -> Result<Condition> {
    let ready = Condition::new(keys::HOST_READY, true);
    let machine_namespace = &machine.metadata.namespace;
    let host_namespace = &host.metadata.namespace;
    if machine_namespace == host_namespace {
        return Ok(ready);
    }
    let mut steps = Vec::new();
    let shared = Api::<ByoHost>::new()
        .namespace(host_namespace)
        .only_shared();
    if shared.names_only().get(&host.metadata.name)?.is_none() {
        let key = keys::ALLOWED_NAMESPACES;
        steps.push(format!(
            "its owner adds {machine_namespace} to its annotation {key}"
        ));
    }
    if !Selection::of(machine).is_ok_and(|selection| selection.includes(host_namespace)) {
        let key = keys::SELECTOR_NAMESPACE;
        steps.push(format!("spec.selector matches {key}: {host_namespace}"));
    }
    if steps.is_empty() {
        return Ok(ready);
    }
    let message = format!(
        "ByoHost {} stays attached, but a new machine gets it only if {}",
        host.metadata.key(),
        steps.join(", and ")
    );
    let shown = machine.condition(keys::HOST_READY);
    if shown.is_none_or(|shown| shown.message != message) {
        runtime::event(EventType::Warning, NOT_SHARED, &message);
    }
    Ok(ready.because(NOT_SHARED, &message))
}
