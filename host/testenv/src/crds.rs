//! CRDs without schemas for the kinds of Cluster API that a provider works with.

use serde_json::{Value, json};

use crate::cluster_api::{CLUSTER, MACHINE};
use crate::{GroupKind, ipam};

/// The version in which these CRDs serve Clusters and Machines.
pub const API_VERSION: &str = "cluster.x-k8s.io/v1beta2";

const MACHINE_SET: GroupKind = GroupKind::new(MACHINE.group, "MachineSet");

pub fn all() -> [Value; 6] {
    [
        crd(CLUSTER, "v1beta2", "clusters"),
        crd(MACHINE, "v1beta2", "machines"),
        crd(MACHINE_SET, "v1beta2", "machinesets"),
        crd(ipam::CLAIM, "v1beta2", "ipaddressclaims"),
        crd(ipam::ADDRESS, "v1beta2", "ipaddresses"),
        crd(ipam::POOL, "v1alpha2", "inclusterippools"),
    ]
}

fn crd(GroupKind { group, kind }: GroupKind, version: &str, plural: &str) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": version, "served": true, "storage": true,
        "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "versions": [version],
            "names": {"kind": kind, "plural": plural},
        },
    })
}
