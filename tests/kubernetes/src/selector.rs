//! Label selectors and field selectors.

use serde_json::Value;

use crate::{
    json::Json,
    metadata::{is_label_value, is_qualified_name},
    resource::Resource,
    status::{Result, Status},
};

/// A condition on one label or field.
struct Requirement {
    key: String,
    /// The values to compare with. With `None`, any value matches.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Requirement {
    fn parse(term: &str) -> Self {
        let new = |key: &str, values: Option<&str>, is_negated| Self {
            key: key.trim().into(),
            values: values.map(|values| values.split(',').map(|it| it.trim().into()).collect()),
            is_negated,
        };
        for (operator, is_negated) in [("!=", true), ("==", false), ("=", false)] {
            if let Some((key, value)) = term.split_once(operator) {
                return new(key, Some(value), is_negated);
            }
        }
        for (operator, is_negated) in [(" notin", true), (" in", false)] {
            if let Some((key, set)) = term.split_once(operator)
                && let Some(set) = set.trim().strip_prefix('(')
            {
                return new(key, Some(set.trim_end_matches(')')), is_negated);
            }
        }
        match term.strip_prefix('!') {
            Some(key) => new(key, None, true),
            None => new(term, None, false),
        }
    }

    fn matches(&self, value: Option<&str>) -> bool {
        let is_listed = |value| {
            let values = self.values.as_ref();
            values.is_none_or(|values| values.iter().any(|listed| listed == value))
        };
        value.is_some_and(is_listed) != self.is_negated
    }
}

/// The selectors of one list or watch.
pub struct Selector {
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

impl Selector {
    pub fn parse(resource: &Resource, labels: &str, fields: &str) -> Result<Self> {
        let selector = Self {
            labels: terms(labels).map(Requirement::parse).collect(),
            fields: terms(fields).map(Requirement::parse).collect(),
        };
        if labels.contains(['<', '>']) {
            return Err(Status::unsupported("label selectors that compare numbers"));
        }
        for Requirement { key, values, .. } in &selector.labels {
            if !is_qualified_name(key) || !values.iter().flatten().all(|it| is_label_value(it)) {
                let message = format!("unable to parse requirement on {key:?}");
                return Err(Status::bad_request(message));
            }
        }
        for Requirement { key, .. } in &selector.fields {
            match &**key {
                "metadata.name" | "metadata.namespace" => {}
                _ if resource.custom().is_some() => {
                    let message = format!("field label not supported: {key}");
                    return Err(Status::bad_request(message));
                }
                _ => return Err(Status::unsupported(format!("selecting by {key}"))),
            }
        }
        Ok(selector)
    }

    pub fn matches(&self, object: &Value) -> bool {
        let labels = &object["metadata"]["labels"];
        let field = |key: &str| object["metadata"][key.trim_start_matches("metadata.")].text();
        self.labels
            .iter()
            .all(|it| it.matches(labels[&it.key].as_str()))
            && self
                .fields
                .iter()
                .all(|it| it.matches(Some(field(&it.key))))
    }
}

/// Splits a selector at the commas that are outside parentheses.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut is_in_set = false;
    let terms = selector.split(move |character| {
        is_in_set = character == '(' || is_in_set && character != ')';
        character == ',' && !is_in_set
    });
    terms.map(str::trim).filter(|term| !term.is_empty())
}

/// The one name that a field selector asks for, or an empty text.
pub fn single_name(fields: &str) -> &str {
    let name = terms(fields).find_map(|term| term.strip_prefix("metadata.name="));
    name.unwrap_or_default().trim_start_matches('=')
}

/// Whether an object's labels match a `LabelSelector`. A missing selector matches every object.
pub fn matches_labels(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    let matches_expression = |expression: &Value| {
        let operator = expression["operator"].text();
        let requirement = Requirement {
            key: expression["key"].text().into(),
            values: operator
                .ends_with("In")
                .then(|| expression["values"].texts().map(String::from).collect()),
            is_negated: operator.contains("Not"),
        };
        requirement.matches(labels[&requirement.key].as_str())
    };
    let mut required_labels = selector["matchLabels"].entries();
    let mut expressions = selector["matchExpressions"].items().iter();
    required_labels.all(|(key, value)| labels[key] == *value) && expressions.all(matches_expression)
}
