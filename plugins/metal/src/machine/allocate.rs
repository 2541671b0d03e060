//! Choosing a machine's Server.
//!
//! A thousand machines may wait for one class. Reads are subscriptions, so what a waiting
//! machine has read decides how often all of them run: the class's spec, and the question
//! which members are free. They share those reads, and the answer changes only when
//! there is something to take.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, Metadata, Object, Operator};
use capwasm_sdk::runtime::{EventType, Lease};
use capwasm_sdk::{Done, Error, Progress, Result, pass, wait};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::bindings;
use crate::kinds::{MetalMachine, Server, ServerBinding, ServerClass};
use crate::membership::{Membership, pool};

/// How many of a class's Servers are looked at together. It is well above the ten passes
/// that run at once, so that each finds a candidate of its own in the first batch, and it
/// keeps the reads of a pass from growing with the pool.
const BATCH: usize = 64;

/// With fewer free members than this, a pass goes straight to them.
const MANY: usize = 8;

/// The machine's binding to the Server that it names, made if need be.
pub fn named(machine: &Object<MetalMachine>, server: &str) -> Result<Object<ServerBinding>> {
    let binding = match bindings::api().get(server)? {
        Some(binding) => binding,
        None => assign(machine, server)?,
    };
    if binding.is_held_by(&machine.metadata) {
        return Ok(binding);
    }
    let holder = &binding.spec.metal_machine_ref;
    Err(Error::no_retry(
        "ServerTaken",
        format!(
            "Server {server} is bound to MetalMachine {}/{}",
            holder.namespace, holder.name
        ),
    ))
}

fn assign(machine: &Object<MetalMachine>, server: &str) -> Result<Object<ServerBinding>> {
    let not_found = |state| {
        Err(Error::no_retry(
            "ServerNotFound",
            format!("Server {server} {state}"),
        ))
    };
    match Api::<Server>::new()
        .fields(["metadata.deletionTimestamp"])
        .get(server)?
    {
        None => return not_found("does not exist"),
        Some(found) if found.metadata.is_deleting() => return not_found("is being deleted"),
        Some(_) => {}
    }
    if let Some(binding) = bindings::take(machine, server, None)? {
        announce(machine, server, "Server Assignment", "Assigned by name")?;
        return Ok(binding);
    }
    let winner = bindings::api().live().get(server)?;
    winner.ok_or_else(|| Error::new("ServerTaken", format!("Server {server} is changing hands")))
}

/// Binds a free member of the class to the machine.
pub fn from_class(
    machine: &Object<MetalMachine>,
    class: &str,
) -> Result<Progress<Object<ServerBinding>>> {
    let waiting = |cause: String| Ok(wait("WaitingForServer").because(cause));
    let spec = read_class(class, &["spec.selector", "spec.qualifiers"])?;
    let membership = match Membership::of(&spec) {
        Ok(membership) => membership,
        Err(error) => return waiting(format!("ServerClass {class} is invalid: {error}")),
    };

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
            if let Some(binding) = take_one(machine, class, candidates(batch)?)? {
                return Ok(Done(binding));
            }
        }
    }
    waiting(format!(
        "ServerClass {class} has no Server that is both free and wiped"
    ))
}

fn read_class(name: &str, fields: &[&str]) -> Result<Object<ServerClass>> {
    let class = Api::new().fields(fields.iter().copied()).get(name)?;
    class.ok_or_else(|| {
        Error::no_retry(
            "ServerClassNotFound",
            format!("ServerClass {name} does not exist"),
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
        .names_only()
        .field("status.isClean", true)
        .where_field("status.inUse", Operator::NotIn, &[true.into()])
        .not_deleting()
}

/// The free Servers of a batch in the class's order, starting at this pass's lane.
fn candidates<'a>(batch: &[&'a str]) -> Result<Vec<&'a str>> {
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
    machine: &Object<MetalMachine>,
    class: &str,
    mut candidates: Vec<&str>,
) -> Result<Option<Object<ServerBinding>>> {
    while !candidates.is_empty() {
        let mut each = candidates.iter().enumerate();
        let leased = each.find_map(|(place, server)| Some((place, Lease::take(server)?)));
        let server = candidates.remove(leased.as_ref().map_or(0, |(place, _)| *place));
        if is_still_free(server)?
            && let Some(binding) = bindings::take(machine, server, Some(class))?
        {
            let how = format!("Allocated from ServerClass {class}");
            announce(machine, server, "Server Allocation", &how)?;
            return Ok(Some(binding));
        }
    }
    Ok(None)
}

/// Asks the API server. A cache that has fallen behind could offer a Server that was used
/// and released meanwhile, with the last tenant's data still on it.
fn is_still_free(name: &str) -> Result<bool> {
    let fields = [
        "metadata.deletionTimestamp",
        "spec.accepted",
        "spec.cordoned",
        "status.inUse",
        "status.isClean",
    ];
    Ok(Api::<Server>::new()
        .live()
        .fields(fields)
        .get(name)?
        .is_some_and(|server| {
            let in_pool =
                server.spec.accepted && !server.spec.cordoned && !server.metadata.is_deleting();
            in_pool && server.status.is_clean && !server.status.in_use
        }))
}

fn announce(machine: &Object<MetalMachine>, server: &str, reason: &str, how: &str) -> Result<()> {
    let message = format!("{how} to MetalMachine {}.", machine.metadata.key());
    Api::<Server>::new().event(
        &Metadata::named(server),
        EventType::Normal,
        reason,
        &message,
    )
}
