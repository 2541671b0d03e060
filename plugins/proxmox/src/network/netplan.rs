//! Renders a network configuration as netplan, for cloud-init.

use serde_json::{Map, Value, json};

use super::{Link, NetworkConfig, Routing, Vrf};

pub fn document(config: &NetworkConfig) -> Value {
    let ethernets = config.links.iter().map(|it| (it.name.clone(), link(it)));
    let vrfs = config.vrfs.iter().map(|it| (it.name.clone(), vrf(it)));
    json!({"network": without_empty(json!({
        "version": 2,
        "renderer": "networkd",
        "ethernets": Map::from_iter(ethernets),
        "vrfs": Map::from_iter(vrfs),
    }))})
}

fn link(link: &Link) -> Value {
    let overrides = link.dhcp_metric.map(|it| json!({"route-metric": it}));
    let fields = json!({
        "match": {"macaddress": link.mac},
        "dhcp4": link.dhcp4,
        "dhcp6": link.dhcp6,
        // The default comes from the machine ID, which the clones of a template may share.
        "dhcp-identifier": link.dhcp4.then_some("mac"),
        "dhcp4-overrides": overrides,
        "dhcp6-overrides": overrides,
        "addresses": link.addresses,
        "nameservers": without_empty(json!({"addresses": link.name_servers})),
        "mtu": link.mtu,
    });
    with_routing(fields, &link.routing)
}

fn vrf(vrf: &Vrf) -> Value {
    let fields = json!({"table": vrf.table, "interfaces": vrf.members});
    with_routing(fields, &vrf.routing)
}

fn with_routing(mut fields: Value, routing: &Routing) -> Value {
    fields["routes"] = json!(routing.routes);
    fields["routing-policy"] = json!(routing.rules);
    without_empty(fields)
}

fn without_empty(mut fields: Value) -> Value {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| ![json!(null), json!([]), json!({})].contains(value));
    }
    fields
}
