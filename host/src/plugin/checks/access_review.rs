//! Asks the API server whether the host has the permissions that a revision needs.

use std::collections::BTreeSet;

use http::Method;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use serde_json::json;

use super::rbac;
use crate::kube::cache::Cache;
use crate::kube::client::api::Request;
use crate::kube::error::CallResult;
use crate::kube::names::qualified;
use crate::kube::protected::RBAC_GROUP;
use crate::kube::side::Side;
use crate::plugin::error::{LoadError, Reason};
use crate::plugin::revision::Revision;
use crate::plugin::store::PluginStore;
use crate::sandbox::grants::split_subresource;

/// One thing that the host asks the API server whether it may do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Need<'a> {
    group: &'a str,
    resource: String,
    verb: &'a str,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

/// Fails with `MissingRBAC`, and lists what is missing.
pub async fn check(store: &PluginStore<'_>, revision: &Revision) -> Result<(), LoadError> {
    fn first_named(names: &Option<Vec<String>>) -> Option<&str> {
        names
            .as_ref()?
            .first()
            .map(String::as_str)
            .filter(|&name| name != "*")
    }
    let watched = store.shard.namespace.as_deref();
    let required = revision.description.required_grants();
    let mut needs = BTreeSet::new();
    for action in required
        .management
        .iter()
        .flat_map(|rule| rule.actions(Side::Management))
    {
        let Some(granted) = revision.manifest.grants.rules_for(action).next() else {
            continue;
        };
        for (verb, resource) in rbac::needs(action) {
            // RBAC for a write may be as narrow as its grant. A watch is never narrow.
            let is_write = !["get", "list", "watch"].contains(&verb);
            needs.insert(Need {
                group: action.group,
                resource: resource.into(),
                verb,
                namespace: first_named(&granted.namespaces)
                    .filter(|_| is_write)
                    .or(watched),
                name: first_named(&granted.resource_names).filter(|_| is_write),
            });
        }
    }
    for (verb, resource) in rbac::needs_for_readers(&required) {
        needs.insert(Need {
            group: RBAC_GROUP,
            resource: resource.into(),
            verb,
            namespace: watched.filter(|_| !resource.starts_with("cluster")),
            name: None,
        });
    }
    for rival in revision.rivals() {
        needs.extend(rbac::WATCH_VERBS.map(|verb| Need {
            group: rbac::LEASES.0,
            resource: rbac::LEASES.1.into(),
            verb,
            namespace: rival.namespace.as_deref(),
            name: Some(&rival.name),
        }));
    }
    let answers =
        futures::future::try_join_all(needs.iter().map(|need| need.is_met(store.cache))).await?;
    let unmet = needs.iter().zip(answers).filter(|(_, is_met)| !is_met);
    let unmet: Vec<_> = unmet
        .map(|(need, _)| format!("{} {}", need.verb, qualified(&need.resource, need.group)))
        .collect();
    if unmet.is_empty() {
        return Ok(());
    }
    Err(Reason::MissingRbac.because(format!(
        "apply the ClusterRole that `capwasm pack` prints; the host may not {}",
        unmet.join(", ")
    )))
}

impl Need<'_> {
    async fn is_met(&self, cache: &Cache) -> CallResult<bool> {
        let (resource, subresource) = split_subresource(&self.resource);
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some(self.verb.into()),
            group: Some(self.group.into()),
            resource: Some(resource.into()),
            subresource: subresource.map(Into::into),
            namespace: self.namespace.map(Into::into),
            name: self.name.map(Into::into),
            ..ResourceAttributes::default()
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let request = Request::write(Method::POST, path.into(), &json!(review));
        let answer: SelfSubjectAccessReview = cache.api.json(request).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
