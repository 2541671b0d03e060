//! Whether the host has the permissions that a revision needs.

use std::collections::BTreeSet;

use http::Method;
use serde_json::{Value, json};

use super::error::{LoadError, Reason};
use super::rbac;
use super::store::PluginStore;
use crate::kube::cache::Cache;
use crate::kube::client::api::Request;
use crate::kube::error::CallResult;
use crate::kube::names::qualified;
use crate::kube::protected::RBAC_GROUP;
use crate::kube::side::Side;
use crate::plugin::loader::Revision;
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

pub async fn check_rbac(store: &PluginStore<'_>, revision: &Revision) -> Result<(), LoadError> {
    fn first(names: &Option<Vec<String>>) -> Option<&str> {
        names
            .as_ref()?
            .first()
            .map(String::as_str)
            .filter(|&name| name != "*")
    }
    let (cache, home) = (store.cache, store.shard.namespace.as_deref());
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
                namespace: first(&granted.namespaces).filter(|_| is_write).or(home),
                name: first(&granted.resource_names).filter(|_| is_write),
            });
        }
    }
    for (verb, resource) in rbac::needs_for_readers(&required) {
        needs.insert(Need {
            group: RBAC_GROUP,
            resource: resource.into(),
            verb,
            namespace: home.filter(|_| !resource.starts_with("cluster")),
            name: None,
        });
    }
    for rival in revision.rivals() {
        needs.extend(rbac::WATCHING.map(|verb| Need {
            group: rbac::LEASES.0,
            resource: rbac::LEASES.1.into(),
            verb,
            namespace: rival.namespace.as_deref(),
            name: Some(&rival.name),
        }));
    }
    let answers =
        futures::future::try_join_all(needs.iter().map(|need| need.is_met(cache))).await?;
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
        let review = json!({"spec": {"resourceAttributes": {
            "verb": self.verb, "group": self.group, "resource": resource, "subresource": subresource,
            "namespace": self.namespace, "name": self.name,
        }}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let answer: Value = cache
            .api
            .json(Request::write(Method::POST, path.into(), &review))
            .await?;
        Ok(answer["status"]["allowed"] == true)
    }
}
