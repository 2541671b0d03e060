//! Names that match the original provider's, so that either can take over from the other.

use crate::family::Family;

pub const SECRET_FINALIZER: &str = "proxmoxcluster.infrastructure.cluster.x-k8s.io/secret";
pub const PROVIDER_ID_PREFIX: &str = "proxmox://";

/// The main condition's type in `v1alpha1` and in `v1alpha2`, in that order.
pub const CLUSTER_CONDITIONS: [&str; 2] = ["ClusterReady", "ProxmoxAvailable"];
pub const MACHINE_CONDITIONS: [&str; 2] = ["VMProvisioned", "VirtualMachineProvisioned"];

pub const ZONE_LABEL: &str = "topology.kubernetes.io/proxmox-zone";
/// The zone of a cluster's top-level pools.
pub const DEFAULT_ZONE: &str = "default";

/// Annotations of a pool.
pub const METRIC: &str = "metric";
pub const GATEWAY_METRIC: &str = "ipam.capmox.cluster.x-k8s.io/gateway-metric";
pub const IP_FAMILY: &str = "ipam.capmox.cluster.x-k8s.io/ip-family";
/// Annotations of a claim.
pub const POOL_OFFSET: &str = "ipam.capmox.cluster.x-k8s.io/pool-ref-counter";
pub const DEFAULT_GATEWAY: &str = "ipam.capmox.cluster.x-k8s.io/default-gateway";

/// Tags of a VM.
pub const ISO_TAG: &str = "go-proxmox+cloud-init";
pub const IP_TAG_PREFIX: &str = "ip_net0_";

pub const ISO_PREFIX: &str = "user-data-";

pub fn pool(proxmox_cluster: &str, zone: &str, family: Family) -> String {
    let version = family.pick("v4", "v6");
    match zone {
        DEFAULT_ZONE => format!("{proxmox_cluster}-{version}-icip"),
        _ => format!("{proxmox_cluster}-{zone}-{version}-icip"),
    }
}

/// Returns a claim's name in `v1alpha1`.
pub fn claim_by_family(machine: &str, device: &str, family: Family) -> String {
    format!("{machine}-{device}-{}", family.pick("inet", "inet6"))
}

/// Returns a claim's name in `v1alpha2`.
pub fn claim_by_offset(machine: &str, device: &str, offset: usize) -> String {
    format!("{machine}-{device}-{offset:02}-inet")
}

/// Returns the name of a VM's ISO. The original provider and earlier releases put no UUID into it.
pub fn iso(vm_id: u64, uuid: &Option<String>) -> String {
    match uuid {
        Some(uuid) => format!("{ISO_PREFIX}{uuid}-{vm_id}.iso"),
        None => format!("{ISO_PREFIX}{vm_id}.iso"),
    }
}
