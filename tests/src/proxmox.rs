//! The Proxmox provider's kinds. Its servers are the simulator in `tests/sim`.
//!
//! The provider's version follows Cluster API's: v1alpha1 goes with v1beta1, and
//! v1alpha2 with v1beta2.

use crate::{Kind, Provider, Shape};

const CLUSTERS: &str = "proxmoxclusters.infrastructure.cluster.x-k8s.io";
const MACHINES: &str = "proxmoxmachines.infrastructure.cluster.x-k8s.io";
const V1BETA1: &str = "cluster.x-k8s.io/v1beta1";
const V1BETA2: &str = "cluster.x-k8s.io/v1beta2";

pub const PROXMOX: Provider = Provider {
    plugin: "proxmox",
    upstream: "proxmox-v1alpha2",
    upstream_labels: &[
        (CLUSTERS, V1BETA1, "v1alpha2"),
        (CLUSTERS, V1BETA2, "v1alpha2"),
        (MACHINES, V1BETA1, "v1alpha2"),
        (MACHINES, V1BETA2, "v1alpha2"),
    ],
};

/// The provider that replaces [`PROXMOX`] when Cluster API is v1beta1.
pub(crate) const PROXMOX_V1ALPHA1: Provider = Provider {
    plugin: "proxmox",
    upstream: "proxmox-v1alpha1",
    upstream_labels: &[
        (CLUSTERS, V1BETA1, "v1alpha1"),
        (MACHINES, V1BETA1, "v1alpha1"),
    ],
};

impl Shape {
    pub fn proxmox_cluster(self) -> Kind {
        self.proxmox("ProxmoxCluster", "proxmoxclusters")
    }

    pub fn proxmox_machine(self) -> Kind {
        self.proxmox("ProxmoxMachine", "proxmoxmachines")
    }

    pub fn proxmox(self, kind: &'static str, plural: &'static str) -> Kind {
        let api_version = self.pick(
            "infrastructure.cluster.x-k8s.io/v1alpha1",
            "infrastructure.cluster.x-k8s.io/v1alpha2",
        );
        Kind::namespaced(api_version, kind, plural)
    }
}
