//! An untyped Kubernetes object.

use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use crate::GroupKind;

/// An object with its `apiVersion` and `kind`, which is cheap to clone and derefs to its JSON.
///
/// The accessors take JSON pointers, such as `/spec/providerID`, and read an absent field as empty
/// or false.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(Arc<Value>);

impl From<Value> for Object {
    fn from(json: Value) -> Self {
        Self(Arc::new(json))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    pub fn text(&self, pointer: &str) -> &str {
        let value = self.pointer(pointer);
        value.and_then(Value::as_str).unwrap_or_default()
    }

    pub fn is_true(&self, pointer: &str) -> bool {
        self.pointer(pointer) == Some(&Value::Bool(true))
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        let value = self.pointer(pointer);
        value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn kind(&self) -> &str {
        self["kind"].as_str().unwrap_or_default()
    }

    pub fn group_kind(&self) -> GroupKind<'_> {
        GroupKind::of(self)
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Returns the namespace, which is empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// Returns `namespace/name`, or only the name of a cluster-scoped object.
    pub fn key(&self) -> String {
        match self.namespace() {
            "" => self.name().into(),
            namespace => format!("{namespace}/{}", self.name()),
        }
    }

    /// Returns the object's name in messages, such as `Machine default/web-1`.
    pub fn display_name(&self) -> String {
        format!("{} {}", self.kind(), self.key())
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn owners(&self) -> &[Value] {
        self.items("/metadata/ownerReferences")
    }

    pub fn owner_uids(&self) -> impl Iterator<Item = &str> {
        let owners = self.owners().iter();
        owners.filter_map(|owner| owner["uid"].as_str())
    }

    /// Returns the reference that makes this object an owner of another.
    pub fn owner_reference(&self, is_controller: bool) -> OwnerReference {
        OwnerReference {
            api_version: self.text("/apiVersion").into(),
            kind: self.kind().into(),
            name: self.name().into(),
            uid: self.uid().into(),
            controller: is_controller.then_some(true),
            block_owner_deletion: None,
        }
    }

    /// Returns the object's conditions with this one in place of any of its type. The transition
    /// time is now, unless the status stays the same.
    pub(crate) fn conditions_with(&self, mut condition: Value) -> Value {
        let mut conditions = self.items("/status/conditions").to_vec();
        let position = conditions
            .iter()
            .position(|other| other["type"] == condition["type"]);
        let previous = position.map(|index| conditions.remove(index));
        condition["lastTransitionTime"] = match previous {
            Some(previous) if previous["status"] == condition["status"] => {
                previous["lastTransitionTime"].clone()
            }
            _ => json!(format!("{:.0}", jiff::Timestamp::now())),
        };
        conditions.push(condition);
        conditions.into()
    }
}
