//! Tells from the installed CRD which fields the API server would store.

use std::collections::BTreeMap;

use serde_json::Value;

use super::metadata::{CONTRACT_V1BETA1, CONTRACT_V1BETA2};
use crate::kube::metadata::label;
use crate::util::merge_patch::items;

/// Whether the API server serves the CRD's kind.
pub fn is_established(crd: &Value) -> bool {
    let mut conditions = items(&crd["status"]["conditions"]).iter();
    conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
}

/// The structure of an OpenAPI schema, without its descriptions and validation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    properties: BTreeMap<String, Schema>,
    required: Vec<String>,
    /// The schema of an array's items, or of a map's values.
    inner: Option<Box<Schema>>,
    pub is_array: bool,
    keeps_unknown_fields: bool,
}

static ANYTHING: Schema = Schema {
    properties: BTreeMap::new(),
    required: Vec::new(),
    inner: None,
    is_array: false,
    keeps_unknown_fields: true,
};

impl Schema {
    pub fn new(openapi: &Value) -> Self {
        let inner = [&openapi["items"], &openapi["additionalProperties"]];
        let declared = openapi["properties"].as_object().into_iter().flatten();
        let declared = declared.map(|(name, schema)| (name.clone(), Self::new(schema)));
        let mut properties = BTreeMap::from_iter(declared);
        if openapi["x-kubernetes-embedded-resource"] == true {
            properties.extend(implicit_properties());
        }
        let required = items(&openapi["required"]).iter().filter_map(Value::as_str);
        let inner = inner.into_iter().find(|schema| schema.is_object());
        Self {
            properties,
            required: required.map(Into::into).collect(),
            inner: inner.map(|schema| Box::new(Self::new(schema))),
            is_array: openapi["type"] == "array",
            keeps_unknown_fields: openapi["x-kubernetes-preserve-unknown-fields"] == true
                || openapi["additionalProperties"] == true,
        }
    }

    /// The schema of a field that is declared by name.
    pub fn declared(&self, path: &[&str]) -> Option<&Self> {
        path.iter()
            .try_fold(self, |schema, name| schema.properties.get(*name))
    }

    /// The schema of a field that the API server would store, declared or not.
    pub fn kept(&self, path: &[&str]) -> Option<&Self> {
        path.iter().copied().try_fold(self, Self::field)
    }

    fn field(&self, name: &str) -> Option<&Self> {
        let known = self.properties.get(name).or(self.inner.as_deref());
        known.or(self.keeps_unknown_fields.then_some(&ANYTHING))
    }

    pub fn item(&self) -> &Self {
        self.inner.as_deref().unwrap_or(&ANYTHING)
    }

    pub fn requires(&self, name: &str) -> bool {
        self.required.iter().any(|required| required == name)
    }

    /// The path of a field in `value` that the API server would drop.
    pub fn dropped_field(&self, value: &Value) -> Option<String> {
        match value {
            Value::Array(items) => items.iter().find_map(|v| self.item().dropped_field(v)),
            Value::Object(fields) => fields
                .iter()
                .filter(|(_, value)| !value.is_null())
                .find_map(|(name, value)| match self.field(name) {
                    Some(schema) => Some(format!("{name}.{}", schema.dropped_field(value)?)),
                    None => Some(name.clone()),
                }),
            _ => None,
        }
    }
}

fn implicit_properties() -> [(String, Schema); 3] {
    ["apiVersion", "kind", "metadata"].map(|name| (name.to_owned(), ANYTHING.clone()))
}

/// What the host must know about the served version of a kind in order to write its objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedKind {
    pub schema: Schema,
    pub has_status_subresource: bool,
    /// Whether the CRD's labels list this version for each contract.
    pub v1beta1: bool,
    pub v1beta2: bool,
}

impl ServedKind {
    /// `version` is an item of the CRD's `spec.versions`.
    pub fn of_crd(crd: &Value, version: &Value) -> Self {
        let is_labelled_for = |contract| {
            let mut versions = label(crd, contract).unwrap_or_default().split('_');
            versions.any(|listed| version["name"] == listed)
        };
        let mut schema = Schema::new(&version["schema"]["openAPIV3Schema"]);
        schema.properties.extend(implicit_properties());
        Self {
            schema,
            has_status_subresource: version["subresources"]["status"].is_object(),
            v1beta1: is_labelled_for(CONTRACT_V1BETA1),
            v1beta2: is_labelled_for(CONTRACT_V1BETA2),
        }
    }

    /// A kind without a CRD, whose fields the API server itself will check.
    pub fn built_in(has_status_subresource: bool) -> Self {
        Self {
            schema: ANYTHING.clone(),
            has_status_subresource,
            v1beta1: false,
            v1beta2: false,
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    /// A CRD with the labels of `contracts`, whose `spec` and `status` have these properties.
    pub fn served_kind(contracts: &[&str], spec: Value, status: Value) -> ServedKind {
        let labels: BTreeMap<_, _> = contracts.iter().map(|&key| (key, "v0_v1")).collect();
        let root = json!({"spec": {"properties": spec}, "status": {"properties": status}});
        let schema = json!({"openAPIV3Schema": {"properties": root}});
        let version = json!({"name": "v1", "subresources": {"status": {}}, "schema": schema});
        ServedKind::of_crd(&json!({"metadata": {"labels": labels}}), &version)
    }

    #[test]
    fn a_field_that_would_be_pruned_is_found() {
        let spec = json!({
            "disks": {"type": "array", "items": {"properties": {"size": {}}}},
            "tags": {"additionalProperties": {"type": "string"}},
            "raw": {"x-kubernetes-preserve-unknown-fields": true},
        });
        let schema = served_kind(&[], spec, json!({})).schema;
        let dropped = |spec| schema.dropped_field(&json!({"spec": spec, "metadata": {"a": 1}}));
        let kept = json!({"disks": [{"size": 1}], "tags": {"a": "b"}, "raw": {"a": [{"b": 1}]}});
        assert_eq!(dropped(kept), None);
        assert_eq!(dropped(json!({"unknown": null})), None);
        let lost = dropped(json!({"disks": [{"size": 1, "speed": 2}]}));
        assert_eq!(lost.as_deref(), Some("spec.disks.speed"));
    }
}
