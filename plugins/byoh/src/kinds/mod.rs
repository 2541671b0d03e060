//! The Kubernetes kinds, in the shape that agents send and expect. Doc comments in this module
//! become the descriptions in the CRDs.

mod cluster;
mod host;
mod installer;
mod machine;

use capwasm_sdk::kube::Kind;

pub use cluster::ByoCluster;
pub use host::{ByoHost, HostInfo, Interface};
pub use installer::K8sInstallerConfig;
pub use machine::ByoMachine;

pub const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const VERSION: &str = "v1beta1";

pub const NAMESPACES: Kind = Kind::new("", "v1", "Namespace", "namespaces").cluster_scoped();

const fn kind(name: &'static str, resource: &'static str) -> Kind {
    Kind::new(GROUP, VERSION, name, resource)
}
