//! Choosing a machine's Server.
//!
//! A thousand machines may wait for one class. Reads are subscriptions, so what a waiting
//! machine has read decides how often all of them run: the class's spec, and the question
//! which members are free. They share those reads, and the answer changes only when
//! there is something to take.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, Object, Operator, escape_key};
use capwasm_sdk::runtime::Lease;
use capwasm_sdk::{Done, Error, Progress, Result, pass, wait};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::bindings::{self, Basis};
use super::confinement::closed_by_class;
use super::owner::Owner;
use super::provider_id;
use crate::held_by::{self, HELD_BY};
use crate::kinds::{MetalMachine, Server, ServerBinding, ServerClass};
use crate::membership::{Membership, pool};

/// How many of a class's Servers are looked at together. It is well above the ten passes
/// that run at once, so that each finds a candidate of its own in the first batch, and it
/// keeps the reads of a pass from growing with the pool.
const BATCH: usize = 64;

/// With fewer free members than this, a pass goes straight to them.
const MANY: usize = 8;

const MISSING_OR_CLOSED: &str = "does not exist, or is not open to this namespace";

/// The machine's binding to the Server that it names, made if need be.
pub fn named(owner: &Owner, server: &str) -> Result<Progress<Object<ServerBinding>>> {
    if let Some(binding) = bindings::api().get(server)? {
        // A Server that is closed to the namespace does not even show whether it is taken.
        if !owner.is_named_by(&binding) && !owner.owns(&binding)? {
            read_open_server(server)?;
        }
        return bindings::adopt(owner, binding).map(Done);
    }
    let has_id = provider_id::server_of(owner.machine) == Some(server);
    // Its binding was lost, and without one the metal manager wipes a running machine.
    if has_id && is_recorded_on(owner, server)? {
        return take_named(owner, server, Basis::Record);
    }
    if let Some(cause) = why_not_free(&*read_open_server(server)?) {
        let mut message = format!("Server {server} {cause}");
        if has_id {
            message += &format!(
                "; if this machine already runs on it, an administrator can annotate the Server \
                 {HELD_BY}={}",
                owner.machine.metadata.key()
            );
        }
        return waiting(message);
    }
    if !has_id && let Some(holder) = provider_id::holders([server]).list()?.first() {
        return waiting(still_held(holder));
    }
    take_named(owner, server, Basis::Name)
}

fn take_named(
    owner: &Owner,
    server: &str,
    basis: Basis,
) -> Result<Progress<Object<ServerBinding>>> {
    if let Some(binding) = bindings::take(owner, server, basis)? {
        return Ok(Done(binding));
    }
    let changing = || Error::new("ServerTaken", format!("Server {server} is changing hands"));
    let winner = bindings::api().live().get(server)?.ok_or_else(changing)?;
    bindings::adopt(owner, winner).map(Done)
}

/// Whether the Server itself says that the machine runs on it.
fn is_recorded_on(owner: &Owner, server: &str) -> Result<bool> {
    let record = format!("metadata.annotations.{}", escape_key(HELD_BY));
    let servers = Api::<Server>::new().fields([&record, "metadata.deletionTimestamp"]);
    let found = servers.live().get(server)?;
    let found = found.filter(|found| !found.metadata.is_deleting());
    let machine = found.as_ref().and_then(held_by::machine);
    Ok(machine.is_some_and(|machine| owner.names().contains(&machine)))
}

/// Fails in the same words for a Server that is missing and for one that is closed.
fn read_open_server(server: &str) -> Result<Object<Server>> {
    let not_found = |state| Error::no_retry("ServerNotFound", format!("Server {server} {state}"));
    let found = read_server(server)?.ok_or_else(|| not_found(MISSING_OR_CLOSED))?;
    if !closed_by_class(&[server])?.is_empty() {
        return Err(not_found(MISSING_OR_CLOSED));
    }
    if found.metadata.is_deleting() {
        return Err(not_found("is being deleted"));
    }
    Ok(found)
}

