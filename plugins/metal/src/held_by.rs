//! The annotation in which a Server records the machine that runs on it.
//!
//! The record survives the loss of a binding, and is copied with the Server in a move or a backup.
//! A machine's provider ID holds the same information, but cannot be trusted: any tenant can write
//! a provider ID, while no tenant can write a Server.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Object};

use crate::kinds::{Server, ServerBinding};
use crate::machine::provider_id;

/// The annotation's value is the machine's `NAMESPACE/NAME`. The plugin adds the Server's UID
/// after a space.
pub const HELD_BY: &str = "metal.capwasm.cluster.x-k8s.io/held-by";

/// Returns the namespace and name of the recorded machine.
pub fn machine(server: &Object<Server>) -> Option<(&str, &str)> {
    let record = server.metadata.annotations.get(HELD_BY)?;
    record.split_whitespace().next()?.split_once('/')
}

/// Writes the record while the Server is bound, and removes it once nothing runs there.
pub fn update(server: &mut Object<Server>) -> Result<()> {
    let bindings = Api::<ServerBinding>::new().fields(["spec.metalMachineRef"]);
    if let Some(binding) = bindings.get(&server.metadata.name)? {
        let record = format!("{} {}", binding.holder(), server.metadata.uid);
        let annotations = &mut server.metadata.annotations;
        annotations.insert(HELD_BY.to_owned(), record);
    } else if server.status.is_clean || has_machine_left(server)? {
        server.metadata.annotations.remove(HELD_BY);
    }
    Ok(())
}

/// Whether the recorded machine no longer has the Server's provider ID. A record with another UID
/// came with a copy of the Server, whose machine may still arrive, so it is kept.
fn has_machine_left(server: &Object<Server>) -> Result<bool> {
    let record = server.metadata.annotations.get(HELD_BY);
    let was_bound_here = record.is_some_and(|record| record.ends_with(&server.metadata.uid));
    let Some((namespace, name)) = machine(server).filter(|_| was_bound_here) else {
        return Ok(false);
    };
    let holders = provider_id::holders([server.metadata.name.as_str()]);
    let holder = holders.namespace(namespace).field("metadata.name", name);
    Ok(!holder.any()?)
}
