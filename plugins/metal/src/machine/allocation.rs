//! Chooses a Server for a machine, by name or from a class.
//!
//! A thousand machines may wait for one class. A machine runs again whenever something that it has
//! read changes, so a waiting machine reads as little as it can: the class's spec, and which
//! members are free. All waiting machines share those reads, and the result changes only when a
//! Server becomes free.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, Object, Operator, escape_key};
use capwasm_sdk::runtime::Lease;
use capwasm_sdk::{Done, Error, Progress, Result, pass, wait};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::bindings::{self, BindReason};
use super::confinement::closed_to_namespace;
use super::owner::Owner;
use super::provider_id;
use crate::class_membership::{Membership, pool};
use crate::held_by::{self, HELD_BY};
use crate::kinds::{MetalMachine, Server, ServerBinding, ServerClass};

/// The number of a class's Servers that a pass examines together. It is well above the ten passes
/// that run at once, so that each finds a candidate of its own in the first batch. Batches keep
/// the reads of a pass from growing with the pool.
const BATCH_SIZE: usize = 64;

/// The limit of a query for free members. If it finds fewer, a pass examines only those.
const FREE_MEMBERS_LIMIT: usize = 8;

const MISSING_OR_CLOSED: &str = "does not exist, or is not open to this namespace";

/// Returns the machine's binding to the Server that it names, and creates the binding if the
/// Server is free. Fails if the Server is missing, or is bound to another machine.
pub fn bind_named_server(owner: &Owner, server: &str) -> Result<Progress<Object<ServerBinding>>> {
    if let Some(binding) = bindings::api().get(server)? {
        // If the Server is closed to the namespace, the error must not reveal that it is taken.
        if !owner.is_named_by(&binding) && !owner.owns(&binding)? {
            read_open_server(server)?;
        }
        return bindings::adopt(owner, binding).map(Done);
    }
    let has_id = provider_id::server_of(owner.machine) == Some(server);
    // The binding was lost. Without one, the metal manager would wipe a running machine.
    if has_id && is_recorded_on(owner, server)? {
        return bind_or_adopt(owner, server, BindReason::Record);
    }
    if let Some(cause) = why_unavailable(&*read_open_server(server)?) {
        let mut message = format!("Server {server} {cause}");
        if has_id {
            message += &format!(
                "; if this machine already runs on it, an administrator can annotate the Server \
                 {HELD_BY}={}",
                owner.machine.metadata.key()
            );
        }
        return wait_for_server(message);
    }
    if !has_id && let Some(holder) = provider_id::holders([server]).list()?.first() {
        return wait_for_server(still_held_message(holder));
    }
    bind_or_adopt(owner, server, BindReason::Name)
}

/// Creates the binding. If another writer was faster, that binding must be the machine's.
fn bind_or_adopt(
    owner: &Owner,
    server: &str,
    reason: BindReason,
) -> Result<Progress<Object<ServerBinding>>> {
    if let Some(binding) = bindings::create(owner, server, reason)? {
        return Ok(Done(binding));
    }
    let race_lost = || Error::new("ServerTaken", format!("Server {server} is changing hands"));
    let winner = bindings::api().live().get(server)?.ok_or_else(race_lost)?;
    bindings::adopt(owner, winner).map(Done)
}

/// Whether the Server's `held-by` annotation names the machine.
fn is_recorded_on(owner: &Owner, server: &str) -> Result<bool> {
    let record = format!("metadata.annotations.{}", escape_key(HELD_BY));
    let servers = Api::<Server>::new().fields([&record, "metadata.deletionTimestamp"]);
    let found = servers.live().get(server)?;
    let found = found.filter(|found| !found.metadata.is_deleting());
    let machine = found.as_ref().and_then(held_by::machine);
    Ok(machine.is_some_and(|machine| owner.names().contains(&machine)))
}

/// Reads a Server that the machine's namespace may use. The error is the same for a missing Server
/// and for one that is closed to the namespace.
fn read_open_server(server: &str) -> Result<Object<Server>> {
    let not_found = |state| Error::no_retry("ServerNotFound", format!("Server {server} {state}"));
    let found = read_server_live(server)?.ok_or_else(|| not_found(MISSING_OR_CLOSED))?;
    if !closed_to_namespace(&[server])?.is_empty() {
        return Err(not_found(MISSING_OR_CLOSED));
    }
    if found.metadata.is_deleting() {
        return Err(not_found("is being deleted"));
    }
    Ok(found)
}

fn wait_for_server<T>(cause: String) -> Result<Progress<T>> {
    Ok(wait("WaitingForServer").because(cause))
}

/// Explains why a Server is unavailable while `holder` has its provider ID. The host would treat a
/// second machine with that ID as a copy of the first.
fn still_held_message(holder: &Object<MetalMachine>) -> String {
    format!(
        "MetalMachine {} still has the provider ID of Server {}",
        holder.metadata.key(),
        provider_id::server_of(holder).unwrap_or_default()
    )
}

/// Binds a free member of the class to the machine, or waits without a timer until there is one.
pub fn bind_from_class(owner: &Owner, class: &str) -> Result<Progress<Object<ServerBinding>>> {
    let spec = read_class(class, &["spec.selector", "spec.qualifiers"])?;
    let membership = match Membership::of(&spec) {
        Ok(membership) => membership,
        Err(error) => return wait_for_server(format!("ServerClass {class} is invalid: {error}")),
    };

    let mut holders = Vec::new();
    // The class's list is read only if a member is free. The list also changes for Servers that
    // are not wiped yet, and would wake the machine for nothing.
    let free = free_members(&membership)?;
    if free.as_ref().is_none_or(|free| !free.is_empty()) {
        let listed = read_class(class, &["status.serversAvailable"])?;
        let listed = listed
            .status
            .servers_available
            .iter()
            .flatten()
            .map(String::as_str);
        let listed = Vec::from_iter(
            listed.filter(|&name| free.as_ref().is_none_or(|free| free.contains(name))),
        );
        for batch in listed.chunks(BATCH_SIZE) {
            let candidates = candidates(batch, &mut holders)?;
            if let Some(binding) = bind_first_free(owner, class, candidates)? {
                return Ok(Done(binding));
            }
        }
    }
    let cause = format!("ServerClass {class} has no Server that is both free and wiped");
    wait_for_server(match holders.first() {
        Some(holder) => format!("{cause}; {}", still_held_message(holder)),
        None => cause,
    })
}

