//! Manages one InClusterIPPool for each zone and IP family that the cluster configures.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Error, Progress, Result, wait};
use ipnet::IpNet;

use crate::family::Family;
use crate::kinds::ipam::Pool;
use crate::kinds::{LocalRef, PoolConfig, ProxmoxCluster, Version, ZoneRef};
use crate::names::{self, DEFAULT_ZONE, GATEWAY_METRIC, IP_FAMILY, METRIC, ZONE_LABEL};

/// How long a freed address stays unused, so that it expires from neighbours' ARP caches.
const REUSE_AFTER_SECONDS: u32 = 60;

/// Creates or updates the cluster's pools, and lists them in its status.
pub fn ensure(cluster: &mut Object<ProxmoxCluster>) -> Result<Progress> {
    check(cluster)?;
    let mut pools = Vec::new();
    let mut zones = Vec::new();
    let mut lacks_addresses = cluster.spec.pools.is_empty();
    for (zone, configs) in cluster.spec.zones() {
        let mut refs = ZoneRef {
            zone: zone.to_owned(),
            ..ZoneRef::default()
        };
        for (family, config) in configs.configured() {
            if config.addresses.is_empty() {
                lacks_addresses = true;
                continue;
            }
            let name = ensure_pool(cluster, zone, family, config)?;
            pools.push(LocalRef { name });
            *family.pick(&mut refs.v4, &mut refs.v6) = pools.last().cloned();
        }
        zones.push(refs);
    }
    match Version::of(cluster) {
        Version::V1Alpha1 => cluster.status.in_cluster_ip_pool_ref = pools,
        Version::V1Alpha2 => {
            cluster.status.pool_refs = pools;
            cluster.status.in_cluster_zone_ref = zones;
        }
    }
    Ok(if lacks_addresses {
        wait("MissingAddresses").because("an ipv4Config or ipv6Config has no addresses")
    } else {
        Done(())
    })
}

fn check(cluster: &ProxmoxCluster) -> Result<()> {
    let invalid = |message: String| Err(Error::no_retry("InvalidSpec", message));
    let spec = &cluster.spec;
    if spec.zone_config.iter().any(|it| it.zone == DEFAULT_ZONE) {
        let message = format!("zoneConfig names {DEFAULT_ZONE}, the zone of the top-level pools");
        return invalid(message);
    }
    let endpoint: Option<IpAddr> = spec.control_plane_endpoint.host.parse().ok();
    for (family, config) in spec.zones().flat_map(|(_, pools)| pools.configured()) {
        let field = family.pick("ipv4Config", "ipv6Config");
        for text in &config.addresses {
            let Some(range) = range(text).filter(|it| Family::of(*it.start()) == family) else {
                return invalid(format!(
                    "{field} has {text:?}, which is no address, range or CIDR of its family"
                ));
            };
            if let Some(endpoint) = endpoint.filter(|endpoint| range.contains(endpoint)) {
                return invalid(format!(
                    "the endpoint {endpoint} is inside {text} of {field}, and a machine could get it"
                ));
            }
        }
    }
    Ok(())
}

pub(super) fn range(text: &str) -> Option<RangeInclusive<IpAddr>> {
    if let Ok(net) = text.trim().parse::<IpNet>() {
        return Some(net.network()..=net.broadcast());
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last): (IpAddr, IpAddr) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    (first <= last && Family::of(first) == Family::of(last)).then_some(first..=last)
}

/// Creates or updates one pool, and returns its name.
fn ensure_pool(
    cluster: &Object<ProxmoxCluster>,
    zone: &str,
    family: Family,
    config: &PoolConfig,
) -> Result<String> {
    let name = names::pool(&cluster.metadata.name, zone, family);
    let pools = Api::<Pool>::new().fields(Pool::FIELDS);
    let Some(mut pool) = pools.get(&name)? else {
        let mut pool = Object::new(&name, Pool::default());
        if zone != DEFAULT_ZONE {
            pool.metadata.labels.insert(ZONE_LABEL.into(), zone.into());
        }
        apply_config(&mut pool, cluster, family, config);
        return create(&pools, pool, Version::of(cluster)).map(|()| name);
    };
    check_owner(&pool, cluster, config)?;
    apply_config(&mut pool, cluster, family, config);
    pools.update(&mut pool).map(|()| name)
}

