//! The structural schema of one version of a CRD.

mod prune;
mod rules;
mod validate;

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{
    json::{Json, join},
    status::{FieldErrors, Result},
};

/// A keyword that is not listed here makes the CRD unsupported, so none is ignored by accident.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Schema {
    r#type: String,
    format: String,
    nullable: bool,
    default: Option<Value>,
    r#enum: Vec<Value>,
    any_of: Vec<Schema>,

    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Box<Schema>>,
    required: Vec<String>,
    min_properties: Option<usize>,
    max_properties: Option<usize>,

    items: Option<Box<Schema>>,
    min_items: Option<usize>,
    max_items: Option<usize>,

    pattern: Option<String>,
    min_length: Option<usize>,
    max_length: Option<usize>,

    minimum: Option<f64>,
    maximum: Option<f64>,
    exclusive_minimum: bool,
    exclusive_maximum: bool,
    multiple_of: Option<f64>,

    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_map_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-validations")]
    rules: Vec<rules::Rule>,

    #[serde(rename = "x-kubernetes-map-type")]
    _map_type: IgnoredAny,
    #[serde(rename = "description")]
    _description: IgnoredAny,
    #[serde(rename = "title")]
    _title: IgnoredAny,
    #[serde(rename = "example")]
    _example: IgnoredAny,
}

/// A value in an object, with its schema and the value that it replaces in an update.
struct Node<'a> {
    schema: &'a Schema,
    value: &'a Value,
    old: Option<&'a Value>,
    path: String,
}

impl Schema {
    /// Checks a pruned and defaulted object. In an update, a value that has not changed is not
    /// checked again, which Kubernetes calls ratcheting.
    pub fn validate(
        &self,
        object: &Value,
        old: Option<&Value>,
        errors: &mut FieldErrors,
    ) -> Result<()> {
        let root = Node {
            schema: self,
            value: object,
            old,
            path: String::new(),
        };
        root.check_keywords(errors)?;
        if !errors.block_rules() {
            return root.check_rules(errors);
        }
        if self.has_rules() {
            let why = "some validation rules were not checked because the object was invalid; \
                correct the existing errors to complete validation";
            errors.invalid("", Value::Null, why);
        }
        Ok(())
    }

    fn field(&self, name: &str) -> Option<&Schema> {
        self.properties
            .get(name)
            .or(self.additional_properties.as_deref())
    }

    fn has_rules(&self) -> bool {
        let inner = self.items.iter().chain(&self.additional_properties);
        let mut inner = inner.map(|it| &**it).chain(self.properties.values());
        !self.rules.is_empty() || inner.any(Schema::has_rules)
    }

    /// The fields that identify an item in a list of the type `map`.
    fn map_key(&self, item: &Value) -> Value {
        let keys = self.list_map_keys.iter();
        keys.map(|key| (key.clone(), item[key].clone())).collect()
    }
}

impl<'a> Node<'a> {
    fn is_unchanged(&self) -> bool {
        self.old == Some(self.value)
    }

    /// The fields or items that have a schema. Only items of a `map` list have an old value.
    fn children(&self) -> Vec<Node<'a>> {
        let Self {
            schema, value, old, ..
        } = *self;
        let mut children = Vec::from_iter(value.entries().filter_map(|(name, value)| {
            Some(Node {
                schema: schema.field(name)?,
                value,
                old: old.and_then(|old| old.get(name)),
                path: join(&self.path, name),
            })
        }));
        if let Some(item_schema) = &schema.items {
            let old_items = old.filter(|_| schema.list_type == "map");
            let old_items = old_items.map_or(&[][..], Json::items);
            children.extend(value.items().iter().enumerate().map(|(index, item)| {
                Node {
                    schema: item_schema,
                    value: item,
                    old: old_items
                        .iter()
                        .find(|old| schema.map_key(old) == schema.map_key(item)),
                    path: format!("{}[{index}]", self.path),
                }
            }));
        }
        children
    }
}
