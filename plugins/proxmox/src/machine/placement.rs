//! Chooses a new VM's node and ID, counting the clones that Proxmox does not show yet.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use capwasm_sdk::capi::CONTROL_PLANE_LABEL;
use capwasm_sdk::kube::{Api, Object, Operator};
use capwasm_sdk::{Done, Progress, Result, ready};

use super::context::Context;
use super::migration;
use super::reservations::{self, Place};
use super::state::Machine;
use crate::api::vm::Vm;
use crate::api::{self, Proxmox};
use crate::kinds::ProxmoxMachine;
use crate::{locations, report};

pub const INSUFFICIENT_RESOURCES: &str = "InsufficientResources";
pub const WAITING_FOR_NODES: &str = "WaitingForNodes";

const MIB: u64 = 1 << 20;
const MAX_VM_ID: u64 = 999_999_999;

struct Placement<'a> {
    machine: &'a Machine<'a>,
    context: &'a Context<'a>,
    api: &'a Proxmox,
    /// The clones of other machines on this Proxmox, in any namespace, that have not started yet.
    pending: Vec<Place>,
    /// The IDs of the guests that the token may see.
    listed: BTreeSet<u64>,
}

/// Chooses the place for a clone of this template.
pub fn choose(machine: &Machine, context: &Context, template: &Vm) -> Result<Progress<Place>> {
    let api = template.api;
    let mut pending = pending_in_namespace(machine, context, api)?;
    let listed = BTreeSet::from_iter(api.guests()?.iter().map(|guest| guest.vmid));
    pending.extend(reservations::of_other_namespaces(machine, api, &listed)?);
    let placement = Placement {
        machine,
        context,
        api,
        pending,
        listed,
    };
    let spec = &machine.spec;
    let memory_mib = match spec.memory_mib {
        0 => template.memory_mib(),
        own => own,
    };
    let lists = [&spec.allowed_nodes, &context.cluster.spec.allowed_nodes];
    let node = match lists.into_iter().find(|nodes| !nodes.is_empty()) {
        _ if !spec.target.is_empty() => spec.target.clone(),
        Some(allowed) => ready!(placement.node(allowed, memory_mib)?),
        None => template.node.clone(),
    };
    Ok(Done(Place {
        id: ready!(placement.id()?),
        node,
        memory_mib,
    }))
}

fn pending_in_namespace(machine: &Machine, context: &Context, api: &Proxmox) -> Result<Vec<Place>> {
    let place = ["spec.virtualMachineID", "status.proxmoxNode"].map(String::from);
    let unseeded = Api::<ProxmoxMachine>::of(context.version.machines())
        .where_field("spec.virtualMachineID", Operator::Exists, &[])
        .where_field(
            "status.bootstrapDataProvided",
            Operator::NotIn,
            &[true.into()],
        )
        .fields([place, migration::clone_fields()].concat());
    let place_of = |other: Object<ProxmoxMachine>| {
        let request = migration::pending_clone_of(&other.metadata)?;
        let is_other = other.metadata.uid != machine.metadata.uid;
        (is_other && request.server == api.credentials.url).then_some(Place {
            id: other.spec.vm_id()?,
            node: other.status.proxmox_node.clone(),
            memory_mib: request.memory_mib,
        })
    };
    Ok(unseeded.list()?.into_iter().filter_map(place_of).collect())
}

impl Placement<'_> {
    /// Chooses the node that has enough memory and the fewest machines of the same role.
    fn node(&self, allowed: &[String], memory_mib: u64) -> Result<Progress<String>> {
        let locations = locations::of(&self.context.cluster)?;
        let labels = &self.context.owner.metadata.labels;
        let mut peers = if labels.contains_key(CONTROL_PLANE_LABEL) {
            locations.control_plane
        } else {
            locations.workers
        };
        peers.retain(|it| it.machine.name != self.machine.metadata.name);
        let mut candidates = Vec::new();
        let mut findings = Vec::new();
        let mut reason = INSUFFICIENT_RESOURCES;
        for node in allowed {
            match self.free_memory(node) {
                Ok(free) if free / MIB >= memory_mib => {
                    let crowd = peers.iter().filter(|it| it.node == *node).count();
                    candidates.push((crowd, Reverse(free), node));
                }
                Ok(free) => findings.push(format!("{node} has {} MiB", free / MIB)),
                Err(error) if api::affects_every_node(&error) => return Err(error),
                Err(error) => {
                    reason = WAITING_FOR_NODES;
                    findings.push(format!("{node} does not answer ({error})"));
                }
            }
        }
        if let Some((.., node)) = candidates.into_iter().min() {
            return Ok(Done(node.clone()));
        }
        let message = format!("no node has {memory_mib} MiB free: {}", findings.join("; "));
        report::polling(reason, message)
    }

    fn free_memory(&self, node: &str) -> Result<u64> {
        let total = self.api.memory_of(node)?;
        let hints = &self.context.cluster.spec.scheduler_hints;
        let percent = match hints.memory_adjustment.unwrap_or(100) {
            0 => return Ok(total),
            percent => percent,
        };
        // A clone starts out on its template's node, and with its template's memory.
        let mut guests = self.api.guests_on(node)?;
        guests.retain(|guest| self.pending.iter().all(|it| it.id != guest.vmid));
        let listed = guests.iter().filter(|it| !it.template || it.type_ == "lxc");
        let coming = self.pending.iter().filter(|it| it.node == node);
        let coming = coming.map(|it| it.memory_mib.saturating_mul(MIB));
        let used = listed.map(|it| it.maxmem).chain(coming);
        Ok(used.fold(total.saturating_mul(percent) / 100, u64::saturating_sub))
    }

    /// Chooses the lowest free VM ID, or keeps the machine's own if no other machine has it.
    fn id(&self) -> Result<Progress<u64>> {
        let mut taken = BTreeSet::from_iter(self.pending.iter().map(|it| it.id));
        let siblings = locations::machines(&self.context.cluster).fields(["spec.virtualMachineID"]);
        let mut siblings = siblings.list()?;
        siblings.retain(|it| it.metadata.uid != self.machine.metadata.uid);
        taken.extend(siblings.iter().filter_map(|it| it.spec.vm_id()));
        if let Some(own) = self.machine.spec.vm_id().filter(|id| !taken.contains(id)) {
            return Ok(Done(own));
        }

        let (first, last) = match &self.machine.spec.vm_id_range {
            Some(range) => (range.start, range.end),
            None => (self.api.next_id()?, MAX_VM_ID),
        };
        taken.extend(&self.listed);
        for id in (first..=last).filter(|id| !taken.contains(id)) {
            if self.api.is_free(id)? && !self.has_just_been_reserved(id)? {
                return Ok(Done(id));
            }
        }
        let message = format!("every ID from {first} to {last} is taken");
        report::polling(INSUFFICIENT_RESOURCES, message)
    }

    /// Whether another namespace has reserved the ID during this pass. Namespaces do not share a
    /// lock.
    fn has_just_been_reserved(&self, id: u64) -> Result<bool> {
        let others = reservations::of_other_namespaces(self.machine, self.api, &self.listed)?;
        Ok(others.iter().any(|other| other.id == id))
    }
}
