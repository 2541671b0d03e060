//! A snapshot of a Kubernetes object, with accessors for assertions.

use std::ops::Deref;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
}

impl Kind {
    pub const fn new(api_version: &'static str, kind: &'static str) -> Self {
        Self { api_version, kind }
    }
}

/// An object as it was when it was read. A missing field reads as empty or false.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub(crate) value: Value,
}

impl Object {
    /// Returns the string at a JSON pointer.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or("")
    }

    /// Whether the value at a JSON pointer is `true`.
    pub fn is(&self, pointer: &str) -> bool {
        self.pointer(pointer).is_some_and(|value| *value == true)
    }

    /// Returns the array at a JSON pointer.
    pub fn items(&self, pointer: &str) -> &[Value] {
        let items = self.pointer(pointer).and_then(Value::as_array);
        items.map_or(&[], Vec::as_slice)
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> &[Value] {
        self.items("/metadata/finalizers")
    }

    pub fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// Returns the condition of this type, or null.
    pub fn condition(&self, type_: &str) -> &Value {
        let mut conditions = self.items("/status/conditions").iter();
        let found = conditions.find(|condition| condition["type"] == type_);
        found.unwrap_or(&Value::Null)
    }

    /// Whether the condition of this type is true.
    pub fn holds(&self, type_: &str) -> bool {
        self.condition(type_)["status"] == "True"
    }

    pub fn reason(&self, type_: &str) -> &str {
        self.condition(type_)["reason"].as_str().unwrap_or("")
    }

    pub fn message(&self, type_: &str) -> &str {
        self.condition(type_)["message"].as_str().unwrap_or("")
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}
