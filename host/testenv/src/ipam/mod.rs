//! A stand-in for Cluster API's in-cluster IPAM provider, which answers claims from pools.

mod range;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster_api::{CLUSTER, CLUSTER_NAME, PAUSED, is_paused};
use crate::{Client, GroupKind, Object, Outcome};

const GROUP: &str = "ipam.cluster.x-k8s.io";

pub const CLAIM: GroupKind = GroupKind::new(GROUP, "IPAddressClaim");
pub const ADDRESS: GroupKind = GroupKind::new(GROUP, "IPAddress");
pub const POOL: GroupKind = GroupKind::new(GROUP, "InClusterIPPool");
pub const GLOBAL_POOL: GroupKind = GroupKind::new(GROUP, "GlobalInClusterIPPool");

const CLAIM_FINALIZER: &str = "ipam.cluster.x-k8s.io/ReleaseAddress";
const ADDRESS_FINALIZER: &str = "ipam.cluster.x-k8s.io/ProtectAddress";
const POOL_FINALIZER: &str = "ipam.cluster.x-k8s.io/ProtectPool";

/// Gives each claim the lowest free address of its pool. Claims may be reconciled concurrently.
#[derive(Default)]
pub struct Ipam {
    released_at_by_pool_uid_and_address: Mutex<HashMap<(String, IpAddr), Instant>>,
    /// It is held from choosing an address until its IPAddress exists.
    allocation_lock: tokio::sync::Mutex<()>,
}

impl Ipam {
    /// Validates a pool, and keeps it from being deleted while it has addresses.
    pub async fn reconcile_pool<C: Client>(
        &self,
        client: &C,
        pool: &Object,
    ) -> Result<Outcome, C::Error> {
        if !pool.is_terminating() {
            client.set_finalizer(pool, POOL_FINALIZER, true).await?;
        } else {
            let addresses = client.list(ADDRESS).await?;
            if !addresses.iter().any(|address| refers_to(address, pool)) {
                client.set_finalizer(pool, POOL_FINALIZER, false).await?;
            }
        }
        Ok(match range::first_free(pool, |_| false) {
            Ok(_) => Outcome::Done,
            Err(error) => error.outcome(pool),
        })
    }

    /// Answers a claim, or releases the address of a deleted one. It asks `may_allocate` when an
    /// address is due, and leaves claims on other providers' pools alone.
    pub async fn reconcile_claim<C: Client>(
        &self,
        client: &C,
        claim: &Object,
        may_allocate: &(dyn Fn(&Object) -> bool + Sync),
    ) -> Result<Outcome, C::Error> {
        let kind = GroupKind::of(&claim["spec"]["poolRef"]);
        let namespace = match kind {
            POOL => claim.namespace(),
            GLOBAL_POOL => "",
            _ => return Ok(Outcome::Done),
        };
        let pool = client.get(kind, namespace, claim.text("/spec/poolRef/name"));
        let pool = pool.await?;
        let is_annotated = |object: &Object| object.annotation(PAUSED).is_some();
        if is_annotated(claim)
            || pool.as_ref().is_some_and(is_annotated)
            || !cluster_allows(client, claim).await?
        {
            return Ok(Outcome::Done);
        }
        if claim.is_terminating() {
            return self.release(client, claim, pool.as_ref()).await;
        }
        let claim = client.set_finalizer(claim, CLAIM_FINALIZER, true).await?;
        let is_answered = !claim.text("/status/addressRef/name").is_empty();
        match pool {
            Some(pool) if !is_answered && may_allocate(&claim) => {
                self.allocate(client, &claim, &pool).await
            }
            _ => Ok(Outcome::Done),
        }
    }

