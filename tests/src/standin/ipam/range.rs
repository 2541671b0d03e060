//! Which addresses a pool may hand out.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::RangeInclusive,
};

use crate::Object;

/// The lowest address of a pool that is not taken. A pool that the original's webhook
/// would refuse is an error.
pub(super) fn first_free(
    pool: &Object,
    is_taken: impl Fn(IpAddr) -> bool,
) -> Result<Option<IpAddr>, String> {
    let spans = |pointer| -> Result<Vec<_>, _> {
        let entries = pool.items(pointer).iter();
        entries
            .map(|entry| {
                span(entry.as_str().unwrap_or_default())
                    .ok_or_else(|| format!("the pool {} has the entry {entry}", pool.name()))
            })
            .collect()
    };
    let (mut offered, mut withheld) =
        (spans("/spec/addresses")?, spans("/spec/excludedAddresses")?);
    offered.sort_by_key(|span| *span.start());
    let misfit = || format!("the pool {} is not one subnet", pool.name());
    let lowest = *offered.first().ok_or_else(misfit)?.start();
    let prefix = pool["spec"]["prefix"].as_u64().unwrap_or_default();
    let subnet = subnet(lowest, prefix).ok_or_else(misfit)?;
    if !offered.iter().all(|span| subnet.contains(span.end())) {
        return Err(misfit());
    }

    withheld.extend(span(pool.text("/spec/gateway")));
    if !pool.is("/spec/allocateReservedIPAddresses") {
        withheld.push(*subnet.start()..=*subnet.start());
        withheld.extend(lowest.is_ipv4().then(|| *subnet.end()..=*subnet.end()));
    }
    Ok(offered
        .iter()
        .flat_map(|span| number(*span.start())..=number(*span.end()))
        .map(|number| address_like(lowest, number))
        .find(|address| !is_taken(*address) && !withheld.iter().any(|s| s.contains(address))))
}

/// One address, `first-last` or `network/prefix`.
fn span(entry: &str) -> Option<RangeInclusive<IpAddr>> {
    if let Some((network, prefix)) = entry.split_once('/') {
        return subnet(network.parse().ok()?, prefix.parse().ok()?);
    }
    let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|span| !span.is_empty())
}

fn subnet(member: IpAddr, prefix: u64) -> Option<RangeInclusive<IpAddr>> {
    let width: u32 = if member.is_ipv4() { 32 } else { 128 };
    let host_bits = width.checked_sub(prefix.try_into().ok()?)?;
    let hosts = u128::MAX.checked_shr(128 - host_bits).unwrap_or(0);
    let [first, last] = [number(member) & !hosts, number(member) | hosts];
    Some(address_like(member, first)..=address_like(member, last))
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address_like(model: IpAddr, number: u128) -> IpAddr {
    match model {
        IpAddr::V4(_) => Ipv4Addr::from_bits(number as u32).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(number).into(),
    }
}
