//! Creates the firewall rules that a cluster needs, and deletes them from a network that stays.
//!
//! A rule that may outlast its cluster is tagged as a network is, so that it goes with the last
//! cluster that uses it.

use capwasm_sdk::{Done, Progress, Result, ready};

use super::tags::ResourceName;
use super::{NetworkPass, in_use};
use crate::cloud::response_types::{FirewallRule, Item, Network, parse_cidrs};
use crate::cloud::{Call, failure};
use crate::jobs;
use crate::kinds::CloudStackCluster;

/// This annotation holds the ID of the network whose firewall has been opened, because a move or a
/// restore loses the status.
const OPENED: &str = "cloudstack.capwasm.cluster.x-k8s.io/firewall-opened";

/// Traffic that the firewall must let through.
#[derive(Clone, Copy)]
enum Traffic {
    /// Everything of this protocol that leaves the network.
    Outgoing(&'static str),
    /// Connections to this port of a routed network, which has no load balancer in front.
    Incoming(u16),
}

impl Traffic {
    fn resource(self) -> ResourceName {
        ResourceName::rule(&match self {
            Self::Outgoing(protocol) => format!("outgoing {protocol}"),
            Self::Incoming(port) => format!("incoming tcp {port}"),
        })
    }

    /// Whether the rule makes another one needless. A site may limit who reaches the API server,
    /// but every node must get out to everywhere.
    fn is_allowed_by(self, rule: &FirewallRule, network: &Network) -> bool {
        let is_incoming = rule.traffictype == "Ingress";
        let has_protocol = |wanted| [wanted, "all"].contains(&&*rule.protocol.to_lowercase());
        match self {
            Self::Incoming(port) => {
                let ports = rule.startport.unwrap_or(0)..=rule.endport.unwrap_or(i32::MAX);
                is_incoming && has_protocol("tcp") && ports.contains(&port.into())
            }
            Self::Outgoing(protocol) => {
                !is_incoming
                    && has_protocol(protocol)
                    && rule.startport.is_none()
                    && rule.icmptype.is_none_or(|type_| type_ == -1)
                    && covers(&rule.cidrlist, &network.cidr)
                    && covers(&rule.destcidrlist, "0.0.0.0/0")
            }
        }
    }

    fn creation(self, network: &Network) -> Call {
        let routing =
            |direction| Call::new("createRoutingFirewallRule").with("traffictype", direction);
        let (call, protocol) = match self {
            Self::Incoming(port) => {
                let call = routing("Ingress").with("startport", port);
                (call.with("endport", port), "tcp")
            }
            Self::Outgoing(protocol) if network.is_routed() => (routing("Egress"), protocol),
            Self::Outgoing(protocol) => (Call::new("createEgressFirewallRule"), protocol),
        };
        let call = call
            .with("networkid", &network.id)
            .with("protocol", protocol);
        match protocol {
            "icmp" => call.with("icmptype", -1).with("icmpcode", -1),
            _ => call,
        }
    }
}

/// Whether a rule's list of CIDRs includes all of `wanted`. An empty list includes everything.
fn covers(list: &str, wanted: &str) -> bool {
    let list = parse_cidrs(list);
    let is_included = |wanted| list.iter().any(|cidr| cidr.contains(wanted));
    list.is_empty() || parse_cidrs(wanted).iter().all(is_included)
}

impl NetworkPass<'_> {
    /// Creates the missing rules, once. What the site changes afterwards stays as it is.
    pub fn open_firewall(
        &mut self,
        network: &Network,
        cluster: &CloudStackCluster,
    ) -> Result<Progress> {
        if self.object.status.firewall_rules_opened
            || self.object.metadata.annotations.get(OPENED) == Some(&network.id)
        {
            self.record_opened(network);
            return Ok(Done(()));
        }
        if network.is_routed() {
            self.object.spec.control_plane_endpoint.port = self.endpoint_port(cluster);
        }
        let needs = self.needs(network)?;
        if needs.is_empty() {
            return Ok(Done(()));
        }
        let rules = match self.firewall_rules(network) {
            Err(error) if failure::is_not_allowed(&error) => None,
            rules => Some(rules?),
        };
        // The list may lack a rule that makes ours a duplicate, so the last step tracks the
        // progress.
        let last_done = needs.iter().position(|(traffic, _)| {
            let step = traffic.resource().creation();
            let failure = self.last.failure(&step);
            self.last.succeeded(&step) || failure.is_some_and(|it| failure::is_duplicate_rule(&it))
        });
        for (index, &(traffic, is_tagged)) in needs.iter().enumerate() {
            let resource = traffic.resource();
            let mut listed = rules.iter().flatten();
            if let Some(rule) = listed.find(|rule| traffic.is_allowed_by(rule, network)) {
                if is_tagged {
                    self.drop_claim_if_forged(&resource, &resource.name, "", "")?;
                    ready!(self.tag(&resource, &rule.id)?);
                }
            } else if Some(index) > last_done {
                let call = traffic.creation(network);
                let started = if is_tagged && rules.is_some() {
                    self.create(&resource, &call)
                } else {
                    jobs::start_repeatable(self.cloud, &resource.creation(), &call)
                };
                if !started.as_ref().is_err_and(failure::is_duplicate_rule) {
                    return started;
                }
            }
        }
        self.record_opened(network);
        Ok(Done(()))
    }

