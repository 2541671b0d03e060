//! The RBAC that Cluster API's managers need for a kind outside the API group that they cover.

use serde_json::{Value, json};

use super::controller_spec::KindSpec;
use super::crd::template_names;

/// The managers' own roles have every resource of this group.
const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";
const VERBS: [&str; 7] = [
    "create", "delete", "get", "list", "patch", "update", "watch",
];

/// Returns the ClusterRole that aggregates into those of the core manager and of kubeadm's control
/// plane, if they need one to manage an infrastructure kind and its template.
pub fn for_kind(kind: &KindSpec) -> Option<Value> {
    if !kind.role.is_infrastructure() || kind.group == INFRASTRUCTURE_GROUP {
        return None;
    }
    let mut resources = vec![kind.resource.clone()];
    resources.extend(kind.template.map(|_| template_names(kind).1));
    Some(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {
            "name": format!("capwasm-cluster-api-{}.{}", kind.resource, kind.group),
            "labels": {
                "cluster.x-k8s.io/aggregate-to-manager": "true",
                "kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager": "true",
            },
        },
        "rules": [{"apiGroups": [kind.group], "resources": resources, "verbs": VERBS}],
    }))
}
