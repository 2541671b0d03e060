//! The demo's cluster on Proxmox VE, a simulator in which the plugin clones a template onto
//! three nodes, with addresses from a pool.

use capwasm_sim::proxmox::Proxmox;
use capwasm_testbed::{Backend, Object};

use crate::machines::Plan;

pub const PLAN: Plan = Plan {
    cluster: "pve",
    machines: &["pve-control", "pve-worker-1", "pve-worker-2"],
    backend: Backend::Proxmox,
    progress,
};

/// Describes what the plugin has made in the simulator.
pub fn inventory(sim: &Proxmox) -> String {
    let datacenter = sim.datacenter();
    let vms = PLAN.machines.iter().flat_map(|name| datacenter.named(name));
    let vms = vms.count();
    let isos = datacenter.isos.len();
    format!("In Proxmox VE: VMs: {vms}, ISOs: {isos}")
}

fn progress<'a>(machine: &'a Object, _hosts: &'a [Object]) -> (&'a str, &'a str) {
    let state = match machine.reason("VirtualMachineProvisioned") {
        "WaitingForDiskReconciliation" => "Configuring",
        "WaitingForStaticIPAllocation" => "Addressing",
        "WaitingForBootstrapDataReconciliation" => "Uploading",
        "WaitingForVMPowerUp" | "WaitingForCloudInit" => "Booting",
        "Provisioned" => "Joining",
        reason if reason.starts_with("WaitingFor") => "Pending",
        reason => reason,
    };
    (machine.text("/status/proxmoxNode"), state)
}
