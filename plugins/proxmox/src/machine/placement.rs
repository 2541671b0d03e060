//! Choosing a new VM's node and ID, with an eye on the clones that Proxmox does not show yet.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use capwasm_sdk::capi::CONTROL_PLANE_LABEL;
use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Progress, Result, poll};

use super::context::Context;
use super::notes::{CloneNote, Note};
use super::{Machine, reservations};
use crate::api::{self, Proxmox};
use crate::cluster::locations;
use crate::kinds::ProxmoxMachine;
use crate::settings;

pub const NO_ROOM: &str = "InsufficientResources";
pub const NO_ANSWER: &str = "WaitingForNodes";

const MIB: u64 = 1 << 20;
const HIGHEST_ID: u64 = 999_999_999;

pub struct Placement<'a> {
    machine: &'a Machine,
    context: &'a Context,
    api: &'a Proxmox,
    /// The other machines on this Proxmox, of any namespace, that have yet to start.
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
            .with_annotation(CloneNote::ANNOTATION)
            .fields([
                "metadata.annotations",
                "spec.virtualMachineID",
                "status.proxmoxNode",
            ]);
        let pending = |other: &Object<ProxmoxMachine>| {
            let note =
                CloneNote::pending(other).filter(|note| note.server == api.credentials.url)?;
            Some(Pending {
                id: other
                    .spec
                    .vm_id()
                    .filter(|_| other.metadata.uid != machine.metadata.uid)?,
                node: other.status.proxmox_node.clone(),
                memory: note.memory_mib.saturating_mul(MIB),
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

    /// None if the machine stays on its template's.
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
        let peers = match self
            .context
            .owner
            .metadata
            .labels
            .contains_key(CONTROL_PLANE_LABEL)
        {
            true => locations.control_plane,
            false => locations.workers,
        };
        let (mut roomy, mut findings, mut all_answered) = (Vec::new(), Vec::new(), true);
        for node in allowed {
            match self.free_memory(node) {
                Ok(free) if free >= memory_mib.saturating_mul(MIB) => {
                    let others = peers
                        .iter()
                        .filter(|it| it.machine.name != self.machine.metadata.name);
                    roomy.push((
                        others.filter(|it| it.node == *node).count(),
                        Reverse(free),
                        node,
                    ));
                }
                Ok(free) => findings.push(format!("{node} has {} MiB", free / MIB)),
                Err(error) if api::is_locked_out(&error) => return Err(error),
                Err(error) => {
                    all_answered = false;
                    findings.push(format!("{node} does not answer ({error})"));
                }
            }
        }
        if let Some((.., node)) = roomy.into_iter().min() {
            return Ok(Done(Some(node.clone())));
        }
        let message = format!("no node has {memory_mib} MiB free: {}", findings.join("; "));
        let reason = if all_answered { NO_ROOM } else { NO_ANSWER };
        Ok(poll(reason, settings::period()?).because(message))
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
        let used = (listed.map(|it| it.maxmem)).chain(coming.map(|it| it.memory));
        Ok(used.fold(total.saturating_mul(percent) / 100, u64::saturating_sub))
    }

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
            None => self.api.next_id()?..=HIGHEST_ID,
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
        Ok(poll(NO_ROOM, settings::period()?).because(message))
    }

    /// Namespaces do not wait for each other, so another may have chosen during this pass.
    fn has_just_been_reserved(&self, id: u64) -> Result<bool> {
        let request_lifetime = settings::long_period()?;
        let mut others = reservations::of_other_namespaces(self.machine, self.api).into_iter();
        Ok(others.any(|other| other.id == id && other.made.age() < request_lifetime))
    }
}
