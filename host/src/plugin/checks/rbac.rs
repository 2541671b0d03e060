//! The RBAC that the host needs to carry out a plugin's grants, and whether it has that RBAC.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};

use crate::kube::client::api::Request;
use crate::kube::names::{AGGREGATION_LABEL, qualified};
use crate::kube::protected::RBAC_GROUP;
use crate::kube::{Cache, CallResult, Side};
use crate::plugin::error::{LoadResult, Reason};
use crate::plugin::loaded_revision::Revision;
use crate::plugin::plugin_store::PluginStore;
use crate::sandbox::grants::{Action, split_subresource};
use crate::sandbox::{Grants, ReaderScope, Rival, Verb};

/// The group and resource of a rival's Lease, which the host watches by its name.
const LEASES: (&str, &str) = ("coordination.k8s.io", "leases");
const WATCH_VERBS: [&str; 3] = ["get", "list", "watch"];

/// The verbs that the host itself uses for `action`, each with its resource. A read
/// is served from a watch, and a write is followed by a read of its result.
fn verbs_for(action: Action<'_>) -> Vec<(&'static str, &str)> {
    let (resource, _) = split_subresource(action.resource);
    let own = match action.verb {
        Verb::Get | Verb::List => ("watch", resource),
        Verb::Approve => return vec![("approve", resource)],
        verb => (verb.as_str(), action.resource),
    };
    vec![("get", resource), ("list", resource), own]
}

/// The verbs on RBAC objects that the host uses for the readers of `grants`, each with its resource.
/// Without `escalate` and `bind`, the API server lets it pass on only rights that it has.
fn verbs_for_readers(grants: &Grants) -> Vec<(&'static str, &'static str)> {
    let mut needs = Vec::new();
    for (scope, roles, bindings) in [
        (ReaderScope::Namespace, "roles", "rolebindings"),
        (ReaderScope::Cluster, "clusterroles", "clusterrolebindings"),
    ] {
        if scope.users(grants).is_empty() {
            continue;
        }
        for resource in [roles, bindings, "clusterroles"] {
            needs.extend(WATCH_VERBS.map(|verb| (verb, resource)));
        }
        needs.extend(["create", "patch", "delete"].map(|verb| (verb, roles)));
        needs.extend(["create", "delete"].map(|verb| (verb, bindings)));
    }
    needs
}

/// A ClusterRole that aggregates into the host's. Except for signers, it does not repeat
/// the namespaces and names of `grants`, which watches and creates cannot be narrowed by.
pub fn cluster_role(name: &str, grants: &Grants, rivals: &[Rival]) -> ClusterRole {
    let mut verbs_by_resource = BTreeMap::<_, BTreeSet<_>>::new();
    let mut allow = |resource, verb| verbs_by_resource.entry(resource).or_default().insert(verb);
    for rule in &grants.management {
        let actions = rule.actions(Side::Management);
        for action in actions.filter(|action| action.group != RBAC_GROUP) {
            let is_named = |names: &&[String]| {
                action.verb == Verb::Approve && !names.iter().any(|name| name == "*")
            };
            let names = rule.resource_names.as_deref().filter(is_named);
            for (verb, resource) in verbs_for(action) {
                allow((action.group, resource, names), verb);
            }
        }
    }
    for (verb, resource) in verbs_for_readers(grants) {
        allow((RBAC_GROUP, resource, None), verb);
    }
    let leases = BTreeSet::from_iter(rivals.iter().map(|rival| rival.name.clone()));
    let leases = Vec::from_iter(leases);
    if !leases.is_empty() {
        let (group, resource) = LEASES;
        verbs_by_resource.insert((group, resource, Some(&leases)), WATCH_VERBS.into());
    }
    let mut role = ClusterRole::default();
    role.metadata.name = Some(name.into());
    role.metadata.labels = Some([(AGGREGATION_LABEL.into(), "true".into())].into());
    let rules = role.rules.insert(Vec::new());
    for ((group, resource, names), verbs) in verbs_by_resource {
        rules.push(PolicyRule {
            api_groups: Some(vec![group.into()]),
            resources: Some(vec![resource.into()]),
            resource_names: names.map(Vec::from),
            verbs: verbs.into_iter().map(String::from).collect(),
            non_resource_urls: None,
        });
    }
    role
}

/// One thing that the host asks the API server whether it may do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Need<'a> {
    group: &'a str,
    resource: &'a str,
    verb: &'a str,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

