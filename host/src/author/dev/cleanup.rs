//! Lets the plugin delete what it has made, before the disposable cluster's objects are lost.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use capwasm_testenv::cluster_api::{CLUSTER, CLUSTER_NAME, PAUSED, is_paused};
use capwasm_testenv::{Client, Object};

use super::{Cluster, stand_in_loop};
use crate::author::progress;
use crate::author::test_cluster::objects::Objects;
use crate::kube::metadata::{has_finalizer, provider_id};
use crate::kube::{CallResult, Code, Freshness};

pub const UNKNOWN_LEFTOVERS: &str = "the backend may still hold what the plugin has made";

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Returns once all is deleted that is not paused. What is paused may be a copy of objects whose
/// machines are in use elsewhere.
pub async fn delete_all(cluster: &Cluster) {
    loop {
        match delete_next(cluster).await {
            Ok(0) => return,
            Ok(_) => {}
            Err(error) => {
                cluster.show_once(format!("The deletion has failed, and goes on: {error}"))
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Deletes the Clusters, or else the objects that they have left. Returns how many there are.
async fn delete_next(cluster: &Cluster) -> CallResult<usize> {
    let (objects, _) = stand_in_loop::client(cluster).await?;
    let clusters = objects.list_latest(CLUSTER).await?;
    let (paused, mut doomed): (Vec<_>, Vec<_>) =
        clusters.into_iter().partition(|it| is_paused(it, it));
    if doomed.is_empty() {
        doomed = held_objects(cluster, &objects).await?;
        doomed.retain(|object| {
            let is_its_cluster = |it: &Object| {
                it.namespace() == object.namespace()
                    && object.label(CLUSTER_NAME) == Some(it.name())
            };
            object.annotation(PAUSED).is_none() && !paused.iter().any(is_its_cluster)
        });
    }
    for object in &doomed {
        objects.delete(object).await?;
    }
    Ok(doomed.len())
}

/// Returns the objects that have a finalizer of the plugin.
async fn held_objects(cluster: &Cluster, objects: &Objects) -> CallResult<Vec<Object>> {
    let applied = cluster.applied();
    let mut held = Vec::new();
    for spec in applied.iter().flat_map(|it| &it.controllers) {
        if let Some(finalizer) = &spec.finalizer {
            let resource = match cluster.resource_of(spec).await {
                Err(error) if error.code == Code::UnknownKind => continue,
                resource => resource?,
            };
            let all = objects.read(&resource, Freshness::Live).await?;
            held.extend(all.into_iter().filter(|it| has_finalizer(it, finalizer)));
        }
    }
    Ok(held)
}

/// Fails with a list of the objects that the plugin has not deleted.
pub async fn ensure_nothing_is_left(cluster: &Cluster) -> Result<()> {
    let objects = Objects::beside_host(&cluster.cache, &cluster.plugin_namespace);
    let left = held_objects(cluster, &objects)
        .await
        .context(UNKNOWN_LEFTOVERS)?;
    let line = |object: &Object| match provider_id(object) {
        Some(id) => format!("\n  {} ({})", object.display_name(), id.escape_debug()),
        None => format!("\n  {}", object.display_name()),
    };
    ensure!(
        left.is_empty(),
        "the plugin has not deleted these objects, and what it has made for them stays in the \
         backend until you remove it:{}",
        String::from_iter(left.iter().map(line))
    );
    progress::show("The plugin has nothing left to delete. Removing the cluster.");
    Ok(())
}
