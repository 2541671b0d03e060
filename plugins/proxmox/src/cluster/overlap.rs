//! Warns of a cluster whose addresses overlap with those of another in its namespace. That is
//! harmless on separate networks, so only the machines can refuse it.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Progress, Result, poll, runtime, secs};

use super::pools;
use crate::kinds::{ProxmoxCluster, Version};
use crate::names::CLUSTER_CONDITIONS;
use crate::report;

const REASON: &str = "AddressesOverlap";

/// Looks once for each spec, and again each day. The host records events after it has written the
/// status, so a new cluster waits one pass, and whoever sees it ready has the warning too.
pub fn warn(cluster: &Object<ProxmoxCluster>) -> Result<Progress> {
    let metadata = &cluster.metadata;
    let key = format!("overlap/{}/{:?}", metadata.uid, metadata.generation);
    if !runtime::memo_add(&key, &[], secs(24 * 60 * 60)) {
        return Ok(Done(()));
    }
    let own = ranges(cluster);
    let is_shared = |theirs: &RangeInclusive<IpAddr>| {
        let mut own = own.iter();
        own.any(|own| own.start() <= theirs.end() && theirs.start() <= own.end())
    };
    let clusters = Api::<ProxmoxCluster>::of(Version::of(cluster).clusters()).fields(["spec"]);
    let is_new = CLUSTER_CONDITIONS
        .iter()
        .all(|it| cluster.condition(it).is_none());
    let mut progress = Done(());
    for other in clusters.list()? {
        if other.metadata.uid != metadata.uid && ranges(&other).iter().any(is_shared) {
            let message = format!(
                "ProxmoxCluster {} has some of the same addresses; on the same bridge and VLAN, \
                 a machine that gets an address in use will not start",
                other.metadata.name
            );
            report::warn(REASON, &message);
            if is_new {
                progress = poll(REASON, secs(1)).because(message);
            }
        }
    }
    Ok(progress)
}

fn ranges(cluster: &ProxmoxCluster) -> Vec<RangeInclusive<IpAddr>> {
    let configs = cluster.spec.zones().flat_map(|(_, it)| it.configured());
    let texts = configs.flat_map(|(_, config)| &config.addresses);
    texts.filter_map(|text| pools::range(text)).collect()
}
