//! A machine whose host is in another namespace.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Condition, Object};
use capwasm_sdk::runtime::{self, EventType};

use super::selection::Selection;
use crate::keys;
use crate::kinds::{ByoHost, ByoMachine};

const NOT_SHARED: &str = "NotShared";

/// Stages [`keys::HOST_NAMESPACE`], and says whether that has changed it.
pub fn record_namespace(machine: &mut Object<ByoMachine>, namespace: &str) -> bool {
    let annotations = &mut machine.metadata.annotations;
    let former = annotations.insert(keys::HOST_NAMESPACE.to_owned(), namespace.to_owned());
    former.as_deref() != Some(namespace)
}

/// The true [`keys::HOST_READY`] of a machine with this host. If a new machine could not have
/// the host, it says what to change, and so does one Warning.
pub fn ready_condition(machine: &Object<ByoMachine>, host: &Object<ByoHost>) -> Result<Condition> {
    let ready = Condition::new(keys::HOST_READY, true);
    let (ours, theirs) = (&machine.metadata.namespace, &host.metadata.namespace);
    if ours == theirs {
        return Ok(ready);
    }
    let mut steps = Vec::new();
    let shared = Api::<ByoHost>::new().namespace(theirs).only_shared();
    if shared.names_only().get(&host.metadata.name)?.is_none() {
        let key = keys::ALLOWED_NAMESPACES;
        steps.push(format!("its owner adds {ours} to its annotation {key}"));
    }
    if !Selection::of(machine).is_ok_and(|selection| selection.includes(theirs)) {
        let key = keys::NAMESPACE;
        steps.push(format!("spec.selector matches {key}: {theirs}"));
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
