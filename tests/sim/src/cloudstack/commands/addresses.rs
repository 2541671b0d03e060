//! Commands for public addresses and for the addresses of shared networks.

use super::*;

/// Lists addresses. `networkid` is the network that an address comes from, so it matches nothing
/// for an isolated network. Only a root admin sees the free addresses of a shared network, and with
/// the free ones it sees those of every owner.
pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let zone = cx.id::<Zone>("zoneid")?;
    let source = cx.id::<Network>("networkid")?;
    let network = cx.id::<Network>("associatednetworkid")?;
    let vpc = cx.id::<Vpc>("vpcid")?;
    let public = cx.params.flag("forvirtualnetwork") != Some(false);
    let asks_for_free = cx.params.flag("allocatedonly") == Some(false)
        || cx
            .params
            .text("state")
            .is_some_and(|state| state.eq_ignore_ascii_case("Free"));
    let shows_free = asks_for_free && (public || cx.caller.is_root());
    let shows_all = asks_for_free && cx.caller.is_root();
    let source_nat = cx.params.flag("issourcenat");
    let found = cx.select::<Address>(Names::Ignored)?.filter(|address| {
        address
            .owner
            .as_ref()
            .map_or(shows_free, |owner| shows_all || scope.has(owner))
            && address.shared_network.is_none() == public
            && matches_filter(zone, &address.zone)
            && matches_filter(source, address.shared_network.as_ref())
            && matches_filter(network, address.network.as_ref())
            && matches_filter(vpc, address.vpc.as_ref())
            && source_nat.is_none_or(|wanted| wanted == address.source_nat)
            && cx.params.allows("ipaddress", &address.ip.to_string())
            && cx.params.allows("state", state(address))
    });
    cx.page("publicipaddress", found, |address| {
        render(cx.cloud, address)
    })
}

/// Allocates an address at once, and attaches it to its network or VPC when the job ends.
pub fn associate(cx: &mut Context) -> Result<Work> {
    let network = cx.optional::<Network>("networkid")?;
    let (target, zone, owner) = match (cx.optional::<Vpc>("vpcid")?, network) {
        (Some(vpc), _) => (vpc.id, vpc.zone, vpc.owner),
        (None, Some(network)) => match network.owner {
            Some(owner) if !network.routed => (network.id, network.zone, owner),
            _ => return Err(Error::invalid("This network takes no public addresses")),
        },
        (None, None) => return Err(missing("networkid")),
    };
    cx.check(&owner)?;
    let names_owner = ["account", "projectid"]
        .iter()
        .any(|name| cx.params.non_empty(name).is_some());
    if names_owner && cx.owner()? != owner {
        return Err(Error::denied(format!("{target} has another owner")));
    }
    require!(
        matches_filter(cx.id::<Zone>("zoneid")?, &zone),
        "{target} is in another zone"
    );
    let wanted = cx.params.parsed("ipaddress")?;
    let mut addresses = cx.cloud.addresses.iter();
    if !addresses.any(|address| address.reserved && Some(address.ip) == wanted) {
        cx.cloud.check_quota(&owner, Resource::Addresses, 1)?;
    }

    let id = cx.cloud.allocate(&zone, &owner, wanted)?;
    let allocated = id.clone();
    let work = Work::new(move |cloud| {
        require!(
            cloud
                .get::<Network>(&target)
                .is_none_or(|network| network.vpc.is_none()),
            "Network {target} belongs to a VPC: specify vpcid"
        );
        cloud.attach_address(&allocated, &target)?;
        Ok(json!({"ipaddress": render(cloud, cloud.existing(&allocated)?)}))
    });
    Ok(work.creating(&id, Cloud::release_address))
}

pub fn reserve(cx: &mut Context) -> Result<Value> {
    let address: Address = cx.required("id")?;
    let owner = cx.owner()?;
    if !address.reserved || address.owner.as_ref() != Some(&owner) {
        require!(
            address.owner.is_none() && address.shared_network.is_none(),
            "Unable to reserve an IP in {} state",
            state(&address)
        );
        cx.cloud.check_quota(&owner, Resource::Addresses, 1)?;
        cx.cloud.reserve(&address.id, &owner);
    }
    Ok(json!({"ipaddress": render(cx.cloud, cx.cloud.existing(&address.id)?)}))
}

/// Frees an address, even one that was reserved before. Old releases leave its tags on it.
pub fn disassociate(cx: &mut Context) -> Result<Work> {
    let address: Address = cx.required("id")?;
    let Address { id, ip, .. } = address;
    require!(
        address.owner.is_some(),
        "The ip address {ip} is not allocated"
    );
    cx.caller.check(cx.cloud, address.owner.as_ref())?;
    require!(
        address.shared_network.is_none(),
        "The ip address {ip} is not a public one"
    );
    let keeps_tags = cx.is_old();
    Ok(Work::plain(move |cloud| {
        if cloud.existing::<Address>(&id)?.source_nat {
            return Err(Error::internal(format!(
                "The ip address {ip} is used for source nat"
            )));
        }
        cloud.release_address(&id);
        cloud.tags.retain(|tag| keeps_tags || tag.resource != id);
        Ok(())
    }))
}

fn state(address: &Address) -> &'static str {
    match address.owner {
        None => "Free",
        Some(_) if address.allocating => "Allocating",
        Some(_) if address.reserved => "Reserved",
        Some(_) => "Allocated",
    }
}

fn render(cloud: &Cloud, address: &Address) -> Value {
    let fields = json!({
        "id": address.id,
        "ipaddress": address.ip,
        "state": state(address),
        "allocated": address.owner.as_ref().map(|_| vms::timestamp(address.allocated)),
        "forvirtualnetwork": address.shared_network.is_none(),
        // The public network of a zone goes by the zone's ID here.
        "networkid": address.shared_network.as_ref().unwrap_or(&address.zone),
        "associatednetworkid": address.network,
        "vpcid": address.vpc,
        "issourcenat": address.source_nat,
        "isstaticnat": false,
    });
    cloud.with_common_fields(fields, &address.zone, address.owner.as_ref())
}
