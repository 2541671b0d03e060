//! Whether a provider is installed in a namespace, going by what no tenant can write.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use crate::kube::cache::{Cache, Freshness, Read, Tracker};
use crate::kube::client::api::Request;
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::field_path::Projection;
use crate::kube::metadata::label;
use crate::kube::selection::{Key, Selection};
use crate::util::merge_patch::items;

/// clusterctl puts it on a provider's Namespace, and so do most providers' own manifests.
const PROVIDER_LABEL: &str = "cluster.x-k8s.io/provider";

/// A kind that a plugin reconciles, as RBAC names it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReconciledKind {
    pub group: String,
    pub resource: String,
}

/// cluster-api-operator and Helm leave the Namespace without a label. However a provider was
/// installed, though, its ServiceAccount may change the objects that it reconciles in every
/// namespace, which none of a tenant's may.
pub async fn has_provider(
    cache: &Arc<Cache>,
    namespace: &str,
    kinds: &BTreeSet<ReconciledKind>,
) -> CallResult<bool> {
    if is_labelled(cache, namespace).await? {
        return Ok(true);
    }
    for account in accounts_with_cluster_roles(cache, namespace).await? {
        let user = format!("system:serviceaccount:{namespace}:{account}");
        for kind in kinds {
            if may_patch_everywhere(cache, &user, kind).await? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

async fn is_labelled(cache: &Arc<Cache>, namespace: &str) -> CallResult<bool> {
    let (resource, key) = (Resource::namespaces(), Key::new("", namespace));
    let labels = Projection::metadata(&["labels"]);
    let found = Tracker::default()
        .get(cache, &resource, &key, labels, Freshness::Cached)
        .await?;
    Ok(found.is_some_and(|found| label(&found.value(), PROVIDER_LABEL).is_some()))
}

async fn accounts_with_cluster_roles(
    cache: &Arc<Cache>,
    namespace: &str,
) -> CallResult<BTreeSet<String>> {
    let resource = Resource::new(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "clusterrolebindings",
        false,
    );
    let bindings = Tracker::default()
        .list(cache, &resource, Read::of(Selection::default()))
        .await?;
    let mut accounts = BTreeSet::new();
    for binding in bindings.iter().filter(|it| it.json().contains(namespace)) {
        for subject in items(&binding.value()["subjects"]) {
            if subject["kind"] == "ServiceAccount" && subject["namespace"] == namespace {
                accounts.extend(subject["name"].as_str().map(String::from));
            }
        }
    }
    Ok(accounts)
}

async fn may_patch_everywhere(
    cache: &Cache,
    user: &str,
    kind: &ReconciledKind,
) -> CallResult<bool> {
    let attributes = json!({"verb": "patch", "group": kind.group, "resource": kind.resource});
    let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    // A rival acts while this is out, so it does not queue behind the passes' requests.
    let api = cache.api.clone().throttled(None);
    let answer: Value = api
        .json(Request::write(Method::POST, path.into(), &review))
        .await?;
    Ok(answer["status"]["allowed"] == true)
}
