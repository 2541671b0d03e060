//! Short ways to read and edit untyped objects.

use serde_json::{Map, Value};

/// These methods read a missing or mistyped value as an empty one.
pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn texts(&self) -> impl Iterator<Item = &str>;
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// Whether this is a list that contains `text`.
    fn has(&self, text: &str) -> bool;
    /// Sets a field. A null value removes the field.
    fn set(&mut self, field: &str, value: Value);
    fn set_default(&mut self, field: &str, value: impl Into<Value>);
    /// Removes those of `fields` that Go's `omitempty` leaves out.
    fn omit_empty(&mut self, fields: &[&str]);
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn is_terminating(&self) -> bool;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().map(Json::text)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn has(&self, text: &str) -> bool {
        self.texts().any(|item| item == text)
    }

    fn set(&mut self, field: &str, value: Value) {
        if !value.is_null() {
            self[field] = value;
        } else if let Some(fields) = self.as_object_mut() {
            fields.remove(field);
        }
    }

    fn set_default(&mut self, field: &str, value: impl Into<Value>) {
        if self[field].is_null() || self[field] == "" {
            self[field] = value.into();
        }
    }

    fn omit_empty(&mut self, fields: &[&str]) {
        for &field in fields {
            let value = &self[field];
            if value == ""
                || value == false
                || value == 0
                || value.as_array().is_some_and(Vec::is_empty)
                || value.as_object().is_some_and(Map::is_empty)
            {
                self.set(field, Value::Null);
            }
        }
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn is_terminating(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }
}

/// The path of a field as messages show it, such as `spec.template`.
pub fn join(path: &str, field: &str) -> String {
    if path.is_empty() {
        field.into()
    } else {
        format!("{path}.{field}")
    }
}
