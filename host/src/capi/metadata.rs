//! The labels, annotations and owner references that Cluster API puts on objects.

use serde_json::Value;

use super::core_api;
use crate::util::merge_patch::items;

pub const WATCH_FILTER: &str = "cluster.x-k8s.io/watch-filter";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";
pub const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";
pub const MOVE: &str = "clusterctl.cluster.x-k8s.io/move";
pub const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";
pub const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

/// The labels that list which versions of a CRD meet each contract.
pub const CONTRACT_V1BETA1: &str = "cluster.x-k8s.io/v1beta1";
pub const CONTRACT_V1BETA2: &str = "cluster.x-k8s.io/v1beta2";

/// The name of the Cluster or Machine that owns `object`, in any version and
/// whether or not it is the controller.
pub fn core_owner<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    let is_wanted = |owner: &&Value| {
        let api_version = owner["apiVersion"].as_str().unwrap_or_default();
        owner["kind"] == kind && api_version.split('/').next() == Some(core_api::GROUP)
    };
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners.iter().find(is_wanted)?["name"].as_str()
}
