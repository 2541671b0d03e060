//! What the in-cluster IPAM provider does: it answers claims on an `InClusterIPPool`.

use std::net::IpAddr;

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use serde_json::{Value, json};

use super::crds;
use super::objects::Objects;
use crate::kube::error::CallResult;
use crate::kube::metadata::is_terminating;
use crate::util::merge_patch::items;

pub async fn step(objects: &Objects) -> CallResult<()> {
    for mut claim in objects.list(&crds::claims()).await? {
        let pool = objects.follow(&claim, &claim["spec"]["poolRef"]).await?;
        let Some(pool) = pool.filter(|_| !is_terminating(&claim)) else {
            continue;
        };
        let taken = objects.list(&crds::addresses()).await?;
        if !taken.iter().any(|address| address.key == claim.key) {
            let used = Vec::from_iter(taken.iter().map(|it| it.text("/spec/address")));
            let Some(address) = first_free(&pool["spec"], &used) else {
                continue;
            };
            let kind = crds::addresses();
            let metadata = json!({
                "name": claim.key.name, "namespace": claim.key.namespace,
                "ownerReferences": [claim.reference()],
            });
            let spec = json!({
                "address": address, "prefix": pool["spec"]["prefix"], "gateway": pool["spec"]["gateway"],
                "claimRef": {"name": claim.key.name}, "poolRef": claim["spec"]["poolRef"],
            });
            let object = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": spec});
            objects.create(&object).await?;
        }
        let status = json!({"addressRef": {"name": claim.key.name}});
        objects.amend(&mut claim, json!({"status": status})).await?;
    }
    Ok(())
}

fn first_free(pool: &Value, used: &[&str]) -> Option<String> {
    let entries = items(&pool["addresses"]).iter().filter_map(Value::as_str);
    let is_free = |address: &String| pool["gateway"] != **address && !used.contains(&&**address);
    let addresses = entries.filter_map(range).flatten();
    addresses.map(|address| address.to_string()).find(is_free)
}

/// An entry is a network, a range or one address.
fn range(entry: &str) -> Option<IpAddrRange> {
    if let Ok(network) = entry.trim().parse::<IpNet>() {
        let mut hosts = network.hosts();
        // An IPv6 network's own address is none to give either.
        if network.addr().is_ipv6() && network.prefix_len() < 127 {
            hosts.next();
        }
        return Some(hosts);
    }
    let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
    match (first.trim().parse().ok()?, last.trim().parse().ok()?) {
        (IpAddr::V4(first), IpAddr::V4(last)) => Some(Ipv4AddrRange::new(first, last).into()),
        (IpAddr::V6(first), IpAddr::V6(last)) => Some(Ipv6AddrRange::new(first, last).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_entry_of_a_pool_is_used_up_and_no_more() {
        let addresses = ["10.0.0.5", "10.0.0.8-10.0.0.9", "10.0.1.0/30", "fd00::/126"];
        let pool = json!({"addresses": addresses, "gateway": "10.0.1.1"});
        let all = [
            "10.0.0.5", "10.0.0.8", "10.0.0.9", "10.0.1.2", "fd00::1", "fd00::2", "fd00::3",
        ];
        for used in 0..=all.len() {
            let next = first_free(&pool, &all[..used]);
            assert_eq!(next.as_deref(), all.get(used).copied());
        }
    }
}
