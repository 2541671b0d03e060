//! Finds, creates and deletes a machine's ServerBinding, which is its lock on a Server.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, Metadata, Object, ObjectReference, escape_key};
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::{Done, Gone, Progress, Result, poll, secs, wait};

use super::owner::{HANDED_OVER_TO, MACHINE_MARK, Owner, machine_mark};
use super::{provider_id, reference};
use crate::clusterctl_move;
use crate::kinds::{Server, ServerBinding};

/// The reason why a machine may bind a Server.
#[derive(Clone, Copy)]
pub enum BindReason<'a> {
    /// The Server is free, and a member of this class.
    Class(&'a str),
    /// The Server is free, and the machine names it.
    Name,
    /// The Server records that the machine runs on it, and the machine has its provider ID.
    Record,
}

/// Queries bindings, with the fields that say which machine owns them.
fn with_owner_fields() -> Api<ServerBinding> {
    Api::new()
        .fields(["spec.metalMachineRef"])
        .fields([MACHINE_MARK, HANDED_OVER_TO].map(annotation_path))
}

fn annotation_path(key: &str) -> String {
    format!("metadata.annotations.{}", escape_key(key))
}

/// Queries bindings, with all the fields that a machine acts on.
pub fn api() -> Api<ServerBinding> {
    with_owner_fields().fields(["spec.addresses", "spec.hostname", "status.conditions"])
}

/// Lists the bindings that refer to the machine by name. Use [`Owner::owns`] to learn whether one
/// is really the machine's.
pub fn referring_to(owner: &Owner) -> Result<Vec<Object<ServerBinding>>> {
    let mut bindings = Vec::new();
    for (namespace, name) in owner.names() {
        let referring = api()
            .field("spec.metalMachineRef.name", name)
            .field("spec.metalMachineRef.namespace", namespace);
        bindings.extend(referring.list()?);
    }
    Ok(bindings)
}

/// Binds a Server to the machine. Returns `None` if the Server already has a binding.
///
/// After an error the binding may exist all the same, so the caller must not go on to another
/// Server. The next pass finds out.
pub fn create(
    owner: &Owner,
    server: &str,
    bind_reason: BindReason,
) -> Result<Option<Object<ServerBinding>>> {
    // The binding has no owner reference, so that garbage collection can never wipe a disk.
    let mut binding = Object::new(server, ServerBinding::default());
    let labels = &owner.machine.metadata.labels;
    binding.metadata.labels.clone_from(labels);
    clusterctl_move::add_move_label(&mut binding.metadata);
    set_owner(owner, &mut binding);
    let (reason, action) = match bind_reason {
        BindReason::Class(class) => {
            binding.spec.server_class_ref = Some(reference("ServerClass", class));
            let action = format!("Allocated from ServerClass {class}");
            ("Server Allocation", action)
        }
        BindReason::Name => ("Server Assignment", "Assigned by name".to_owned()),
        BindReason::Record => ("Server Assignment", "Assigned again".to_owned()),
    };

    let created = api()
        .create_if_absent(&binding)
        .map_err(|error| error.context(format_args!("cannot bind Server {server}")))?;
    let Some(created) = created else {
        return Ok(None);
    };
    record_event(owner, server, reason, &action)?;
    // Creating an object does not subscribe to it. This read does, so the machine is woken when
    // the metal manager writes to the binding.
    let read = api().get(server)?;
    let read = read.filter(|read| read.metadata.uid == created.metadata.uid);
    Ok(read.or(Some(created)))
}

/// Returns an existing binding if it is the machine's, and fails otherwise. It updates the
/// binding's reference and mark if they are out of date.
pub fn adopt(owner: &Owner, mut binding: Object<ServerBinding>) -> Result<Object<ServerBinding>> {
    if !owner.owns(&binding)? {
        return Err(owner.refusal(&binding));
    }
    // After a handover, the binding names the former machine, where the metal manager would look
    // for the Server's configuration. A binding that an administrator gave to this machine by its
    // UID still has another mark, and the UID would not survive a move.
    let key = owner.machine.metadata.key();
    if binding.holder() != key || machine_mark(&binding).is_some_and(|mark| mark != owner.mark) {
        let server = binding.metadata.name.clone();
        set_owner(owner, &mut binding);
        let annotations = &mut binding.metadata.annotations;
        annotations.insert(HANDED_OVER_TO.to_owned(), key);
        api()
            .if_unchanged()
            .update(&mut binding)
            .map_err(|error| error.context(format_args!("cannot take over Server {server}")))?;
        record_event(owner, &server, "Server Assignment", "Handed over")?;
    }
    Ok(binding)
}

fn set_owner(owner: &Owner, binding: &mut Object<ServerBinding>) {
    let annotations = &mut binding.metadata.annotations;
    annotations.insert(MACHINE_MARK.to_owned(), owner.mark.clone());
    binding.spec.metal_machine_ref = ObjectReference {
        api_version: String::new(),
        ..owner.machine.reference()
    };
}

fn record_event(owner: &Owner, server: &str, reason: &str, action: &str) -> Result<()> {
    let message = format!("{action} to MetalMachine {}.", owner.machine.metadata.key());
    let server = Metadata::named(server);
    Api::<Server>::new().event(&server, EventType::Normal, reason, &message)
}

/// Deletes every binding that the machine owns, and no other.
///
/// This wipes disks, so the cache only suggests names. Each binding is read from the API server
/// to check its owner, and is deleted only if it has not changed since that read.
pub fn release(owner: &Owner) -> Result<Progress<Gone>> {
    let referring = referring_to(owner)?;
    let servers: BTreeSet<_> = referring
        .iter()
        .map(|binding| binding.metadata.name.as_str())
        .chain(owner.machine.server_name())
        .chain(provider_id::server_of(owner.machine))
        .collect();

    let bindings = with_owner_fields()
        .fields(["metadata.deletionTimestamp"])
        .live()
        .if_unchanged();
    let mut progress = Done(Gone);
    for server in servers {
        let Some(binding) = bindings.get(server)? else {
            continue;
        };
        if !owner.owns(&binding)? {
            continue;
        }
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
