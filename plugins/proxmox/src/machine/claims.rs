//! Creates a machine's IPAddressClaims, and reads the addresses that IPAM allocates for them.

use std::net::IpAddr;

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Error, Progress, Result, ready, wait};
use ipnet::IpNet;

use super::Machine;
use super::context::Context;
use crate::kinds::ipam::{Claim, IpAddress, PoolRef};
use crate::kinds::{Device, Network, ProxmoxMachine, Version};
use crate::names;
use crate::network::{Family, Lease};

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
    let mut claims = Vec::new();
    for desired in desired_claims(machine, context, network)? {
        let claim = match (read(machine, &desired.name)?, &desired.pool) {
            (Some(claim), _) => claim,
            (None, Some(pool)) => create(machine, &desired, pool)?,
            (None, None) => continue,
        };
        claims.push((desired, claim));
    }
    leases(machine, claims)
}

/// Returns the addresses of a VM that has already booted. It creates no claim, because a new claim
/// would get an address that the VM does not use.
pub fn existing(machine: &Machine, context: &Context) -> Result<Progress<Vec<Lease>>> {
    let network = ProxmoxMachine::network(machine)?;
    let mut claims = Vec::new();
    for mut desired in desired_claims(machine, context, &network)? {
        // The cluster's pools may have changed since, and the offsets with them.
        desired.pool = None;
        desired.is_default &= desired.offset.is_none();
        claims.extend(read(machine, &desired.name)?.map(|claim| (desired, claim)));
    }
    if claims.is_empty() && machine.field("status.addresses").is_none() {
        let message = "the VM has booted, and none of its IPAddressClaims exists; restore them, \
                       or delete the Machine, since its addresses are no longer reserved";
        return Ok(wait(PENDING).because(message));
    }
    leases(machine, claims)
}

/// Reads a claim, and adopts it if it is the cluster's and a restore has left it without owners.
fn read(machine: &Machine, name: &str) -> Result<Option<Object<Claim>>> {
    let mut claim = Api::new().get(name)?;
    if let Some(claim) = &mut claim
        && claim.metadata.owner_references.is_empty()
        && claim.metadata.cluster_name() == machine.metadata.cluster_name()
    {
        machine.adopt(&mut claim.metadata);
        Api::new().update(claim)?;
    }
    Ok(claim)
}

fn is_own(machine: &Machine, claim: &Object<Claim>) -> bool {
    let mut owners = claim.metadata.owner_references.iter();
    owners.any(|owner| owner.uid == machine.metadata.uid)
}

fn desired_claims<'a>(
    machine: &Machine,
    context: &Context,
    network: &'a Network,
) -> Result<Vec<DesiredClaim<'a>>> {
    let devices = &network.network_devices;
    let zone_pools = context.pools_of(&network.zone)?;
    let zone_pool = |device: &Device, family| {
        let is_configured = zone_pools.configured().any(|(other, _)| other == family);
        (is_configured && device.is_default(family)).then(|| {
            PoolRef::local(names::pool(
                &context.cluster.metadata.name,
                &network.zone,
                family,
            ))
        })
    };
    let name = &machine.metadata.name;
    let mut claims = Vec::new();
    if is_named_by_family(machine, context, network)? {
        for (device, family) in devices
            .iter()
            .flat_map(|it| Family::ALL.map(|family| (it, family)))
        {
            claims.push(DesiredClaim {
                name: names::claim_by_family(name, &device.name, family),
                device,
                pool: own_pool(device, family)?.or_else(|| zone_pool(device, family)),
                offset: None,
                is_default: device.name == "net0",
            });
        }
        return Ok(claims);
    }
    for device in devices {
        let defaults = Family::ALL
            .into_iter()
            .filter_map(|family| zone_pool(device, family));
        let further = device.ip_pool_ref.iter().map(|pool| (pool.clone(), false));
        for (offset, (pool, is_default)) in
            defaults.map(|pool| (pool, true)).chain(further).enumerate()
        {
            claims.push(DesiredClaim {
                name: names::claim_by_offset(name, &device.name, offset),
                device,
                pool: Some(pool),
                offset: Some(offset),
                is_default,
            });
        }
    }
    Ok(claims)
}

