//! The objects that a plugin can never reach, whatever it is granted.

use serde_json::Value;

use super::error::{CallError, CallResult, Code};
use super::metadata::{is_annotated, label};
use super::names::CLUSTER_NAME_LABEL;
use super::selection::Key;

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Cluster API keeps a Cluster's kubeconfigs and authorities in `<cluster><suffix>`.
const CLUSTER_SECRET_SUFFIXES: [&str; 7] = [
    "-kubeconfig",
    "-user-kubeconfig",
    "-ca",
    "-etcd",
    "-sa",
    "-proxy",
    "-apiserver-etcd-client",
];

/// Whether objects of a resource are too large or too many to cache whole. They cannot be subjects
/// either, because a plugin gets its subject without the checks on reads.
pub fn is_watched_by_metadata(group: &str, resource: &str) -> bool {
    matches!(
        (group, resource),
        ("", "secrets" | "configmaps") | ("apiextensions.k8s.io", "customresourcedefinitions")
    )
}

/// Refuses a request for RBAC objects or for the plugin namespace. The rules hold in workload
/// clusters too, because a cluster that manages itself is its own workload cluster.
pub fn check_place(
    plugin_namespace: &str,
    group: &str,
    resource: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> CallResult<()> {
    let is_namespace = group.is_empty() && resource == "namespaces";
    let refuse = |what: String| Err(Code::Protected.because(format!("no grant reaches {what}")));
    if group == RBAC_GROUP {
        return refuse("RBAC objects".into());
    }
    if (if is_namespace { name } else { namespace }) == Some(plugin_namespace) {
        return refuse(format!("the plugin namespace {plugin_namespace}"));
    }
    Ok(())
}

/// Refuses a service account's token, and a Secret that is labelled as a Cluster's own. `secret`
/// may be its metadata alone, since a service account's token must name that account.
pub fn check_secret(key: &Key, secret: &Value) -> CallResult<()> {
    if secret["type"] == "kubernetes.io/service-account-token"
        || is_annotated(secret, "kubernetes.io/service-account.name")
    {
        return Err(Code::Protected.because("no grant reaches service-account tokens"));
    }
    // The label also covers a Cluster that does not exist yet, is deleted, or is in another shard.
    let owner = label(secret, CLUSTER_NAME_LABEL);
    match possible_clusters(key).find(|cluster| owner == Some(&cluster.name)) {
        Some(cluster) => Err(refusal_for_cluster(key, &cluster)),
        None => Ok(()),
    }
}

/// A workload cluster may manage Clusters that the host does not see, so there any Secret with one
/// of Cluster API's suffixes is refused.
pub fn check_workload_secret(key: &Key) -> CallResult<()> {
    let cluster = possible_clusters(key).next();
    cluster.map_or(Ok(()), |cluster| Err(refusal_for_cluster(key, &cluster)))
}

/// Returns the Clusters that would keep their credentials in a Secret of this name.
pub fn possible_clusters(secret: &Key) -> impl Iterator<Item = Key> + use<> {
    let secret = secret.clone();
    let cluster = move |suffix| Some(secret.sibling(secret.name.strip_suffix(suffix)?));
    CLUSTER_SECRET_SUFFIXES.into_iter().filter_map(cluster)
}

pub fn refusal_for_cluster(secret: &Key, cluster: &Key) -> CallError {
    Code::Protected.because(format!(
        "no grant reaches the Secret {secret}, which is where a Cluster named {} keeps credentials",
        cluster.name
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn protection_covers_its_places_and_leaves_their_neighbours() {
        for (group, resource, namespace, name, reachable) in [
            ("", "secrets", "a", "cloud-credentials", true),
            ("", "configmaps", "plugins", "x", false),
            ("apps", "deployments", "plugins", "x", false),
            ("", "namespaces", "", "plugins", false),
            ("", "namespaces", "", "a", true),
            (RBAC_GROUP, "roles", "a", "x", false),
        ] {
            let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
            let result = check_place("plugins", group, resource, namespace, Some(name));
            assert_eq!(result.is_ok(), reachable, "{resource} {name}");
        }
    }

    #[test]
    fn a_secret_is_a_clusters_own_only_by_that_clusters_name() {
        let labelled = json!({"metadata": {"labels": {"cluster.x-k8s.io/cluster-name": "demo"}}});
        let is_reachable = |name: &str| check_secret(&Key::new("a", name), &labelled).is_ok();
        for suffix in CLUSTER_SECRET_SUFFIXES {
            assert!(!is_reachable(&format!("demo{suffix}")), "{suffix}");
            assert!(is_reachable(&format!("demo-edge{suffix}")), "{suffix}");
        }
        let clusters = Vec::from_iter(possible_clusters(&Key::new("a", "aws-sa")));
        assert_eq!(clusters, [Key::new("a", "aws")]);
    }

    #[test]
    fn a_token_is_known_by_its_type_or_its_annotation() {
        let key = Key::new("a", "b");
        let annotations = json!({"kubernetes.io/service-account.name": "default"});
        assert!(check_secret(&key, &json!({"type": "Opaque"})).is_ok());
        let typed = json!({"type": "kubernetes.io/service-account-token"});
        let annotated = json!({"metadata": {"annotations": annotations}});
        for secret in [typed, annotated] {
            let error = check_secret(&key, &secret).unwrap_err();
            assert_eq!(error.code, Code::Protected);
        }
    }
}
