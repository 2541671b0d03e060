//! The RBAC that the host needs to carry out a plugin's grants.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::ResourceExt;

use crate::kube::names::AGGREGATION_LABEL;
use crate::kube::protected::RBAC_GROUP;
use crate::kube::side::Side;
use crate::sandbox::grants::reader_scope::ReaderScope;
use crate::sandbox::grants::{Action, Grants, Verb, split_subresource};
use crate::sandbox::rival::Rival;

/// The group and resource of a rival's Lease, which the host watches by its name.
pub const LEASES: (&str, &str) = ("coordination.k8s.io", "leases");
pub const WATCH_VERBS: [&str; 3] = ["get", "list", "watch"];

/// The verbs that the host itself uses for `action`, each with its resource. A read
/// is served from a watch, and a write is followed by a read of its result.
pub fn needs(action: Action<'_>) -> Vec<(&'static str, &str)> {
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
pub fn needs_for_readers(grants: &Grants) -> Vec<(&'static str, &'static str)> {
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
    for rule in &grants.management {
        for action in rule
            .actions(Side::Management)
            .filter(|action| action.group != RBAC_GROUP)
        {
            let is_named = |names: &&[String]| {
                action.verb == Verb::Approve && !names.iter().any(|name| name == "*")
            };
            let names = rule.resource_names.as_deref().filter(is_named);
            for (verb, resource) in needs(action) {
                verbs_by_resource
                    .entry((action.group, resource, names))
                    .or_default()
                    .insert(verb);
            }
        }
    }
    for (verb, resource) in needs_for_readers(grants) {
        verbs_by_resource
            .entry((RBAC_GROUP, resource, None))
            .or_default()
            .insert(verb);
    }
    let leases = BTreeSet::from_iter(rivals.iter().map(|rival| rival.name.clone()));
    let leases = Vec::from_iter(leases);
    if !leases.is_empty() {
        let (group, resource) = LEASES;
        verbs_by_resource.insert((group, resource, Some(&leases)), WATCH_VERBS.into());
    }
    let rules = verbs_by_resource
        .into_iter()
        .map(|((group, resource, names), verbs)| PolicyRule {
            api_groups: Some(vec![group.into()]),
            resources: Some(vec![resource.into()]),
            resource_names: names.map(Vec::from),
            verbs: verbs.into_iter().map(String::from).collect(),
            non_resource_urls: None,
        });
    let mut role = ClusterRole {
        rules: Some(rules.collect()),
        ..ClusterRole::default()
    };
    role.metadata.name = Some(name.into());
    role.labels_mut()
        .insert(AGGREGATION_LABEL.into(), "true".into());
    role
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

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
        assert_eq!(
            rules("x", "get"),
            json!([rule("x", json!(["get", "list", "watch"]))])
        );
        assert_eq!(
            rules("x/status", "patch"),
            json!([
                rule("x", json!(["get", "list"])),
                rule("x/status", json!(["patch"]))
            ])
        );
    }

    #[test]
    fn the_host_may_write_roles_only_for_readers_and_only_in_their_scope() {
        let creatable = |text: &str| {
            let role = json!(cluster_role("a", &yaml::read(text).unwrap(), &[]));
            let rules = role["rules"].as_array().unwrap().iter();
            let creating =
                rules.filter(|rule| rule["verbs"].as_array().unwrap().contains(&json!("create")));
            creating
                .map(|rule| rule["resources"][0].clone())
                .collect::<Value>()
        };
        assert_eq!(creatable("bootstrapData: true"), json!([]));
        assert_eq!(creatable("readers: [a]"), json!(["rolebindings", "roles"]));
        assert_eq!(
            creatable("clusterReaders: [a]"),
            json!(["clusterrolebindings", "clusterroles"])
        );
    }

    #[test]
    fn approving_is_confined_to_the_named_signers() {
        let mut signers = grants("certificates.k8s.io", "signers", "approve");
        signers.management[0].resource_names = Some(vec!["a.io/signer".into()]);
        assert_eq!(
            json!(cluster_role("a", &signers, &[]).rules),
            json!(signers.management)
        );
    }
}
