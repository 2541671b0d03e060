//! Reads the well-known fields of an object that is held as JSON.

use serde_json::Value;

use crate::util::merge_patch::items;

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn is_annotated(object: &Value, key: &str) -> bool {
    !object["metadata"]["annotations"][key].is_null()
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn finalizers(object: &Value) -> &[Value] {
    items(&object["metadata"]["finalizers"])
}

pub fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    finalizers(object).iter().any(|held| held == finalizer)
}

/// Returns the provider ID of a Node or of a machine, which both keep it in the same field.
pub fn provider_id(object: &Value) -> Option<&str> {
    let id = object["spec"]["providerID"].as_str();
    id.filter(|id| !id.is_empty())
}
