//! Commands for an isolated network's firewall: egress rules, or routing rules if it is routed.

use ipnet::Ipv4Net;

use super::*;

pub fn list_egress(cx: &Context) -> Result<Value> {
    list(cx, false)
}

pub fn list_routing(cx: &Context) -> Result<Value> {
    list(cx, true)
}

pub fn create_egress(cx: &mut Context) -> Result<Work> {
    create(cx, false, "Egress")
}

/// Creates a routing rule, which is for incoming traffic unless the call says otherwise.
pub fn create_routing(cx: &mut Context) -> Result<Work> {
    let direction = ["Ingress", "Egress"]
        .into_iter()
        .find(|direction| cx.params.allows("traffictype", direction))
        .ok_or_else(|| Error::invalid("Invalid traffictype"))?;
    create(cx, true, direction)
}

pub fn delete(cx: &mut Context) -> Result<Work> {
    let FirewallRule { id, network, .. } = cx.required("id")?;
    let network: &Network = cx.cloud.existing(&network)?;
    cx.caller.check(cx.cloud, network.owner.as_ref())?;
    Ok(Work::plain(move |cloud| {
        cloud.existing::<FirewallRule>(&id)?;
        cloud.remove::<FirewallRule>(&id);
        Ok(())
    }))
}

fn list(cx: &Context, routing: bool) -> Result<Value> {
    let scope = cx.scope()?;
    let network = cx.id::<Network>("networkid")?;
    let found = cx.select::<FirewallRule>(Names::Ignored)?.filter(|rule| {
        let owner = cx
            .cloud
            .get::<Network>(&rule.network)
            .and_then(|it| it.owner.as_ref());
        owner.is_some_and(|owner| scope.has(owner))
            && rule.routing == routing
            && matches_filter(network, &rule.network)
            && (!routing || cx.params.allows("traffictype", &rule.traffic_type))
    });
    cx.page("firewallrule", found, render)
}

fn create(cx: &mut Context, routing: bool, direction: &str) -> Result<Work> {
    let network: Network = cx.required("networkid")?;
    require!(
        network.kind == NetworkKind::Isolated && network.vpc.is_none() && network.routed == routing,
        "Network {} does not support this kind of firewall rule",
        network.id
    );
    cx.caller.check(cx.cloud, network.owner.as_ref())?;
    let protocol = cx.params.required("protocol")?.to_lowercase();
    let anywhere = routing.then(Ipv4Net::default);
    let rule = FirewallRule {
        sources: cidrs(cx, "cidrlist", anywhere.or(Some(network.cidr)))?,
        destinations: cidrs(cx, "destcidrlist", anywhere)?,
        id: new_id(),
        network: network.id,
        routing,
        traffic_type: direction.into(),
        ports: ports(cx, &protocol)?,
        icmp: icmp(cx, &protocol)?,
        protocol,
    };
    for other in &cx.cloud.firewall_rules {
        check_conflict(&rule, other)?;
    }

    let id = cx.cloud.insert(rule);
    let created = id.clone();
    let work =
        Work::new(move |cloud| Ok(json!({"firewallrule": render(cloud.existing(&created)?)})));
    Ok(work.creating(&id, Cloud::remove::<FirewallRule>))
}

fn cidrs(cx: &Context, name: &str, default: Option<Ipv4Net>) -> Result<Vec<Ipv4Net>> {
    match &cx.params.list(name)[..] {
        [] => Ok(Vec::from_iter(default)),
        given => given.iter().map(|cidr| parse(name, cidr)).collect(),
    }
}

fn ports(cx: &Context, protocol: &str) -> Result<Option<(u16, u16)>> {
    let first = cx.params.parsed("startport")?;
    let last = cx.params.parsed("endport")?;
    let ports = first.map(|first| (first, last.unwrap_or(first)));
    match protocol {
        "tcp" | "udp" => {
            require!(
                ports.is_none_or(|(a, b)| 0 < a && a <= b),
                "Invalid port range"
            );
        }
        "icmp" | "all" => {
            require!(ports.is_none(), "Protocol {protocol} takes no ports");
        }
        _ => return Err(Error::invalid(format!("Invalid protocol {protocol}"))),
    }
    Ok(ports)
}

fn icmp(cx: &Context, protocol: &str) -> Result<Option<(i32, i32)>> {
    let kind = cx.params.parsed("icmptype")?;
    let code = cx.params.parsed("icmpcode")?;
    if protocol == "icmp" {
        return Ok(Some((kind.unwrap_or(-1), code.unwrap_or(-1))));
    }
    require!(
        kind.or(code).is_none(),
        "Only protocol icmp takes icmptype and icmpcode"
    );
    Ok(None)
}

/// Fails if two rules conflict, which takes an equal source and an equal destination. Each kind
/// of conflict has its own code and message.
fn check_conflict(new: &FirewallRule, old: &FirewallRule) -> Result<()> {
    let FirewallRule { id, protocol, .. } = old;
    let share = |one: &[Ipv4Net], other: &[Ipv4Net]| {
        one == other || one.iter().any(|cidr| other.contains(cidr))
    };
    if (&new.network, &new.traffic_type, &new.protocol)
        != (&old.network, &old.traffic_type, protocol)
        || !share(&new.sources, &old.sources)
        || !share(&new.destinations, &old.destinations)
    {
        return Ok(());
    }
    match (new.ports, old.ports) {
        _ if new.icmp != old.icmp => Ok(()),
        _ if new.icmp.is_some() => {
            Err(Error::invalid(format!("New rule conflicts with rule {id}")))
        }
        (None, None) => Err(Error::new(
            537,
            format!("There is already a {protocol} rule {id}"),
        )),
        (Some(new), Some(old)) if new.0 <= old.1 && old.0 <= new.1 => Err(Error::new(
            537,
            format!("The range conflicts with rule {id}"),
        )),
        _ => Ok(()),
    }
}

fn render(rule: &FirewallRule) -> Value {
    let (first, last) = rule.ports.unzip();
    let (kind, code) = rule.icmp.unzip();
    let joined = |cidrs: &[Ipv4Net]| Vec::from_iter(cidrs.iter().map(Ipv4Net::to_string)).join(",");
    json!({
        "id": rule.id,
        "networkid": rule.network,
        "state": "Active",
        "traffictype": rule.traffic_type,
        "protocol": rule.protocol,
        "startport": first,
        "endport": last,
        "icmptype": kind,
        "icmpcode": code,
        "cidrlist": joined(&rule.sources),
        "destcidrlist": joined(&rule.destinations),
    })
}
