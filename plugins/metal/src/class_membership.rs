//! Decides which Servers belong to a class.

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Object, Operator, escape_key};
use serde_json::Value;

use crate::kinds::{Server, ServerClass};

const HARDWARE: &str = "spec.hardware";

/// Queries the accepted, uncordoned Servers. Only these can be in a class.
pub fn pool() -> Api<Server> {
    Api::new().field("spec.accepted", true).where_field(
        "spec.cordoned",
        Operator::NotIn,
        &[true.into()],
    )
}

/// A class's selector and qualifiers, in a form that Servers can be matched against.
pub struct Membership {
    /// The query for the Servers that match the selector.
    selected: Api<Server>,
    /// The hardware patterns, of which a member matches at least one. Each holds only the fields
    /// that it sets, and is `None` if it sets none.
    hardware: Vec<Option<Value>>,
    /// The labels of which a member has at least one, if the class has such a qualifier.
    labels: Option<BTreeMap<String, BTreeSet<String>>>,
}

impl Membership {
    /// Matches the class against the [`pool`]. Fails if the class's selector is invalid.
    pub fn of(class: &ServerClass) -> Result<Self> {
        Self::among(pool(), class)
    }

    /// Matches the class against `servers`. Fails if the class's selector is invalid.
    pub fn among(servers: Api<Server>, class: &ServerClass) -> Result<Self> {
        let selected = servers.selector(&class.spec.selector)?;

        let qualifiers = &class.spec.qualifiers;
        let hardware = qualifiers
            .hardware
            .iter()
            .map(|entry| Ok(without_zero_fields(serde_json::to_value(entry)?)));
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

    /// Returns the members, sorted by name, with the field `status.inUse`.
    pub fn members(&self) -> Result<Vec<Object<Server>>> {
        let mut fields = BTreeSet::from(["status.inUse".to_owned()]);
        fields.extend(self.labels.is_some().then(|| "metadata.labels".to_owned()));
        for pattern in &self.hardware {
            match pattern {
                Some(pattern) => fields.extend(
                    leaf_fields(HARDWARE, pattern)
                        .into_iter()
                        .map(|(path, _)| path),
                ),
                None => fields.extend([HARDWARE.to_owned()]),
            }
        }
        let mut servers = self.selected.clone().fields(fields).list()?;
        servers.retain(|server| self.matches_labels(server) && self.matches_hardware(server));
        Ok(servers)
    }

    /// Returns queries that together find every member. They can find a few other Servers too,
    /// because a query cannot compare the lists in a hardware pattern. A pass that reads these
    /// queries is not woken by changes to other classes' Servers.
    pub fn queries(&self) -> Vec<Api<Server>> {
        let narrowed = self.hardware.iter().map(|pattern| {
            let fields = pattern
                .iter()
                .flat_map(|pattern| leaf_fields(HARDWARE, pattern));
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
        // These labels are queried as fields, because nothing has validated them. An invalid label
        // must match nothing, and a label selector would be refused instead.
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

    fn matches_labels(&self, server: &Object<Server>) -> bool {
        self.labels.as_ref().is_none_or(|wanted| {
            let mut labels = server.metadata.labels.iter();
            labels.any(|(key, value)| wanted.get(key).is_some_and(|values| values.contains(value)))
        })
    }

    fn matches_hardware(&self, server: &Object<Server>) -> bool {
        let matches_any = |actual| {
            self.hardware.iter().any(|pattern| {
                pattern
                    .as_ref()
                    .is_none_or(|pattern| matches(pattern, actual))
            })
        };
        self.hardware.is_empty() || server.field(HARDWARE).is_some_and(matches_any)
    }
}

/// Removes a pattern's zero-valued fields, which match anything. In a list, an item without any
/// other field becomes null, so that the items keep their positions.
fn without_zero_fields(pattern: Value) -> Option<Value> {
    match pattern {
        Value::Object(members) => {
            let set = members
                .into_iter()
                .filter_map(|(key, member)| Some((key, without_zero_fields(member)?)));
            Some(set.collect::<serde_json::Map<_, _>>())
                .filter(|set| !set.is_empty())
                .map(Value::from)
        }
        Value::Array(items) if items.is_empty() => None,
        Value::Array(items) => Some(
            items
                .into_iter()
                .map(|item| without_zero_fields(item).unwrap_or_default())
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

/// Returns the scalars and lists in a pattern, with their field paths.
fn leaf_fields<'a>(path: &str, pattern: &'a Value) -> Vec<(String, &'a Value)> {
    match pattern {
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, member)| leaf_fields(&format!("{path}.{key}"), member))
            .collect(),
        leaf => vec![(path.to_owned(), leaf)],
    }
}
