//! The provider's custom resources, and the Cluster API groups that it reads.

mod cluster;
mod domain;
mod group;
mod machine;
mod network;
mod template;

use capwasm_sdk::kube::{Condition, Kind, Resource};
use capwasm_sdk::plugin::{Column, Crd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cluster::CloudStackCluster;
pub use self::domain::{FailureDomain, FailureDomainSpec, NetworkSpec, VpcSpec};
pub use self::group::AffinityGroup;
pub use self::machine::{
    Address, Checker, CloudStackMachine, MachineSpec, MachineStatus, Reference,
};
pub use self::network::{IsolatedNetwork, IsolatedNetworkSpec};
pub use self::template::MachineTemplate;

pub const CORE: &str = "cluster.x-k8s.io";
pub const CONTROL_PLANES: &str = "controlplane.cluster.x-k8s.io";
pub const ETCD: &str = "etcdcluster.cluster.x-k8s.io";

const fn kind(name: &'static str, resource: &'static str) -> Kind {
    Kind::new("infrastructure.cluster.x-k8s.io", "v1beta3", name, resource)
}

/// The observed state of the object.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["ready"]))]
pub struct Readiness {
    /// Whether the objects that depend on this one can proceed.
    pub ready: bool,
    /// `Ready` says what the object waits for, or what is wrong.
    conditions: Vec<Condition>,
}

fn crd<T: Resource + JsonSchema>() -> Crd {
    Crd::of::<T>()
        // The original provider's v1beta3 only adds fields to its v1beta2.
        .also_served(&["v1beta2"])
        .label("cluster.x-k8s.io/v1beta1", "v1beta1_v1beta2_v1beta3")
        .label("cluster.x-k8s.io/provider", "infrastructure-cloudstack")
}

/// Returns the CRD of a kind that only the plugin creates.
fn child_crd<T: Resource + JsonSchema>() -> Crd {
    let cluster = r".metadata.labels.cluster\.x-k8s\.io/cluster-name";
    let reason = r#".status.conditions[?(@.type=="Ready")].reason"#;
    crd::<T>()
        .column(Column::string("Cluster", cluster))
        .column(Column::boolean("Ready", ".status.ready"))
        .column(Column::string("Reason", reason))
}
