//! The objects, as far as the plugin uses them. Doc comments here become the descriptions
//! in the CRDs.

mod hardware;
mod infrastructure;
mod pool;

use capwasm_sdk::kube::{Kind, Resource};
use serde::{Deserialize, Serialize};

pub use hardware::Hardware;
pub use infrastructure::{MetalCluster, MetalMachine, ServerBinding};
pub use pool::{Qualifiers, Server, ServerClass};

/// Has `clusterctl move` copy an object that no Cluster owns, or all objects of a CRD.
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";

/// For reads that only ask whether an object exists, so that no change to it wakes anyone.
pub const NAME_ONLY: [&str; 1] = ["metadata.name"];

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Node {
    pub spec: NodeSpec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

impl Resource for Node {
    const KIND: Kind = Kind::new("", "v1", "Node", "nodes").cluster_scoped();
}
