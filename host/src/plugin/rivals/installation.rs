//! Whether a provider is installed in a namespace, judging by what no tenant can write.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;

use crate::kube::cache::Read;
use crate::kube::client::api::Request;
use crate::kube::metadata::label;
use crate::kube::{
    Cache, CallResult, Freshness, Key, Object, Projection, Resource, Selection, Tracker,
};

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
    let key = Key::new("", namespace);
    let labels = Projection::metadata(&["labels"]);
    let resource = Resource::namespaces();
    let mut tracker = Tracker::default();
    let found = tracker.get(cache, &resource, &key, labels, Freshness::Cached);
    let has_label = |it: Arc<Object>| label(&it.value(), PROVIDER_LABEL).is_some();
    Ok(found.await?.is_some_and(has_label))
}

async fn accounts_with_cluster_roles(
    cache: &Arc<Cache>,
    namespace: &str,
) -> CallResult<BTreeSet<String>> {
    let resource = Resource::of::<ClusterRoleBinding>();
    let all = Read::of(Selection::default());
    let bindings = Tracker::default().list(cache, &resource, all).await?;
    let mut accounts = BTreeSet::new();
    for binding in bindings.iter().filter(|it| it.json().contains(namespace)) {
        let binding: ClusterRoleBinding = binding.parse_as()?;
        for subject in binding.subjects.unwrap_or_default() {
            if subject.kind == "ServiceAccount" && subject.namespace.as_deref() == Some(namespace) {
                accounts.insert(subject.name);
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
    let mut review = SubjectAccessReview::default();
    review.spec.user = Some(user.into());
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some("patch".into()),
        group: Some(kind.group.clone()),
        resource: Some(kind.resource.clone()),
        ..ResourceAttributes::default()
    });
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    // A rival may act until this is answered, so it does not queue behind the passes' requests.
    let api = cache.api.clone().throttled(None);
    let request = Request::write(Method::POST, path.into(), &review);
    let answer: SubjectAccessReview = api.json(request).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
