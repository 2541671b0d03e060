//! Chooses a new VM's node and ID, counting the clones that Proxmox does not show yet.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use capwasm_sdk::capi::CONTROL_PLANE_LABEL;
use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Progress, Result, poll};

use super::context::Context;
use super::records::{CloneRecord, Record};
use super::{Machine, reservations};
use crate::api::{self, Proxmox};
use crate::cluster::locations;
use crate::kinds::ProxmoxMachine;
use crate::settings;

pub const INSUFFICIENT_RESOURCES: &str = "InsufficientResources";
pub const WAITING_FOR_NODES: &str = "WaitingForNodes";

const MIB: u64 = 1 << 20;
const MAX_VM_ID: u64 = 999_999_999;

pub struct Placement<'a> {
    machine: &'a Machine,
    context: &'a Context,
    api: &'a Proxmox,
    /// The clones of other machines on this Proxmox, in any namespace, that have not started yet.
    pending: Vec<Pending>,
    /// The IDs of the guests that the token may see.
    listed: BTreeSet<u64>,
}

struct Pending {
    id: u64,
    node: String,
    memory: u64,
}

impl<'a> Placement<'a> {
    pub fn new(machine: &'a Machine, context: &'a Context, api: &'a Proxmox) -> Result<Self> {
        let others = Api::<ProxmoxMachine>::of(context.version.machines())
            .with_annotation(CloneRecord::ANNOTATION)
            .fields([
                "metadata.annotations",
                "spec.virtualMachineID",
                "status.proxmoxNode",
            ]);
        let pending = |other: &Object<ProxmoxMachine>| {
            let record = CloneRecord::pending(other)
                .filter(|record| record.server == api.credentials.url)?;
            Some(Pending {
                id: other
                    .spec
                    .vm_id()
                    .filter(|_| other.metadata.uid != machine.metadata.uid)?,
                node: other.status.proxmox_node.clone(),
                memory: record.memory_mib.saturating_mul(MIB),
            })
        };
        let mut pending = Vec::from_iter(others.list()?.iter().filter_map(pending));
        let listed = BTreeSet::from_iter(api.guests()?.iter().map(|guest| guest.vmid));
        let request_lifetime = settings::long_period()?;
        for other in reservations::of_other_namespaces(machine, api) {
            // Nothing releases the reservation of a machine that is paused or removed by force.
            if listed.contains(&other.id) || other.made.age() < request_lifetime {
                pending.push(Pending {
                    id: other.id,
                    node: other.node,
                    memory: other.memory_mib.saturating_mul(MIB),
                });
            }
        }
        Ok(Self {
            machine,
            context,
            api,
            pending,
            listed,
        })
    }

    /// Chooses a node with enough memory. It returns `None` if the VM stays on its template's node.
    pub fn node(&self, memory_mib: u64) -> Result<Progress<Option<String>>> {
        let spec = &self.machine.spec;
        let lists = [
            &spec.allowed_nodes,
            &self.context.cluster.spec.allowed_nodes,
        ];
        let allowed = lists.into_iter().find(|nodes| !nodes.is_empty());
        let Some(allowed) = allowed.filter(|_| spec.target.is_empty()) else {
            return Ok(Done(Some(spec.target.clone()).filter(|it| !it.is_empty())));
        };
        let locations = locations::of(&self.context.cluster)?;
        let peers = if self
            .context
            .owner
            .metadata
            .labels
            .contains_key(CONTROL_PLANE_LABEL)
        {
            locations.control_plane
        } else {
            locations.workers
        };
        let mut candidates = Vec::new();
        let mut findings = Vec::new();
        let mut all_answered = true;
        for node in allowed {
            match self.free_memory(node) {
                Ok(free) if free >= memory_mib.saturating_mul(MIB) => {
                    let others = peers
                        .iter()
                        .filter(|it| it.machine.name != self.machine.metadata.name);
                    candidates.push((
                        others.filter(|it| it.node == *node).count(),
                        Reverse(free),
                        node,
                    ));
                }
                Ok(free) => findings.push(format!("{node} has {} MiB", free / MIB)),
                Err(error) if api::affects_every_node(&error) => return Err(error),
                Err(error) => {
                    all_answered = false;
                    findings.push(format!("{node} does not answer ({error})"));
                }
            }
        }
        if let Some((.., node)) = candidates.into_iter().min() {
            return Ok(Done(Some(node.clone())));
        }
        let message = format!("no node has {memory_mib} MiB free: {}", findings.join("; "));
        let reason = if all_answered {
            INSUFFICIENT_RESOURCES
        } else {
            WAITING_FOR_NODES
        };
        Ok(poll(reason, settings::poll_period()?).because(message))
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
        let used = listed.map(|it| it.maxmem).chain(coming.map(|it| it.memory));
        Ok(used.fold(total.saturating_mul(percent) / 100, u64::saturating_sub))
    }

    /// Chooses the lowest free VM ID, or keeps the machine's own if no other machine has it.
    pub fn id(&self) -> Result<Progress<u64>> {
        let mut taken = BTreeSet::from_iter(self.pending.iter().map(|it| it.id));
        let siblings = locations::machines(&self.context.cluster).fields(["spec.virtualMachineID"]);
        let siblings = siblings.list()?.into_iter();
        let siblings = siblings.filter(|it| it.metadata.uid != self.machine.metadata.uid);
        taken.extend(siblings.filter_map(|it| it.spec.vm_id()));
        if let Some(own) = self.machine.spec.vm_id().filter(|id| !taken.contains(id)) {
            return Ok(Done(own));
        }

        let range = match &self.machine.spec.vm_id_range {
            Some(range) => range.start..=range.end,
            None => self.api.next_id()?..=MAX_VM_ID,
        };
        taken.extend(&self.listed);
        for id in range.clone().filter(|id| !taken.contains(id)) {
            if self.api.is_free(id)? && !self.has_just_been_reserved(id)? {
                return Ok(Done(id));
            }
        }
        let message = format!(
            "every ID from {} to {} is taken",
            range.start(),
            range.end()
        );
        Ok(poll(INSUFFICIENT_RESOURCES, settings::poll_period()?).because(message))
    }

    /// Whether another namespace has reserved the ID during this pass. Namespaces do not share a
    /// lock.
    fn has_just_been_reserved(&self, id: u64) -> Result<bool> {
        let request_lifetime = settings::long_period()?;
        let mut others = reservations::of_other_namespaces(self.machine, self.api).into_iter();
        Ok(others.any(|other| other.id == id && other.made.age() < request_lifetime))
    }
}
