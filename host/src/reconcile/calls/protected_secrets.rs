//! Finds out which Clusters exist, since that decides which Secrets are protected.

use std::collections::HashSet;
use std::sync::Arc;

use super::host_state::HostState;
use crate::capi::{CoreKind, core_api};
use crate::kube::cache::Read;
use crate::kube::protected::{possible_clusters, refusal_for_cluster};
use crate::kube::{Cache, CallResult, Code, Key, Projection, Selection, Tracker};

impl HostState {
    /// Refuses the name of an existing Cluster's Secret, whether or not that Secret exists.
    pub async fn check_secret_name(&mut self, secret: &Key) -> CallResult<()> {
        for cluster in possible_clusters(secret) {
            let selection = Selection::one(&cluster, Projection::default());
            let found = find_clusters(&mut self.tracker, &self.clusters.management, selection);
            if !found.await?.is_empty() {
                return Err(refusal_for_cluster(secret, &cluster));
            }
        }
        Ok(())
    }

    /// Returns the Clusters of one namespace, or of all. This subscribes to nothing.
    pub async fn clusters_in(&mut self, namespace: Option<Arc<str>>) -> CallResult<HashSet<Key>> {
        let selection = Selection::all(namespace, Projection::default());
        let cache = &self.clusters.management;
        find_clusters(&mut self.tracker.unsubscribed(), cache, selection).await
    }
}

async fn find_clusters(
    tracker: &mut Tracker,
    cache: &Arc<Cache>,
    selection: Selection,
) -> CallResult<HashSet<Key>> {
    let kind = core_api::kind(CoreKind::Cluster);
    let found = cache.discover(core_api::GROUP, kind, &core_api::VERSIONS);
    let resource = match found.await {
        Err(error) if error.code == Code::UnknownKind => return Ok(HashSet::new()),
        found => found?.resource,
    };
    let read = Read::of(Selection {
        fields: Projection::metadata(&["uid"]),
        ..selection
    });
    let found = tracker.list(cache, &resource, read).await?;
    Ok(found.iter().map(|cluster| cluster.key.clone()).collect())
}
