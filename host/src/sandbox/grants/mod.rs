//! What a plugin may do: the `grants` of `plugin.yaml`.

pub mod intersection;
pub mod origin;
pub mod reader_scope;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use self::origin::{Origin, OriginPattern};
use self::reader_scope::ReaderScope;
use crate::kube::error::{CallError, Code};
use crate::kube::names::qualified;
use crate::kube::side::Side;
use crate::util::address::is_local;
use crate::util::yaml::{null_as_default, on_one_line};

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
    /// On the `signers` of signing requests. `*` does not include it.
    Approve,
    #[serde(rename = "*")]
    Any,
}

impl Verb {
    const EACH: [Self; 6] = [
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

/// A verb on a resource, wherever its objects are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action<'a> {
    pub side: Side,
    pub verb: Verb,
    pub group: &'a str,
    /// With its subresource, as in `servers/status`.
    pub resource: &'a str,
}

/// Where an action takes place. `None` stands for a kind without namespaces, or a
/// name that the API server is to generate.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub subject_namespace: Option<&'a str>,
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, other: Self) {
        fn add_new<T: PartialEq>(to: &mut Vec<T>, from: Vec<T>) {
            for item in from {
                if !to.contains(&item) {
                    to.push(item);
                }
            }
        }
        add_new(&mut self.management, other.management);
        add_new(&mut self.workload, other.workload);
        add_new(&mut self.http, other.http);
        add_new(&mut self.insecure_tls, other.insecure_tls);
        add_new(&mut self.readers, other.readers);
        add_new(&mut self.cluster_readers, other.cluster_readers);
        self.bootstrap_data |= other.bootstrap_data;
        self.cross_namespace |= other.cross_namespace;
    }

    /// Whether both have the same lines, in any order.
    pub fn is_like(&self, other: &Self) -> bool {
        let has_all = |grants: &Self, more: &Self| {
            let mut both = grants.clone();
            both.add(more.clone());
            both == *grants
        };
        has_all(self, other) && has_all(other, self)
    }

    /// The same grants in as few rules as a reviewer can hope for.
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
        (self.rules(action.side).iter()).filter(move |rule| rule.covers(action))
    }

    pub fn allows(&self, action: Action<'_>, place: Place<'_>) -> bool {
        self.rules_for(action).any(|rule| {
            rule.covers_namespace(action, place)
                && (rule.resource_names.as_deref())
                    .is_none_or(|names| place.name.is_some_and(|name| lists(names, name)))
        })
    }

    /// Whether the administrator has opened a place to subjects of other namespaces: all places,
    /// or this one by spelling out its namespace and, for what exists already, its name.
    pub fn opens(&self, action: Action<'_>, place: Place<'_>) -> bool {
        let spells_out = |written: &Option<Vec<String>>, wanted: Option<&str>| {
            written.iter().flatten().any(|it| Some(&**it) == wanted)
        };
        self.cross_namespace
            || self.rules_for(action).any(|rule| {
                spells_out(&rule.namespaces, place.namespace)
                    && (action.verb == Verb::Create || spells_out(&rule.resource_names, place.name))
            })
    }

    /// Whether a list may run; it then returns the objects that [`Self::allows`]. One
    /// that could never return any is refused, lest it be taken for "there are none".
    pub fn allows_listing(&self, action: Action<'_>, place: Place<'_>, namespaced: bool) -> bool {
        let spans_namespaces = namespaced && place.namespace.is_none();
        self.rules_for(action).any(|rule| {
            let covers_some = match &rule.namespaces {
                _ if !spans_namespaces => rule.covers_namespace(action, place),
                Some(namespaces) => !namespaces.is_empty(),
                None => !action.is_on_secrets() || place.subject_namespace.is_some(),
            };
            covers_some
                && rule
                    .resource_names
                    .as_ref()
                    .is_none_or(|names| !names.is_empty())
        })
    }

    pub fn allows_origin(&self, origin: &Origin) -> bool {
        self.http.iter().any(|pattern| pattern.covers(origin))
    }

    /// Whether an allowed origin may be reached at the address that it resolved to.
    pub fn allows_address(&self, origin: &Origin, address: IpAddr) -> bool {
        !is_local(address) || (self.http.iter()).any(|pattern| pattern.names(origin, address))
    }

    pub fn allows_insecure_tls(&self, origin: &Origin) -> bool {
        (self.insecure_tls.iter()).any(|pattern| pattern.covers(origin))
    }

    /// The lines to add before these cover `wanted`, however narrowly. Origins are left to the
    /// request.
    pub fn missing(&self, wanted: &Self) -> Vec<String> {
        let actions = [Side::Management, Side::Workload]
            .into_iter()
            .flat_map(|side| wanted.rules(side).iter().flat_map(move |r| r.actions(side)));
        let lacking = actions.filter(|&action| self.rules_for(action).next().is_none());
        let mut lines: Vec<_> = lacking.map(|action| action.line(None)).collect();
        if wanted.bootstrap_data && !self.bootstrap_data {
            lines.push(BOOTSTRAP_DATA_LINE.into());
        }
        for scope in ReaderScope::EACH {
            if scope.users(self).is_empty() {
                lines.extend(scope.users(wanted).iter().map(|user| scope.line(user)));
            }
        }
        lines
    }
}

