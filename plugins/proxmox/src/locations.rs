//! Lists a cluster's machines, and the Proxmox node of each.
//!
//! The machines' own statuses are the source of truth, and the cluster's status is a copy. Machines
//! that are placed at the same time therefore never conflict over one list.

use std::collections::BTreeSet;

use capwasm_sdk::Result;
use capwasm_sdk::capi::{self, CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL};
use capwasm_sdk::kube::{Api, Object, Operator};

use crate::kinds::{LocalRef, Location, NodeLocations, ProxmoxCluster, ProxmoxMachine, Version};

fn in_cluster<T>(api: Api<T>, cluster: &Object<ProxmoxCluster>) -> Api<T> {
    let name = cluster.metadata.cluster_name().unwrap_or_default();
    api.namespace(&cluster.metadata.namespace)
        .label(CLUSTER_NAME_LABEL, name)
}

pub fn machines(cluster: &Object<ProxmoxCluster>) -> Api<ProxmoxMachine> {
    in_cluster(Api::of(Version::of(cluster).machines()), cluster)
}

pub fn of(cluster: &Object<ProxmoxCluster>) -> Result<NodeLocations> {
    let owners = in_cluster(Api::untyped(capi::MACHINE), cluster)
        .where_label(CONTROL_PLANE_LABEL, Operator::Exists, &[])
        .names_only();
    let control_plane = BTreeSet::from_iter(owners.list()?.into_iter().map(|it| it.metadata.name));
    let placed = machines(cluster)
        .where_field("status.proxmoxNode", Operator::Exists, &[])
        .fields(["metadata.ownerReferences", "status.proxmoxNode"]);

    let mut locations = NodeLocations::default();
    for machine in placed.list()? {
        let owner = machine.metadata.owner(&capi::MACHINE);
        let role = if owner.is_some_and(|owner| control_plane.contains(&owner.name)) {
            &mut locations.control_plane
        } else {
            &mut locations.workers
        };
        role.push(Location {
            node: machine.status.proxmox_node.clone(),
            zone: None,
            machine: LocalRef {
                name: machine.metadata.name,
            },
        });
    }
    Ok(locations)
}
