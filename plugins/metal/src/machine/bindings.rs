//! A machine's lock on its Server: finding it, taking it and letting it go.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, Metadata, Object, ObjectReference, escape_key};
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::{Done, Gone, Progress, Result, poll, secs, wait};

use super::owner::{HANDED_OVER_TO, MACHINE_MARK, Owner, mark_of};
use super::{provider_id, reference};
use crate::kinds::{Server, ServerBinding};
use crate::moving;

/// What entitles a machine to a Server.
#[derive(Clone, Copy)]
pub enum Basis<'a> {
    /// The Server is free, and a member of this class.
    Class(&'a str),
    /// The Server is free, and the machine names it.
    Name,
    /// The Server records that the machine runs on it, and the machine has its provider ID.
    Record,
}

/// Bindings, with the fields that say whose they are.
fn with_proof() -> Api<ServerBinding> {
    Api::new()
        .fields(["spec.metalMachineRef"])
        .fields([MACHINE_MARK, HANDED_OVER_TO].map(annotation))
}

fn annotation(key: &str) -> String {
    format!("metadata.annotations.{}", escape_key(key))
}

/// Bindings, with the fields that a machine acts on.
pub fn api() -> Api<ServerBinding> {
    with_proof().fields(["spec.addresses", "spec.hostname", "status.conditions"])
}

/// The bindings that name the machine, which does not yet make them its own.
pub fn naming(owner: &Owner) -> Result<Vec<Object<ServerBinding>>> {
    let mut bindings = Vec::new();
    for (namespace, name) in owner.names() {
        let naming = api()
            .field("spec.metalMachineRef.name", name)
            .field("spec.metalMachineRef.namespace", namespace);
        bindings.extend(naming.list()?);
    }
    Ok(bindings)
}

/// Binds a Server to the machine, unless a binding for it exists.
///
/// After any other error the binding may exist all the same, so the caller must not go on
/// to another Server. The next pass finds out.
pub fn take(owner: &Owner, server: &str, basis: Basis) -> Result<Option<Object<ServerBinding>>> {
    // It has no owner reference: garbage collection must never be what wipes a disk.
    let mut binding = Object::new(server, ServerBinding::default());
    let labels = &owner.machine.metadata.labels;
    binding.metadata.labels.clone_from(labels);
    moving::take_along(&mut binding.metadata);
    point_at(owner, &mut binding);
    let (reason, how) = match basis {
        Basis::Class(class) => {
            binding.spec.server_class_ref = Some(reference("ServerClass", class));
            let how = format!("Allocated from ServerClass {class}");
            ("Server Allocation", how)
        }
        Basis::Name => ("Server Assignment", "Assigned by name".to_owned()),
        Basis::Record => ("Server Assignment", "Assigned again".to_owned()),
    };

    let created = (api().create_if_absent(&binding))
        .map_err(|error| error.context(format_args!("cannot bind Server {server}")))?;
    let Some(created) = created else {
        return Ok(None);
    };
    announce(owner, server, reason, &how)?;
    // The reply to a create is no subscription. This read is, and it wakes the machine
    // when the metal manager reports.
    let read = api().get(server)?;
    let read = read.filter(|read| read.metadata.uid == created.metadata.uid);
    Ok(read.or(Some(created)))
}

/// Returns a binding that was found, provided that it is the machine's.
pub fn adopt(owner: &Owner, mut binding: Object<ServerBinding>) -> Result<Object<ServerBinding>> {
    if !owner.owns(&binding)? {
        return Err(owner.refusal(&binding));
    }
    // After a handover it names the former object, through which the metal manager would
    // look for the Server's configuration. One that was given to this machine by its UID still
    // has another mark, and the UID would not last through a move.
    let key = owner.machine.metadata.key();
    if binding.holder() != key || mark_of(&binding).is_some_and(|mark| mark != owner.mark) {
        let server = binding.metadata.name.clone();
        point_at(owner, &mut binding);
        let annotations = &mut binding.metadata.annotations;
        annotations.insert(HANDED_OVER_TO.to_owned(), key);
        (api().if_unchanged().update(&mut binding))
            .map_err(|error| error.context(format_args!("cannot take over Server {server}")))?;
        announce(owner, &server, "Server Assignment", "Handed over")?;
    }
    Ok(binding)
}

fn point_at(owner: &Owner, binding: &mut Object<ServerBinding>) {
    let annotations = &mut binding.metadata.annotations;
    annotations.insert(MACHINE_MARK.to_owned(), owner.mark.clone());
    binding.spec.metal_machine_ref = ObjectReference {
        api_version: String::new(),
        ..owner.machine.reference()
    };
}

fn announce(owner: &Owner, server: &str, reason: &str, how: &str) -> Result<()> {
    let message = format!("{how} to MetalMachine {}.", owner.machine.metadata.key());
    let server = Metadata::named(server);
    Api::<Server>::new().event(&server, EventType::Normal, reason, &message)
}

/// Deletes every binding that the machine owns, and no other.
///
/// This wipes disks, so the cache only suggests names. The API server says whose each
/// binding is, and deletes it only if it has not changed since.
pub fn release(owner: &Owner) -> Result<Progress<Gone>> {
    let naming = naming(owner)?;
    let servers: BTreeSet<_> = naming
        .iter()
        .map(|binding| binding.metadata.name.as_str())
        .chain(owner.machine.server_name())
        .chain(provider_id::server_of(owner.machine))
        .collect();

    let bindings = with_proof()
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