/// Gathers the verbs of each resource, and then the resources with the same verbs.
fn condense(rules: &[Rule]) -> Vec<Rule> {
    let mut verbs_by_resource = BTreeMap::<_, BTreeSet<_>>::new();
    for rule in rules {
        for Action {
            verb,
            group,
            resource,
            ..
        } in rule.actions(Side::Management)
        {
            let key = ((group, &rule.namespaces, &rule.resource_names), resource);
            verbs_by_resource.entry(key).or_default().insert(verb);
        }
    }
    let mut resources_by_verbs = BTreeMap::<_, Vec<_>>::new();
    for ((scope, resource), verbs) in verbs_by_resource {
        resources_by_verbs
            .entry((scope, verbs))
            .or_default()
            .push(resource.into());
    }
    let rules = resources_by_verbs
        .into_iter()
        .map(|((scope, verbs), resources)| Rule {
            api_groups: vec![scope.0.into()],
            resources,
            verbs: verbs.into_iter().collect(),
            namespaces: scope.1.clone(),
            resource_names: scope.2.clone(),
        });
    rules.collect()
}

pub const BOOTSTRAP_DATA_LINE: &str = "`bootstrapData: true` to grants";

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
        let verbs = move || Verb::EACH.into_iter().filter(|&verb| self.has(verb));
        self.api_groups.iter().flat_map(move |group| {
            self.resources.iter().flat_map(move |resource| {
                verbs().map(move |verb| Action {
                    side,
                    verb,
                    group,
                    resource,
                })
            })
        })
    }

    fn has(&self, verb: Verb) -> bool {
        self.verbs.contains(&verb) || (verb != Verb::Approve && self.verbs.contains(&Verb::Any))
    }

    fn covers(&self, action: Action<'_>) -> bool {
        let (resource, subresource) = split_subresource(action.resource);
        let covers_resource = |written: &String| {
            let (written, written_subresource) = split_subresource(written);
            (written == "*" || written == resource) && written_subresource == subresource
        };
        self.has(action.verb)
            && lists(&self.api_groups, action.group)
            && self.resources.iter().any(covers_resource)
    }

    fn covers_namespace(&self, action: Action<'_>, place: Place<'_>) -> bool {
        match &self.namespaces {
            Some(namespaces) => lists(namespaces, place.namespace.unwrap_or_default()),
            None if action.is_on_secrets() => place.namespace == place.subject_namespace,
            None => true,
        }
    }
}

fn lists(written: &[String], wanted: &str) -> bool {
    written.iter().any(|entry| entry == "*" || entry == wanted)
}

pub fn split_subresource(resource: &str) -> (&str, Option<&str>) {
    match resource.split_once('/') {
        Some((resource, subresource)) => (resource, Some(subresource)),
        None => (resource, None),
    }
}

