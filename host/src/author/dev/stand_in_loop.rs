//! Runs the stand-ins for Cluster API, IPAM and the garbage collector beside a host.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use capwasm_testenv::ipam::Ipam;
use capwasm_testenv::{Client, Object, Outcome, garbage_collector};
use serde_json::{Value, json};

use super::Cluster;
use crate::author::test_cluster::objects::{Objects, built_in_kinds};
use crate::author::test_cluster::{CLUSTER_API_KINDS, IPAM_KINDS, StandIns};
use crate::capi::schema::is_established;
use crate::kube::{CallResult, Key, Resource};

/// A round in which nothing is due reads only the cache.
const ROUND_INTERVAL: Duration = Duration::from_millis(200);

pub async fn run(cluster: &Cluster, kubeconfig: &str) -> Infallible {
    let ipam = Ipam::default();
    loop {
        show_failure(cluster, round(cluster, &ipam, kubeconfig).await);
        tokio::time::sleep(ROUND_INTERVAL).await;
    }
}

/// Returns a client for all kinds that the cluster has at present, and their CRDs.
pub async fn client(cluster: &Cluster) -> CallResult<(Objects, Vec<Value>)> {
    let mut objects = Objects::beside_host(&cluster.cache, &cluster.plugin_namespace);
    let mut crds = objects.list_resource(&Resource::crds()).await?;
    crds.retain(|crd| is_established(crd) && !crd.is_terminating());
    objects.kinds = built_in_kinds();
    objects
        .kinds
        .extend(crds.iter().filter_map(served_resource));
    Ok((objects, crds.iter().map(|crd| Value::clone(crd)).collect()))
}

fn served_resource(crd: &Object) -> Option<Arc<Resource>> {
    let served = crd
        .items("/spec/versions")
        .iter()
        .filter(|it| it["served"] == true);
    let version = served.max_by_key(|it| it["storage"] == true)?["name"].as_str()?;
    Some(Arc::new(Resource::new(
        &format!("{}/{version}", crd.text("/spec/group")),
        crd.text("/spec/names/kind"),
        crd.text("/spec/names/plural"),
        crd.text("/spec/scope") == "Namespaced",
    )))
}

async fn round(cluster: &Cluster, ipam: &Ipam, kubeconfig: &str) -> CallResult<()> {
    let (objects, crds) = client(cluster).await?;
    let stand_ins = StandIns {
        objects: &objects,
        ipam,
        crds: &crds,
        kubeconfig,
        has_workload_cluster: &|_| true,
    };
    for kind in IPAM_KINDS.into_iter().chain(CLUSTER_API_KINDS) {
        for object in objects.list(kind).await? {
            match stand_ins.reconcile(&object).await {
                Ok(Outcome::Invalid(problem)) => cluster.show_once(problem),
                result => show_failure(cluster, result.map(drop)),
            }
        }
    }
    let all = objects.all().await?;
    let uids = HashSet::<_>::from_iter(all.iter().map(Object::uid));
    for object in &all {
        if !object.is_terminating() && !object.owner_uids().all(|uid| uids.contains(uid)) {
            show_failure(cluster, collect(cluster, &objects, object).await);
        }
    }
    Ok(())
}

/// Collects an object whose owner is not in the cache, which alone does not show that it is gone.
async fn collect(cluster: &Cluster, objects: &Objects, object: &Object) -> CallResult<()> {
    let mut with_owners = vec![object.clone()];
    for owner in object.owners() {
        let resource = objects.resource_of(owner).await?;
        let namespace = if resource.namespaced {
            object.namespace()
        } else {
            ""
        };
        let key = Key::new(namespace, owner["name"].as_str().unwrap_or_default());
        if let Some(found) = cluster.cache.fetch(&resource, &key).await? {
            with_owners.push(json!({"metadata": {"uid": found.uid}}).into());
        }
    }
    garbage_collector::collect(objects, &with_owners).await
}

fn show_failure(cluster: &Cluster, result: CallResult<()>) {
    // The next round sees what another writer has done.
    if let Err(error) = result
        && !(error.is_conflict() || error.is_not_found())
    {
        cluster.show_once(format!("A stand-in has failed, and keeps trying: {error}"));
    }
}
