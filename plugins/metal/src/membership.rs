//! Which Servers belong to a class.

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Object, Operator, escape_key};
use serde_json::Value;

use crate::kinds::{Server, ServerClass};

const HARDWARE: &str = "spec.hardware";

/// The Servers that can be in a class at all.
pub fn pool() -> Api<Server> {
    Api::new().field("spec.accepted", true).where_field(
        "spec.cordoned",
        Operator::NotIn,
        &[true.into()],
    )
}

/// A class's selector and qualifiers, ready to be put to the pool.
pub struct Membership {
    /// The part of the pool that the selector picks.
    selected: Api<Server>,
    /// Patterns of which one must match, each cut down to the fields that it sets.
    hardware: Vec<Option<Value>>,
    /// Labels of which a member needs any one, if the class has such a qualifier.
    labels: Option<BTreeMap<String, BTreeSet<String>>>,
}

impl Membership {
    /// Fails if the class's selector is invalid.
    pub fn of(class: &ServerClass) -> Result<Self> {
        Self::among(pool(), class)
    }

    /// The same tests, put to other Servers than the pool's.
    pub fn among(servers: Api<Server>, class: &ServerClass) -> Result<Self> {
        let selected = servers.selector(&class.spec.selector)?;

        let qualifiers = &class.spec.qualifiers;
        let hardware = qualifiers
            .hardware
            .iter()
            .map(|entry| Ok(set_fields(serde_json::to_value(entry)?)));
        let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, value) in qualifiers.label_selectors.iter().flatten() {
            labels.entry(key.clone()).or_default().insert(value.clone());
        }
        Ok(Self {
            selected,
            hardware: hardware.collect::<Result<_>>()?,
            labels: (!qualifiers.label_selectors.is_empty()).then_some(labels),
        })
    }

    /// The members, sorted by name, with `status.inUse`.
    pub fn members(&self) -> Result<Vec<Object<Server>>> {
        let mut fields = BTreeSet::from(["status.inUse".to_owned()]);
        fields.extend(self.labels.is_some().then(|| "metadata.labels".to_owned()));
        for pattern in &self.hardware {
            match pattern {
                Some(pattern) => {
                    fields.extend(leaves(HARDWARE, pattern).into_iter().map(|(path, _)| path))
                }
                None => fields.extend([HARDWARE.to_owned()]),
            }
        }
        let mut servers = self.selected.clone().fields(fields).list()?;
        servers.retain(|server| self.has_label(server) && self.has_hardware(server));
        Ok(servers)
    }

    /// Queries that between them return every member and little else: they leave out only
    /// the comparing of lists in hardware. Whoever waits on them sleeps through changes in
    /// other classes.
    pub fn queries(&self) -> Vec<Api<Server>> {
        let narrowed = self.hardware.iter().map(|pattern| {
            let fields = pattern.iter().flat_map(|pattern| leaves(HARDWARE, pattern));
            fields
                .filter(|(_, wanted)| !wanted.is_array())
                .fold(self.selected.clone(), |servers, (path, wanted)| {
                    servers.field(&path, wanted.clone())
                })
        });
        let by_hardware: Vec<_> = if self.hardware.is_empty() {
            vec![self.selected.clone()]
        } else {
            narrowed.collect()
        };
        let Some(labels) = &self.labels else {
            return by_hardware;
        };
        let mut queries = Vec::new();
        // As fields, because nothing checks these labels: one that no Server could have must
        // match nothing, where a label selector would be refused.
        for (key, values) in labels.iter().filter(|(key, _)| !key.is_empty()) {
            let path = format!("metadata.labels.{}", escape_key(key));
            let values: Vec<_> = values.iter().map(|value| value.as_str().into()).collect();
            queries.extend(
                by_hardware
                    .iter()
                    .map(|servers| servers.clone().where_field(&path, Operator::In, &values)),
            );
        }
        queries
    }

    fn has_label(&self, server: &Object<Server>) -> bool {
        self.labels.as_ref().is_none_or(|wanted| {
            let mut labels = server.metadata.labels.iter();
            labels.any(|(key, value)| wanted.get(key).is_some_and(|values| values.contains(value)))
        })
    }

    fn has_hardware(&self, server: &Object<Server>) -> bool {
        let fits = |actual| {
            self.hardware.iter().any(|pattern| {
                pattern
                    .as_ref()
                    .is_none_or(|pattern| matches(pattern, actual))
            })
        };
        self.hardware.is_empty() || server.field(HARDWARE).is_some_and(fits)
    }
}

/// What is left of a pattern without its zero fields, which match anything. In a list such
/// an item becomes null, to keep the positions.
fn set_fields(pattern: Value) -> Option<Value> {
    match pattern {
        Value::Object(members) => {
            let set = members
                .into_iter()
                .filter_map(|(key, member)| Some((key, set_fields(member)?)));
            Some(set.collect::<serde_json::Map<_, _>>())
                .filter(|set| !set.is_empty())
                .map(Value::from)
        }
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => Some(
            items
                .into_iter()
                .map(|item| set_fields(item).unwrap_or_default())
                .collect(),
        ),
        scalar => Some(scalar).filter(|scalar| *scalar != 0 && *scalar != ""),
    }
}

fn matches(pattern: &Value, actual: &Value) -> bool {
    match pattern {
        Value::Null => true,
        Value::Object(members) => members
            .iter()
            .all(|(key, member)| matches(member, &actual[key])),
        Value::Array(items) => actual.as_array().is_some_and(|actual| {
            items.len() <= actual.len()
                && items
                    .iter()
                    .zip(actual)
                    .all(|(item, actual)| matches(item, actual))
        }),
        scalar => scalar == actual,
    }
}

/// The scalars and lists in a pattern, with their field paths.
fn leaves<'a>(path: &str, pattern: &'a Value) -> Vec<(String, &'a Value)> {
    match pattern {
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, member)| leaves(&format!("{path}.{key}"), member))
            .collect(),
        leaf => vec![(path.to_owned(), leaf)],
    }
}
