//! Which addresses a pool may hand out.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use crate::{Object, Outcome};

/// Why the real provider's webhook would refuse a pool.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum InvalidPool {
    #[error("has the malformed entry {0}")]
    MalformedEntry(serde_json::Value),
    #[error("is not one subnet")]
    NotOneSubnet,
}

impl InvalidPool {
    pub fn outcome(self, pool: &Object) -> Outcome {
        Outcome::Invalid(format!("{} {self}", pool.display_name()))
    }
}

/// Returns the lowest address of a pool that is neither taken, excluded nor reserved.
pub(super) fn first_free(
    pool: &Object,
    is_taken: impl Fn(IpAddr) -> bool,
) -> Result<Option<IpAddr>, InvalidPool> {
    let ranges = |pointer| -> Result<Vec<_>, _> {
        let entries = pool.items(pointer).iter();
        entries
            .map(|entry| {
                let range = entry.as_str().and_then(parse_range);
                range.ok_or_else(|| InvalidPool::MalformedEntry(entry.clone()))
            })
            .collect()
    };
    let mut offered = ranges("/spec/addresses")?;
    let mut excluded = ranges("/spec/excludedAddresses")?;
    offered.sort_by_key(|range| *range.start());
    let lowest = *offered.first().ok_or(InvalidPool::NotOneSubnet)?.start();
    let prefix = pool["spec"]["prefix"].as_u64().unwrap_or_default();
    let subnet = subnet(lowest, prefix)
        .filter(|subnet| offered.iter().all(|range| subnet.contains(range.end())))
        .ok_or(InvalidPool::NotOneSubnet)?;

    excluded.extend(parse_range(pool.text("/spec/gateway")));
    if !pool.is_true("/spec/allocateReservedIPAddresses") {
        excluded.push(*subnet.start()..=*subnet.start());
        excluded.extend(lowest.is_ipv4().then(|| *subnet.end()..=*subnet.end()));
    }
    Ok(offered
        .iter()
        .flat_map(|range| to_number(*range.start())..=to_number(*range.end()))
        .map(|number| from_number(lowest, number))
        .find(|ip| !is_taken(*ip) && !excluded.iter().any(|range| range.contains(ip))))
}

/// Parses one address, `first-last` or `network/prefix`.
fn parse_range(entry: &str) -> Option<RangeInclusive<IpAddr>> {
    if let Some((network, prefix)) = entry.split_once('/') {
        return subnet(network.parse().ok()?, prefix.parse().ok()?);
    }
    let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
}

fn subnet(member: IpAddr, prefix: u64) -> Option<RangeInclusive<IpAddr>> {
    let width: u32 = if member.is_ipv4() { 32 } else { 128 };
    let host_bits = width.checked_sub(prefix.try_into().ok()?)?;
    let hosts = u128::MAX.checked_shr(128 - host_bits).unwrap_or(0);
    let [first, last] = [to_number(member) & !hosts, to_number(member) | hosts];
    Some(from_number(member, first)..=from_number(member, last))
}

fn to_number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// Returns the address with this number in the IP family of `model`.
fn from_number(model: IpAddr, number: u128) -> IpAddr {
    match model {
        IpAddr::V4(_) => Ipv4Addr::from_bits(number as u32).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(number).into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn all_addresses(spec: Value) -> Result<Vec<String>, InvalidPool> {
        let pool = Object::from(json!({"spec": spec}));
        let mut used = Vec::new();
        while let Some(ip) = first_free(&pool, |ip| used.contains(&ip.to_string()))? {
            used.push(ip.to_string());
        }
        Ok(used)
    }

    #[test]
    fn each_entry_of_a_pool_is_used_up_and_no_more() {
        let addresses = ["10.0.0.8-10.0.0.9", "10.0.0.5", "10.0.1.252/30"];
        let ipv4 = json!({
            "addresses": addresses, "prefix": 23,
            "gateway": "10.0.1.253", "excludedAddresses": ["10.0.1.252"],
        });
        assert_eq!(
            all_addresses(ipv4).unwrap(),
            ["10.0.0.5", "10.0.0.8", "10.0.0.9", "10.0.1.254"]
        );
        let ipv6 = json!({"addresses": ["fd00::/126"], "prefix": 64});
        assert_eq!(
            all_addresses(ipv6).unwrap(),
            ["fd00::1", "fd00::2", "fd00::3"]
        );
    }

    #[test]
    fn a_pool_that_the_webhook_would_refuse_is_invalid() {
        let two_subnets = json!({"addresses": ["10.0.0.5", "10.0.1.5"], "prefix": 24});
        assert_eq!(all_addresses(two_subnets), Err(InvalidPool::NotOneSubnet));
        let reversed = json!("10.0.0.9-10.0.0.5");
        assert_eq!(
            all_addresses(json!({"addresses": [reversed], "prefix": 24})),
            Err(InvalidPool::MalformedEntry(reversed))
        );
    }
}
