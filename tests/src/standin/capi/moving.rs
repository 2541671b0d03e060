//! `clusterctl move`: the objects of a namespace are made anew elsewhere, without status.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::PAUSED;
use crate::{Api, Kind, Object, Shape, eventually, kinds, standin::driver::Result};

const SEEN: &str = "clusterctl.cluster.x-k8s.io";
pub const MOVE: &str = "clusterctl.cluster.x-k8s.io/move";
const MOVE_HIERARCHY: &str = "clusterctl.cluster.x-k8s.io/move-hierarchy";
pub const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

/// A Secret without an owner goes with the Cluster whose name it has before one of these.
const SECRET_ENDINGS: [&str; 5] = ["kubeconfig", "ca", "etcd", "sa", "proxy"];

/// A move that has found its objects and paused their Clusters.
pub struct Move {
    source: Api,
    clusters: Vec<Object>,
    /// The owners of each object are in earlier groups.
    groups: Vec<Vec<Object>>,
}

impl Move {
    pub(super) async fn start(source: &Api, shape: Shape) -> Result<Self> {
        let groups = in_groups(discover(source).await?);
        let clusters = source.try_list(shape.cluster()).await?;
        let clusters = Vec::from_iter(
            clusters
                .into_iter()
                .filter(|cluster| cluster.namespace() == source.namespace()),
        );
        for cluster in &clusters {
            assert!(
                !cluster.is("/spec/paused") && cluster.annotation(PAUSED).is_none(),
                "clusterctl refuses to start while the Cluster {} is paused",
                cluster.name()
            );
        }
        set_paused(source, &clusters, json!(true)).await?;
        Ok(Self {
            source: source.clone(),
            clusters,
            groups,
        })
    }

    pub(super) fn includes(&self, cluster: &str) -> bool {
        self.clusters.iter().any(|other| other.name() == cluster)
    }

    /// The objects that it waits for. An annotation that came after the start goes unseen.
    pub async fn blockers(&self) -> Vec<Object> {
        let blocks = |object: &Object| object.annotation(BLOCK_MOVE).is_some();
        let mut blockers = Vec::new();
        for object in self.groups.iter().flatten().filter(|object| blocks(object)) {
            blockers.push(self.source.get(object.kind, object.name()).await);
        }
        blockers.retain(blocks);
        blockers
    }

    /// Goes through with the move, and calls `on_arrival` for each object on the target.
    pub async fn complete(self, target: &Api, on_arrival: impl AsyncFn(&Object)) -> Result {
        eventually("nothing to block the move", async || {
            let blockers = self.blockers().await;
            if blockers.is_empty() {
                Ok(())
            } else {
                Err(format!("{blockers:?}"))
            }
        })
        .await;
        self.copy_to(target, on_arrival).await?;
        // Cluster-scoped objects stay on the source too.
        let objects = self.groups.iter().rev().flatten();
        for object in objects.filter(|object| object.kind.namespaced) {
            self.remove(object).await?;
        }
        set_paused(target, &self.clusters, Value::Null).await
    }

