//! One connection, with its own cache, to each workload cluster in use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::cluster::{Cache, IDLE_TIMEOUT};
use super::tracker::{Freshness, Tracker};
use crate::kube::client::address_guard::{AddressPolicy, LocalAddress};
use crate::kube::client::kubeconfig;
use crate::kube::metadata::label;
use crate::kube::names::CLUSTER_NAME_LABEL;
use crate::kube::{Api, CallResult, Charge, Code, Key, Projection, Resource};
use crate::util::Digest;
use crate::util::base64_bytes::decode;

struct Connection {
    kubeconfig: Digest,
    cache: Arc<Cache>,
    used: Instant,
    /// The Cluster keeps its slot in the quota of connections when its kubeconfig changes.
    slot: Charge,
}

pub struct Workloads {
    management: Arc<Cache>,
    address_policy: AddressPolicy,
    connections: Mutex<HashMap<Key, Connection>>,
}

impl Workloads {
    pub fn new(management: Arc<Cache>) -> Self {
        let service_host = std::env::var("KUBERNETES_SERVICE_HOST").ok();
        let server = &management.api.server;
        Self {
            address_policy: AddressPolicy::for_workloads(server, service_host.as_deref()),
            management,
            connections: Mutex::default(),
        }
    }

    /// Returns the cache of a Cluster's workload cluster. The connection is made in the background.
    ///
    /// The pass itself reads the kubeconfig, and so is woken when that appears or
    /// changes. It then gets a new connection, and the old one closes when its last user ends.
    pub async fn connect(&self, tracker: &mut Tracker, cluster: &Key) -> CallResult<Arc<Cache>> {
        let secret = cluster.sibling(&format!("{}-kubeconfig", cluster.name));
        let unusable = |problem: &str| {
            Code::NotSent.because(format!("the kubeconfig in Secret {secret} {problem}"))
        };
        let is_refused = |known: &Connection| {
            let breaker = known.cache.api.breaker();
            breaker.is_some_and(|breaker| breaker.is_unauthorized())
        };
        let was_refused = self.connections.lock().get(cluster).is_some_and(is_refused);
        let freshness = Freshness::live_if(was_refused);
        let secrets = Resource::secrets();
        let whole = Projection::default();
        let found = tracker.get(&self.management, &secrets, &secret, whole, freshness);
        let missing = || unusable("does not exist yet");
        let found = found.await?.ok_or_else(missing)?.value();
        if label(&found, CLUSTER_NAME_LABEL).is_some_and(|owner| owner != &*cluster.name) {
            return Err(unusable("is labelled as another Cluster's"));
        }
        let text =
            decode(&found["data"]["value"]).ok_or_else(|| unusable("lacks the key value"))?;
        let digest = Digest::of(&text);
        if let Some(cache) = self.reuse(cluster, &digest) {
            return Ok(cache);
        }

        let config = kubeconfig::load(&text).await;
        let config = config.map_err(|problem| unusable(&problem.to_string()))?;
        let _entered = self.management.runtime.enter();
        let mut connections = self.connections.lock();
        // Another pass may have come first.
        let known = connections.get(cluster);
        if known.is_none_or(|known| known.kubeconfig != digest) {
            let quotas = &self.management.quotas;
            let account = quotas.workloads.account(&cluster.namespace);
            let name = Some(cluster.to_string());
            let fence = self.management.api.fence.clone();
            let api = Api::new(config, name, fence, self.address_policy, account.clone());
            let api = api.map_err(|error| match error.downcast::<LocalAddress>() {
                Ok(refusal) => unusable(&format!("is refused, because {refusal}")),
                Err(_) => unusable("has an unusable certificate or key, or a proxy-url"),
            })?;
            let slot = match connections.remove(cluster) {
                Some(known) => known.slot,
                None => {
                    let slot = quotas.connections.account(&cluster.namespace).charge(1);
                    slot.map_err(|error| error.during(format!("connecting to {cluster}")))?
                }
            };
            let connection = Connection {
                kubeconfig: digest,
                cache: self.management.for_workload(api, account),
                used: Instant::now(),
                slot,
            };
            connections.insert(cluster.clone(), connection);
        }
        Ok(Arc::clone(&connections[cluster].cache))
    }

    fn reuse(&self, cluster: &Key, kubeconfig: &Digest) -> Option<Arc<Cache>> {
        let mut connections = self.connections.lock();
        let known = connections.get_mut(cluster)?;
        known.used = Instant::now();
        (known.kubeconfig == *kubeconfig).then(|| Arc::clone(&known.cache))
    }

    /// Closes unused connections. It runs until it is dropped.
    pub async fn drop_unused(&self) {
        loop {
            tokio::time::sleep(IDLE_TIMEOUT).await;
            let is_used = |known: &Connection| {
                Arc::strong_count(&known.cache) > 1 || known.used.elapsed() < IDLE_TIMEOUT
            };
            self.connections.lock().retain(|_, known| is_used(known));
        }
    }
}
