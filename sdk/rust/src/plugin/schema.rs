//! Converts JSON Schema to the structural subset of OpenAPI v3 that a CRD may use.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::json::without_nulls;

type Schema = Map<String, Value>;

const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// Keywords that mean the same in both dialects.
const SHARED_KEYWORDS: &[&str] = &[
    "type",
    "enum",
    "required",
    "pattern",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
];

/// Formats that schemars emits and the API server would warn about.
const RUST_FORMATS: &[&str] = &[
    "int", "int8", "int16", "int128", "uint", "uint8", "uint16", "uint32", "uint64", "uint128",
    "ip",
];

pub(super) fn of<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    convert(
        settings
            .into_generator()
            .into_root_schema_for::<T>()
            .as_value(),
    )
    .into()
}

fn convert(source: &Value) -> Schema {
    let mut schema = Schema::new();
    for (keyword, value) in source.as_object().into_iter().flatten() {
        match keyword.as_str() {
            "description" => set(&mut schema, keyword, unwrap_lines(value)),
            "const" => set(&mut schema, "enum", json!([value])),
            "default" if !is_zero(value) => set(&mut schema, keyword, without_nulls(value.clone())),
            // This is for a zero default that the API server should write into every object.
            "x-default" => set(&mut schema, "default", value.clone()),
            "format" if !RUST_FORMATS.iter().any(|format| value == format) => {
                set(&mut schema, keyword, value.clone())
            }
            "exclusiveMinimum" | "exclusiveMaximum" => {
                set(
                    &mut schema,
                    &keyword["exclusive".len()..].to_lowercase(),
                    value.clone(),
                );
                set(&mut schema, keyword, true);
            }
            _ if SHARED_KEYWORDS.contains(&keyword.as_str())
                || keyword.starts_with("x-kubernetes-") =>
            {
                set(&mut schema, keyword, value.clone());
            }
            _ => {}
        }
    }
    separate_null(&mut schema);
    convert_members(source, &mut schema);
    convert_items(source, &mut schema);
    for part in source["allOf"].as_array().into_iter().flatten() {
        add_constraints(&mut schema, convert(part));
    }
    for keyword in ["oneOf", "anyOf"] {
        if let Some(variants) = source[keyword].as_array() {
            add_constraints(&mut schema, merge_variants(variants));
        }
    }
    // This also ends a recursive type, whose `$ref` a CRD cannot express.
    if !schema.contains_key("type") && !schema.contains_key(INT_OR_STRING) {
        set(&mut schema, PRESERVE_UNKNOWN, true);
    }
    schema
}

/// Turns a list of types into one type and `nullable`.
fn separate_null(schema: &mut Schema) {
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    let Some(Value::Array(mut types)) = schema.get("type").cloned() else {
        return;
    };
    schema.remove("type");
    if types.contains(&json!("null")) {
        types.retain(|type_| type_ != "null");
        set(schema, "nullable", true);
    }
    set_type(schema, &types);
}

fn set_type(schema: &mut Schema, types: &[Value]) {
    match types {
        [only] if only.is_string() => set(schema, "type", only.clone()),
        [_, _] if types.contains(&json!("integer")) && types.contains(&json!("string")) => {
            set(schema, INT_OR_STRING, true);
        }
        _ => {}
    }
}

fn convert_members(source: &Value, schema: &mut Schema) {
    let properties = source["properties"].as_object();
    if let Some(properties) = properties {
        // The API server drops a null from a field that is not nullable, so `None` is always stored
        // as an absent field.
        let converted = properties.iter().map(|(name, property)| {
            let mut property = convert(property);
            property.remove("nullable");
            (name.clone(), Value::from(property))
        });
        set(schema, "properties", converted.collect::<Value>());
    }
    let by_pattern = source["patternProperties"]
        .as_object()
        .and_then(|patterns| patterns.values().next());
    match by_pattern.or(source.get("additionalProperties")) {
        None | Some(Value::Bool(false)) => {}
        Some(values @ Value::Object(_)) if properties.is_none() => {
            set(schema, "additionalProperties", convert(values))
        }
        Some(_) => set(schema, PRESERVE_UNKNOWN, true),
    }
}