    fn record_opened(&mut self, network: &Network) {
        self.object.status.firewall_rules_opened = true;
        let annotations = &mut self.object.metadata.annotations;
        annotations.insert(OPENED.to_owned(), network.id.clone());
    }

    /// Deletes the rules that a provider created and no other cluster or VM uses.
    pub fn close_firewall(&mut self, network: &Network) -> Result<Progress> {
        let mut needs = self.needs(network)?;
        needs.retain(|&(_, is_tagged)| is_tagged);
        if needs.is_empty() {
            return Ok(Done(()));
        }
        let rules = self.firewall_rules(network)?;
        let command = if network.is_routed() {
            "deleteRoutingFirewallRule"
        } else {
            "deleteEgressFirewallRule"
        };
        // A cluster that was there before the rules' tags needs them too, as does any other VM.
        let is_shared = !in_use::other_users(network)?.is_empty() || self.has_vms(network)?;
        for (traffic, _) in needs {
            let is_needed = is_shared && matches!(traffic, Traffic::Outgoing(_));
            let resource = traffic.resource();
            self.drop_claim_if_forged(&resource, &resource.name, "", "")?;
            for rule in rules.iter().filter(|it| traffic.is_allowed_by(it, network)) {
                if ready!(self.remove_cluster_tag(&resource, &rule.id)?) && !is_needed {
                    let step = format!("delete {resource}");
                    let call = Call::new(command).with("id", &rule.id);
                    return jobs::start_repeatable(self.cloud, &step, &call);
                }
            }
        }
        Ok(Done(()))
    }

    /// Returns the traffic that needs a rule, and for each whether that rule is tagged.
    fn needs(&self, network: &Network) -> Result<Vec<(Traffic, bool)>> {
        // A VPC has ACLs instead. Where egress is allowed by default, a rule would block it.
        if !network.vpcid.is_empty() || (network.egressdefaultpolicy && !network.is_routed()) {
            return Ok(Vec::new());
        }
        let tags = self.tags(&ResourceName::network(&network.name), &network.id)?;
        let is_made_by_hand = tags.created().is_none();
        let mut needs = Vec::new();
        if !network.egressdefaultpolicy {
            needs.extend(["tcp", "udp", "icmp"].map(|it| (Traffic::Outgoing(it), is_made_by_hand)));
        }
        // Whoever made a network by hand decides who may reach it.
        if network.is_routed() && !is_made_by_hand {
            let port = self.object.spec.control_plane_endpoint.port;
            needs.push((Traffic::Incoming(port), true));
        }
        Ok(needs)
    }

    fn firewall_rules(&self, network: &Network) -> Result<Vec<FirewallRule>> {
        let command = if network.is_routed() {
            "listRoutingFirewallRules"
        } else {
            FirewallRule::LIST
        };
        let query = self.cloud.call(command).with("listall", true);
        self.cloud.all(query.with("networkid", &network.id))
    }
}
