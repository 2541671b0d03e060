//! Names a machine's IPAddressClaims as the original provider does, and turns their addresses into
//! leases.

use capwasm_sdk::ipam::{AddressClaim, Allocation};
use capwasm_sdk::kube::Api;
use capwasm_sdk::{Done, Error, Progress, Result, ready, wait};
use ipnet::IpNet;

use super::context::Context;
use super::state::Machine;
use crate::family::Family;
use crate::kinds::ipam::{self, Pool, PoolRef};
use crate::kinds::{Device, Network, Version};
use crate::names::{self, DEFAULT_GATEWAY, GATEWAY_METRIC, METRIC, POOL_OFFSET, ZONE_LABEL};
use crate::network::Lease;

const PENDING: &str = "WaitingForStaticIPAllocation";

/// An IPAddressClaim that a machine should have.
struct DesiredClaim<'a> {
    name: String,
    device: &'a Device,
    /// The pool to claim from, or `None` if only an existing claim may be used.
    pool: Option<PoolRef>,
    /// The index among the device's pools, if the claim is named by index.
    offset: Option<usize>,
    is_default: bool,
}

/// Creates the missing claims, and waits until each has an address.
pub fn obtain(
    machine: &Machine,
    context: &Context,
    network: &Network,
) -> Result<Progress<Vec<Lease>>> {
    leases(&desired_claims(machine, context, network)?, network)
}

/// Returns the addresses of a VM that has already booted. It creates no claim, because a new claim
/// would get an address that the VM does not use.
pub fn existing(machine: &Machine, context: &Context) -> Result<Progress<Vec<Lease>>> {
    let network = context.network(machine)?;
    let mut claims = desired_claims(machine, context, &network)?;
    let has_only_dhcp = network.uses_dhcp() && claims.iter().all(|it| it.pool.is_none());
    for claim in &mut claims {
        // The cluster's pools may have changed since, and the offsets with them.
        claim.pool = None;
        claim.is_default &= claim.offset.is_none();
    }
    let leases = ready!(leases(&claims, &network)?);
    if leases.is_empty() && !has_only_dhcp && machine.field("status.addresses").is_none() {
        let message = "the VM has booted, and none of its IPAddressClaims exists; restore them, \
                       or delete the Machine, since its addresses are no longer reserved";
        return Ok(wait(PENDING).because(message));
    }
    Ok(Done(leases))
}

fn desired_claims<'a>(
    machine: &Machine,
    context: &Context,
    network: &'a Network,
) -> Result<Vec<DesiredClaim<'a>>> {
    let zone_pools = context.pools_of(&network.zone)?;
    let is_named_by_family = is_named_by_family(machine, network)?;
    let mut claims = Vec::new();
    for device in &network.network_devices {
        let zone_pool = |family| -> Result<_> {
            let is_configured = zone_pools.configured().any(|(other, _)| other == family);
            let name = names::pool(&context.cluster.metadata.name, &network.zone, family);
            let is_wanted = is_configured
                && (device.is_default(family)
                    || (!network.has_default(family)
                        && has_default_claim(machine, device, &name)?));
            Ok((is_wanted && !device.uses_dhcp(family)).then(|| PoolRef::local(name)))
        };
        if is_named_by_family {
            for family in Family::ALL {
                claims.push(DesiredClaim {
                    name: names::claim_by_family(&machine.metadata.name, &device.name, family),
                    device,
                    pool: own_pool(device, family)?.or(zone_pool(family)?),
                    offset: None,
                    is_default: device.name == "net0",
                });
            }
        } else {
            let defaults = [zone_pool(Family::V4)?, zone_pool(Family::V6)?];
            let defaults = Vec::from_iter(defaults.into_iter().flatten());
            for (offset, pool) in defaults.iter().chain(&device.ip_pool_ref).enumerate() {
                claims.push(DesiredClaim {
                    name: names::claim_by_offset(&machine.metadata.name, &device.name, offset),
                    device,
                    pool: Some(pool.clone()),
                    offset: Some(offset),
                    is_default: offset < defaults.len(),
                });
            }
        }
    }
    Ok(claims)
}

