//! Turns an isolated network's firewall into an ACL of LXD, which rejects what it does not allow.

use capwasm_sim::cloudstack::{FirewallRule, Router};
use serde_json::{Value, json};

/// Nothing outside reaches a guest. A guest reaches its own network, its router's balancers, and
/// whatever the egress rules allow.
pub fn acl(router: &Router) -> Value {
    let network = &router.network;
    assert!(
        network.vpc.is_none() && !network.routed && !network.egress_allowed,
        "the stand-in has only the firewall of CloudStack's default isolated network"
    );
    let subnet = network.cidr.to_string();
    let mut egress = vec![allow(json!({"destination": subnet}))];
    egress.extend(router.balancers.keys().map(|endpoint| {
        allow(json!({
            "protocol": "tcp",
            "destination": endpoint.ip(),
            "destination_port": endpoint.port().to_string(),
        }))
    }));
    egress.extend(router.firewall_rules.iter().map(egress_rule));
    json!({"ingress": [allow(json!({"source": subnet}))], "egress": egress})
}

fn egress_rule(rule: &FirewallRule) -> Value {
    let protocol = match &*rule.protocol {
        "all" => "",
        "icmp" => "icmp4",
        other => other,
    };
    let mut fields = json!({"protocol": protocol});
    if let Some((first, last)) = rule.ports {
        fields["destination_port"] = format!("{first}-{last}").into();
    }
    if let Some((kind, code)) = rule.icmp {
        for (field, value) in [("icmp_type", kind), ("icmp_code", code)] {
            if value != -1 {
                fields[field] = value.to_string().into();
            }
        }
    }
    allow(fields)
}

fn allow(mut rule: Value) -> Value {
    rule["action"] = "allow".into();
    rule["state"] = "enabled".into();
    rule
}
