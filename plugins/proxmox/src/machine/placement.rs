//! Chooses a new VM's node and ID, counting the clones that Proxmox does not show yet.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, Object, Operator};
use capwasm_sdk::{Done, Progress, Result, ready};

use super::context::Context;
use super::reservations::{self, Place};
use super::state::Machine;
use super::{migration, nodes, sources};
use crate::api::vm::Vm;
use crate::api::{self, Proxmox};
use crate::kinds::{Location, ProxmoxMachine};
use crate::{locations, report};

pub const INSUFFICIENT_RESOURCES: &str = "InsufficientResources";
pub const NO_USABLE_NODE: &str = "NoUsableNode";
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

enum Verdict<'t, 'a> {
    /// The node can get a clone of this copy of the template, and has this many MiB free.
    Fits(&'t Vm<'a>, u64),
    Full(String),
    Unserved(String),
}

/// A node, and the copy of the template to clone to it.
type Choice<'t, 'a> = (String, &'t Vm<'a>);

/// Chooses the place for a clone, and the copy of the template to make it from.
pub fn choose<'t, 'a>(
    machine: &Machine,
    context: &Context,
    copies: &'t [Vm<'a>],
) -> Result<Progress<(Place, &'t Vm<'a>)>> {
    let api = copies[0].api;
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
    let (node, template) = ready!(placement.node(copies)?);
    let place = Place {
        id: ready!(placement.id()?),
        node,
        memory_mib: placement.memory_mib(template),
    };
    Ok(Done((place, template)))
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
    fn memory_mib(&self, template: &Vm) -> u64 {
        match self.machine.spec.memory_mib {
            0 => template.memory_mib(),
            own => own,
        }
    }

    /// Chooses among the nodes that can get a clone and have enough memory. The fewest machines of
    /// the same role win, first in the node's failure domain and then on the node.
    fn node<'t, 'a>(&self, copies: &'t [Vm<'a>]) -> Result<Progress<Choice<'t, 'a>>> {
        let spec = &self.machine.spec;
        let mut allowed = nodes::allowed(self.machine, self.context)?;
        let is_fixed = !spec.target.is_empty() || (allowed.is_empty() && copies.len() == 1);
        if allowed.is_empty() {
            allowed.extend(copies.iter().map(|copy| copy.node.clone()));
        }
        let peers = self.peers()?;
        let mut candidates = Vec::new();
        let (mut full, mut unserved, mut silent) = (Vec::new(), Vec::new(), Vec::new());
        for node in allowed {
            match self.assess(&node, copies, is_fixed) {
                Ok(Verdict::Fits(copy, free)) => {
                    candidates.push((self.crowd(&peers, &node), Reverse(free), node, copy));
                }
                Ok(Verdict::Full(why)) => full.push(format!("{node} {why}")),
                Ok(Verdict::Unserved(why)) => unserved.push(format!("{node} {why}")),
                Err(error) if api::affects_every_node(&error) => return Err(error),
                Err(error) => silent.push(format!("{node} does not answer ({error})")),
            }
        }
        let best = candidates
            .into_iter()
            .min_by_key(|it| (it.0, it.1, it.2.clone()));
        if let Some((.., node, copy)) = best {
            if !unserved.is_empty() {
                report::warn("NodesPassedOver", &unserved.join("; "));
            }
            return Ok(Done((node, copy)));
        }
        let reason = match (&*silent, &*full) {
            ([], []) => NO_USABLE_NODE,
            ([], _) => INSUFFICIENT_RESOURCES,
            _ => WAITING_FOR_NODES,
        };
        let findings = [full, unserved, silent].concat().join("; ");
        report::polling(reason, format!("no node can take the VM: {findings}"))
    }

    /// If the node `is_fixed`, there is no other to choose, and its memory is not checked.
    fn assess<'t, 'a>(
        &self,
        node: &str,
        copies: &'t [Vm<'a>],
        is_fixed: bool,
    ) -> Result<Verdict<'t, 'a>> {
        let copy = match sources::for_node(&self.machine.spec, copies, node)? {
            Ok(copy) if is_fixed => return Ok(Verdict::Fits(copy, 0)),
            Ok(copy) => copy,
            Err(why) => return Ok(Verdict::Unserved(why)),
        };
        let (free, needed) = (self.free_memory(node)? / MIB, self.memory_mib(copy));
        Ok(if free >= needed {
            Verdict::Fits(copy, free)
        } else {
            Verdict::Full(format!(
                "has {free} MiB free, and the VM needs {needed} MiB"
            ))
        })
    }

    /// Returns where the cluster's other machines of the same role are.
    fn peers(&self) -> Result<Vec<Location>> {
        let locations = locations::of(&self.context.cluster)?;
        let mut peers = if self.context.is_control_plane() {
            locations.control_plane
        } else {
            locations.workers
        };
        peers.retain(|it| it.machine.name != self.machine.metadata.name);
        Ok(peers)
    }

    /// Counts the peers in the node's failure domain, and those on the node. A node outside all
    /// failure domains is one of its own.
    fn crowd(&self, peers: &[Location], node: &str) -> (usize, usize) {
        let zone = nodes::zone_of(self.context, node);
        let is_near =
            |it: &str| it == node || (zone.is_some() && nodes::zone_of(self.context, it) == zone);
        let in_zone = peers.iter().filter(|it| is_near(&it.node)).count();
        (in_zone, peers.iter().filter(|it| it.node == node).count())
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
