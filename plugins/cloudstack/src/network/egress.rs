//! Creates the firewall rules that allow outgoing traffic from a network.

use capwasm_sdk::{Done, Progress, Result};

use super::NetworkPass;
use crate::cloud::response_types::{EgressRule, Network};
use crate::cloud::{Call, failure};
use crate::jobs;

const PROTOCOLS: [&str; 3] = ["tcp", "udp", "icmp"];

impl NetworkPass<'_> {
    pub fn open_egress(&mut self, network: &Network) -> Result<Progress> {
        // A VPC has ACLs instead. Where egress is allowed by default, a rule would block it.
        let needs_rules = network.vpcid.is_empty() && !network.egressdefaultpolicy;
        if !needs_rules || self.object.status.firewall_rules_opened {
            return Ok(Done(()));
        }
        let is_routed = !network.ip4routing.is_empty();
        let query = self.cloud.query::<EgressRule>().with("listall", true);
        let rules: Vec<EgressRule> = if is_routed {
            Vec::new()
        } else {
            self.cloud.all(query.with("networkid", &network.id))?
        };
        // The list omits some rules that make ours a duplicate, so the last step tracks the progress.
        let last_done = PROTOCOLS.iter().position(|protocol| {
            let step = step(protocol);
            let failure = self.last.failure(&step);
            self.last.succeeded(&step) || failure.is_some_and(|it| failure::is_duplicate_rule(&it))
        });
        for protocol in &PROTOCOLS[last_done.map_or(0, |index| index + 1)..] {
            if rules.iter().any(|rule| opens(rule, protocol)) {
                continue;
            }
            let call = creation(network, is_routed, protocol);
            match jobs::start_repeatable(self.cloud, &step(protocol), &call) {
                Err(error) if failure::is_duplicate_rule(&error) => {}
                result => return result,
            }
        }
        self.object.status.firewall_rules_opened = true;
        Ok(Done(()))
    }
}

fn step(protocol: &str) -> String {
    format!("allow outgoing {protocol}")
}

fn opens(rule: &EgressRule, protocol: &str) -> bool {
    let is_unrestricted = rule.startport.is_none() && rule.icmptype.is_none_or(|type_| type_ == -1);
    is_unrestricted && [protocol, "all"].contains(&&*rule.protocol.to_lowercase())
}

fn creation(network: &Network, is_routed: bool, protocol: &str) -> Call {
    let call = if is_routed {
        // Without a direction, this would open the network to the outside.
        Call::new("createRoutingFirewallRule").with("traffictype", "Egress")
    } else {
        Call::new("createEgressFirewallRule")
    };
    let call = call
        .with("networkid", &network.id)
        .with("protocol", protocol);
    match protocol {
        "icmp" => call.with("icmptype", -1).with("icmpcode", -1),
        _ => call,
    }
}
