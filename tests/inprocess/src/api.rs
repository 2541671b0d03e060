//! Reads, writes and waits for the objects of the test's namespace.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::{Bed, Kind, Object, merged};

/// The namespace of every object.
pub const NAMESPACE: &str = "tenant";
pub const SECRET: Kind = Kind::new("v1", "Secret");

pub(crate) fn key(name: &str) -> String {
    format!("{NAMESPACE}/{name}")
}

impl Bed {
    /// Stores an object, in place of any with its name.
    pub fn create(&self, kind: Kind, name: &str, body: Value) -> Object {
        let identity = json!({
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {"namespace": NAMESPACE, "name": name},
        });
        self.kinds.borrow_mut().insert(kind.kind.into());
        self.host
            .borrow_mut()
            .management()
            .insert(merged(identity, body));
        self.get(kind, name)
    }

    pub fn write_secret(&self, name: &str, values: BTreeMap<String, String>) {
        let encode = |(key, value)| (key, BASE64_STANDARD.encode::<String>(value));
        let data = BTreeMap::from_iter(values.into_iter().map(encode));
        self.create(SECRET, name, json!({"data": data}));
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<Object> {
        let value = self
            .host
            .borrow_mut()
            .management()
            .get(kind.kind, &key(name))
            .clone();
        value.is_object().then_some(Object { kind, value })
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Object {
        let object = self.find(kind, name);
        object.unwrap_or_else(|| panic!("there is no {} {name}", kind.kind))
    }

    /// Returns the names of a kind's objects, sorted.
    pub fn names(&self, kind: Kind) -> Vec<String> {
        let keys = self.host.borrow_mut().management().keys(kind.kind);
        keys.iter().map(|it| it[key("").len()..].into()).collect()
    }

    pub fn list(&self, kind: Kind) -> Vec<Object> {
        self.names(kind)
            .iter()
            .map(|name| self.get(kind, name))
            .collect()
    }

    /// Applies a JSON merge patch, and returns whether that changed the object.
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) -> bool {
        let before = self.find(kind, name);
        self.host
            .borrow_mut()
            .management()
            .patch(kind.kind, &key(name), patch);
        self.find(kind, name) != before
    }

    pub fn patch_status(&self, kind: Kind, name: &str, status: Value) -> bool {
        self.patch(kind, name, json!({"status": status}))
    }

    /// Sets an annotation, or removes it if the value is `None`.
    pub fn annotate(&self, kind: Kind, name: &str, key: &str, value: Option<&str>) {
        self.patch(
            kind,
            name,
            json!({"metadata": {"annotations": {key: value}}}),
        );
    }

    /// Deletes an object, which stays while it has finalizers.
    pub fn delete(&self, kind: Kind, name: &str) {
        self.host
            .borrow_mut()
            .management()
            .delete(kind.kind, &key(name));
    }

    /// Runs passes until an object exists and passes `check`.
    #[track_caller]
    pub fn wait(&self, kind: Kind, name: &str, check: impl Fn(&Object) -> bool) -> Object {
        let what = format!("{} {name}", kind.kind);
        self.wait_for(&what, || self.find(kind, name).filter(&check))
    }

    #[track_caller]
    pub fn wait_list(&self, kind: Kind, check: impl Fn(&[Object]) -> bool) -> Vec<Object> {
        let what = format!("the list of {}", kind.kind);
        self.wait_for(&what, || Some(self.list(kind)).filter(|all| check(all)))
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: Kind, name: &str) {
        let what = format!("{} {name} to be gone", kind.kind);
        self.wait_until(&what, || self.find(kind, name).is_none());
    }
}
