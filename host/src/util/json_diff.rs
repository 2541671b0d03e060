//! What differs between two JSON values.

use serde::Serialize;
use serde_json::Value;

use super::redact::{HIDDEN, Redactor};

/// A field that differs between two JSON values. Null stands for its absence.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub path: String,
    pub from: Value,
    pub to: Value,
}

impl Change {
    /// Returns every field that differs. The items of a list are told apart by their `type`, if
    /// they have one.
    pub fn all(from: &Value, to: &Value) -> Vec<Self> {
        let mut changes = Vec::new();
        compare("", from, to, &mut changes);
        changes
    }

    /// Hides the values of Secrets. With `is_secret`, it shows only that there is a value.
    #[must_use]
    pub fn cleaned(mut self, redactor: &Redactor, is_secret: bool) -> Self {
        for value in [&mut self.from, &mut self.to] {
            match value {
                Value::Null => {}
                _ if is_secret => *value = HIDDEN.into(),
                _ => clean(value, redactor),
            }
        }
        self
    }
}

fn clean(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.clean(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| clean(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| clean(field, redactor)),
        _ => {}
    }
}

fn compare(path: &str, from: &Value, to: &Value, changes: &mut Vec<Change>) {
    if from == to {
        return;
    }
    let found = changes.len();
    if let (Some(old), Some(new)) = (parts(from), parts(to)) {
        let is_new = |name: &String| !old.iter().any(|(known, _)| known == name);
        let added = new.iter().filter(|(name, _)| is_new(name));
        for (name, _) in old.iter().chain(added) {
            let [from, to] = [&old, &new].map(|parts| {
                let part = parts.iter().find(|(known, _)| known == name);
                part.map_or(&Value::Null, |(_, value)| value)
            });
            compare(&format!("{path}{name}"), from, to, changes);
        }
    }
    if changes.len() == found {
        changes.push(Change {
            path: path.trim_start_matches('.').into(),
            from: from.clone(),
            to: to.clone(),
        });
    }
}

/// Returns the children of a value, each with the text that it adds to a path.
fn parts(value: &Value) -> Option<Vec<(String, &Value)>> {
    match value {
        Value::Null => Some(Vec::new()),
        Value::Object(fields) => {
            let named = |(name, field)| (format!(".{name}"), field);
            Some(fields.iter().map(named).collect())
        }
        Value::Array(items) => {
            let typed = |item: &Value| Some(format!("[{}]", item["type"].as_str()?));
            let parts = items.iter().map(|item| Some((typed(item)?, item)));
            let parts: Vec<_> = parts.collect::<Option<_>>()?;
            let names = std::collections::BTreeSet::from_iter(parts.iter().map(|(name, _)| name));
            (names.len() == parts.len()).then(|| parts.clone())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_name_the_innermost_field_and_a_condition_by_its_type() {
        let conditions = |status| json!([{"type": "Paused"}, {"type": "Ready", "status": status}]);
        let from = json!({"gone": 1, "list": [1], "conditions": conditions("False")});
        let to =
            json!({"new": {"a": 2}, "empty": {}, "list": [1, 2], "conditions": conditions("True")});
        let changes = Change::all(&from, &to);
        let paths = Vec::from_iter(changes.iter().map(|change| &change.path));
        let expected = ["conditions[Ready].status", "gone", "list", "empty", "new.a"];
        assert_eq!(paths, expected);
    }
}