    /// Only copies, as `--to-directory` and `--from-directory` do, which nothing blocks. A
    /// refusal ends it, but only after the rest of its group.
    pub async fn copy_to(&self, target: &Api, on_arrival: impl AsyncFn(&Object)) -> Result {
        let mut new_uid_by_old = HashMap::new();
        for group in &self.groups {
            let mut outcome = Ok(());
            for object in group {
                let object = self.source.get(object.kind, object.name()).await;
                match put(target, &object, &new_uid_by_old).await {
                    Ok(copy) => {
                        new_uid_by_old.insert(object.uid().to_owned(), copy.uid().to_owned());
                        on_arrival(&copy).await;
                    }
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            outcome?;
        }
        Ok(())
    }

    /// Its annotation takes the place of all others.
    async fn remove(&self, object: &Object) -> Result {
        let Some(object) = self.source.try_get(object.kind, object.name()).await? else {
            return Ok(());
        };
        let annotations = merge_patch(
            &object["metadata"]["annotations"],
            &json!({DELETE_FOR_MOVE: ""}),
        );
        let patch = json!({"metadata": {"annotations": annotations}});
        self.source
            .try_patch(object.kind, object.name(), patch)
            .await?;
        self.source.try_destroy(&object).await
    }
}

async fn set_paused(api: &Api, clusters: &[Object], paused: Value) -> Result {
    for cluster in clusters {
        let patch = json!({"spec": {"paused": paused}});
        api.try_patch(cluster.kind, cluster.name(), patch).await?;
    }
    Ok(())
}

/// An object that travels, and the UIDs of those that must arrive before it.
struct Node {
    object: Object,
    owners: Vec<String>,
}

/// Finds every Cluster of the namespace with all that it owns, and whatever has the label or
/// is of a CRD that has it. Those may be cluster-scoped, and another namespace's concern.
async fn discover(api: &Api) -> Result<Vec<Node>> {
    let crds = api.try_list(kinds::CRD).await?;
    let custom = crds
        .iter()
        .filter(|crd| crd.label(SEEN).is_some())
        .map(|crd| (Kind::defined_by(crd), Some(crd)));
    let kinds = Vec::from_iter(custom.chain([(kinds::SECRET, None), (kinds::CONFIG_MAP, None)]));

    let mut nodes = Vec::new();
    let mut cluster_uid_by_name = HashMap::new();
    let (mut labelled, mut in_hierarchy) = (HashSet::new(), HashSet::new());
    for (kind, crd) in kinds {
        for object in api.try_list(kind).await? {
            if kind.namespaced && object.namespace() != api.namespace() {
                continue;
            }
            let has = |label| {
                let on_crd = crd.and_then(|crd| crd.label(label));
                object.label(label).or(on_crd).is_some()
            };
            let uid = object.uid().to_owned();
            if kind.kind == "Cluster" {
                cluster_uid_by_name.insert(object.name().to_owned(), uid.clone());
            }
            if kind.kind == "Cluster" || has(MOVE_HIERARCHY) {
                in_hierarchy.insert(uid);
            } else if has(MOVE) {
                labelled.insert(uid);
            }
            let references = object.items("/metadata/ownerReferences").iter();
            let mut owners =
                Vec::from_iter(references.filter_map(|it| Some(it["uid"].as_str()?.to_owned())));
            if kind == kinds::SECRET
                && owners.is_empty()
                && let Some((cluster, ending)) = object.name().rsplit_once('-')
                && SECRET_ENDINGS.contains(&ending)
            {
                owners.extend(cluster_uid_by_name.get(cluster).cloned());
            }
            nodes.push(Node { object, owners });
        }
    }
    while let Some(owned) = nodes.iter().find(|node| {
        !in_hierarchy.contains(node.object.uid())
            && node.owners.iter().any(|uid| in_hierarchy.contains(uid))
    }) {
        in_hierarchy.insert(owned.object.uid().to_owned());
    }
    nodes.retain(|node| {
        in_hierarchy.contains(node.object.uid()) || labelled.contains(node.object.uid())
    });
    Ok(nodes)
}

/// An object with an owner that stays behind is in no group, whatever its labels.
fn in_groups(mut nodes: Vec<Node>) -> Vec<Vec<Object>> {
    // The order within a group is left to chance. This is the worst one, in which Servers
    // come before their bindings.
    nodes.sort_by_key(|node| std::cmp::Reverse(node.object.kind.plural));
    let mut groups = Vec::new();
    let mut placed = HashSet::new();
    loop {
        let is_due = |node: &mut Node| node.owners.iter().all(|uid| placed.contains(uid));
        let group = Vec::from_iter(nodes.extract_if(.., is_due).map(|node| node.object));
        if group.is_empty() {
            return groups;
        }
        placed.extend(group.iter().map(|object| object.uid().to_owned()));
        groups.push(group);
    }
}

/// Creates the object on the target. One that is there already is overwritten, unless it is
/// cluster-scoped.
async fn put(
    target: &Api,
    object: &Object,
    new_uid_by_old: &HashMap<String, String>,
) -> Result<Object> {
    let mut copy = object.json.clone();
    let mut owners = object.items("/metadata/ownerReferences").to_vec();
    for owner in &mut owners {
        owner["uid"] = json!(new_uid_by_old[owner["uid"].as_str().unwrap_or_default()]);
    }
    let metadata = json!({"uid": null, "resourceVersion": null, "ownerReferences": owners});
    json_patch::merge(&mut copy, &json!({"metadata": metadata, "status": null}));

    match target.try_get(object.kind, object.name()).await? {
        None => target.try_create(object.kind, object.name(), copy).await,
        Some(existing) if !object.kind.namespaced => Ok(existing),
        Some(existing) => {
            let mut patch = merge_patch(&existing.json, &copy);
            let metadata = patch["metadata"].as_object_mut().expect("it has a name");
            metadata.retain(|field, _| {
                ["labels", "annotations", "finalizers", "ownerReferences"].contains(&field.as_str())
            });
            target.try_patch(object.kind, object.name(), patch).await
        }
    }
}

/// The patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let mut patch = new.clone();
    if let (Some(old), true) = (old.as_object(), new.is_object()) {
        for (key, value) in old {
            patch[key] = merge_patch(value, &new[key]);
        }
    }
    patch
}
