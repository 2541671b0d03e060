//! A machine's lock on its Server: finding it, taking it and letting it go.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, Metadata, Object, ObjectReference};
use capwasm_sdk::{Done, Gone, Progress, Result, poll, secs, wait};

use super::reference;
use crate::kinds::{MOVE_LABEL, MetalMachine, ServerBinding};

/// Bindings, with the fields that a machine acts on.
pub fn api() -> Api<ServerBinding> {
    Api::new().fields([
        "spec.metalMachineRef",
        "spec.addresses",
        "spec.hostname",
        "status.conditions",
    ])
}

pub fn held_by(machine: &Metadata) -> Result<Vec<Object<ServerBinding>>> {
    api()
        .field("spec.metalMachineRef.name", machine.name.as_str())
        .field("spec.metalMachineRef.namespace", machine.namespace.as_str())
        .list()
}

/// Binds a Server to the machine, unless a binding for it exists.
///
/// After any other error the binding may exist all the same, so the caller must not go on
/// to another Server. The next pass finds out.
pub fn take(
    machine: &Object<MetalMachine>,
    server: &str,
    class: Option<&str>,
) -> Result<Option<Object<ServerBinding>>> {
    // It has no owner reference: garbage collection must never be what wipes a disk.
    let mut binding = Object::new(server, ServerBinding::default());
    binding.metadata.labels.clone_from(&machine.metadata.labels);
    binding
        .metadata
        .labels
        .entry(MOVE_LABEL.to_owned())
        .or_default();
    binding.spec.metal_machine_ref = ObjectReference {
        api_version: String::new(),
        ..machine.reference()
    };
    binding.spec.server_class_ref = class.map(|class| reference("ServerClass", class));

    let created = (api().create_if_absent(&binding))
        .map_err(|error| error.context(format_args!("cannot bind Server {server}")))?;
    if created.is_none() {
        return Ok(None);
    }
    // The reply to a create is no subscription. This read is, and it wakes the machine
    // when the metal manager reports.
    let read = api().get(server)?;
    Ok((read.filter(|read| read.is_held_by(&machine.metadata))).or(created))
}

/// Deletes every binding that the machine holds, and no other.
///
/// This wipes disks, so the cache only suggests names. The API server says who holds each
/// binding, and deletes it only if it has not changed since.
pub fn release(machine: &Object<MetalMachine>) -> Result<Progress<Gone>> {
    let held = held_by(&machine.metadata)?;
    let servers: BTreeSet<_> = held
        .iter()
        .map(|binding| binding.metadata.name.as_str())
        .chain(machine.server_name())
        .collect();

    let bindings = Api::<ServerBinding>::new()
        .fields(["spec.metalMachineRef", "metadata.deletionTimestamp"])
        .live()
        .if_unchanged();
    let mut progress = Done(Gone);
    for server in servers {
        let Some(binding) = bindings
            .get(server)?
            .filter(|binding| binding.is_held_by(&machine.metadata))
        else {
            continue;
        };
        let gone = if binding.metadata.is_deleting() {
            Ok(false)
        } else {
            bindings.delete(&binding.metadata)
        };
        match gone {
            Ok(true) => {}
            Ok(false) => {
                progress = wait("ReleasingServer")
                    .because(format!("finalizers hold ServerBinding {server}"))
            }
            // The change may be in a field that we did not read, which would not wake us.
            Err(error) if error.is_conflict() => {
                return Ok(poll("ReleasingServer", secs(1))
                    .because(format!("ServerBinding {server} has just changed")));
            }
            Err(error) => return Err(error.context(format_args!("cannot release Server {server}"))),
        }
    }
    Ok(progress)
}
