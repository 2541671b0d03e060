//! A stand-in for the in-cluster IPAM provider: it answers claims from pools.

mod range;

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Pace,
    capi::{CLUSTER_NAME, PAUSED},
    conditions::set_conditions,
    driver::{Driver, Result, Running},
    view::View,
};
use crate::{Api, Bed, Kind, Object, Shape};

const POOLS: &str = "ipam.cluster.x-k8s.io/v1alpha2";
pub const POOL: Kind = Kind::namespaced(POOLS, "InClusterIPPool", "inclusterippools");
pub const GLOBAL_POOL: Kind =
    Kind::global(POOLS, "GlobalInClusterIPPool", "globalinclusterippools");

const CLAIM_FINALIZER: &str = "ipam.cluster.x-k8s.io/ReleaseAddress";
const ADDRESS_FINALIZER: &str = "ipam.cluster.x-k8s.io/ProtectAddress";
const POOL_FINALIZER: &str = "ipam.cluster.x-k8s.io/ProtectPool";

impl Shape {
    pub fn claim(self) -> Kind {
        Kind::namespaced(self.ipam_version(), "IPAddressClaim", "ipaddressclaims")
    }

    pub fn address(self) -> Kind {
        Kind::namespaced(self.ipam_version(), "IPAddress", "ipaddresses")
    }

    fn ipam_version(self) -> &'static str {
        self.pick(
            "ipam.cluster.x-k8s.io/v1beta1",
            "ipam.cluster.x-k8s.io/v1beta2",
        )
    }
}

/// How a claim or a machine refers to a pool.
pub fn pool_ref(kind: Kind, name: &str) -> Value {
    json!({"apiGroup": kind.group(), "kind": kind.kind, "name": name})
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Giving a claim its address.
    Allocation,
}

/// It acts on every namespace, and hands out the lowest free address of a pool.
pub struct Ipam {
    state: Arc<State>,
    _running: Running,
}

struct State {
    api: Api,
    clusters: View,
    claims: View,
    addresses: View,
    pools: [View; 2],
    reusable_at_by_pool_uid_and_address: Mutex<HashMap<(String, IpAddr), Instant>>,
    /// Held from choosing an address until it is recorded.
    choosing: tokio::sync::Mutex<()>,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl Ipam {
    pub async fn start(bed: &Bed) -> Self {
        let (api, shape) = (&bed.api, bed.flavour.shape);
        let driver = Arc::<Driver>::default();
        let (clusters, claims, addresses, local, global) = tokio::join!(
            View::watch(api, shape.cluster(), &driver),
            View::watch(api, shape.claim(), &driver),
            View::watch(api, shape.address(), &driver),
            View::watch(api, POOL, &driver),
            View::watch(api, GLOBAL_POOL, &driver),
        );
        let state = Arc::new(State {
            api: api.clone(),
            clusters,
            claims,
            addresses,
            pools: [local, global],
            reusable_at_by_pool_uid_and_address: Mutex::default(),
            choosing: tokio::sync::Mutex::default(),
            pace: Pace::new(&driver),
            driver: driver.clone(),
        });
        let shared = state.clone();
        Self {
            _running: driver.run(move || shared.clone().pass()),
            state,
        }
    }

    pub fn pace(&self) -> &Pace<Step> {
        &self.state.pace
    }
}

impl State {
    async fn pass(self: Arc<Self>) {
        let pools = Vec::from_iter(self.pools.iter().flat_map(View::all));
        let work = pools.iter().map(|pool| self.protect(pool));
        self.driver.finish(work.collect()).await;
        let claims = self.claims.all();
        let work = claims.iter().map(|claim| self.reconcile(claim));
        self.driver.finish(work.collect()).await;
    }

    /// A pool outlasts its addresses.
    async fn protect(&self, pool: &Object) -> Result {
        if let Err(complaint) = range::first_free(pool, |_| false) {
            self.driver.complain(complaint);
        }
        let is_used = || self.addresses.all().iter().any(|a| refers_to(a, pool));
        if pool.is_terminating() && is_used() {
            return Ok(());
        }
        self.api
            .try_set_finalizer(pool, POOL_FINALIZER, !pool.is_terminating())
            .await
            .map(drop)
    }

    async fn reconcile(&self, claim: &Object) -> Result {
        let kind = claim.text("/spec/poolRef/kind");
        let Some(pools) = self.pools.iter().find(|pools| pools.kind.kind == kind) else {
            return Ok(());
        };
        let pool = pools.all().into_iter().find(|pool| refers_to(claim, pool));
        let is_paused = |object: &Object| object.annotation(PAUSED).is_some();
        if claim.text("/spec/poolRef/apiGroup") != POOL.group()
            || is_paused(claim)
            || pool.as_deref().is_some_and(is_paused)
            || !self.cluster_allows(claim)
        {
            return Ok(());
        }
        if claim.is_terminating() {
            return self.release(claim, pool.as_deref()).await;
        }
        let claim = self
            .api
            .try_set_finalizer(claim, CLAIM_FINALIZER, true)
            .await?;
        let is_answered = !claim.text("/status/addressRef/name").is_empty();
        match pool {
            Some(pool) if !is_answered && self.pace.allows(Step::Allocation, &claim) => {
                self.answer(&claim, &pool).await
            }
            _ => Ok(()),
        }
    }

