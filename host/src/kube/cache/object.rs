//! An object as the cache keeps it: its identity, and its JSON text.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::kube::client::api::decode;
use crate::kube::metadata::provider_id;
use crate::kube::{CallResult, Code, Key, Projection, Resource};
use crate::util::Digest;

/// This annotation holds a copy of the whole object, which for a Secret includes its data.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Text takes a fraction of the memory of a tree, and has no type that a strange
/// object could fail to fit.
#[derive(Debug, PartialEq, Eq)]
pub struct Object {
    pub key: Key,
    pub uid: Box<str>,
    /// The `resourceVersion`. Within one resource, a later state has a higher one.
    pub version: u64,
    json: Box<str>,
    /// This is set if the object did not fit in the cache, and this value is only its placeholder.
    left_out: Option<Box<LeftOut>>,
}

/// What the cache keeps of a left-out object in addition to its identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct LeftOut {
    pub size: usize,
    /// The digest of its provider ID, which no other machine may take while it is left out.
    pub provider_id: Option<Digest>,
}

impl Object {
    /// Parses an object from the API server, without its managed fields and last applied
    /// configuration.
    pub fn parse(json: &[u8], resource: &Resource) -> CallResult<Arc<Self>> {
        Self::from_fields(decode(json)?, resource)
    }

    /// Returns what a store keeps of the object, which for some kinds is only its type and metadata.
    pub(super) fn as_cached(self: &Arc<Self>, resource: &Resource) -> CallResult<Arc<Self>> {
        if !resource.is_watched_by_metadata() || self.is_left_out() {
            return Ok(Arc::clone(self));
        }
        let mut fields: Fields<'_> = decode(self.json.as_bytes())?;
        fields.retain(|name, _| name == "metadata");
        Self::from_fields(fields, resource)
    }

    fn from_fields(fields: Fields<'_>, resource: &Resource) -> CallResult<Arc<Self>> {
        let mut metadata: Fields<'_> =
            decode(fields.get("metadata").map_or("{}", |m| m.get()).as_bytes())?;
        // This is removed before parsing, because it is large and nests as deeply as the object.
        metadata.remove("managedFields");
        let mut metadata: Value = decode(raw(&metadata).get().as_bytes())?;
        remove_last_applied(&mut metadata);
        let text = |field| metadata[field].as_str().unwrap_or_default();
        // Items of built-in lists lack their type, and metadata-only ones have another.
        let replaced = [
            ("apiVersion", raw(&resource.api_version())),
            ("kind", raw(&resource.kind)),
            ("metadata", raw(&metadata)),
        ];
        let mut fields = fields;
        for (name, value) in &replaced {
            fields.insert((*name).to_owned(), value);
        }
        Ok(Arc::new(Self {
            key: Key::new(text("namespace"), text("name")),
            uid: text("uid").into(),
            version: parse_version(text("resourceVersion"))?,
            json: raw(&fields).into(),
            left_out: None,
        }))
    }

    /// Returns an object with this identity and version, and `value` as its content.
    pub(super) fn with_value(&self, value: &Value) -> Arc<Self> {
        self.with_content(value.to_string(), None)
    }

    fn with_content(&self, json: String, left_out: Option<Box<LeftOut>>) -> Arc<Self> {
        Arc::new(Self {
            key: self.key.clone(),
            uid: self.uid.clone(),
            version: self.version,
            json: json.into(),
            left_out,
        })
    }

    /// Returns a placeholder with this identity and version. Only a store's table may hold one.
    pub(super) fn leave_out(&self) -> Arc<Self> {
        let left_out = self.left_out.clone().unwrap_or_else(|| {
            Box::new(LeftOut {
                size: self.size(),
                provider_id: provider_id(&self.value()).map(|id| Digest::of(id.as_bytes())),
            })
        });
        self.with_content(String::new(), Some(left_out))
    }

    pub(super) fn left_out(&self) -> Option<&LeftOut> {
        self.left_out.as_deref()
    }

    pub(super) fn is_left_out(&self) -> bool {
        self.left_out.is_some()
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// Returns the length of its JSON, key and UID in bytes.
    pub fn size(&self) -> usize {
        self.json.len() + self.key.namespace.len() + self.key.name.len() + self.uid.len()
    }

    /// Reads the object as a type, such as one of `k8s-openapi`'s.
    pub fn parse_as<K: DeserializeOwned>(&self) -> CallResult<K> {
        decode(self.json.as_bytes())
    }

    pub fn value(&self) -> Value {
        parse_skipping_deep_fields(&self.json, 4)
    }

    pub fn project(&self, fields: &Projection) -> String {
        if fields.is_whole() {
            self.json().into()
        } else {
            fields.apply(&self.value()).to_string()
        }
    }
}

pub(super) fn parse_version(text: &str) -> CallResult<u64> {
    let message = "this kind cannot be cached: it has no numeric resourceVersion";
    text.parse().map_err(|_| Code::Invalid.because(message))
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("it was JSON before")
}

/// A field that nests too deeply to parse becomes null, and the fields around it
/// stay: a Cluster with one strange variable is still seen to be paused.
fn parse_skipping_deep_fields(json: &str, levels: usize) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| match serde_json::from_str::<Fields<'_>>(json) {
        Ok(fields) if levels > 0 => {
            let parse = |(name, field): (String, &RawValue)| {
                (name, parse_skipping_deep_fields(field.get(), levels - 1))
            };
            Value::Object(fields.into_iter().map(parse).collect())
        }
        _ => Value::Null,
    })
}

fn remove_last_applied(metadata: &mut Value) {
    if let Value::Object(metadata) = metadata
        && let Some(Value::Object(annotations)) = metadata.get_mut("annotations")
    {
        annotations.remove(LAST_APPLIED);
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_gains_its_type_and_loses_its_bookkeeping() {
        let listed = json!({"data": {"a": "b"}, "metadata": {
            "name": "a", "resourceVersion": "7", "managedFields": [{}],
            "annotations": {LAST_APPLIED: "the data again"},
        }});
        let secrets = Resource::secrets();
        let object = Object::parse(listed.to_string().as_bytes(), &secrets).unwrap();
        let mut expected = json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": "a", "resourceVersion": "7"},
        });
        assert_eq!(object.as_cached(&secrets).unwrap().value(), expected);
        expected["data"] = json!({"a": "b"});
        assert_eq!(object.value(), expected);
    }

    #[test]
    fn a_field_too_deep_to_parse_hides_nothing_else() {
        let text = r#"{
            "metadata": {"name": "a", "resourceVersion": "7", "managedFields": DEEP},
            "spec": {"paused": true, "variables": DEEP}
        }"#;
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let object =
            Object::parse(text.replace("DEEP", &deep).as_bytes(), &Resource::crds()).unwrap();
        assert_eq!(object.json().matches(&deep).count(), 1);
        let expected = json!({"paused": true, "variables": null});
        assert_eq!(object.value()["spec"], expected);
    }
}
