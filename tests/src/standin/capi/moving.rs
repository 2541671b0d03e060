//! `clusterctl move`: objects are made anew elsewhere, without status.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::{Api, Kind, Object, Shape, kinds, standin::driver::Result};

const SEEN: &str = "clusterctl.cluster.x-k8s.io";
pub const MOVE: &str = "clusterctl.cluster.x-k8s.io/move";
const MOVE_HIERARCHY: &str = "clusterctl.cluster.x-k8s.io/move-hierarchy";
const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

pub(super) async fn move_cluster(source: &Api, target: &Api, shape: Shape, name: &str) -> Result {
    let cluster = source
        .try_patch(shape.cluster(), name, json!({"spec": {"paused": true}}))
        .await?;
    let luggage = luggage(source, &cluster).await?;
    let mut new_uid_by_old = HashMap::new();
    for object in &luggage {
        let source = source.within(object.namespace());
        let object = source
            .wait(object.kind, object.name(), |o| {
                o.annotation(BLOCK_MOVE).is_none()
            })
            .await;
        // A cluster-scoped object may be there from another Cluster's move.
        let copy = match target.try_get(object.kind, object.name()).await? {
            Some(existing) if !object.kind.namespaced => existing,
            _ => {
                target
                    .try_create(object.kind, object.name(), copy(&object, &new_uid_by_old))
                    .await?
            }
        };
        new_uid_by_old.insert(object.uid().to_owned(), copy.uid().to_owned());
    }
    for object in luggage.iter().rev().filter(|object| object.kind.namespaced) {
        source
            .annotate(object.kind, object.name(), DELETE_FOR_MOVE, Some(""))
            .await;
        source.try_destroy(object).await?;
    }
    target
        .try_patch(shape.cluster(), name, json!({"spec": {"paused": false}}))
        .await
        .map(drop)
}

/// What travels with a Cluster, owners before what they own.
async fn luggage(api: &Api, cluster: &Object) -> Result<Vec<Object>> {
    let crds = api.try_list(kinds::CRD).await?;
    let custom = crds
        .iter()
        .filter(|crd| crd.label(SEEN).is_some())
        .map(|crd| (Kind::defined_by(crd), Some(crd)));
    let mut luggage = Vec::new();
    let mut rest = Vec::new();
    let mut roots = HashSet::new();
    for (kind, crd) in custom
        .chain([(kinds::SECRET, None), (kinds::CONFIG_MAP, None)])
        .collect::<Vec<_>>()
    {
        for object in api.try_list(kind).await? {
            if kind.namespaced && object.namespace() != cluster.namespace() {
                continue;
            }
            let has = |label| {
                object
                    .label(label)
                    .or(crd.and_then(|crd| crd.label(label)))
                    .is_some()
            };
            if object.uid() == cluster.uid() || has(MOVE_HIERARCHY) {
                roots.insert(object.uid().to_owned());
            }
            if roots.contains(object.uid()) || has(MOVE) {
                &mut luggage
            } else {
                &mut rest
            }
            .push(object);
        }
    }
    while let Some(position) = rest
        .iter()
        .position(|object| owners(object).any(|uid| roots.contains(uid)))
    {
        roots.insert(rest[position].uid().to_owned());
        luggage.push(rest.swap_remove(position));
    }

    let mut sorted = Vec::new();
    while !luggage.is_empty() {
        let waits =
            |object| owners(object).any(|uid| luggage.iter().any(|other| other.uid() == uid));
        let next = luggage
            .iter()
            .position(|object| !waits(object))
            .expect("owners form no cycle");
        sorted.push(luggage.remove(next));
    }
    Ok(sorted)
}

fn owners(object: &Object) -> impl Iterator<Item = &str> {
    object
        .items("/metadata/ownerReferences")
        .iter()
        .filter_map(|owner| owner["uid"].as_str())
}

fn copy(object: &Object, new_uid_by_old: &HashMap<String, String>) -> Value {
    let remap = |owner: &Value| {
        let mut owner = owner.clone();
        owner["uid"] = new_uid_by_old.get(owner["uid"].as_str()?)?.as_str().into();
        Some(owner)
    };
    let owners: Value = object
        .items("/metadata/ownerReferences")
        .iter()
        .filter_map(remap)
        .collect();
    let mut copy = object.json.clone();
    let metadata = json!({"uid": null, "resourceVersion": null, "ownerReferences": owners});
    json_patch::merge(&mut copy, &json!({"metadata": metadata, "status": null}));
    copy
}
