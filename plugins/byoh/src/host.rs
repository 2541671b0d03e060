//! Marks a ByoHost whose machine has vanished, so that it can be deleted.
//!
//! The admission policy protects a host with a `machineRef`, and cannot look that machine
//! up. Nothing else is done about it. After a move or before a restore the computer is still
//! a working Node: releasing it would reset it, and an agent that loses its `machineRef`
//! bootstraps again when it gets one back.

use capwasm_sdk::kube::{Api, Object, ObjectReference, Resource};
use capwasm_sdk::{Controller, Done, Progress, Result, Subject};

use crate::keys;
use crate::kinds::{ByoHost, ByoMachine};

impl Controller for ByoHost {
    fn reconcile(host: &mut Subject<Self>) -> Result<Progress> {
        let vanished = match &host.status.machine_ref {
            Some(machine) if has_vanished(machine, host)? => Some(machine.uid.clone()),
            _ => None,
        };
        let annotations = &mut host.metadata.annotations;
        match vanished {
            Some(uid) => annotations.insert(keys::MACHINE_GONE.to_owned(), uid),
            None => annotations.remove(keys::MACHINE_GONE),
        };
        Ok(Done(()))
    }

    /// A move leaves its hosts behind paused, and the mark means nothing to an agent.
    fn paused(host: &mut Subject<Self>) -> Result<Progress> {
        Self::reconcile(host)
    }
}

fn has_vanished(machine: &ObjectReference, host: &Object<ByoHost>) -> Result<bool> {
    // The policy lets a released host go without the mark.
    let is_released = host.metadata.annotations.contains_key(keys::UNREGISTERING);
    if is_released || !ByoMachine::KIND.is(&machine.api_version, &machine.kind) {
        return Ok(false);
    }
    // A successor of the same name adopts a host that is still claimed.
    let is_claimed = host.metadata.labels.contains_key(keys::MACHINE);
    let is_missing = |machines: Api<ByoMachine>| -> Result<bool> {
        let found = machines.get(&machine.name)?;
        Ok(found.is_none_or(|found| !is_claimed && found.metadata.uid != machine.uid))
    };
    let machines = Api::new().namespace(&machine.namespace).names_only();
    Ok(is_missing(machines.clone())? && is_missing(machines.live())?)
}
