//! Which objects `clusterctl move` takes along, in which order, and what their copies keep.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::cluster_api::CLUSTER;
use crate::{GroupKind, Object};

pub const MOVE: &str = "clusterctl.cluster.x-k8s.io/move";
const MOVE_HIERARCHY: &str = "clusterctl.cluster.x-k8s.io/move-hierarchy";

/// A Secret without an owner belongs to the Cluster whose name it has before one of these suffixes.
const CLUSTER_SECRET_SUFFIXES: [&str; 5] = ["kubeconfig", "ca", "etcd", "sa", "proxy"];

/// An object, and the UIDs of the objects that must be created before it.
struct Node {
    object: Object,
    owners: Vec<String>,
}

/// Returns the objects that move, in groups. The owners of each object are in earlier groups.
///
/// A Cluster moves with all that it owns, and so does an object that has the `move-hierarchy`
/// label or passes `is_extra_root`. An object with the `move` label moves alone. A label on one of
/// the `crds` counts for all its objects. An object stays behind if any of its owners does.
pub fn plan(
    objects: &[Object],
    crds: &[Value],
    is_extra_root: impl Fn(&Object) -> bool,
) -> Vec<Vec<Object>> {
    let has_label = |object: &Object, label: &str| {
        let crd = crds.iter().find(|crd| defines(crd, object));
        object.label(label).is_some()
            || crd.is_some_and(|crd| crd["metadata"]["labels"][label].is_string())
    };
    let is_root = |object: &&Object| {
        object.group_kind() == CLUSTER || has_label(object, MOVE_HIERARCHY) || is_extra_root(object)
    };
    let mut nodes = Vec::from_iter(objects.iter().map(|object| {
        let owners = object.owner_uids();
        let owners = owners.chain(implicit_owner(object, objects).map(Object::uid));
        Node {
            object: object.clone(),
            owners: owners.map(String::from).collect(),
        }
    }));
    let roots = objects.iter().filter(is_root);
    let mut in_hierarchy = HashSet::<_>::from_iter(roots.map(|root| root.uid().to_owned()));
    while let Some(owned) = nodes.iter().find(|node| {
        !in_hierarchy.contains(node.object.uid())
            && node.owners.iter().any(|uid| in_hierarchy.contains(uid))
    }) {
        in_hierarchy.insert(owned.object.uid().to_owned());
    }
    nodes.retain(|node| in_hierarchy.contains(node.object.uid()) || has_label(&node.object, MOVE));
    group_by_depth(nodes)
}

/// Orders objects as [`plan`] does, but takes all of them, and ignores owners that are not among them.
pub fn owners_first(objects: &[Object]) -> Vec<Vec<Object>> {
    let uids = HashSet::<_>::from_iter(objects.iter().map(Object::uid));
    let node = |object: &Object| {
        let owners = object.owner_uids().filter(|uid| uids.contains(uid));
        Node {
            object: object.clone(),
            owners: owners.map(String::from).collect(),
        }
    };
    group_by_depth(objects.iter().map(node).collect())
}

/// Says whether a CRD is that of an object's kind.
pub fn defines(crd: &Value, object: &Object) -> bool {
    let GroupKind { group, kind } = object.group_kind();
    crd["spec"]["group"] == group && crd["spec"]["names"]["kind"] == kind
}

/// Returns the Cluster that a Secret without owner references belongs to by its name.
fn implicit_owner<'a>(secret: &Object, objects: &'a [Object]) -> Option<&'a Object> {
    let (cluster_name, suffix) = secret.name().rsplit_once('-')?;
    let is_cluster_secret = secret.group_kind() == GroupKind::SECRET
        && secret.owners().is_empty()
        && CLUSTER_SECRET_SUFFIXES.contains(&suffix);
    objects.iter().find(|cluster| {
        is_cluster_secret
            && cluster.group_kind() == CLUSTER
            && cluster.namespace() == secret.namespace()
            && cluster.name() == cluster_name
    })
}

/// Leaves out each node that has an owner which is missing, or which it owns in turn.
fn group_by_depth(mut nodes: Vec<Node>) -> Vec<Vec<Object>> {
    // clusterctl leaves the order within a group to chance. This one, by descending resource name,
    // is the worst known: it creates Sidero's Servers before the ServerBindings that protect them.
    nodes.sort_by_cached_key(|node| Reverse(node.object.kind().to_lowercase() + "s"));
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

/// The copies that have been created so far.
#[derive(Default)]
pub struct Copies {
    new_uid_by_old_uid: HashMap<String, String>,
}

impl Copies {
    /// Returns the object to create for `original`. It has no UID and no status, and its owners are
    /// the recorded copies of the original's owners.
    pub fn prepare(&self, original: &Object) -> Value {
        let owners = Value::from_iter(original.owners().iter().filter_map(|owner| {
            let mut owner = owner.clone();
            owner["uid"] = json!(self.new_uid_by_old_uid.get(owner["uid"].as_str()?)?);
            Some(owner)
        }));
        let metadata = json!({"uid": null, "resourceVersion": null, "ownerReferences": owners});
        let mut copy = Value::clone(original);
        json_patch::merge(&mut copy, &json!({"metadata": metadata, "status": null}));
        copy
    }

    pub fn record(&mut self, original: &Object, new_uid: &str) {
        self.new_uid_by_old_uid
            .insert(original.uid().into(), new_uid.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns an object whose UID is its name.
    fn object(kind: &str, name: &str, owners: &[&str], labels: Value) -> Object {
        let api_version = match kind {
            "Secret" => "v1",
            _ => "cluster.x-k8s.io/v1beta2",
        };
        let owners = Value::from_iter(owners.iter().map(|uid| json!({"uid": uid})));
        let metadata =
            json!({"name": name, "uid": name, "ownerReferences": owners, "labels": labels});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}).into()
    }

    #[test]
    fn a_move_takes_what_is_owned_or_labelled_and_creates_owners_first() {
        let objects = [
            object("Secret", "data", &["web"], json!({})),
            object("Machine", "web", &["main"], json!({})),
            object("Cluster", "main", &[], json!({})),
            object("Secret", "main-ca", &[], json!({})),
            object("Secret", "unrelated", &[], json!({})),
            object("Secret", "shared", &["main", "unrelated"], json!({})),
            object("Secret", "labelled", &[], json!({MOVE: ""})),
            object("Secret", "owned-by-labelled", &["labelled"], json!({})),
            object("Pool", "pool", &[], json!({})),
            object("Secret", "owned-by-pool", &["pool"], json!({})),
        ];
        let pools = json!({
            "metadata": {"labels": {MOVE_HIERARCHY: ""}},
            "spec": {"group": "cluster.x-k8s.io", "names": {"kind": "Pool"}},
        });
        let groups = plan(&objects, &[pools], |_| false);
        let names = groups
            .iter()
            .map(|group| Vec::from_iter(group.iter().map(Object::name)));
        assert_eq!(
            Vec::from_iter(names),
            [
                &["labelled", "pool", "main"][..],
                &["main-ca", "owned-by-pool", "web"],
                &["data"],
            ]
        );
    }
}