/// Whether the claims have `v1alpha1`'s names. A converted machine keeps its existing claims.
fn is_named_by_family(machine: &Machine, context: &Context, network: &Network) -> Result<bool> {
    if context.version == Version::V1Alpha1 {
        return Ok(true);
    }
    for device in &network.network_devices {
        for family in Family::ALL {
            let name = names::claim_by_family(&machine.metadata.name, &device.name, family);
            if read(machine, &name)?.is_some_and(|claim| is_own(machine, &claim)) {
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
            None => pool.read()?.and_then(|pool| pool.family()),
            known => known,
        };
        if its_family == Some(family) {
            return Ok(Some(pool.clone()));
        }
    }
    Ok(None)
}

fn create(machine: &Machine, desired: &DesiredClaim, pool: &PoolRef) -> Result<Object<Claim>> {
    let mut claim = Object::new(&desired.name, Claim::default());
    claim.spec.pool_ref = pool.with_group();
    claim.spec.cluster_name = machine.metadata.cluster_name().map(str::to_owned);
    let metadata = &mut claim.metadata;
    machine.adopt(metadata);
    if let Some(offset) = desired.offset {
        metadata
            .annotations
            .insert(names::POOL_OFFSET.to_owned(), offset.to_string());
        if desired.is_default {
            metadata
                .annotations
                .insert(names::DEFAULT_GATEWAY.to_owned(), "true".to_owned());
        }
        let zone = pool
            .read()?
            .and_then(|mut it| it.metadata.labels.remove_entry(names::ZONE_LABEL));
        metadata.labels.extend(zone);
    }
    Api::new().create(&claim)
}

fn leases(
    machine: &Machine,
    claims: Vec<(DesiredClaim, Object<Claim>)>,
) -> Result<Progress<Vec<Lease>>> {
    let mut leases = Vec::new();
    for (desired, claim) in &claims {
        leases.push(ready!(lease(machine, desired, claim)?));
    }
    Ok(Done(leases))
}

fn lease(
    machine: &Machine,
    desired: &DesiredClaim,
    claim: &Object<Claim>,
) -> Result<Progress<Lease>> {
    let pending = |problem: &str| {
        let message = format!("IPAddressClaim {} {problem}", desired.name);
        Ok(wait(PENDING).because(message))
    };
    let pool = &claim.spec.pool_ref;
    let name = &claim.status.address_ref.name;
    if !is_own(machine, claim) {
        return pending("has another owner");
    }
    if desired.offset.is_some() && desired.pool.as_ref().is_some_and(|wanted| !wanted.is(pool)) {
        return pending(&format!("is for another pool, {}", pool.name));
    }
    if name.is_empty() {
        let cause = claim
            .condition("Ready")
            .filter(|ready| !ready.message.is_empty());
        let cause = cause
            .map(|it| format!(": {}", it.message))
            .unwrap_or_default();
        return pending(&format!(
            "has no address from {} {} yet{cause}",
            pool.kind, pool.name
        ));
    }
    let Some(given) = Api::<IpAddress>::new().fields(["spec"]).get(name)? else {
        return pending(&format!("names the IPAddress {name}, which does not exist"));
    };
    if !given.spec.pool_ref.is(pool) {
        return pending(&format!(
            "names the IPAddress {name}, which is from another pool"
        ));
    }
    let unreadable = |error: Error| error.context(format_args!("IPAddress {name}"));
    let (address, gateway) = parse(&given).map_err(unreadable)?;
    let is_flagged = claim
        .metadata
        .annotations
        .get(names::DEFAULT_GATEWAY)
        .is_some_and(|it| it == "true");
    Ok(Done(Lease {
        name: name.clone(),
        device: desired.device.name.clone(),
        address,
        gateway,
        metric: metric(pool)?,
        is_default: desired.is_default || is_flagged,
    }))
}

fn parse(given: &IpAddress) -> Result<(IpNet, Option<IpAddr>)> {
    let spec = &given.spec;
    let gateway = (!spec.gateway.is_empty()).then(|| spec.gateway.parse());
    Ok((
        IpNet::new(spec.address.parse()?, spec.prefix)?,
        gateway.transpose()?,
    ))
}

fn metric(reference: &PoolRef) -> Result<Option<u32>> {
    let Some(pool) = reference.read()? else {
        return Ok(None);
    };
    let texts =
        [names::GATEWAY_METRIC, names::METRIC].map(|key| pool.metadata.annotations.get(key));
    let text = texts
        .into_iter()
        .flatten()
        .map(|it| it.trim())
        .find(|it| !it.is_empty());
    text.map(str::parse).transpose().map_err(|_| {
        let message = format!(
            "the metric annotation of pool {} is not a number",
            reference.name
        );
        Error::no_retry("InvalidNetwork", message)
    })
}
