//! What the tests of every language share.

pub use capwasm_sim::{Calls, vms::Effect};
pub use capwasm_testbed::{
    Bed, Flavour, Host, Kind, Object, PLUGIN_NAMESPACE, Plugin, assert_mentions, eventually,
    example::*, kinds, process, tools,
};
pub use serde_json::{Value, json};

pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
pub const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";

/// The schemas of a stream of CRDs, without the words and hints that vary with the language.
pub fn without_prose(crds: &str) -> Vec<Value> {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                let is_prose = |key: &str| ["description", "format"].contains(&key);
                fields.retain(|key, value| !(is_prose(key) && value.is_string()));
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
