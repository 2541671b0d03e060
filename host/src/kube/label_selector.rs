//! A label selector as kubectl takes it: `env=staging,tier in (a,b),!legacy`.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::selection::{Operator, Predicate};

/// A selector has at least one requirement, so that an empty text cannot select everything by
/// accident.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelSelector {
    text: String,
    requirements: Vec<Predicate>,
}

impl LabelSelector {
    pub fn matches(&self, object: &Value) -> bool {
        self.requirements.iter().all(|one| one.matches(object))
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lines = text.trim_start_matches('\u{feff}').lines();
        let words =
            lines.flat_map(|line| line.split('#').next().unwrap_or(line).split_whitespace());
        let text = Vec::from_iter(words).join(" ");
        let mut is_in_set = false;
        let parts = text.split(|c| {
            is_in_set = c == '(' || is_in_set && c != ')';
            c == ',' && !is_in_set
        });
        let requirements = parts.map(|part| requirement(part.trim()));
        Ok(Self {
            requirements: requirements.collect::<Result<_, _>>()?,
            text,
        })
    }
}

fn requirement(text: &str) -> Result<Predicate, String> {
    let malformed = || format!("expected a requirement such as env=staging, not {text:?}");
    let (key, operator, values) = if let Some((start, set)) = text.split_once('(') {
        let set = set.strip_suffix(')').filter(|set| !set.trim().is_empty());
        let values = set.ok_or_else(malformed)?.split(',').collect();
        match start.trim().split_once(' ') {
            Some((key, "in")) => (key, Operator::In, values),
            Some((key, "notin")) => (key, Operator::NotIn, values),
            _ => return Err(malformed()),
        }
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, Operator::NotIn, vec![value])
    } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
        (key, Operator::In, vec![value])
    } else if let Some(key) = text.strip_prefix('!') {
        (key, Operator::DoesNotExist, Vec::new())
    } else if text.is_empty() || text.contains([' ', ':']) {
        return Err(malformed());
    } else {
        (text, Operator::Exists, Vec::new())
    };
    let values = Vec::from_iter(values.iter().map(|value: &&str| value.trim().to_owned()));
    Predicate::on_label(key.trim(), operator, &values).map_err(|error| error.message)
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_selects_as_kubectl_does() {
        let labels = json!({"env": "staging", "example.com/tier": "1"});
        let object = json!({"metadata": {"labels": labels}});
        for (text, expected) in [
            ("env=staging", true),
            ("\u{feff}# first wave\r\n env == staging \r\n", true),
            ("env!=staging", false),
            ("zone!=a", true),
            ("env in (prod, staging),example.com/tier=1", true),
            ("env notin(staging)", false),
            ("env,!zone", true),
            ("env=staging,zone", false),
            ("env=", false),
        ] {
            let selector: LabelSelector = text.parse().unwrap();
            assert_eq!(selector.matches(&object), expected, "{text}");
        }
    }

    #[test]
    fn what_is_blank_or_malformed_selects_nothing() {
        let blank = ["", " # all\n"];
        let malformed = ["env: staging", "a=b,", "a=b c", "!"];
        let malformed_sets = ["a in b", "a in ()", "a in (b"];
        for text in [&blank[..], &malformed, &malformed_sets].concat() {
            assert!(text.parse::<LabelSelector>().is_err(), "{text:?}");
        }
    }
}