/// Whether the device already has its default address from this pool. The original provider and
/// earlier releases claim one even for a device that declines it, and such a machine keeps it.
fn has_default_claim(machine: &Machine, device: &Device, pool: &str) -> Result<bool> {
    for offset in 0..Family::ALL.len() {
        let name = names::claim_by_offset(&machine.metadata.name, &device.name, offset);
        if let Some(claim) = Api::untyped(ipam::CLAIM).get(&name)?
            && claim["spec"]["poolRef"]["name"] == pool
            && claim.metadata.annotations.contains_key(DEFAULT_GATEWAY)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the claims have `v1alpha1`'s names. A converted machine keeps its existing claims.
fn is_named_by_family(machine: &Machine, network: &Network) -> Result<bool> {
    if Version::of(machine) == Version::V1Alpha1 {
        return Ok(true);
    }
    for device in &network.network_devices {
        for family in Family::ALL {
            let name = names::claim_by_family(&machine.metadata.name, &device.name, family);
            // This adopts a restored claim. It also waits for another owner's, which does not count.
            if AddressClaim::named(&name).existing()? != Done(None)
                && let Some(claim) = Api::untyped(ipam::CLAIM).get(&name)?
                && let owners = claim.metadata.owner_references
                && owners.iter().any(|it| it.uid == machine.metadata.uid)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn own_pool(device: &Device, family: Family) -> Result<Option<PoolRef>> {
    for pool in &device.ip_pool_ref {
        // A conversion has put both families in one list.
        let its_family = match pool.family {
            None => Pool::read(&pool.target())?.and_then(|pool| pool.family()),
            known => known,
        };
        if its_family == Some(family) {
            return Ok(Some(pool.clone()));
        }
    }
    Ok(None)
}

fn leases(claims: &[DesiredClaim], network: &Network) -> Result<Progress<Vec<Lease>>> {
    // Every claim is made before the first is waited for, so that IPAM answers them together.
    let answers = claims.iter().map(request).collect::<Result<Vec<_>>>()?;
    let mut leases = Vec::new();
    for (desired, answer) in claims.iter().zip(answers) {
        if let Some(given) = ready!(answer.with_reason(PENDING)) {
            let flag = given.annotations.get(DEFAULT_GATEWAY);
            leases.push(Lease {
                device: desired.device.name.clone(),
                address: IpNet::new(given.address, given.prefix)?,
                gateway: given.gateway,
                metric: metric(&given)?,
                is_default: desired.is_default || flag.is_some_and(|it| it == "true"),
                name: given.name,
            });
        }
    }
    // If the first device declines the zone's pool, its own first address stands in.
    let first = network.network_devices.first().map(|it| &it.name);
    for family in Family::ALL
        .into_iter()
        .filter(|&it| !network.has_default(it))
    {
        let mut own = leases.iter_mut().filter(|it| Some(&it.device) == first);
        if let Some(lease) = own.find(|it| Family::of(it.address.addr()) == family) {
            lease.is_default = true;
        }
    }
    Ok(Done(leases))
}

fn request(desired: &DesiredClaim) -> Result<Progress<Option<Allocation>>> {
    let mut claim = AddressClaim::named(&desired.name);
    let Some(pool) = desired.pool.as_ref().map(PoolRef::target) else {
        return claim.existing();
    };
    if let Some(offset) = desired.offset {
        claim = claim.annotation(POOL_OFFSET, offset.to_string());
        if desired.is_default {
            claim = claim.annotation(DEFAULT_GATEWAY, "true");
        }
        let labels = Pool::read(&pool)?.map(|it| it.metadata.labels);
        if let Some(zone) = labels.unwrap_or_default().remove(ZONE_LABEL) {
            claim = claim.label(ZONE_LABEL, zone);
        }
    } else if let Some(given) = ready!(claim.existing()?) {
        // A claim that is named by its family counts whichever pool it is for.
        return Ok(Done(Some(given)));
    }
    claim.obtain(&pool)?.and_then(|given| Ok(Done(Some(given))))
}

fn metric(given: &Allocation) -> Result<Option<u32>> {
    let annotations = Pool::read(&given.pool)?.map(|pool| pool.metadata.annotations);
    let text = |key| Some(annotations.as_ref()?.get(key)?.trim()).filter(|it| !it.is_empty());
    let text = text(GATEWAY_METRIC).or(text(METRIC));
    text.map(str::parse).transpose().map_err(|_| {
        let pool = &given.pool.name;
        let message = format!("the metric annotation of pool {pool} is not a number");
        Error::no_retry("InvalidNetwork", message)
    })
}
