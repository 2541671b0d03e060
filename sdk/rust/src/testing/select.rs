//! Applies a query's filters and field selection to objects.

use serde_json::{Map, Value};

use crate::host::Query;
use crate::kube::{Operator, path, selector};
use crate::{Code, Error, Result};

const IDENTITY: [&str; 6] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
];

/// Refuses the filters that the real host would.
pub(super) fn check_filters(query: &Query) -> Result<()> {
    let invalid = |message: String| Error::from_host(Code::Invalid, message);
    for (key, operator, values) in &query.label_filters {
        selector::filter(key, &format!("{operator:?}"), values)
            .map_err(|error| invalid(error.to_string()))?;
    }
    for (field, operator, values) in &query.field_filters {
        let takes_values = matches!(operator, Operator::In | Operator::NotIn);
        let is_scalar =
            |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
        if takes_values == values.is_empty() || !values.iter().all(is_scalar) {
            return Err(invalid(format!(
                "{operator:?} on {field} cannot take the values {values:?}"
            )));
        }
    }
    Ok(())
}

pub(super) fn matches_filters(query: &Query, object: &Value) -> bool {
    let labels = query.label_filters.iter().all(|(key, operator, values)| {
        let found = Vec::from_iter(object["metadata"]["labels"].get(key));
        holds(
            *operator,
            &found,
            &values
                .iter()
                .map(|value| value.as_str().into())
                .collect::<Vec<_>>(),
        )
    });
    labels
        && query.field_filters.iter().all(|(field, operator, values)| {
            holds(*operator, &find(object, &path::keys(field)), values)
        })
}

fn holds(operator: Operator, found: &[&Value], values: &[Value]) -> bool {
    let is_in = found.iter().any(|value| values.contains(value));
    match operator {
        Operator::In => is_in,
        Operator::NotIn => !is_in,
        Operator::Exists => !found.is_empty(),
        Operator::DoesNotExist => found.is_empty(),
    }
}

fn find<'a>(value: &'a Value, keys: &[String]) -> Vec<&'a Value> {
    match (value, keys.split_first()) {
        (Value::Null, _) => Vec::new(),
        (Value::Array(items), _) => items.iter().flat_map(|item| find(item, keys)).collect(),
        (_, None) => vec![value],
        (_, Some((key, rest))) => find(&value[key], rest),
    }
}

/// Returns these fields and the identifying ones, or the whole object if `fields` is empty.
pub(super) fn project(object: &Value, fields: &[String]) -> Value {
    if fields.is_empty() {
        return object.clone();
    }
    let paths: Vec<_> = fields
        .iter()
        .map(String::as_str)
        .chain(IDENTITY)
        .map(path::keys)
        .collect();
    keep(object, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>()).unwrap_or_default()
}

fn keep(value: &Value, paths: &[&[String]]) -> Option<Value> {
    match value {
        _ if paths.is_empty() => None,
        _ if paths.iter().any(|path| path.is_empty()) => Some(value.clone()),
        Value::Array(items) => Some(
            items
                .iter()
                .map(|item| keep(item, paths).unwrap_or(Map::new().into()))
                .collect(),
        ),
        Value::Object(members) => {
            let kept = members.iter().filter_map(|(key, member)| {
                let below: Vec<_> = paths
                    .iter()
                    .filter(|path| path[0] == *key)
                    .map(|path| &path[1..])
                    .collect();
                Some((key.clone(), keep(member, &below)?))
            });
            Some(kept.collect::<Map<_, _>>())
                .filter(|kept| !kept.is_empty())
                .map(Value::from)
        }
        _ => None,
    }
}