fn read_class(name: &str, fields: &[&str]) -> Result<Object<ServerClass>> {
    let classes = Api::new().only_shared().fields(fields.iter().copied());
    classes.get(name)?.ok_or_else(|| {
        Error::no_retry(
            "ServerClassNotFound",
            format!("ServerClass {name} {MISSING_OR_CLOSED}"),
        )
    })
}

/// Returns the names of the free members, or `None` if there are too many to list. With the names,
/// a pass finds a few free Servers without walking through a pool of unwiped ones.
fn free_members(membership: &Membership) -> Result<Option<BTreeSet<String>>> {
    let mut names = BTreeSet::new();
    for members in membership.queries() {
        let free = narrow_to_free(members)
            .limit(FREE_MEMBERS_LIMIT as u32)
            .list()?;
        if free.len() == FREE_MEMBERS_LIMIT {
            return Ok(None);
        }
        names.extend(free.into_iter().map(|server| server.metadata.name));
    }
    Ok(Some(names))
}

/// Narrows a query to the Servers that may be taken. A class's list can be stale, so a Server in
/// that list must still pass these checks.
fn narrow_to_free(servers: Api<Server>) -> Api<Server> {
    servers
        .only_shared()
        .names_only()
        .field("status.isClean", true)
        .where_field("status.inUse", Operator::NotIn, &[true.into()])
        .not_deleting()
}

/// Returns the free Servers of a batch in the class's order. The list is rotated by the pass's
/// lane, so that concurrent passes start at different Servers. A Server whose provider ID a
/// machine still has is left out, and that machine is added to `holders`.
fn candidates<'a>(
    batch: &[&'a str],
    holders: &mut Vec<Object<MetalMachine>>,
) -> Result<Vec<&'a str>> {
    let free = names_among(narrow_to_free(pool()), batch.iter().copied())?;
    if free.is_empty() {
        return Ok(Vec::new());
    }
    // A Server's status lags its binding. Without this, every machine of a large rollout
    // would try to bind all the Servers that were taken just before.
    let bound = names_among(
        Api::<ServerBinding>::new().names_only(),
        free.iter().map(String::as_str),
    )?;

    let mut candidates = batch.to_vec();
    candidates.retain(|&name| free.contains(name) && !bound.contains(name));
    if !candidates.is_empty() {
        let found = provider_id::holders(candidates.iter().copied()).list()?;
        let held = BTreeSet::from_iter(found.iter().filter_map(provider_id::server_of));
        let closed = closed_to_namespace(&candidates)?;
        candidates.retain(|&name| !held.contains(name) && !closed.contains(name));
        holders.extend(found);
    }
    let start = pass::lane()
        .checked_rem(candidates.len())
        .unwrap_or_default();
    candidates.rotate_left(start);
    Ok(candidates)
}

fn names_among<'a, T: DeserializeOwned>(
    objects: Api<T>,
    names: impl Iterator<Item = &'a str>,
) -> Result<BTreeSet<String>> {
    let names: Vec<_> = names.map(Value::from).collect();
    let found = objects
        .where_field("metadata.name", Operator::In, &names)
        .list()?;
    Ok(found
        .into_iter()
        .map(|object| object.metadata.name)
        .collect())
}

/// Binds the first candidate that is still free. Servers that another pass is about to bind are
/// tried last.
fn bind_first_free(
    owner: &Owner,
    class: &str,
    mut candidates: Vec<&str>,
) -> Result<Option<Object<ServerBinding>>> {
    while !candidates.is_empty() {
        let mut indexed = candidates.iter().enumerate();
        let leased = indexed.find_map(|(index, server)| Some((index, Lease::take(server)?)));
        let server = candidates.remove(leased.as_ref().map_or(0, |(index, _)| *index));
        let is_free = read_server_live(server)?.is_some_and(|found| {
            !found.metadata.is_deleting() && why_unavailable(&found).is_none()
        });
        if is_free && let Some(binding) = bindings::create(owner, server, BindReason::Class(class))?
        {
            return Ok(Some(binding));
        }
    }
    Ok(None)
}

/// Reads a Server from the API server. A stale cache could offer a Server that has since been used
/// and released, with the last tenant's data still on it.
fn read_server_live(name: &str) -> Result<Option<Object<Server>>> {
    let fields = [
        "metadata.deletionTimestamp",
        "spec.accepted",
        "spec.cordoned",
        "status.inUse",
        "status.isClean",
    ];
    Api::new().only_shared().live().fields(fields).get(name)
}

/// Says why a new machine cannot take this unbound Server, or returns `None` if it can.
fn why_unavailable(server: &Server) -> Option<&'static str> {
    if !server.spec.accepted {
        Some("is not accepted; setting its spec.accepted has its disks wiped")
    } else if server.spec.cordoned {
        Some("is cordoned")
    } else if !server.status.is_clean {
        Some("has not been wiped by the metal manager yet")
    } else if server.status.in_use {
        Some("is still marked as in use")
    } else {
        None
    }
}
