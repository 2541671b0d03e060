//! Commands for guest networks.

use std::{net::Ipv4Addr, ops::RangeInclusive};

use ipnet::Ipv4Net;

use super::{catalogue::serves, *};

/// The subnet from which routed networks are cut.
const ROUTED_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(172, 30, 0, 0), 16);
/// The defaults of `routed.network.ipv4.min.cidr.size` and `routed.network.ipv4.max.cidr.size`.
const ROUTED_SIZES: RangeInclusive<u8> = 22..=30;

pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.network_scope()?;
    let zone = cx.id::<Zone>("zoneid")?;
    let vpc = cx.id::<Vpc>("vpcid")?;
    let names = if cx.is_old() {
        Names::Ignored
    } else {
        Names::Exact
    };
    let found = cx.select::<Network>(names)?.filter(|network| {
        network.owner.iter().all(|owner| scope.has(owner))
            && matches_filter(zone, &network.zone)
            && matches_filter(vpc, network.vpc.as_ref())
            && cx.params.allows("type", &format!("{:?}", network.kind))
    });
    cx.page("network", found, |network| render(cx.cloud, network))
}

/// Creates a network. Several networks may have the same name.
pub fn create(cx: &mut Context) -> Result<Value> {
    let (name, display_text) = cx.new_names()?;
    let zone = cx.required::<Zone>("zoneid")?.id;
    let offering: NetworkOffering = cx.required("networkofferingid")?;
    require!(
        serves(&offering.zone, Some(&zone)),
        "The network offering is not available in zone {zone}"
    );
    let owner = cx.owner()?;
    let subnet = subnet(cx, &offering)?;
    let vpc = cx.optional::<Vpc>("vpcid")?;
    require!(
        offering.for_vpc == vpc.is_some(),
        "Network offering {} can't be used {} a VPC",
        offering.name,
        if offering.for_vpc { "outside" } else { "in" }
    );
    if let Some(vpc) = &vpc {
        if vpc.owner != owner {
            return Err(Error::denied(format!("VPC {} has another owner", vpc.id)));
        }
        require!(vpc.zone == zone, "VPC {} is not in zone {zone}", vpc.id);
        let (cidr, _) = subnet.ok_or_else(|| missing("gateway"))?;
        check_tier(cx.cloud, vpc, cidr)?;
    }
    cx.cloud.check_quota(&owner, Resource::Networks, 1)?;

    let vpc = vpc.map(|vpc| vpc.id);
    let id = cx
        .cloud
        .create_network(name, &owner, &zone, &offering, subnet, vpc);
    if let Some(network) = cx.cloud.get_mut::<Network>(&id) {
        network.display_text = display_text.into();
    }
    Ok(json!({"network": render(cx.cloud, cx.cloud.existing(&id)?)}))
}

/// Returns the subnet and the gateway. A routed network needs either them or a size.
fn subnet(cx: &Context, offering: &NetworkOffering) -> Result<Option<(Ipv4Net, Ipv4Addr)>> {
    let given = given_subnet(cx)?;
    let Some(size) = cx.params.parsed::<u8>("cidrsize")? else {
        require!(
            !offering.routed || given.is_some(),
            "network cidr or cidr size is required for Isolated networks with ROUTED mode"
        );
        require!(
            !offering.routed || cx.caller.is_root(),
            "Only root admin can set the gateway/netmask of Isolated networks with ROUTED mode"
        );
        return Ok(given);
    };
    require!(
        offering.routed && given.is_none() && ROUTED_SIZES.contains(&size),
        "The parameter cidrsize is in {ROUTED_SIZES:?}, and is for a routed network without a gateway"
    );
    let overlaps = |one: &Ipv4Net, other: &Ipv4Net| one.contains(other) || other.contains(one);
    let mut subnets = ROUTED_RANGE.subnets(size).into_iter().flatten();
    let free = subnets.find(|it| {
        !cx.cloud
            .networks
            .iter()
            .any(|other| overlaps(it, &other.cidr))
    });
    let free = free.ok_or_else(|| Error::internal("No subnet of that size is free"))?;
    Ok(free.hosts().next().map(|gateway| (free, gateway)))
}

fn given_subnet(cx: &Context) -> Result<Option<(Ipv4Net, Ipv4Addr)>> {
    match (cx.params.parsed("gateway")?, cx.params.parsed("netmask")?) {
        (None, None) => Ok(None),
        (Some(gateway), Some(netmask)) => {
            let cidr = Ipv4Net::with_netmask(gateway, netmask)
                .map_err(|_| Error::invalid(format!("Invalid netmask {netmask}")))?;
            require!(
                gateway != cidr.network() && gateway != cidr.broadcast(),
                "Invalid gateway {gateway}"
            );
            Ok(Some((cidr.trunc(), gateway)))
        }
        _ => Err(Error::invalid(
            "The parameters gateway and netmask come together",
        )),
    }
}

fn check_tier(cloud: &Cloud, vpc: &Vpc, cidr: Ipv4Net) -> Result<()> {
    require!(
        vpc.cidr.contains(&cidr),
        "Network cidr {cidr} is not within vpc cidr {}",
        vpc.cidr
    );
    for tier in cloud.tiers(&vpc.id) {
        require!(
            !tier.cidr.contains(&cidr) && !cidr.contains(&tier.cidr),
            "Network cidr {cidr} overlaps that of network {}",
            tier.id
        );
    }
    Ok(())
}

/// Deletes a network. The job fails if the network has a VM that is not being expunged.
pub fn delete(cx: &mut Context) -> Result<Work> {
    let Network { id, owner, .. } = cx.required("id")?;
    cx.caller.check(cx.cloud, owner.as_ref())?;
    Ok(Work::plain(move |cloud| {
        cloud.existing::<Network>(&id)?;
        let mut vms = cloud.vms.iter();
        if vms.any(|vm| vm.is_on(&id) && vm.state != VmState::Expunging) {
            return Err(Error::internal("Failed to delete network"));
        }
        cloud.delete_network(&id);
        Ok(())
    }))
}

fn render(cloud: &Cloud, network: &Network) -> Value {
    let is_isolated = network.kind == NetworkKind::Isolated;
    let state = match network.kind {
        NetworkKind::Shared => "Setup",
        _ if cloud.vms.iter().any(|vm| vm.is_on(&network.id)) => "Implemented",
        _ => "Allocated",
    };
    let offering = network.offering.as_ref();
    let fields = json!({
        "id": network.id,
        "name": network.name,
        "displaytext": network.display_text,
        "type": format!("{:?}", network.kind),
        "traffictype": "Guest",
        "state": state,
        "created": vms::timestamp(network.created),
        "cidr": network.cidr.to_string(),
        "gateway": network.gateway,
        "netmask": network.cidr.netmask(),
        "networkofferingid": offering,
        "networkofferingname": offering.and_then(|id| cloud.name_of::<NetworkOffering>(id)),
        "vpcid": network.vpc,
        "vpcname": network.vpc.as_ref().and_then(|id| cloud.name_of::<Vpc>(id)),
        "ip4routing": network.routed.then_some("Static"),
        "egressdefaultpolicy": is_isolated.then_some(network.egress_allowed),
    });
    cloud.with_common_fields(fields, &network.zone, network.owner.as_ref())
}
