//! Adds a control-plane VM to its network's load balancer rule.

use capwasm_sdk::capi::CONTROL_PLANE_LABEL;
use capwasm_sdk::kube::{Api, Operator};
use capwasm_sdk::{Done, Error, Progress, Result, Subject, ready, wait};

use super::Owner;
use super::placement::Placement;
use crate::cloud::response_types::Vm;
use crate::cloud::{Call, Cloud};
use crate::cluster_objects;
use crate::journal::Journal;
use crate::kinds::CloudStackMachine;

/// Returns the ID of the rule that the VM must join, or `None` if it needs no load balancer.
pub fn rule<'a>(owner: &Owner, placement: &'a Placement) -> Option<Progress<&'a str>> {
    let network = placement.network.as_ref()?;
    let modes = [
        &network.status.routing_mode,
        &placement.domain.spec.zone.network.routing_mode,
    ];
    let is_routed = modes.iter().any(|mode| !mode.is_empty());
    if is_routed || !owner.metadata.labels.contains_key(CONTROL_PLANE_LABEL) {
        return None;
    }
    let rule = &network.status.load_balancer_rule_id;
    Some(if network.spec.name.is_empty() || rule.is_empty() {
        wait("WaitingForBalancerRule").because("the network has no balancer rule yet")
    } else {
        Done(rule)
    })
}

/// Adds the VM to the rule. It fails if the rule only leads to VMs of another cluster.
pub fn join(
    machine: &mut Subject<CloudStackMachine>,
    rule: &str,
    cloud: &Cloud,
    journal: &Journal,
) -> Result<Progress> {
    // A member is listed before its job has succeeded.
    ready!(journal.wait_until_idle()?);
    let id = &machine.spec.instance_id;
    let members = cloud.members_of_rule(rule)?;
    if members.iter().any(|member| member.id == *id) {
        return Ok(Done(()));
    }
    if !members.is_empty() && !has_sibling(machine, &members)? {
        let message = "the balancer rule of the endpoint leads to VMs, and to none of this \
                       cluster; give the cluster an endpoint of its own, or take those VMs off \
                       the rule";
        return Err(Error::new("EndpointInUse", message));
    }
    let call = Call::new("assignToLoadBalancerRule")
        .with("id", rule)
        .with("virtualmachineids", id);
    journal.change(machine, "add the VM to the balancer rule", &call)
}

/// Whether one of the VMs belongs to a provisioned machine in the same Cluster.
fn has_sibling(machine: &Subject<CloudStackMachine>, vms: &[Vm]) -> Result<bool> {
    let ids = Vec::from_iter(vms.iter().map(|vm| vm.id.as_str().into()));
    let siblings: Api<CloudStackMachine> = cluster_objects::in_same_cluster(&machine.metadata);
    let siblings = siblings.where_field("spec.instanceID", Operator::In, &ids);
    siblings.field("status.ready", true).any()
}
