//! The imports and helpers that the tests in this folder share.

pub use capwasm_sim::{Calls, vms::Effect};
pub use capwasm_testbed::{
    Bed, Flavour, Host, Kind, Object, PLUGIN_NAMESPACE, Plugin, assert_mentions, eventually,
    example::*, kinds, process, tools,
};
pub use serde_json::{Value, json};

pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
pub const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";

/// Parses a YAML stream of CRDs, and drops the descriptions and formats, which differ between
/// languages.
pub fn without_descriptions(crds: &str) -> Vec<Value> {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                let varies = |key: &str| ["description", "format"].contains(&key);
                fields.retain(|key, value| !(varies(key) && value.is_string()));
                if let Some(Value::Array(required)) = fields.get_mut("required") {
                    required.sort_by_key(Value::to_string);
                }
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut crds: Vec<Value> = serde_saphyr::from_multiple(crds).unwrap();
    crds.iter_mut().for_each(strip);
    crds
}
