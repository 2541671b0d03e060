//! The fake host's rules for using objects of other namespaces.

use serde_json::Value;

use super::cluster::text;
use super::fake_pass::FakePass;
use crate::host::{Phase, Query, Scope};
use crate::kube::Kind;
use crate::plugin::Verb;
use crate::{Code, Error, Result};

const NAMESPACES: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
const SELECTOR: &str = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";
/// The paths of both annotations.
pub(super) const FIELDS: [&str; 2] = [
    r"metadata.annotations.capwasm\.cluster\.x-k8s\.io/allowed-namespaces",
    r"metadata.annotations.capwasm\.cluster\.x-k8s\.io/allowed-namespace-selector",
];
const NAMESPACE: Kind = Kind::new("", "v1", "Namespace", "namespaces").cluster_scoped();

pub(super) fn is_on_secrets(query: &Query) -> bool {
    query.kind.group().is_empty() && query.kind.name() == "Secret" && !query.workload
}

impl FakePass {
    /// Reports whether the subject's namespace may use `object`.
    pub fn may_use(&self, object: &Value) -> bool {
        let ours = self.namespace();
        let owner = text(&object["metadata"]["namespace"]);
        let annotations = &object["metadata"]["annotations"];
        let [names, selector] = [NAMESPACES, SELECTOR].map(|key| annotations[key].as_str());
        let needs_no_sharing = match owner {
            "" => names.or(selector).is_none(),
            _ => owner == ours || self.allows_cross_namespace(),
        };
        let mut names = names.unwrap_or_default().split([',', ' ', '\n']);
        ours.is_empty()
            || needs_no_sharing
            || names.any(|name| name == "*" || name == ours)
            || selector.is_some_and(|selector| self.is_selected_by(selector))
    }

    /// Refuses access to another namespace's Secret unless it is shared, or the subject is being
    /// deleted and its namespace has used the Secret before.
    pub fn check_shared(&mut self, verb: Verb, query: &Query) -> Result<()> {
        let ours = self.namespace().to_owned();
        let (Scope::Namespace(owner), Some(name)) = (&query.scope, &query.name) else {
            return Ok(());
        };
        if !is_on_secrets(query) || ours.is_empty() || *owner == ours {
            return Ok(());
        }
        let usage = format!("{ours} {owner}/{name}");
        let secret = self.read_as_host(&Query {
            fields: FIELDS.map(str::to_owned).into(),
            scope: query.scope.clone(),
            name: query.name.clone(),
            ..Query::new(query.kind.clone())
        });
        let is_shared = verb != Verb::Create && secret.is_some_and(|it| self.may_use(&it));
        if is_shared
            || self.allows_cross_namespace()
            || self.state.grants.names_explicitly(verb, query, owner, name)
        {
            self.state.used_foreign_secrets.insert(usage);
            return Ok(());
        }
        if self.phase == Phase::Delete && self.state.used_foreign_secrets.contains(&usage) {
            return Ok(());
        }
        self.report.backend_unavailable = true;
        let message = format!(
            "the Secret {owner}/{name} does not exist, or is not shared with the namespace \
             {ours}; its owner can add {ours} to its annotation {NAMESPACES}"
        );
        Err(Error::from_host(Code::NotGranted, message))
    }

    fn allows_cross_namespace(&self) -> bool {
        let settings: Value = serde_json::from_str(&self.state.settings).unwrap_or_default();
        settings["crossNamespace"] == true || settings["crossNamespace"] == "true"
    }

    /// Reports whether the subject's namespace matches a selector. Only `key=value` requirements
    /// are supported.
    fn is_selected_by(&self, selector: &str) -> bool {
        let query = Query {
            scope: Scope::AllNamespaces,
            name: Some(self.namespace().to_owned()),
            ..Query::new(NAMESPACE)
        };
        let namespace = self.state.management.matching(&query).next();
        selector.split(',').all(|requirement| {
            let found = requirement.split_once('=').zip(namespace);
            found.is_some_and(|((key, value), namespace)| {
                namespace["metadata"]["labels"][key.trim()] == value.trim()
            })
        })
    }
}