    async fn allocate<C: Client>(
        &self,
        client: &C,
        claim: &Object,
        pool: &Object,
    ) -> Result<Outcome, C::Error> {
        let ready = |status: &str, reason: &str| {
            let condition =
                json!({"type": "Ready", "status": status, "reason": reason, "message": reason});
            claim.conditions_with(condition)
        };
        let mut status = json!({
            "conditions": ready("True", "Ready"),
            "addressRef": {"name": claim.name()},
        });
        let lock = self.allocation_lock.lock().await;
        let mut addresses = client.list_latest(ADDRESS).await?;
        addresses.retain(|address| refers_to(address, pool));
        if !addresses.iter().any(|address| address.key() == claim.key()) {
            let used = HashSet::<_>::from_iter(addresses.iter().filter_map(ip_of));
            let is_taken = |ip| used.contains(&ip) || self.is_in_grace_period(pool, ip);
            match range::first_free(pool, is_taken) {
                Ok(Some(ip)) => _ = client.create(new_address(claim, pool, ip)).await?,
                Ok(None) => status = json!({"conditions": ready("False", "PoolExhausted")}),
                Err(error) => return Ok(error.outcome(pool)),
            }
        }
        drop(lock);
        client.patch(claim, json!({"status": status})).await?;
        Ok(Outcome::Done)
    }

    async fn release<C: Client>(
        &self,
        client: &C,
        claim: &Object,
        pool: Option<&Object>,
    ) -> Result<Outcome, C::Error> {
        let address = client.get_latest(ADDRESS, claim.namespace(), claim.name());
        if let Some(address) = address.await? {
            if let (Some(pool), Some(ip)) = (pool, ip_of(&address)) {
                let mut released = self.released_at_by_pool_uid_and_address.lock();
                released.insert((pool.uid().into(), ip), Instant::now());
            }
            let released = client.set_finalizer(&address, ADDRESS_FINALIZER, false);
            client.delete(&released.await?).await?;
        }
        client.set_finalizer(claim, CLAIM_FINALIZER, false).await?;
        let delay = pool.map(grace_period).filter(|delay| !delay.is_zero());
        Ok(delay.map_or(Outcome::Done, Outcome::RequeueAfter))
    }

    fn is_in_grace_period(&self, pool: &Object, ip: IpAddr) -> bool {
        let released = self.released_at_by_pool_uid_and_address.lock();
        let released_at = released.get(&(pool.uid().into(), ip));
        released_at.is_some_and(|at| at.elapsed() < grace_period(pool))
    }
}

/// A claim that names a Cluster waits while that is paused, and gets no address while it is missing.
async fn cluster_allows<C: Client>(client: &C, claim: &Object) -> Result<bool, C::Error> {
    let name = claim["spec"]["clusterName"].as_str();
    let Some(name) = name.or(claim.label(CLUSTER_NAME)) else {
        return Ok(true);
    };
    Ok(match client.get(CLUSTER, claim.namespace(), name).await? {
        Some(cluster) => !is_paused(&cluster, &cluster),
        None => claim.is_terminating(),
    })
}

fn new_address(claim: &Object, pool: &Object, ip: IpAddr) -> Value {
    let owner = |owner: &Object, is_controller| OwnerReference {
        controller: Some(is_controller),
        block_owner_deletion: Some(true),
        ..owner.owner_reference(is_controller)
    };
    let mut address = json!({
        "apiVersion": claim["apiVersion"],
        "kind": ADDRESS.kind,
        "metadata": {
            "name": claim.name(),
            "namespace": claim.namespace(),
            "finalizers": [ADDRESS_FINALIZER],
            "ownerReferences": [owner(claim, true), owner(pool, false)],
        },
        "spec": {
            "address": ip,
            "prefix": pool["spec"]["prefix"],
            "claimRef": {"name": claim.name()},
            "poolRef": claim["spec"]["poolRef"],
        },
    });
    let gateway = pool.text("/spec/gateway");
    if !gateway.is_empty() {
        address["spec"]["gateway"] = gateway.into();
    }
    if let Some(cluster_name) = claim.label(CLUSTER_NAME) {
        address["metadata"]["labels"] = json!({CLUSTER_NAME: cluster_name});
    }
    address
}

/// Returns how long a pool keeps a released address from being used again.
fn grace_period(pool: &Object) -> Duration {
    let seconds = pool["spec"]["addressReuseGracePeriodSeconds"].as_u64();
    Duration::from_secs(seconds.unwrap_or_default())
}

/// Says whether an IPAddress is from this pool.
fn refers_to(address: &Object, pool: &Object) -> bool {
    let reference = &address["spec"]["poolRef"];
    reference["kind"] == pool.kind()
        && reference["name"] == pool.name()
        && (pool.namespace().is_empty() || address.namespace() == pool.namespace())
}

fn ip_of(address: &Object) -> Option<IpAddr> {
    address.text("/spec/address").parse().ok()
}
