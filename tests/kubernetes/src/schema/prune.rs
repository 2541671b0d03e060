//! Pruning and defaulting of custom resources.

use serde_json::Value;

use super::Schema;
use crate::json::join;

impl Schema {
    /// Removes the fields that the schema does not have, and returns their paths. It also removes
    /// the nulls that are not allowed and have no default.
    pub fn prune(&self, object: &mut Value) -> Vec<String> {
        let mut unknown = Vec::new();
        self.prune_at(object, "", &mut unknown);
        unknown
    }

    fn prune_at(&self, value: &mut Value, path: &str, unknown: &mut Vec<String>) {
        match value {
            Value::Object(fields) => fields.retain(|name, value| {
                if path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) {
                    return true;
                }
                let Some(schema) = self.field(name) else {
                    if !self.preserves_unknown_fields {
                        unknown.push(join(path, name));
                    }
                    return self.preserves_unknown_fields;
                };
                if value.is_object() || value.is_array() {
                    schema.prune_at(value, &join(path, name), unknown);
                }
                !value.is_null() || schema.nullable || schema.default.is_some()
            }),
            Value::Array(items) => {
                let Some(schema) = &self.items else { return };
                for (index, item) in items.iter_mut().enumerate() {
                    schema.prune_at(item, &format!("{path}[{index}]"), unknown);
                }
            }
            _ => {}
        }
    }

    pub fn apply_defaults(&self, value: &mut Value) {
        if let Some(default) = &self.default
            && value.is_null()
            && !self.nullable
        {
            *value = default.clone();
        }
        match value {
            Value::Object(fields) => {
                for (name, schema) in &self.properties {
                    if let Some(default) = &schema.default {
                        fields.entry(name).or_insert_with(|| default.clone());
                    }
                }
                for (name, value) in fields {
                    if let Some(schema) = self.field(name) {
                        schema.apply_defaults(value);
                    }
                }
            }
            Value::Array(items) => {
                let Some(schema) = &self.items else { return };
                for item in items {
                    schema.apply_defaults(item);
                }
            }
            _ => {}
        }
    }
}