impl Action<'_> {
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

    fn line(&self, namespace: Option<&str>) -> String {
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

#[cfg(test)]
mod tests {
    use super::Verb::*;
    use super::*;
    use crate::util::yaml;

    const GRANTS: &str = r#"
management:
  - {apiGroups: [a.io], resources: [things, things/status], verbs: [get, patch]}
  - {apiGroups: [b.io], resources: ["*"], verbs: ["*"], namespaces: [one]}
  - {apiGroups: [c.io], resources: [named], verbs: [list, create], resourceNames: [only]}
  - {apiGroups: [d.io], resources: [nowhere], verbs: [get], namespaces: []}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [patch], namespaces: ["*"]}
workload:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
"#;

    fn action<'a>(verb: Verb, group: &'a str, resource: &'a str) -> Action<'a> {
        Action {
            side: Side::Management,
            verb,
            group,
            resource,
        }
    }

    fn place<'a>(namespace: &'a str, name: &'a str) -> Place<'a> {
        Place {
            namespace: Some(namespace).filter(|text| !text.is_empty()),
            name: Some(name).filter(|text| !text.is_empty()),
            subject_namespace: Some("own"),
        }
    }

    #[test]
    fn rules_allow_and_refuse_as_written() {
        let grants: Grants = yaml::read(GRANTS).unwrap();
        let condensed: Grants = yaml::read(&yaml::write(&grants.clone().condensed())).unwrap();
        for (verb, group, resource, namespace, name, allowed) in [
            (Get, "a.io", "things", "any", "x", true),
            (Patch, "a.io", "things/status", "any", "x", true),
            (Patch, "a.io", "things/scale", "any", "x", false),
            (Delete, "a.io", "things", "any", "x", false),
            (Get, "z.io", "things", "any", "x", false),
            (Delete, "b.io", "others", "one", "x", true),
            (Delete, "b.io", "others", "two", "x", false),
            (Approve, "b.io", "others", "one", "x", false),
            (Delete, "b.io", "clusterwide", "", "x", false),
            (Patch, "b.io", "others/status", "one", "x", false),
            (Create, "c.io", "named", "any", "only", true),
            (Create, "c.io", "named", "any", "other", false),
            (Create, "c.io", "named", "any", "", false),
            (Get, "d.io", "nowhere", "own", "x", false),
            (Get, "", "secrets", "own", "x", true),
            (Get, "", "secrets", "foreign", "x", false),
            (Patch, "", "secrets", "foreign", "x", true),
            (List, "", "nodes", "", "x", false),
        ] {
            let (action, place) = (action(verb, group, resource), place(namespace, name));
            let verdicts = [&grants, &condensed].map(|grants| grants.allows(action, place));
            assert_eq!(verdicts, [allowed; 2], "{action} {namespace}/{name}");
        }
    }

    #[test]
    fn only_a_place_that_is_spelt_out_is_opened_to_other_namespaces() {
        for (rule, verb, is_opened) in [
            ("namespaces: ['*']", Get, false),
            ("namespaces: ['*']", Create, false),
            ("namespaces: ['*'], resourceNames: [x]", Get, false),
            ("namespaces: [vault]", Get, false),
            ("namespaces: [vault]", Create, true),
            ("namespaces: [vault], resourceNames: ['*']", Get, false),
            ("namespaces: [vault], resourceNames: [x]", Get, true),
        ] {
            let text = format!(
                "management: [{{apiGroups: [''], resources: [secrets], verbs: ['*'], {rule}}}]"
            );
            let mut grants: Grants = yaml::read(&text).unwrap();
            let (action, place) = (action(verb, "", "secrets"), place("vault", "x"));
            assert_eq!(grants.opens(action, place), is_opened, "{rule} {verb:?}");
            grants.cross_namespace = true;
            assert!(grants.opens(action, place));
        }
    }

    #[test]
    fn a_list_that_could_never_return_anything_is_refused() {
        let grants: Grants = yaml::read(GRANTS).unwrap();
        let (others, everywhere) = (action(List, "b.io", "others"), place("", ""));
        assert!(grants.allows_listing(others, everywhere, true));
        assert!(!grants.allows_listing(others, everywhere, false));
        assert!(!grants.allows_listing(others, place("two", ""), true));
    }

    #[test]
    fn the_line_in_a_refusal_allows_the_call() {
        let (action, place) = (action(List, "", "secrets"), place("foreign", "x"));
        let message = action.refusal(place).message;
        let line = message.split('`').nth(1).unwrap();
        assert!(message.contains("to grants.management"), "{message}");
        let grants: Grants = yaml::read(&format!("management:\n  {line}")).unwrap();
        assert!(grants.allows(action, place));
    }

    #[test]
    fn a_narrower_grant_is_not_a_missing_one() {
        let grants: Grants = yaml::read(GRANTS).unwrap();
        let wanted = |text: &str| grants.missing(&yaml::read(text).unwrap());
        let narrowed = "management: [{apiGroups: [b.io], resources: [x], verbs: ['*']}]";
        assert_eq!(wanted(narrowed), Vec::<String>::new());
        let more = "{workload: [{apiGroups: [''], resources: [nodes], verbs: [list, patch]}],
                     bootstrapData: true}";
        assert_eq!(
            wanted(more),
            [
                r#"`- {apiGroups: [""], resources: ["nodes"], verbs: [patch]}` to grants.workload"#,
                BOOTSTRAP_DATA_LINE,
            ]
        );
    }
}