/// Fails unless the cluster may adopt the pool, which would then be deleted with it. A restore
/// leaves a pool without an owner, and the original provider sets no label. Such a pool is adopted
/// only if it has the cluster's addresses.
fn check_owner(
    pool: &Object<Pool>,
    cluster: &Object<ProxmoxCluster>,
    config: &PoolConfig,
) -> Result<()> {
    let ranges = |texts: &[String]| Vec::from_iter(texts.iter().map(|text| range(text)));
    let owner = match (pool.metadata.controller(), pool.metadata.cluster_name()) {
        (Some(owner), _)
            if owner.name == cluster.metadata.name && owner.kind == cluster.reference().kind =>
        {
            return Ok(());
        }
        (Some(owner), _) => format!("belongs to {} {}", owner.kind, owner.name),
        (None, Some(name)) if cluster.metadata.cluster_name() == Some(name) => return Ok(()),
        (None, Some(name)) => format!("belongs to Cluster {name}"),
        (None, None) if ranges(&pool.spec.addresses) == ranges(&config.addresses) => return Ok(()),
        (None, None) => "has no owner and other addresses, so somebody else has made it".to_owned(),
    };
    let message = format!("pool {} {owner}", pool.metadata.name);
    Err(Error::no_retry("PoolTaken", message))
}

fn create(pools: &Api<Pool>, mut pool: Object<Pool>, version: Version) -> Result<()> {
    let seconds = (version == Version::V1Alpha2).then_some(REUSE_AFTER_SECONDS);
    pool.spec.address_reuse_grace_period_seconds = seconds;
    match pools.create(&pool) {
        // The IPAM provider has that field since v1.1.0.
        Err(error) if error.to_string().contains("addressReuseGracePeriodSeconds") => {
            pool.spec.address_reuse_grace_period_seconds = None;
            pools.create(&pool).map(drop)
        }
        created => created.map(drop),
    }
}

fn apply_config(
    pool: &mut Object<Pool>,
    cluster: &Object<ProxmoxCluster>,
    family: Family,
    config: &PoolConfig,
) {
    let controller = pool.metadata.controller();
    if controller.is_none_or(|owner| owner.uid != cluster.metadata.uid) {
        cluster.adopt(&mut pool.metadata);
    }
    let compact = |text: &String| text.replace(char::is_whitespace, "");
    pool.spec.addresses = config.addresses.iter().map(compact).collect();
    pool.spec.prefix = config.prefix;
    pool.spec.gateway = Some(config.gateway.trim().to_owned()).filter(|it| !it.is_empty());

    let metric = config.metric.map(|metric| metric.to_string());
    let mut annotations = vec![(METRIC, metric.clone())];
    if Version::of(cluster) == Version::V1Alpha2 {
        let family = family.pick("ipv4", "ipv6").to_owned();
        annotations.extend([(GATEWAY_METRIC, metric), (IP_FAMILY, Some(family))]);
    }
    for (key, value) in annotations {
        match value {
            Some(value) => pool.metadata.annotations.insert(key.to_owned(), value),
            None => pool.metadata.annotations.remove(key),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_single_ranges_or_cidrs() {
        for (text, first, last) in [
            ("10.0.0.5", "10.0.0.5", "10.0.0.5"),
            (" 10.0.0.5 - 10.0.1.2 ", "10.0.0.5", "10.0.1.2"),
            ("10.0.0.9/30", "10.0.0.8", "10.0.0.11"),
            ("2001:db8::/126", "2001:db8::", "2001:db8::3"),
        ] {
            assert_eq!(
                range(text),
                Some(first.parse().unwrap()..=last.parse().unwrap())
            );
        }
        for text in [
            "",
            "10.0.0.9-10.0.0.1",
            "10.0.0.1-::1",
            "10.0.0.1-9",
            "host",
        ] {
            assert_eq!(range(text), None, "{text}");
        }
    }
}
