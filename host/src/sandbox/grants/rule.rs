//! One rule of `grants.management` or `grants.workload`, which is written like an RBAC rule.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Action, Place};
use crate::kube::Side;
use crate::util::yaml::on_one_line;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    #[serde(serialize_with = "on_one_line")]
    pub api_groups: Vec<String>,
    #[serde(serialize_with = "on_one_line")]
    pub resources: Vec<String>,
    #[serde(serialize_with = "on_one_line")]
    pub verbs: Vec<Verb>,
    /// An empty list covers nothing, unlike an absent one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_names: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Create,
    Patch,
    Delete,
    /// Applies to the `signers` of certificate signing requests. `*` does not include it.
    Approve,
    #[serde(rename = "*")]
    Any,
}

impl Verb {
    const ALL: [Self; 6] = [
        Self::Get,
        Self::List,
        Self::Create,
        Self::Patch,
        Self::Delete,
        Self::Approve,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Create => "create",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::Approve => "approve",
            Self::Any => "*",
        }
    }
}

impl Rule {
    pub fn new(group: &str, resource: &str, verbs: &[Verb]) -> Self {
        Self {
            api_groups: vec![group.into()],
            resources: vec![resource.into()],
            verbs: verbs.into(),
            namespaces: None,
            resource_names: None,
        }
    }

    /// Every combination of the rule's groups, resources and verbs.
    pub fn actions(&self, side: Side) -> impl Iterator<Item = Action<'_>> {
        let verbs = move || Verb::ALL.into_iter().filter(|&verb| self.has(verb));
        self.api_groups.iter().flat_map(move |group| {
            self.resources.iter().flat_map(move |resource| {
                verbs().map(move |verb| Action::new(side, verb, group, resource))
            })
        })
    }

    fn has(&self, verb: Verb) -> bool {
        self.verbs.contains(&verb) || (verb != Verb::Approve && self.verbs.contains(&Verb::Any))
    }

    pub(super) fn covers(&self, action: Action<'_>) -> bool {
        let (resource, subresource) = split_subresource(action.resource);
        let covers_resource = |entry: &String| {
            let (entry, entry_subresource) = split_subresource(entry);
            (entry == "*" || entry == resource) && entry_subresource == subresource
        };
        self.has(action.verb)
            && matches_any(&self.api_groups, action.group)
            && self.resources.iter().any(covers_resource)
    }

    pub(super) fn covers_namespace(&self, action: Action<'_>, place: Place<'_>) -> bool {
        match &self.namespaces {
            Some(namespaces) => matches_any(namespaces, place.namespace.unwrap_or_default()),
            None if action.is_on_secrets() => place.namespace == place.subject_namespace,
            None => true,
        }
    }
}

pub(super) fn matches_any(entries: &[String], wanted: &str) -> bool {
    entries.iter().any(|entry| entry == "*" || entry == wanted)
}

pub fn split_subresource(resource: &str) -> (&str, Option<&str>) {
    match resource.split_once('/') {
        Some((resource, subresource)) => (resource, Some(subresource)),
        None => (resource, None),
    }
}

/// Merges the verbs of each resource, and then the resources that have the same verbs.
pub(super) fn condense(rules: &[Rule]) -> Vec<Rule> {
    let mut verbs_by_resource = BTreeMap::<_, BTreeSet<_>>::new();
    for rule in rules {
        for action in rule.actions(Side::Management) {
            let scope = (action.group, &rule.namespaces, &rule.resource_names);
            let verbs = verbs_by_resource.entry((scope, action.resource));
            verbs.or_default().insert(action.verb);
        }
    }
    let mut resources_by_verbs = BTreeMap::<_, Vec<_>>::new();
    for ((scope, resource), verbs) in verbs_by_resource {
        let resources = resources_by_verbs.entry((scope, verbs));
        resources.or_default().push(resource.into());
    }
    let mut rules = Vec::new();
    for (((group, namespaces, resource_names), verbs), resources) in resources_by_verbs {
        rules.push(Rule {
            api_groups: vec![group.into()],
            resources,
            verbs: verbs.into_iter().collect(),
            namespaces: namespaces.clone(),
            resource_names: resource_names.clone(),
        });
    }
    rules
}
