//! Label selectors: their type in a spec, their text form, and their validation.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The operator of a requirement on a label or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operator {
    /// The value is one of the given values.
    In,
    /// The value is none of the given values, or is absent.
    NotIn,
    /// The label or field is present.
    Exists,
    /// The label or field is absent.
    DoesNotExist,
}

/// Picks objects by their labels. All parts must hold, so an empty one picks everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further tests of labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<LabelRequirement>,
}

/// A test of one label.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct LabelRequirement {
    /// The label to test.
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: String,
    /// At least one for `In` and `NotIn`, and none for the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

type Filter = (String, Operator, Vec<String>);

impl LabelSelector {
    /// Converts the selector to query filters. Rejects a selector that Kubernetes would reject. A
    /// CRD's schema does not catch these.
    pub(super) fn filters(&self) -> Result<Vec<Filter>> {
        let labels = self.match_labels.iter();
        let labels = labels.map(|(key, value)| filter(key, "In", std::slice::from_ref(value)));
        let expressions = self.match_expressions.iter();
        let expressions = expressions.map(|test| filter(&test.key, &test.operator, &test.values));
        labels.chain(expressions).collect()
    }
}

/// Parses a selector as `kubectl -l` does, such as `env=staging,tier in (a,b),!legacy`. As in the
/// host, `#` begins a comment. Blank text is an error, so that it cannot select everything by
/// accident.
impl FromStr for LabelSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines();
        let lines = lines.filter_map(|line| line.split('#').next());
        let text = Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ");
        let mut is_in_set = false;
        let parts = text.split(|character| {
            is_in_set = character == '(' || (is_in_set && character != ')');
            character == ',' && !is_in_set
        });
        let selector = Self {
            match_expressions: parts.map(|part| requirement(part.trim())).collect(),
            ..Self::default()
        };
        selector.filters().map(|_| selector)
    }
}

/// Parses one requirement. Malformed text ends up in a key, an operator or a value that [`filter`]
/// rejects.
fn requirement(text: &str) -> LabelRequirement {
    let set = text.strip_suffix(')').and_then(|it| it.split_once('('));
    let (key, operator, values) = if let Some((start, set)) = set {
        let (key, word) = start.trim().split_once(' ').unwrap_or_default();
        let operator = match word {
            "in" => "In",
            "notin" => "NotIn",
            _ => "",
        };
        let values = set.split(',').filter(|_| !set.trim().is_empty());
        (key, operator, values.collect())
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
        (key, "In", vec![value])
    } else if let Some(key) = text.strip_prefix('!') {
        (key, "DoesNotExist", Vec::new())
    } else {
        (text, "Exists", Vec::new())
    };
    LabelRequirement {
        key: key.trim().to_owned(),
        operator: operator.to_owned(),
        values: values.iter().map(|it| it.trim().to_owned()).collect(),
    }
}

pub(crate) fn filter(key: &str, operator: &str, values: &[String]) -> Result<Filter> {
    let invalid = |problem: String| {
        Err(Error::no_retry(
            "InvalidSelector",
            format!("the selector for label {key:?} {problem}"),
        ))
    };
    let operator = match (operator, values.is_empty()) {
        ("In", false) => Operator::In,
        ("NotIn", false) => Operator::NotIn,
        ("Exists", true) => Operator::Exists,
        ("DoesNotExist", true) => Operator::DoesNotExist,
        ("In" | "NotIn", true) => return invalid(format!("needs values for {operator}")),
        ("Exists" | "DoesNotExist", false) => {
            return invalid(format!("takes no values for {operator}"));
        }
        _ => {
            return invalid(format!(
                "has the operator {operator:?}; use In, NotIn, Exists or DoesNotExist"
            ));
        }
    };
    if !is_key(key) {
        return invalid("names no valid label".to_owned());
    }
    if let Some(value) = values
        .iter()
        .find(|value| !value.is_empty() && !is_name(value))
    {
        return invalid(format!("has the value {value:?}, which no label can have"));
    }
    Ok((key.to_owned(), operator, values.to_vec()))
}

fn is_key(key: &str) -> bool {
    let Some((prefix, name)) = key.split_once('/') else {
        return is_name(key);
    };
    let is_dns_label = |part| is_word(part, "-") && !part.contains(char::is_uppercase);
    prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_name(name)
}

fn is_name(name: &str) -> bool {
    name.len() <= 63 && is_word(name, "-_.")
}

/// Reports whether `word` consists of letters and digits, with `inner` characters allowed between
/// them.
fn is_word(word: &str, inner: &str) -> bool {
    let plain = |character: char| character.is_ascii_alphanumeric();
    word.starts_with(plain)
        && word.ends_with(plain)
        && word
            .chars()
            .all(|character| plain(character) || inner.contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_of_a_selector_is_read_as_kubectl_reads_it() {
        let text = "# comment\n a=1, b == 2,c!=3,d in (4, 5),e notin(6),f,!g\n";
        let selector: LabelSelector = text.parse().unwrap();
        let tests = selector.match_expressions.iter();
        let tests = tests.map(|it| format!("{} {}{}", it.key, it.operator, it.values.concat()));
        assert_eq!(
            Vec::from_iter(tests).join(", "),
            "a In1, b In2, c NotIn3, d In45, e NotIn6, f Exists, g DoesNotExist"
        );
        for text in [
            "", "a: b", "a=b,", "a in b", "a in ()", "a in (b", "a=b c", "!",
        ] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text:?}");
        }
    }
}
