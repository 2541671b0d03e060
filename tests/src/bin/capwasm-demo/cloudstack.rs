//! The demo's cluster on CloudStack, a simulator in which the plugin makes a network, a
//! load balancer and VMs.

use capwasm_sim::cloudstack::{CloudStack, NetworkKind};
use capwasm_testbed::{Backend, Object, eventually};

use crate::machines::Plan;

pub const PLAN: Plan = Plan {
    cluster: "cloud",
    machines: &["cloud-control", "cloud-worker-1", "cloud-worker-2"],
    backend: Backend::CloudStack,
    progress,
};

pub async fn wait_balanced(sim: &CloudStack) {
    eventually("the control plane to be balanced", async || {
        let rules = sim.cloud().balancer_rules;
        let is_balanced = rules.iter().any(|rule| !rule.members.is_empty());
        is_balanced.then_some(()).ok_or(format!("{rules:?}"))
    })
    .await;
}

/// Describes what the plugin has made in the simulator.
pub fn inventory(sim: &CloudStack) -> String {
    let mut held = sim.cloud().holdings();
    held.networks
        .retain(|network| network.kind == NetworkKind::Isolated);
    format!(
        "In CloudStack: VMs: {}, networks: {}, addresses: {}, balancer rules: {}, groups: {}",
        held.vms.len(),
        held.networks.len(),
        held.addresses.len(),
        held.balancer_rules.len(),
        held.groups.len(),
    )
}

fn progress<'a>(machine: &'a Object, _hosts: &'a [Object]) -> (&'a str, &'a str) {
    let state = match machine.reason("Ready") {
        "WaitingForClusterInfrastructure" => "Networking",
        reason => reason,
    };
    (machine.text("/spec/failureDomainName"), state)
}
