//! Keeps the bodies of objects that are watched by their metadata alone, so that reading a Secret
//! does not cost a request in every pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::object::Object;
use crate::kube::client::resource::Resource;
use crate::util::{FairLru, Size};

/// This holds the credentials and kubeconfigs of about 8,000 clusters.
const CAPACITY: Size = Size(64 * 1024 * 1024);
/// Larger ConfigMaps and CRDs, such as a plugin's chunks, are seldom read again.
const MAX_NON_SECRET_SIZE: usize = 64 * 1024;

/// The key is a connection's number and a UID, because a workload cluster can claim any UID, even
/// one from another cluster.
type BodyKey = (u64, Box<str>);

/// One cluster's handle on the cached bodies. All clusters share the capacity.
pub struct BodyCache {
    entries: Arc<Mutex<FairLru<BodyKey, Arc<Object>>>>,
    connection: u64,
    /// For a workload cluster, this is the namespace of its Cluster.
    tenant: Option<Arc<str>>,
}

impl BodyCache {
    pub fn of_management() -> Self {
        Self {
            entries: Arc::new(Mutex::new(FairLru::new(CAPACITY))),
            connection: 0,
            tenant: None,
        }
    }

    /// Returns the handle for a new connection to a workload cluster of the namespace `tenant`.
    pub fn for_workload(&self, tenant: &Arc<str>) -> Self {
        static NEXT_CONNECTION: AtomicU64 = AtomicU64::new(1);
        Self {
            entries: Arc::clone(&self.entries),
            connection: NEXT_CONNECTION.fetch_add(1, Relaxed),
            tenant: Some(Arc::clone(tenant)),
        }
    }

    /// Returns the body only if it has the same version as `metadata`.
    pub fn get(&self, metadata: &Object) -> Option<Arc<Object>> {
        let (namespace, key) = self.key_of(metadata);
        let body = self.entries.lock().get(namespace, &key).cloned();
        body.filter(|body| body.version == metadata.version)
    }

    pub fn keep(&self, resource: &Resource, body: &Arc<Object>) {
        if resource.is_secrets() || body.size() <= MAX_NON_SECRET_SIZE {
            let (namespace, key) = self.key_of(body);
            let mut entries = self.entries.lock();
            entries.insert(namespace, key, Arc::clone(body), body.size());
        }
    }

    fn key_of<'a>(&'a self, object: &'a Object) -> (&'a Arc<str>, BodyKey) {
        let namespace = self.tenant.as_ref().unwrap_or(&object.key.namespace);
        (namespace, (self.connection, object.uid.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(uid: usize, version: &str) -> Arc<Object> {
        let uid = uid.to_string();
        let metadata =
            json!({"namespace": "a", "name": uid, "uid": uid, "resourceVersion": version});
        let text = json!({"metadata": metadata, "data": {"key": "x".repeat(1000)}}).to_string();
        Object::parse(text.as_bytes(), &Resource::secrets()).unwrap()
    }

    #[test]
    fn thousands_of_secrets_are_kept_until_they_change() {
        let bodies = BodyCache::of_management();
        let secrets = Vec::from_iter((0..3000).map(|uid| secret(uid, "1")));
        for secret in &secrets {
            bodies.keep(&Resource::secrets(), secret);
        }
        assert!(secrets.iter().all(|secret| bodies.get(secret).is_some()));
        assert_eq!(bodies.get(&secret(0, "2")), None);
    }

    #[test]
    fn a_workload_cluster_gets_no_other_clusters_secret_by_stating_its_uid() {
        let management = BodyCache::of_management();
        let secret = secret(0, "1");
        let [one, other] = [(); 2].map(|()| management.for_workload(&"a".into()));
        management.keep(&Resource::secrets(), &secret);
        one.keep(&Resource::secrets(), &secret);
        assert_eq!(other.get(&secret), None);
    }
}
