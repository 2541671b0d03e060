//! Renders a network configuration as systemd-networkd units, for Ignition.

use std::fmt::Display;

use super::{Link, NetworkConfig, Routing, Vrf};

/// Returns the name and the contents of each unit.
pub fn units(config: &NetworkConfig) -> Vec<(String, String)> {
    let mut units = Vec::new();
    for (index, link) in config.links.iter().enumerate() {
        let unit = link_unit(link, config.vrf_of(link));
        units.push((format!("{index:02}-{}.network", link.name), unit.0));
    }
    for (index, vrf) in config.vrfs.iter().enumerate() {
        let stem = format!("{:02}-vrf{index}", config.links.len() + index);
        let device = Unit::default()
            .section("NetDev")
            .set("Name", [&vrf.name])
            .set("Kind", ["vrf"])
            .section("VRF")
            .set("Table", [vrf.table]);
        let network = Unit::default()
            .section("Match")
            .set("Name", [&vrf.name])
            .section("Network")
            .set("ConfigureWithoutCarrier", ["yes"])
            .routing(&vrf.routing, Some(vrf.table));
        units.push((format!("{stem}.netdev"), device.0));
        units.push((format!("{stem}.network"), network.0));
    }
    units
}

fn link_unit(link: &Link, vrf: Option<&Vrf>) -> Unit {
    let mut unit = Unit::default()
        .section("Match")
        .set("MACAddress", [&link.mac]);
    if link.mtu.is_some() {
        unit = unit.section("Link").set("MTUBytes", link.mtu);
    }
    if link.dhcp4 || link.dhcp6 {
        // The default identifier comes from the machine ID, which clones may share.
        unit = unit.section("DHCP").set("ClientIdentifier", ["mac"]);
        unit = unit.set("RouteMetric", link.dhcp_metric);
    }
    let dhcp = match (link.dhcp4, link.dhcp6) {
        (true, true) => "yes",
        (true, false) => "ipv4",
        (false, true) => "ipv6",
        (false, false) => "no",
    };
    unit.section("Network")
        .set("DHCP", [dhcp])
        .set("VRF", vrf.map(|vrf| &vrf.name))
        .set("DNS", &link.name_servers)
        .set("Address", &link.addresses)
        .routing(&link.routing, None)
}

#[derive(Default)]
struct Unit(String);

impl Unit {
    fn section(mut self, name: &str) -> Self {
        let gap = if self.0.is_empty() { "" } else { "\n" };
        self.0 += &format!("{gap}[{name}]\n");
        self
    }

    /// Appends one `key=value` line for each value.
    fn set(mut self, key: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        for value in values {
            self.0 += &format!("{key}={value}\n");
        }
        self
    }

    fn routing(mut self, routing: &Routing, table: Option<u32>) -> Self {
        for route in &routing.routes {
            self = self
                .section("Route")
                .set("Destination", [route.to])
                .set("Gateway", route.via)
                .set("GatewayOnLink", route.on_link.then_some("yes"))
                .set("Metric", route.metric)
                .set("Table", route.table.or(table));
        }
        for rule in &routing.rules {
            self = self
                .section("RoutingPolicyRule")
                .set("To", rule.to)
                .set("From", rule.from)
                .set("Priority", rule.priority)
                .set("Table", [rule.table]);
        }
        self
    }
}