/// Asks the API server whether the host has the permissions that `revision` needs. It fails with
/// `MissingRBAC`, and lists what is missing.
pub async fn check(store: &PluginStore<'_>, revision: &Revision) -> LoadResult<()> {
    let watched = store.shard.namespace.as_deref();
    let required = revision.description.required_grants();
    let mut needs = BTreeSet::new();
    let rules = required.management.iter();
    for action in rules.flat_map(|rule| rule.actions(Side::Management)) {
        let Some(granted) = revision.manifest.grants.rules_for(action).next() else {
            continue;
        };
        for (verb, resource) in verbs_for(action) {
            // RBAC for a write may be as narrow as its grant. A watch is never narrow.
            let is_write = !WATCH_VERBS.contains(&verb);
            let namespace = first_named(&granted.namespaces).filter(|_| is_write);
            needs.insert(Need {
                group: action.group,
                resource,
                verb,
                namespace: namespace.or(watched),
                name: first_named(&granted.resource_names).filter(|_| is_write),
            });
        }
    }
    for (verb, resource) in verbs_for_readers(&required) {
        needs.insert(Need {
            group: RBAC_GROUP,
            resource,
            verb,
            namespace: watched.filter(|_| !resource.starts_with("cluster")),
            name: None,
        });
    }
    for rival in revision.rivals() {
        needs.extend(WATCH_VERBS.map(|verb| Need {
            group: LEASES.0,
            resource: LEASES.1,
            verb,
            namespace: rival.namespace.as_deref(),
            name: Some(&rival.name),
        }));
    }
    let answers =
        futures::future::try_join_all(needs.iter().map(|need| need.is_met(store.cache))).await?;
    let unmet = needs.iter().zip(answers).filter(|(_, is_met)| !is_met);
    let unmet: Vec<_> = unmet
        .map(|(need, _)| format!("{} {}", need.verb, qualified(need.resource, need.group)))
        .collect();
    if unmet.is_empty() {
        return Ok(());
    }
    let unmet = unmet.join(", ");
    let advice = "apply the ClusterRole that `capwasm pack` prints";
    Err(Reason::MissingRbac.because(format!("{advice}; the host may not {unmet}")))
}

/// The first of a grant's namespaces or names, unless the grant is for all.
fn first_named(names: &Option<Vec<String>>) -> Option<&str> {
    let name = names.as_ref()?.first()?;
    (name != "*").then_some(name)
}

impl Need<'_> {
    async fn is_met(&self, cache: &Cache) -> CallResult<bool> {
        let (resource, subresource) = split_subresource(self.resource);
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
        let request = Request::write(Method::POST, path.into(), &review);
        let answer: SelfSubjectAccessReview = cache.api.json(request).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::util::yaml;

    fn grants(group: &str, resource: &str, verb: &str) -> Grants {
        let rule =
            format!("{{apiGroups: ['{group}'], resources: ['{resource}'], verbs: [{verb}]}}");
        yaml::read(&format!("management: [{rule}]")).unwrap()
    }

    #[test]
    fn a_read_needs_a_watch_and_a_write_needs_none() {
        let rules =
            |resource, verb| json!(cluster_role("a", &grants("a.io", resource, verb), &[]).rules);
        let rule = |resource, verbs| json!({"apiGroups": ["a.io"], "resources": [resource], "verbs": verbs});
        let watch = rule("x", json!(["get", "list", "watch"]));
        assert_eq!(rules("x", "get"), json!([watch]));
        let read = rule("x", json!(["get", "list"]));
        let write = rule("x/status", json!(["patch"]));
        assert_eq!(rules("x/status", "patch"), json!([read, write]));
    }

    #[test]
    fn the_host_may_write_roles_only_for_readers_and_only_in_their_scope() {
        for (grants, expected) in [
            ("bootstrapData: true", ""),
            ("readers: [a]", "rolebindings roles"),
            ("clusterReaders: [a]", "clusterrolebindings clusterroles"),
        ] {
            let role = cluster_role("a", &yaml::read(grants).unwrap(), &[]);
            let mut rules = role.rules.unwrap();
            rules.retain(|rule| rule.verbs.contains(&"create".into()));
            let creatable = rules.into_iter().flat_map(|rule| rule.resources.unwrap());
            assert_eq!(Vec::from_iter(creatable).join(" "), expected);
        }
    }

    #[test]
    fn approving_is_confined_to_the_named_signers() {
        let mut signers = grants("certificates.k8s.io", "signers", "approve");
        signers.management[0].resource_names = Some(vec!["a.io/signer".into()]);
        let role = cluster_role("a", &signers, &[]);
        assert_eq!(json!(role.rules), json!(signers.management));
    }
}
