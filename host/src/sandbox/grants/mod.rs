//! What a plugin may do: the `grants` of `plugin.yaml`.

mod action;
mod intersection;
pub mod origin;
pub mod reader_scope;
mod rule;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

pub use self::action::{Action, Place, not_granted};
use self::origin::{Origin, OriginPattern};
use self::reader_scope::ReaderScope;
pub use self::rule::{Rule, Verb, split_subresource};
use self::rule::{condense, matches_any};
use crate::kube::Side;
use crate::util::address::is_local;
use crate::util::yaml::null_as_default;

pub const BOOTSTRAP_DATA_LINE: &str = "`bootstrapData: true` to grants";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Grants {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(deserialize_with = "null_as_default")]
    pub management: Vec<Rule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(deserialize_with = "null_as_default")]
    pub workload: Vec<Rule>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bootstrap_data: bool,
    /// Opens each namespace's objects to the subjects of all others, shared or not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cross_namespace: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(deserialize_with = "null_as_default")]
    pub http: Vec<OriginPattern>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(deserialize_with = "null_as_default")]
    pub insecure_tls: Vec<OriginPattern>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(deserialize_with = "null_as_default")]
    pub readers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(deserialize_with = "null_as_default")]
    pub cluster_readers: Vec<String>,
}

/// Appends the items that `list` does not have yet.
fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, other: Self) {
        add_new(&mut self.management, other.management);
        add_new(&mut self.workload, other.workload);
        add_new(&mut self.http, other.http);
        add_new(&mut self.insecure_tls, other.insecure_tls);
        add_new(&mut self.readers, other.readers);
        add_new(&mut self.cluster_readers, other.cluster_readers);
        self.bootstrap_data |= other.bootstrap_data;
        self.cross_namespace |= other.cross_namespace;
    }

    /// Whether both have the same entries, in any order.
    pub fn has_same_entries(&self, other: &Self) -> bool {
        let has_all = |grants: &Self, more: &Self| {
            let mut both = grants.clone();
            both.add(more.clone());
            both == *grants
        };
        has_all(self, other) && has_all(other, self)
    }

    /// The same grants in fewer rules, which are easier to review.
    #[must_use]
    pub fn condensed(self) -> Self {
        Self {
            management: condense(&self.management),
            workload: condense(&self.workload),
            ..self
        }
    }

    pub fn rules(&self, side: Side) -> &[Rule] {
        match side {
            Side::Management => &self.management,
            Side::Workload => &self.workload,
        }
    }

    /// The rules that allow `action` somewhere.
    pub fn rules_for(&self, action: Action<'_>) -> impl Iterator<Item = &Rule> {
        let rules = self.rules(action.side);
        rules.iter().filter(move |rule| rule.covers(action))
    }

    pub fn allows(&self, action: Action<'_>, place: Place<'_>) -> bool {
        self.rules_for(action).any(|rule| {
            let names = rule.resource_names.as_deref();
            rule.covers_namespace(action, place)
                && names.is_none_or(|names| place.name.is_some_and(|name| matches_any(names, name)))
        })
    }

    /// Whether subjects of other namespaces may reach `place`: either through `crossNamespace`, or
    /// through a rule that names its namespace and, unless it is being created, its name.
    pub fn allows_cross_namespace(&self, action: Action<'_>, place: Place<'_>) -> bool {
        let lists_by_name = |entries: &Option<Vec<String>>, wanted: Option<&str>| {
            entries.iter().flatten().any(|it| Some(&**it) == wanted)
        };
        self.cross_namespace
            || self.rules_for(action).any(|rule| {
                lists_by_name(&rule.namespaces, place.namespace)
                    && (action.verb == Verb::Create
                        || lists_by_name(&rule.resource_names, place.name))
            })
    }

    /// Whether a list may run. It then returns only the objects that [`Self::allows`]. A list that
    /// could never return any is refused, because an empty result would read as "there are none".
    pub fn allows_listing(&self, action: Action<'_>, place: Place<'_>, namespaced: bool) -> bool {
        let spans_namespaces = namespaced && place.namespace.is_none();
        self.rules_for(action).any(|rule| {
            let covers_some = match &rule.namespaces {
                _ if !spans_namespaces => rule.covers_namespace(action, place),
                Some(namespaces) => !namespaces.is_empty(),
                None => !action.is_on_secrets() || place.subject_namespace.is_some(),
            };
            covers_some && !rule.resource_names.as_ref().is_some_and(Vec::is_empty)
        })
    }

    pub fn allows_origin(&self, origin: &Origin) -> bool {
        self.http.iter().any(|pattern| pattern.covers(origin))
    }

    /// Whether an allowed origin may be reached at the address that it resolved to.
    pub fn allows_address(&self, origin: &Origin, address: IpAddr) -> bool {
        let names_address = |pattern: &OriginPattern| pattern.names_address(origin, address);
        !is_local(address) || self.http.iter().any(names_address)
    }

    pub fn allows_insecure_tls(&self, origin: &Origin) -> bool {
        self.insecure_tls.iter().any(|entry| entry.covers(origin))
    }

    /// The lines to add so that each wanted action is allowed somewhere. Origins are not compared,
    /// because they are checked for each request.
    pub fn missing(&self, wanted: &Self) -> Vec<String> {
        let actions = [Side::Management, Side::Workload]
            .into_iter()
            .flat_map(|side| wanted.rules(side).iter().flat_map(move |r| r.actions(side)));
        let lacking = actions.filter(|&action| self.rules_for(action).next().is_none());
        let mut lines: Vec<_> = lacking.map(|action| action.line(None)).collect();
        if wanted.bootstrap_data && !self.bootstrap_data {
            lines.push(BOOTSTRAP_DATA_LINE.into());
        }
        for scope in ReaderScope::ALL {
            if scope.users(self).is_empty() {
                lines.extend(scope.users(wanted).iter().map(|user| scope.line(user)));
            }
        }
        lines
    }
}
