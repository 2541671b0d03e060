//! The Kubernetes kinds, with the fields that the plugin uses. Doc comments in this module become
//! the descriptions in the CRDs.

mod hardware;
mod infrastructure;
mod pool;

pub use hardware::Hardware;
pub use infrastructure::{MetalCluster, MetalMachine, ServerBinding};
pub use pool::{Qualifiers, Server, ServerClass};

/// The label that makes `clusterctl move` copy an object that no Cluster owns. On a CRD, it
/// applies to all objects of that kind.
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
