//! The fields of a Node that a machine provider needs.

use serde::{Deserialize, Serialize};

use super::{Api, Kind, Resource};

/// The part of a Node by which Cluster API pairs it with a Machine.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    /// The Node's spec.
    pub spec: NodeSpec,
}

/// Part of a Node's spec.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeSpec {
    /// The provider ID. It is empty until it is set, and cannot change afterwards.
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

impl Resource for Node {
    const KIND: Kind = Kind::new("", "v1", "Node", "nodes").cluster_scoped();
}

impl Node {
    /// Returns a client for the workload cluster's Nodes. It reads only the provider ID, so that
    /// heartbeats trigger no pass.
    pub fn in_workload() -> Api<Self> {
        Api::new().workload().fields(["spec.providerID"])
    }
}
