//! Which objects of a kind a read is about.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{CallResult, Code};
use super::field_path::{FieldPath, Projection};
use super::names::{is_label_value, is_qualified_name};
use crate::util::compact_set::Set;

/// Identifies an object within its kind. The namespace is empty for a cluster-scoped object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The reverse of `to_string`.
    pub fn parse(text: &str) -> Self {
        let (namespace, name) = text.split_once('/').unwrap_or(("", text));
        Self::new(namespace, name)
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(&*self.namespace).filter(|namespace| !namespace.is_empty())
    }

    /// Returns the key of another object in the same namespace.
    #[must_use]
    pub fn sibling(&self, name: &str) -> Self {
        Self {
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// A requirement on a label or any other field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Predicate {
    pub path: FieldPath,
    pub operator: Operator,
    /// The values are JSON text, so that `"1"` differs from `1`.
    pub values: Set<String>,
}

impl Predicate {
    pub fn equals(path: &[&str], value: &str) -> Self {
        Self::on_text(path, Operator::In, &[value])
    }

    fn on_text<S: AsRef<str>>(path: &[&str], operator: Operator, values: &[S]) -> Self {
        let quoted = |value: &S| Value::from(value.as_ref()).to_string();
        Self {
            path: FieldPath::of(path),
            operator,
            values: values.iter().map(quoted).collect(),
        }
    }

    pub fn on_label(key: &str, operator: Operator, values: &[String]) -> CallResult<Self> {
        if !is_qualified_name(key) {
            return Err(Code::Invalid.because(format!("{key:?} is not a label key")));
        }
        if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
            return Err(Code::Invalid.because(format!("{value:?} is not a label value")));
        }
        Self::on_text(&["metadata", "labels", key], operator, values).checked()
    }

    /// `values` are JSON text.
    pub fn on_field(path: &str, operator: Operator, values: &[String]) -> CallResult<Self> {
        let scalar = |text: &String| match serde_json::from_str(text) {
            Ok(value @ (Value::String(_) | Value::Number(_) | Value::Bool(_))) => {
                Ok(value.to_string())
            }
            _ => Err(Code::Invalid.because(format!(
                "{path} can be compared only with a JSON string, number or boolean"
            ))),
        };
        let predicate = Self {
            path: FieldPath::parse(path)?,
            operator,
            values: values.iter().map(scalar).collect::<CallResult<_>>()?,
        };
        predicate.checked()
    }

    fn checked(self) -> CallResult<Self> {
        let problem = match (self.operator, self.values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => "needs values",
            (Operator::Exists | Operator::DoesNotExist, false) => "takes no values",
            _ => return Ok(self),
        };
        Err(Code::Invalid.because(format!("{:?} on {} {problem}", self.operator, self.path)))
    }

    /// Estimates its size in bytes.
    pub fn size(&self) -> usize {
        let values = self.values.iter().map(|value| value.len() + 40);
        size_of::<Self>() + self.path.size() + values.sum::<usize>()
    }

    pub fn matches(&self, object: &Value) -> bool {
        let found = self.path.values(object);
        let listed = || found.iter().any(|it| self.values.contains(&it.to_string()));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => !found.is_empty(),
            Operator::DoesNotExist => found.is_empty(),
        }
    }
}

/// The objects and the fields that a read asks for. Readers with equal selections share their work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    pub namespace: Option<Arc<str>>,
    pub name: Option<Arc<str>>,
    pub predicates: Set<Predicate>,
    pub fields: Projection,
}

impl Selection {
    /// Selects every object of one namespace, or of all.
    pub fn all(namespace: Option<Arc<str>>, fields: Projection) -> Self {
        Self {
            namespace,
            fields,
            ..Self::default()
        }
    }

    pub fn one(key: &Key, fields: Projection) -> Self {
        Self {
            namespace: key.namespace().map(|_| key.namespace.clone()),
            name: Some(key.name.clone()),
            predicates: Set::default(),
            fields,
        }
    }

    /// Selects the objects that match `predicate`, in all namespaces.
    pub fn matching(predicate: Predicate, fields: Projection) -> Self {
        Self {
            predicates: [predicate].into(),
            fields,
            ..Self::default()
        }
    }

    /// Returns the only key that can match, if this is a selection by name.
    pub fn key(&self) -> Option<Key> {
        Some(Key {
            name: self.name.clone()?,
            namespace: self.namespace.clone().unwrap_or_default(),
        })
    }

    pub fn matches(&self, key: &Key, object: &Value) -> bool {
        self.namespace.iter().all(|it| *it == key.namespace)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
            && self.predicates.iter().all(|it| it.matches(object))
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.key(), &self.namespace) {
            (Some(key), _) => write!(f, "{key}")?,
            (None, Some(namespace)) => write!(f, "{namespace}/*")?,
            (None, None) => f.write_str("*")?,
        }
        for (index, predicate) in self.predicates.iter().enumerate() {
            let path = &predicate.path;
            let values = Vec::from_iter(predicate.values.iter().map(String::as_str)).join(" or ");
            f.write_str(if index == 0 { " where " } else { " and " })?;
            match predicate.operator {
                Operator::In => write!(f, "{path} is {values}"),
                Operator::NotIn => write!(f, "{path} is not {values}"),
                Operator::Exists => write!(f, "{path} is set"),
                Operator::DoesNotExist => write!(f, "{path} is not set"),
            }?;
        }
        Ok(())
    }
}

/// One page of a selection, in the order of keys. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window {
    pub after: Option<Key>,
    pub limit: Option<usize>,
}

impl Window {
    pub const FIRST: Self = Self {
        after: None,
        limit: Some(1),
    };

    pub fn over<'a, V>(
        &self,
        all: &'a BTreeMap<Key, V>,
    ) -> impl Iterator<Item = (&'a Key, &'a V)> + use<'a, V> {
        let start = self.after.as_ref().map_or(Unbounded, Excluded);
        all.range::<Key, _>((start, Unbounded))
            .take(self.limit.unwrap_or(usize::MAX))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Operator::*;
    use super::*;

    #[test]
    fn operators_treat_absence_as_label_selectors_do() {
        let objects = [json!({"a": true}), json!({"a": "true"}), json!({})];
        for (operator, values, expected) in [
            (In, vec!["true".to_owned()], [true, false, false]),
            (NotIn, vec![" true".to_owned()], [false, true, true]),
            (Exists, vec![], [true, true, false]),
            (DoesNotExist, vec![], [false, false, true]),
        ] {
            let predicate = Predicate::on_field("a", operator, &values).unwrap();
            let matched = objects.each_ref().map(|object| predicate.matches(object));
            assert_eq!(matched, expected, "{operator:?}");
        }
    }

    #[test]
    fn an_invalid_selector_names_its_mistake() {
        let error = |key, operator, values: &[&str]| {
            let values: Vec<_> = values.iter().map(|&value| value.to_owned()).collect();
            let result = Predicate::on_label(key, operator, &values);
            result.unwrap_err().message
        };
        assert_eq!(error("a b", Exists, &[]), r#""a b" is not a label key"#);
        assert_eq!(error("a", In, &["x,y"]), r#""x,y" is not a label value"#);
        assert_eq!(error("a", In, &[]), "In on metadata.labels.a needs values");
    }
}
