//! What no grant can reach.

use serde_json::Value;

use super::error::{CallResult, Code};
use super::selection::Key;

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Cluster API keeps a Cluster's kubeconfig and authorities in `<cluster><suffix>`.
const CLUSTER_SECRET_SUFFIXES: [&str; 6] = [
    "-kubeconfig",
    "-ca",
    "-etcd",
    "-sa",
    "-proxy",
    "-apiserver-etcd-client",
];

/// Whether objects of a resource are too large or too many to cache whole. They
/// cannot be subjects either, which are handed over past the checks on reads.
pub fn is_watched_by_metadata(group: &str, resource: &str) -> bool {
    matches!(
        (group, resource),
        ("", "secrets" | "configmaps") | ("apiextensions.k8s.io", "customresourcedefinitions")
    )
}

/// Refuses by what a request says. The rules hold in workload clusters too,
/// because a cluster that manages itself is its own workload cluster.
pub fn check_place(
    plugin_namespace: &str,
    group: &str,
    resource: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> CallResult<()> {
    let core = |wanted| group.is_empty() && resource == wanted;
    let refuse = |what: String| Err(Code::Protected.because(format!("no grant reaches {what}")));
    if group == RBAC_GROUP {
        return refuse("RBAC objects".into());
    }
    if (if core("namespaces") { name } else { namespace }) == Some(plugin_namespace) {
        return refuse(format!("the plugin namespace {plugin_namespace}"));
    }
    match name.filter(|_| core("secrets")).and_then(cluster_suffix) {
        Some(suffix) => refuse(format!(
            "Secrets whose names end in {suffix}, as a Cluster's credentials do"
        )),
        None => Ok(()),
    }
}

/// Refuses a Secret by its name and by what it holds. `secret` may be its metadata
/// alone, since a service account's token must name that account.
pub fn check_secret(key: &Key, secret: &Value) -> CallResult<()> {
    let annotations = &secret["metadata"]["annotations"];
    if secret["type"] == "kubernetes.io/service-account-token"
        || !annotations["kubernetes.io/service-account.name"].is_null()
    {
        return Err(Code::Protected.because("no grant reaches service-account tokens"));
    }
    check_place("", "", "secrets", None, Some(&key.name))
}

fn cluster_suffix(name: &str) -> Option<&'static str> {
    (CLUSTER_SECRET_SUFFIXES.into_iter()).find(|suffix| name.ends_with(suffix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn protection_covers_its_places_and_leaves_their_neighbours() {
        for (group, resource, namespace, name, reachable) in [
            ("", "secrets", "a", "cloud-credentials", true),
            ("", "secrets", "a", "demo-kubeconfig", false),
            ("", "secrets", "a", "demo-user-kubeconfig", false),
            ("", "secrets", "a", "demo-ca", false),
            ("", "secrets", "a", "demo-etcd", false),
            ("", "secrets", "a", "demo-sa", false),
            ("", "secrets", "a", "demo-proxy", false),
            ("", "secrets", "a", "demo-apiserver-etcd-client", false),
            ("", "secrets", "a", "lisa", true),
            ("", "configmaps", "a", "demo-ca", true),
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
    fn a_token_is_known_by_its_type_or_its_annotation() {
        let key = Key::new("a", "b");
        let annotations = json!({"kubernetes.io/service-account.name": "default"});
        assert!(check_secret(&key, &json!({"type": "Opaque"})).is_ok());
        for secret in [
            json!({"type": "kubernetes.io/service-account-token"}),
            json!({"metadata": {"annotations": annotations}}),
        ] {
            assert_eq!(
                check_secret(&key, &secret).unwrap_err().code,
                Code::Protected
            );
        }
    }
}
