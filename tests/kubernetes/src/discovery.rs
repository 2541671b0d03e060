//! The endpoints that say which groups, versions and resources are served.

use std::{cmp::Reverse, collections::BTreeSet};

use serde_json::{Value, json};

use crate::{
    request::Request,
    resource::{Definition, Resource},
    router::Reply,
    state::State,
    status::{Result, Status},
};

const VERBS: [&str; 7] = [
    "create", "delete", "get", "list", "patch", "update", "watch",
];

impl State {
    pub fn discover(&self, request: &Request) -> Result<Reply> {
        let segments = Vec::from_iter(request.uri.path().trim_matches('/').split('/'));
        let body = match (request.verb, &segments[..]) {
            ("get", ["api"]) => {
                json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
            }
            ("get", ["apis"]) => {
                let mut names = BTreeSet::from_iter(self.resources.iter().map(|it| &*it.group));
                names.remove("");
                let groups = Vec::from_iter(names.iter().flat_map(|name| self.group(name)));
                json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups})
            }
            ("get", ["apis", group]) => self.group(group)?,
            ("get", ["api", version]) => self.resource_list("", version)?,
            ("get", ["apis", group, version]) => self.resource_list(group, version)?,
            _ => return Err(Status::unsupported("this path")),
        };
        Ok(Reply::json(200, &body))
    }

    /// The error for a path in `group` that the simulator does not serve.
    pub fn unserved(&self, group: &str) -> Status {
        let is_built_in = ["apps", "autoscaling", "batch", "policy"].contains(&group)
            || group.ends_with(".k8s.io");
        if is_built_in && self.served(group).next().is_none() {
            Status::unsupported(format!("the API group {group}"))
        } else {
            Status::unknown_path()
        }
    }

    fn group(&self, name: &str) -> Result<Value> {
        let mut versions = Vec::from_iter(self.served(name).map(|resource| &*resource.version));
        versions.sort_by_key(|&version| (Reverse(priority(version)), version));
        versions.dedup();
        let versions = Vec::from_iter(versions.iter().map(
            |version| json!({"groupVersion": format!("{name}/{version}"), "version": version}),
        ));
        let preferred = versions.first().ok_or_else(|| self.unserved(name))?;
        Ok(json!({
            "apiVersion": "v1", "kind": "APIGroup", "name": name,
            "versions": versions, "preferredVersion": preferred,
        }))
    }

    fn resource_list(&self, group: &str, version: &str) -> Result<Value> {
        let served = Vec::from_iter(self.served(group).filter(|it| it.version == version));
        let first = served.first().ok_or_else(|| self.unserved(group))?;
        Ok(json!({
            "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": first.api_version(),
            "resources": Vec::from_iter(served.iter().flat_map(|resource| entries(resource))),
        }))
    }
}

/// The entries of a resource and of its status subresource.
fn entries(resource: &Resource) -> Vec<Value> {
    let verbs = match resource.definition {
        Definition::Review => &["create"][..],
        _ => &VERBS,
    };
    let mut entries = vec![json!({
        "name": resource.plural, "singularName": resource.singular, "kind": resource.kind,
        "shortNames": resource.short_names, "namespaced": resource.namespaced, "verbs": verbs,
    })];
    if resource.has_status {
        entries.push(json!({
            "name": format!("{}/status", resource.plural), "singularName": "", "kind": resource.kind,
            "namespaced": resource.namespaced, "verbs": ["get", "patch", "update"],
        }));
    }
    entries
}

/// Stable versions rank above betas and betas above alphas. Then the higher numbers win.
fn priority(version: &str) -> Option<(u8, u32, u32)> {
    let version = version.strip_prefix('v')?;
    for (stability, word) in [(0, "alpha"), (1, "beta")] {
        if let Some((major, minor)) = version.split_once(word) {
            return Some((stability, major.parse().ok()?, minor.parse().ok()?));
        }
    }
    Some((2, version.parse().ok()?, 0))
}