fn waiting<T>(cause: String) -> Result<Progress<T>> {
    Ok(wait("WaitingForServer").because(cause))
}

/// The host would take a second machine with the same provider ID for a copy of the first.
fn still_held(holder: &Object<MetalMachine>) -> String {
    format!(
        "MetalMachine {} still has the provider ID of Server {}",
        holder.metadata.key(),
        provider_id::server_of(holder).unwrap_or_default()
    )
}

/// Binds a free member of the class to the machine.
pub fn from_class(owner: &Owner, class: &str) -> Result<Progress<Object<ServerBinding>>> {
    let spec = read_class(class, &["spec.selector", "spec.qualifiers"])?;
    let membership = match Membership::of(&spec) {
        Ok(membership) => membership,
        Err(error) => return waiting(format!("ServerClass {class} is invalid: {error}")),
    };

    let mut holders = Vec::new();
    // The class's list is read only now, since it also changes for Servers that are dirty.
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
        for batch in listed.chunks(BATCH) {
            let candidates = candidates(batch, &mut holders)?;
            if let Some(binding) = take_one(owner, class, candidates)? {
                return Ok(Done(binding));
            }
        }
    }
    let cause = format!("ServerClass {class} has no Server that is both free and wiped");
    waiting(match holders.first() {
        Some(holder) => format!("{cause}; {}", still_held(holder)),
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

/// Their names, unless there are many. A few are then found without a walk through a pool
/// of dirty Servers.
fn free_members(membership: &Membership) -> Result<Option<BTreeSet<String>>> {
    let mut names = BTreeSet::new();
    for members in membership.queries() {
        let free = only_free(members).limit(MANY as u32).list()?;
        if free.len() == MANY {
            return Ok(None);
        }
        names.extend(free.into_iter().map(|server| server.metadata.name));
    }
    Ok(Some(names))
}

/// Narrows Servers to those that may be taken. A class's list can be stale, so it vouches
/// for none of this.
fn only_free(servers: Api<Server>) -> Api<Server> {
    servers
        .only_shared()
        .names_only()
        .field("status.isClean", true)
        .where_field("status.inUse", Operator::NotIn, &[true.into()])
        .not_deleting()
}

/// The free Servers of a batch in the class's order, starting at this pass's lane. One whose
/// provider ID a machine still has is left out, and that machine is added to `holders`.
fn candidates<'a>(
    batch: &[&'a str],
    holders: &mut Vec<Object<MetalMachine>>,
) -> Result<Vec<&'a str>> {
    let free = names_among(only_free(pool()), batch.iter().copied())?;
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
        let closed = closed_by_class(&candidates)?;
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

/// Servers that another pass is about to bind are tried last.
fn take_one(
    owner: &Owner,
    class: &str,
    mut candidates: Vec<&str>,
) -> Result<Option<Object<ServerBinding>>> {
    while !candidates.is_empty() {
        let mut each = candidates.iter().enumerate();
        let leased = each.find_map(|(place, server)| Some((place, Lease::take(server)?)));
        let server = candidates.remove(leased.as_ref().map_or(0, |(place, _)| *place));
        let is_free = read_server(server)?
            .is_some_and(|found| !found.metadata.is_deleting() && why_not_free(&found).is_none());
        if is_free && let Some(binding) = bindings::take(owner, server, Basis::Class(class))? {
            return Ok(Some(binding));
        }
    }
    Ok(None)
}

/// Asks the API server. A cache that has fallen behind could offer a Server that was used
/// and released meanwhile, with the last tenant's data still on it.
fn read_server(name: &str) -> Result<Option<Object<Server>>> {
    let fields = [
        "metadata.deletionTimestamp",
        "spec.accepted",
        "spec.cordoned",
        "status.inUse",
        "status.isClean",
    ];
    Api::new().only_shared().live().fields(fields).get(name)
}

/// What keeps a new machine off a Server that has no binding.
fn why_not_free(server: &Server) -> Option<&'static str> {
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
