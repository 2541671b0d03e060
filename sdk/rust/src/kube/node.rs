//! Nodes, as far as a machine provider needs them.

use serde::{Deserialize, Serialize};

use super::{Api, Kind, Resource};

/// The part of a Node by which Cluster API pairs it with a Machine.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    /// What is wanted.
    pub spec: NodeSpec,
}

/// Part of a Node's spec.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct NodeSpec {
    /// Empty until it is set, and fixed from then on.
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

impl Resource for Node {
    const KIND: Kind = Kind::new("", "v1", "Node", "nodes").cluster_scoped();
}

impl Node {
    /// The workload cluster's Nodes, read so that their heartbeats wake nobody.
    pub fn in_workload() -> Api<Self> {
        Api::new().workload().fields(["spec.providerID"])
    }
}