    /// A claim that names a Cluster waits while that is paused, and gets no address
    /// while it is missing.
    fn cluster_allows(&self, claim: &Object) -> bool {
        let named = claim["spec"]["clusterName"].as_str();
        let Some(name) = named.or(claim.label(CLUSTER_NAME)) else {
            return true;
        };
        match self.clusters.get(claim.namespace(), name) {
            Some(cluster) => !cluster.is("/spec/paused") && cluster.annotation(PAUSED).is_none(),
            None => claim.is_terminating(),
        }
    }

    async fn answer(&self, claim: &Object, pool: &Object) -> Result {
        let ready = |status: &str, reason: &str| {
            vec![json!({"type": "Ready", "status": status, "reason": reason, "message": reason})]
        };
        if !self.allocate(claim, pool).await? {
            let exhausted = set_conditions(&self.api, claim, ready("False", "PoolExhausted"));
            return exhausted.await.map(drop);
        }
        let claim = set_conditions(&self.api, claim, ready("True", "Ready")).await?;
        let status = json!({"status": {"addressRef": {"name": claim.name()}}});
        self.api.try_amend(&claim, status).await.map(drop)
    }

    /// Makes sure that the claim has an IPAddress, and says whether it has.
    async fn allocate(&self, claim: &Object, pool: &Object) -> Result<bool> {
        let _choosing = self.choosing.lock().await;
        // The view may lack what was handed out a moment ago.
        let mut given = self.api.try_list(self.addresses.kind).await?;
        given.retain(|address| refers_to(address, pool));
        let place = (claim.namespace(), claim.name());
        if given.iter().any(|a| (a.namespace(), a.name()) == place) {
            return Ok(true);
        }
        let is_taken = |address: IpAddr| {
            let resting = self.reusable_at_by_pool_uid_and_address.lock();
            let reusable_at = resting.get(&(pool.uid().into(), address));
            reusable_at.is_some_and(|at| *at > Instant::now())
                || given.iter().any(|other| ip_of(other) == Some(address))
        };
        let Ok(Some(address)) = range::first_free(pool, is_taken) else {
            return Ok(false);
        };
        let owner = |owner: &Object, controls: bool| {
            json!({
                "apiVersion": owner.kind.api_version, "kind": owner.kind.kind,
                "name": owner.name(), "uid": owner.uid(),
                "controller": controls, "blockOwnerDeletion": true,
            })
        };
        let mut body = json!({
            "metadata": {
                "finalizers": [ADDRESS_FINALIZER],
                "ownerReferences": [owner(claim, true), owner(pool, false)],
            },
            "spec": {
                "address": address,
                "prefix": pool["spec"]["prefix"],
                "claimRef": {"name": claim.name()},
                "poolRef": claim["spec"]["poolRef"],
            },
        });
        let gateway = pool.text("/spec/gateway");
        if !gateway.is_empty() {
            body["spec"]["gateway"] = gateway.into();
        }
        if let Some(cluster) = claim.label(CLUSTER_NAME) {
            body["metadata"]["labels"] = json!({CLUSTER_NAME: cluster});
        }
        let api = self.api.within(claim.namespace());
        api.try_create(self.addresses.kind, claim.name(), body)
            .await?;
        Ok(true)
    }

    async fn release(&self, claim: &Object, pool: Option<&Object>) -> Result {
        let api = self.api.within(claim.namespace());
        if let Some(address) = api.try_get(self.addresses.kind, claim.name()).await? {
            if let (Some(pool), Some(ip)) = (pool, ip_of(&address)) {
                let seconds = pool["spec"]["addressReuseGracePeriodSeconds"].as_u64();
                let rest = Duration::from_secs(seconds.unwrap_or_default());
                self.reusable_at_by_pool_uid_and_address
                    .lock()
                    .insert((pool.uid().into(), ip), Instant::now() + rest);
                self.driver.wake_after(rest);
            }
            let address = api
                .try_set_finalizer(&address, ADDRESS_FINALIZER, false)
                .await?;
            api.try_delete(&address).await?;
        }
        api.try_set_finalizer(claim, CLAIM_FINALIZER, false)
            .await
            .map(drop)
    }
}

/// Whether a claim or an IPAddress is of this pool.
fn refers_to(object: &Object, pool: &Object) -> bool {
    object.text("/spec/poolRef/kind") == pool.kind.kind
        && object.text("/spec/poolRef/name") == pool.name()
        && (!pool.kind.namespaced || object.namespace() == pool.namespace())
}

fn ip_of(address: &Object) -> Option<IpAddr> {
    address.text("/spec/address").parse().ok()
}
