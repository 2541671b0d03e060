//! The kinds of Cluster API that a provider meets, without their schemas.

use serde_json::{Value, json};

use crate::capi::core;
use crate::kube::client::resource::Resource;

const IPAM: &str = "ipam.cluster.x-k8s.io";

fn kind(group: &str, version: &str, kind: &str, plural: &str) -> Resource {
    Resource::new(&format!("{group}/{version}"), kind, plural, true)
}

pub fn clusters() -> Resource {
    kind(core::GROUP, "v1beta2", "Cluster", "clusters")
}

pub fn machines() -> Resource {
    kind(core::GROUP, "v1beta2", "Machine", "machines")
}

pub fn claims() -> Resource {
    kind(IPAM, "v1beta2", "IPAddressClaim", "ipaddressclaims")
}

pub fn addresses() -> Resource {
    kind(IPAM, "v1beta2", "IPAddress", "ipaddresses")
}

pub fn pools() -> Resource {
    kind(IPAM, "v1alpha2", "InClusterIPPool", "inclusterippools")
}

pub fn nodes() -> Resource {
    Resource::new("v1", "Node", "nodes", false)
}

pub fn all() -> impl Iterator<Item = Value> {
    let sets = kind(core::GROUP, "v1beta2", "MachineSet", "machinesets");
    let kinds = [clusters(), machines(), sets, claims(), addresses(), pools()];
    kinds.into_iter().map(|resource| {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({
            "name": resource.version, "served": true, "storage": true,
            "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
        });
        json!({
            "apiVersion": Resource::crds().api_version(),
            "kind": Resource::crds().kind,
            "metadata": {"name": resource.to_string()},
            "spec": {
                "group": resource.group, "scope": "Namespaced", "versions": [version],
                "names": {"kind": resource.kind, "plural": resource.plural},
            },
        })
    })
}
