//! Tests the CRD schemas that are generated from Rust types.

#![expect(dead_code, reason = "these types exist for their schemas")]

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sdk::plugin::Crd;
use schemars::JsonSchema;

use super::*;

#[derive(JsonSchema)]
struct Body<T> {
    field: T,
}

impl<T> Resource for Body<T> {
    const KIND: Kind = Widget::KIND;
}

/// The schema of a field of type `T`.
fn schema<T: JsonSchema>() -> Value {
    let description = Plugin::new("p", "1")
        .crd(Crd::of::<Body<T>>())
        .description();
    description["kinds"][0]["schema"]["properties"]["field"].clone()
}

fn anything() -> Value {
    json!({"x-kubernetes-preserve-unknown-fields": true})
}

#[test]
fn standard_types_have_structural_schemas() {
    let string = json!({"type": "string"});
    assert_eq!(schema::<Option<String>>(), string);
    assert_eq!(
        schema::<u8>(),
        json!({"type": "integer", "minimum": 0, "maximum": 255})
    );
    assert_eq!(
        schema::<i64>(),
        json!({"type": "integer", "format": "int64"})
    );
    assert_eq!(schema::<Value>(), anything());
    assert_eq!(
        schema::<Vec<Option<String>>>()["items"],
        json!({"type": "string", "nullable": true})
    );
    assert_eq!(schema::<(String, String)>()["items"], string);
    assert_eq!(
        schema::<BTreeSet<String>>(),
        json!({"type": "array", "items": string, "x-kubernetes-list-type": "set"})
    );
    assert_eq!(
        schema::<BTreeMap<u8, String>>(),
        json!({"type": "object", "additionalProperties": string})
    );
    assert_eq!(
        schema::<BTreeMap<String, Value>>(),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    );
}

#[test]
fn descriptions_rules_and_real_defaults_are_kept() {
    fn yes() -> bool {
        true
    }

    /// A disk, with a comment
    /// that wraps.
    #[derive(JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf"}]))]
    struct Disk {
        #[serde(default = "yes")]
        full: bool,
        #[serde(default)]
        thin: bool,
    }

    assert_eq!(
        schema::<Option<Disk>>(),
        json!({
            "type": "object",
            "description": "A disk, with a comment that wraps.",
            "properties": {"full": {"type": "boolean", "default": true}, "thin": {"type": "boolean"}},
            "x-kubernetes-validations": [{"rule": "self == oldSelf"}],
        })
    );
}

#[test]
fn enums_become_one_schema_that_admits_every_variant() {
    #[derive(JsonSchema)]
    enum Format {
        /// Bytes as they are.
        Raw,
        /// Copy on write.
        Qcow2,
    }
    assert_eq!(
        schema::<Option<Format>>(),
        json!({"type": "string", "enum": ["Raw", "Qcow2"]})
    );

    #[derive(JsonSchema)]
    #[serde(untagged)]
    enum Port {
        Number(u16),
        Name(String),
    }
    assert_eq!(
        schema::<Option<Port>>(),
        json!({"x-kubernetes-int-or-string": true})
    );

    #[derive(JsonSchema)]
    #[serde(tag = "type")]
    enum Source {
        Image { name: String },
        Snapshot { id: String },
    }
    let properties = json!({
        "type": {"type": "string", "enum": ["Image", "Snapshot"]},
        "name": {"type": "string"},
        "id": {"type": "string"},
    });
    assert_eq!(
        schema::<Source>(),
        json!({"type": "object", "properties": properties, "required": ["type"]})
    );

    #[derive(JsonSchema)]
    struct Volume {
        size: String,
        #[serde(flatten)]
        source: Source,
    }
    assert_eq!(schema::<Volume>()["required"], json!(["size", "type"]));
    assert_eq!(schema::<Volume>()["properties"]["id"], properties["id"]);

    #[derive(JsonSchema)]
    enum Mixed {
        Off,
        On { level: u8 },
    }
    assert_eq!(schema::<Mixed>(), anything());
}

#[test]
fn a_recursive_type_accepts_any_value_where_it_recurs() {
    #[derive(JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }
    assert_eq!(
        schema::<Tree>()["properties"]["children"]["items"],
        anything()
    );
}
