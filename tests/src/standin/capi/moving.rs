//! Carries out `clusterctl move` between two management clusters, in steps that a test can watch.

use std::collections::HashMap;

use capwasm_testenv::clusterctl_move::{self, Copies};
use serde_json::{Value, json};

use super::PAUSED;
use crate::{Api, Kind, Object, Shape, eventually, kinds, standin::driver::Result};

/// clusterctl sees only the custom kinds whose CRDs have this label.
const CLUSTERCTL: &str = "clusterctl.cluster.x-k8s.io";
pub const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

/// A move that has found its objects and paused their Clusters.
pub struct Move {
    source: Api,
    clusters: Vec<Object>,
    /// The owners of each object are in earlier groups.
    groups: Vec<Vec<Object>>,
}

impl Move {
    pub(super) async fn start(source: &Api, shape: Shape) -> Result<Self> {
        let groups = discover(source).await?;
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

    /// Returns the objects that block the move. It does not see an annotation from after its start.
    pub async fn blockers(&self) -> Vec<Object> {
        let blocks = |object: &Object| object.annotation(BLOCK_MOVE).is_some();
        let mut blockers = Vec::new();
        for object in self.groups.iter().flatten().filter(|object| blocks(object)) {
            blockers.push(self.source.get(object.kind, object.name()).await);
        }
        blockers.retain(blocks);
        blockers
    }

    /// Completes the move, and calls `on_arrival` for each object on the target.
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

    /// Only copies the objects, as `--to-directory` and `--from-directory` do, and ignores blockers.
    /// If the target refuses an object, it stops after the rest of that object's group.
    pub async fn copy_to(&self, target: &Api, on_arrival: impl AsyncFn(&Object)) -> Result {
        let mut copies = Copies::default();
        for group in &self.groups {
            let mut outcome = Ok(());
            for object in group {
                let object = self.source.get(object.kind, object.name()).await;
                let original = capwasm_testenv::Object::from(object.json.clone());
                match put(target, &object, copies.prepare(&original)).await {
                    Ok(copy) => {
                        copies.record(&original, copy.uid());
                        on_arrival(&copy).await;
                    }
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
            outcome?;
        }
        Ok(())
    }

    /// Removes an object from the source. clusterctl's annotation replaces all others first.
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

/// Returns the objects that move with the client's namespace, in groups with owners first. Some may
/// be cluster-scoped, and in use by other namespaces.
async fn discover(api: &Api) -> Result<Vec<Vec<Object>>> {
    let mut crds = api.try_list(kinds::CRD).await?;
    crds.retain(|crd| crd.label(CLUSTERCTL).is_some());
    let mut visible_kinds = Vec::from_iter(crds.iter().map(Kind::defined_by));
    visible_kinds.extend([kinds::SECRET, kinds::CONFIG_MAP]);

    let mut objects = Vec::new();
    let mut kind_by_uid = HashMap::new();
    for kind in visible_kinds {
        for object in api.try_list(kind).await? {
            if !kind.namespaced || object.namespace() == api.namespace() {
                kind_by_uid.insert(object.uid().to_owned(), kind);
                objects.push(object.json.into());
            }
        }
    }
    let crds = Vec::from_iter(crds.into_iter().map(|crd| crd.json));
    let with_kind = |object: &capwasm_testenv::Object| {
        Object::new(kind_by_uid[object.uid()], Value::clone(object))
    };
    let groups = clusterctl_move::plan(&objects, &crds, |_| false);
    Ok(groups
        .iter()
        .map(|group| group.iter().map(with_kind).collect())
        .collect())
}

/// Creates the copy of `object` on the target. If the target has the object already, that is
/// overwritten, unless it is cluster-scoped.
async fn put(target: &Api, object: &Object, copy: Value) -> Result<Object> {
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

/// Returns the merge patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let mut patch = new.clone();
    if let (Some(old), true) = (old.as_object(), new.is_object()) {
        for (key, value) in old {
            patch[key] = merge_patch(value, &new[key]);
        }
    }
    patch
}
