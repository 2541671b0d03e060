//! A Kubernetes call as the grants see it, and the error that says which grant it lacks.

use std::fmt;

use super::Verb;
use crate::kube::names::qualified;
use crate::kube::{CallError, Code, Side};

/// A verb on a resource, wherever its objects are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action<'a> {
    pub side: Side,
    pub verb: Verb,
    pub group: &'a str,
    /// The resource with its subresource, as in `servers/status`.
    pub resource: &'a str,
}

/// The object that an action is on. A field is `None` for a kind without namespaces, or for a name
/// that the API server will generate.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub subject_namespace: Option<&'a str>,
}

impl<'a> Action<'a> {
    pub fn new(side: Side, verb: Verb, group: &'a str, resource: &'a str) -> Self {
        Self {
            side,
            verb,
            group,
            resource,
        }
    }

    pub const GET_SECRETS: Self = Self {
        side: Side::Management,
        verb: Verb::Get,
        group: "",
        resource: "secrets",
    };

    pub fn is_on_secrets(&self) -> bool {
        self.group.is_empty() && self.resource == "secrets"
    }

    /// Says what was attempted, and which line would allow it.
    pub fn refusal(&self, place: Place<'_>) -> CallError {
        let name = place.name.map(|name| format!(" {name}"));
        let namespace = place.namespace.map(|name| format!(" in namespace {name}"));
        let attempt = [Some(self.to_string()), name, namespace];
        let is_own = place.namespace.is_some() && place.namespace == place.subject_namespace;
        let namespace = place.namespace.unwrap_or("*");
        let line = self.line((self.is_on_secrets() && !is_own).then_some(namespace));
        not_granted(&attempt.into_iter().flatten().collect::<String>(), &line)
    }

    pub(super) fn line(&self, namespace: Option<&str>) -> String {
        let section = match self.side {
            Side::Management => "management",
            Side::Workload => "workload",
        };
        let namespaces = namespace.map(|name| format!(", namespaces: [{name:?}]"));
        format!(
            "`- {{apiGroups: [{:?}], resources: [{:?}], verbs: [{}]{}}}` to grants.{section}",
            self.group,
            self.resource,
            self.verb.as_str(),
            namespaces.unwrap_or_default(),
        )
    }
}

impl fmt::Display for Action<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = qualified(self.resource, self.group);
        write!(f, "{} {resource}", self.verb.as_str())
    }
}

pub fn not_granted(attempt: &str, line: &str) -> CallError {
    Code::NotGranted.because(format!(
        "{attempt} is not granted; add {line} in site.yaml or plugin.yaml"
    ))
}
