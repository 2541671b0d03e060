//! An untyped Kubernetes object.

use std::{fmt, ops::Deref};

use base64::prelude::*;
use serde_json::Value;

use super::Kind;

/// An object that derefs to its JSON. The accessors take JSON pointers, such as `/spec/providerID`,
/// and read what is absent as empty or false.
#[derive(Clone, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub json: Value,
}

impl Object {
    pub fn new(kind: Kind, mut json: Value) -> Self {
        if let Some(metadata) = json["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        // The items of built-in lists lack these.
        json["apiVersion"] = kind.api_version.into();
        json["kind"] = kind.kind.into();
        Self { kind, json }
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub fn is(&self, pointer: &str) -> bool {
        self.pointer(pointer) == Some(&Value::Bool(true))
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    /// The decoded value of a key in a Secret.
    pub fn decoded(&self, key: &str) -> String {
        let encoded = self["data"][key].as_str().unwrap_or_default();
        let bytes = BASE64_STANDARD
            .decode(encoded)
            .expect("a Secret holds base64");
        String::from_utf8_lossy(&bytes).into()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        self.items("/metadata/finalizers")
            .iter()
            .filter_map(Value::as_str)
            .collect()
    }

    /// The name of its owner of this kind.
    pub fn owner(&self, kind: &str) -> Option<&str> {
        let mut owners = self.items("/metadata/ownerReferences").iter();
        owners.find(|owner| owner["kind"] == kind)?["name"].as_str()
    }

    pub fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// The condition of this type, or null.
    pub fn condition(&self, name: &str) -> &Value {
        let mut conditions = self.items("/status/conditions").iter();
        conditions
            .find(|condition| condition["type"] == name)
            .unwrap_or(&Value::Null)
    }

    /// Whether the condition of this type is `True`.
    pub fn holds(&self, name: &str) -> bool {
        self.condition(name)["status"] == "True"
    }

    pub fn reason(&self, condition: &str) -> &str {
        self.condition(condition)["reason"]
            .as_str()
            .unwrap_or_default()
    }

    pub fn message(&self, condition: &str) -> &str {
        self.condition(condition)["message"]
            .as_str()
            .unwrap_or_default()
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.json)
    }
}
