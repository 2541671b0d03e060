//! Parses routes and policy rules, and expands shorthands such as `default` to CIDRs.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use capwasm_sdk::Result;
use ipnet::IpNet;
use serde::Serialize;

use super::{Lease, address, invalid};
use crate::family::Family;
use crate::kinds;

pub struct Routing {
    pub routes: Vec<Route>,
    pub rules: Vec<Rule>,
}

/// A route. Its fields are named as in netplan, like those of a [`Rule`].
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Route {
    pub to: IpNet,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<u32>,
    /// Whether the router is directly reachable although it is outside the subnet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_link: bool,
}

#[derive(Serialize)]
pub struct Rule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<IpNet>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<IpNet>,
    pub table: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u32>,
}

impl Routing {
    /// Parses the routing of a device or, if `vrf_table` is given, of a VRF.
    pub fn read(spec: &kinds::Routing, vrf_table: Option<u32>) -> Result<Self> {
        let route = |route| Route::read(route, vrf_table);
        let rule = |rule| Rule::read(rule, vrf_table);
        Ok(Self {
            routes: spec.routes.iter().map(route).collect::<Result<_>>()?,
            rules: spec
                .routing_policy
                .iter()
                .map(rule)
                .collect::<Result<_>>()?,
        })
    }
}

impl Route {
    pub fn through_gateway(lease: &Lease) -> Option<Self> {
        let gateway = lease.gateway?;
        let is_link_local = matches!(gateway, IpAddr::V6(v6) if v6.is_unicast_link_local());
        Some(Self {
            to: everything(Family::of(gateway)),
            via: Some(gateway),
            metric: lease.metric,
            table: None,
            on_link: !is_link_local && !lease.address.contains(&gateway),
        })
    }

    fn read(spec: &kinds::Route, vrf_table: Option<u32>) -> Result<Self> {
        let via = Some(spec.via.trim()).filter(|text| !text.is_empty());
        let via = via.map(address).transpose()?;
        let family = spec.is6.map(Family::v6_if).or(via.map(Family::of));
        let to = target(&spec.to, family)?.ok_or_else(|| invalid("a route needs `to`"))?;
        if let Some(via) = via.filter(|&via| Family::of(via) != Family::of(to.addr())) {
            return Err(invalid(format!(
                "the route to {to} via {via} mixes families"
            )));
        }
        check_table("route", spec.table, vrf_table)?;
        Ok(Self {
            to,
            via,
            metric: spec.metric,
            table: spec.table,
            on_link: false,
        })
    }
}

impl Rule {
    fn read(spec: &kinds::Policy, vrf_table: Option<u32>) -> Result<Self> {
        let explicit = subnet(&spec.to).or(subnet(&spec.from));
        let implied = explicit.map(|net| Family::of(net.addr()));
        let family = spec.is6.map(Family::v6_if).or(implied);
        let to = target(&spec.to, family)?;
        let from = target(&spec.from, family)?;
        match (to, from) {
            (None, None) => return Err(invalid("a routing policy needs `to` or `from`")),
            (Some(to), Some(from)) if Family::of(to.addr()) != Family::of(from.addr()) => {
                let message = format!("the routing policy from {from} to {to} mixes families");
                return Err(invalid(message));
            }
            _ => {}
        }
        check_table("routing policy", spec.table, vrf_table)?;
        let table = spec.table.or(vrf_table);
        Ok(Self {
            to,
            from,
            table: table.ok_or_else(|| invalid("a device's routing policy needs a table"))?,
            priority: spec.priority,
        })
    }
}

fn check_table(what: &str, table: Option<u32>, vrf_table: Option<u32>) -> Result<()> {
    match table.zip(vrf_table) {
        Some((table, own)) if table != own => Err(invalid(format!(
            "a {what} names the table {table} in the VRF of table {own}"
        ))),
        _ => Ok(()),
    }
}

fn everything(family: Family) -> IpNet {
    let zero = family.pick(Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into());
    IpNet::new_assert(zero, 0)
}

fn subnet(text: &str) -> Option<IpNet> {
    let single = text.trim().parse::<IpAddr>().map(IpNet::from);
    single.ok().or(text.trim().parse().ok())
}

fn target(text: &str, family: Option<Family>) -> Result<Option<IpNet>> {
    match (text.trim(), family) {
        ("", _) => Ok(None),
        ("default" | "all", Some(family)) => Ok(Some(everything(family))),
        ("default" | "all", None) => Err(invalid(format!(
            "nothing tells the family of {text:?}; set is6, or write 0.0.0.0/0 or ::/0"
        ))),
        _ => subnet(text)
            .map(Some)
            .ok_or_else(|| invalid(format!("{text:?} is not an address or a CIDR"))),
    }
}