fn convert_items(source: &Value, schema: &mut Schema) {
    if schema.get("type").is_none_or(|type_| type_ != "array") {
        return;
    }
    let items = match source["prefixItems"].as_array() {
        Some(tuple) => convert(&json!({ "anyOf": tuple })),
        None => convert(&source["items"]),
    };
    let is_scalar = items
        .get("type")
        .is_some_and(|type_| type_ != "object" && type_ != "array");
    if source["uniqueItems"] == true && is_scalar {
        schema
            .entry("x-kubernetes-list-type")
            .or_insert("set".into());
    }
    set(schema, "items", items);
}

/// Returns one schema that accepts every variant, because a structural schema cannot distinguish
/// them.
fn merge_variants(variants: &[Value]) -> Schema {
    let (nulls, others): (Vec<_>, Vec<_>) = variants
        .iter()
        .partition(|variant| variant["type"] == "null");
    let mut merged = others
        .into_iter()
        .map(convert)
        .reduce(merge_pair)
        .unwrap_or_default();
    if !nulls.is_empty() {
        set(&mut merged, "nullable", true);
    }
    merged
}

fn merge_pair(left: Schema, mut right: Schema) -> Schema {
    let mut merged = Schema::new();
    let types = [&left, &right].map(|schema| schema.get("type").cloned().unwrap_or_default());
    if types[0] != types[1] {
        set_type(&mut merged, &types);
        if merged.is_empty() {
            set(&mut merged, PRESERVE_UNKNOWN, true);
        }
        return merged;
    }
    for (keyword, ours) in left {
        match (keyword.as_str(), ours, right.remove(&keyword)) {
            ("enum", Value::Array(mut ours), Some(Value::Array(mut theirs))) => {
                theirs.retain(|value| !ours.contains(value));
                ours.append(&mut theirs);
                set(&mut merged, &keyword, ours);
            }
            ("required", Value::Array(mut ours), Some(Value::Array(theirs))) => {
                ours.retain(|name| theirs.contains(name));
                merged.extend((!ours.is_empty()).then(|| (keyword, ours.into())));
            }
            ("properties", Value::Object(mut ours), Some(Value::Object(theirs))) => {
                for (name, property) in theirs {
                    let property = match (ours.remove(&name), property) {
                        (Some(Value::Object(left)), Value::Object(right)) => {
                            merge_pair(left, right).into()
                        }
                        (_, property) => property,
                    };
                    ours.insert(name, property);
                }
                set(&mut merged, &keyword, ours);
            }
            (
                "items" | "additionalProperties",
                Value::Object(ours),
                Some(Value::Object(theirs)),
            ) => {
                set(&mut merged, &keyword, merge_pair(ours, theirs));
            }
            (_, ours, Some(theirs)) if ours == theirs => set(&mut merged, &keyword, ours),
            // One variant has members that the other's schema would have dropped.
            ("properties" | "additionalProperties" | PRESERVE_UNKNOWN, ..) => {
                set(&mut merged, PRESERVE_UNKNOWN, true)
            }
            _ => {}
        }
    }
    if ["properties", "additionalProperties", PRESERVE_UNKNOWN]
        .iter()
        .any(|keyword| right.contains_key(*keyword))
    {
        set(&mut merged, PRESERVE_UNKNOWN, true);
    }
    merged
}

/// Adds the constraints of `part` to `schema`. If both have a keyword, `schema` keeps its value.
fn add_constraints(schema: &mut Schema, part: Schema) {
    for (keyword, value) in part {
        match (keyword.as_str(), schema.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(ours)), Value::Object(more)) => ours.extend(more),
            ("required", Some(Value::Array(ours)), Value::Array(more)) => ours.extend(more),
            (_, None, value) => set(schema, &keyword, value),
            _ => {}
        }
    }
}

/// Reports whether a default is zero or empty. Such a default only makes the field optional, and in
/// a CRD it would make the API server write the value into every object.
fn is_zero(default: &Value) -> bool {
    match default {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.values().all(is_zero),
    }
}

/// Undoes the wrapping of a doc comment, and keeps its paragraphs.
fn unwrap_lines(description: &Value) -> String {
    let paragraphs = description.as_str().unwrap_or_default().split("\n\n");
    paragraphs
        .map(|paragraph| paragraph.replace('\n', " "))
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn set(schema: &mut Schema, keyword: &str, value: impl Into<Value>) {
    schema.insert(keyword.to_owned(), value.into());
}
