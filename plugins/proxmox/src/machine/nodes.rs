//! Works out which nodes a machine may be on, and which failure domain a node is in.

use std::collections::BTreeSet;

use capwasm_sdk::{Error, Result};

use super::context::Context;
use super::state::Machine;
use crate::kinds::AvailabilityZone;

/// Returns the nodes that the machine may be on. An empty list means that nothing limits them.
pub fn allowed(machine: &Machine, context: &Context) -> Result<Vec<String>> {
    let cluster = &context.cluster.spec;
    let target = Vec::from_iter(Some(machine.spec.target.clone()).filter(|it| !it.is_empty()));
    let lists = [&target, &machine.spec.allowed_nodes, &cluster.allowed_nodes];
    let named = lists.into_iter().find(|nodes| !nodes.is_empty());
    let zones = cluster.availability_zones.iter();
    let Some(zone) = requested_zone(context)? else {
        let open = zones.filter(|zone| zone.control_plane || !context.is_control_plane());
        let of_zones = BTreeSet::from_iter(open.flat_map(|zone| zone.nodes.clone()));
        return Ok(named.cloned().unwrap_or(Vec::from_iter(of_zones)));
    };
    let mut nodes = zone.nodes.clone();
    nodes.retain(|node| named.is_none_or(|named| named.contains(node)));
    if nodes.is_empty() {
        let message = format!("no allowed node is in the failure domain {}", zone.name);
        return Err(Error::no_retry("InvalidSpec", message));
    }
    Ok(nodes)
}

/// Returns the zone that the Machine names. A cluster without zones ignores the name.
fn requested_zone<'a>(context: &'a Context) -> Result<Option<&'a AvailabilityZone>> {
    let zones = &context.cluster.spec.availability_zones;
    let name = context.owner.spec.failure_domain.as_deref();
    let Some(name) = name.filter(|name| !name.is_empty() && !zones.is_empty()) else {
        return Ok(None);
    };
    let message = format!("the ProxmoxCluster's availabilityZones lack {name}");
    let zone = zones.iter().find(|zone| zone.name == name);
    zone.map(Some)
        .ok_or(Error::no_retry("UnknownFailureDomain", message))
}

/// Returns the name of the zone that has this node. Of several, it prefers the Machine's.
pub fn zone_of<'a>(context: &'a Context, node: &str) -> Option<&'a str> {
    let zones = context.cluster.spec.availability_zones.iter();
    let zones = zones.filter(|zone| zone.nodes.iter().any(|it| it == node));
    let requested = context.owner.spec.failure_domain.as_deref();
    let names = zones.map(|zone| &*zone.name);
    names.min_by_key(|name| Some(*name) != requested)
}
