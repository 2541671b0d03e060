//! The objects, as far as the plugin uses them. Doc comments here become the descriptions
//! in the CRDs.

mod hardware;
mod infrastructure;
mod pool;

pub use hardware::Hardware;
pub use infrastructure::{MetalCluster, MetalMachine, ServerBinding};
pub use pool::{Qualifiers, Server, ServerClass};

/// Has `clusterctl move` copy an object that no Cluster owns, or all objects of a CRD.
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
