//! Adds a control-plane VM to its network's load balancer rule, and takes it off again.

use capwasm_sdk::kube::{Api, Object, Operator};
use capwasm_sdk::prelude::*;

use super::PlacedMachine;
use crate::cloud::response_types::Vm;
use crate::cloud::{Call, Cloud, failure};
use crate::domain::isolated_network;
use crate::kinds::{CloudStackMachine, FailureDomain};
use crate::{cluster_objects, jobs};

pub const LEAVE: &str = "take the VM off the balancer rule";

impl PlacedMachine<'_> {
    /// Returns the ID of the rule that the VM must join, or `None` if it needs no load balancer.
    pub fn balancer_rule(&self) -> Option<Progress<&str>> {
        let network = self.placement.network.as_ref()?;
        let wanted = &self.placement.domain.spec.zone.network;
        let is_routed = !network.status.routing_mode.is_empty() || !wanted.routing_mode.is_empty();
        if is_routed || !self.is_control_plane() {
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
    pub fn join_balancer(&self, rule: &str, cloud: &Cloud) -> Result<Progress> {
        let id = self.spec.vm_id();
        let members = cloud.members_of_rule(rule)?;
        if members.iter().any(|member| member.id == id) {
            return Ok(Done(()));
        }
        if !members.is_empty() && !self.has_sibling(&members)? {
            let message = "the balancer rule of the endpoint leads to VMs, and to none of this \
                           cluster; give the cluster an endpoint of its own, or take those VMs \
                           off the rule";
            return Err(Error::new("EndpointInUse", message));
        }
        let call = Call::new("assignToLoadBalancerRule")
            .with("id", rule)
            .with("virtualmachineids", id);
        jobs::start_repeatable(cloud, "add the VM to the balancer rule", &call)
    }

    /// Whether one of the VMs belongs to a provisioned machine in the same Cluster.
    fn has_sibling(&self, vms: &[Vm]) -> Result<bool> {
        let ids = Vec::from_iter(vms.iter().map(|vm| vm.id.as_str().into()));
        let siblings: Api<CloudStackMachine> = cluster_objects::in_same_cluster(self.metadata);
        let siblings = siblings.where_field("spec.instanceID", Operator::In, &ids);
        siblings.field("status.ready", true).any()
    }
}

/// Takes a VM off its network's rule, so that no request is sent to it while it shuts down. If
/// CloudStack will not do that, the VM leaves the rule when it is destroyed.
pub fn leave(vm_id: &str, domain: &Object<FailureDomain>, cloud: &Cloud) -> Result<Progress> {
    let network = isolated_network::of(domain)?;
    let rule = network.as_ref().map(|it| &it.status.load_balancer_rule_id);
    let Some(rule) = rule.filter(|rule| !rule.is_empty()) else {
        return Ok(Done(()));
    };
    let result = cloud.members_of_rule(rule).and_then(|members| {
        if !members.iter().any(|member| member.id == vm_id) {
            return Ok(Done(()));
        }
        let call = Call::new("removeFromLoadBalancerRule")
            .with("id", rule)
            .with("virtualmachineids", vm_id);
        jobs::start_repeatable(cloud, LEAVE, &call)
    });
    match result {
        Err(error) if !failure::is_unavailability(&error) => Ok(Done(())),
        result => result,
    }
}
