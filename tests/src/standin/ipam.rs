//! Runs the stand-in for the in-cluster IPAM provider in the background of a test.

use std::sync::Arc;

use capwasm_testenv::ipam;
use serde_json::{Value, json};

use super::{
    Pace,
    cached_client::{Cache, History, Reads},
    driver::{Driver, Result, Running},
};
use crate::{Api, Kind, Shape};

const POOLS: &str = "ipam.cluster.x-k8s.io/v1alpha2";
pub const POOL: Kind = Kind::namespaced(POOLS, "InClusterIPPool", "inclusterippools");
pub const GLOBAL_POOL: Kind =
    Kind::global(POOLS, "GlobalInClusterIPPool", "globalinclusterippools");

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

/// Returns the reference by which a claim or a machine names a pool.
pub fn pool_ref(kind: Kind, name: &str) -> Value {
    json!({"apiGroup": kind.group(), "kind": kind.kind, "name": name})
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Giving a claim its address.
    Allocation,
}

/// The IPAM provider. It acts on every namespace, and hands out the lowest free address of a pool.
pub struct Ipam {
    state: Arc<State>,
    _running: Running,
}

struct State {
    ipam: ipam::Ipam,
    cache: Cache,
    history: History,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl Ipam {
    pub async fn start(api: &Api, shape: Shape) -> Self {
        let driver = Arc::<Driver>::default();
        let kinds = [
            shape.cluster(),
            shape.claim(),
            shape.address(),
            POOL,
            GLOBAL_POOL,
        ];
        let state = Arc::new(State {
            ipam: ipam::Ipam::default(),
            cache: Cache::new(api, &driver, &kinds).await,
            history: History::default(),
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
        for kind in [ipam::POOL, ipam::GLOBAL_POOL, ipam::CLAIM] {
            let due = self.history.due(&self.cache, kind).into_iter();
            let work = due.map(|object| self.reconcile(object));
            self.driver.finish(work.collect()).await;
        }
    }

    async fn reconcile(&self, object: capwasm_testenv::Object) -> Result {
        let reads = Reads::default();
        let client = self.cache.client(&reads);
        let outcome = if object.group_kind() == ipam::CLAIM {
            let may_allocate = |claim: &capwasm_testenv::Object| {
                reads.repeat_unless(self.pace.allows(Step::Allocation, claim))
            };
            self.ipam
                .reconcile_claim(&client, &object, &may_allocate)
                .await?
        } else {
            self.ipam.reconcile_pool(&client, &object).await?
        };
        self.history.record(object, reads, outcome, &self.driver);
        Ok(())
    }
}
