//! Defaults and validation for ConfigMaps, Secrets, Events, Namespaces, Nodes and Leases.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::{json::Json, metadata, status::FieldErrors};

const MAX_DATA_BYTES: usize = 1024 * 1024;

pub fn validate_config_map(config_map: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    let text = config_map["data"].entries().map(|(_, it)| it.text().len());
    if text.sum::<usize>() + decoded_bytes(&config_map["binaryData"]) > MAX_DATA_BYTES {
        errors.too_long("[]", MAX_DATA_BYTES);
    }
    for (key, _) in config_map["data"].entries() {
        if config_map["binaryData"].get(key).is_some() {
            let why = "duplicate of key present in binaryData";
            errors.invalid(&format!("data[{key}]"), &**key, why);
        }
    }
    validate_data(config_map, old, errors);
}

pub fn default_secret(secret: &mut Value) {
    for (key, text) in secret["stringData"].take().entries() {
        secret["data"][key] = BASE64_STANDARD.encode(text.text()).into();
    }
    secret.set("stringData", Value::Null);
    secret.omit_empty(&["data"]);
    secret.set_default("type", "Opaque");
}

pub fn validate_secret(secret: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    if old.is_some_and(|old| old["type"] != secret["type"]) {
        errors.invalid("type", secret["type"].clone(), "field is immutable");
    }
    if decoded_bytes(&secret["data"]) > MAX_DATA_BYTES {
        errors.too_long("data", MAX_DATA_BYTES);
    }
    let required_keys: &[&str] = match secret["type"].text() {
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        _ => &[],
    };
    for key in required_keys
        .iter()
        .filter(|key| secret["data"][key].is_null())
    {
        errors.required(&format!("data[{key}]"));
    }
    validate_data(secret, old, errors);
}

fn decoded_bytes(data: &Value) -> usize {
    let lengths = data
        .entries()
        .map(|(_, it)| it.text().trim_end_matches('=').len());
    lengths.map(|length| length * 3 / 4).sum()
}

/// Checks the keys and the immutability of a ConfigMap or a Secret.
fn validate_data(object: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    for field in ["data", "binaryData"] {
        for (key, _) in object[field].entries() {
            let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
            if !(1..=253).contains(&key.len())
                || !key.chars().all(is_allowed)
                || key == "."
                || key.starts_with("..")
            {
                let why =
                    "a valid config key must consist of alphanumeric characters, '-', '_' or '.'";
                errors.invalid(&format!("{field}[{key}]"), &**key, why);
            }
        }
    }
    if let Some(old) = old.filter(|old| old["immutable"] == true) {
        for field in ["immutable", "data", "binaryData"] {
            if object[field] != old[field] {
                errors.forbidden(field, "field is immutable when `immutable` is set");
            }
        }
    }
}

pub fn default_event(event: &mut Value) {
    event.omit_empty(&["count", "message", "reason", "type"]);
    event["involvedObject"].omit_empty(&["apiVersion", "kind", "name", "namespace", "uid"]);
    for field in ["eventTime", "firstTimestamp", "lastTimestamp"] {
        event.set_default(field, Value::Null);
    }
    event.set_default("reportingComponent", "");
    event.set_default("reportingInstance", "");
    event.set_default("source", json!({}));
}

pub fn validate_event(event: &Value, _: Option<&Value>, errors: &mut FieldErrors) {
    let namespace = &event["involvedObject"]["namespace"];
    if namespace.as_str().unwrap_or("default") != event.namespace() {
        let why = "does not match event.namespace";
        errors.invalid("involvedObject.namespace", namespace.text(), why);
    }
}

pub fn prepare_namespace(namespace: &mut Value, old: Option<&Value>) {
    namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] = namespace.name().into();
    if let Some(old) = old {
        namespace["spec"] = old["spec"].clone();
    } else {
        namespace["spec"] = json!({"finalizers": ["kubernetes"]});
        namespace["status"] = json!({"phase": "Active"});
    }
}

pub fn default_node(node: &mut Value) {
    node.set_default("spec", json!({}));
    node.set_default("status", json!({}));
    node["spec"].omit_empty(&["podCIDR", "providerID", "taints", "unschedulable"]);
    node["status"].omit_empty(&["addresses", "conditions"]);
}

/// Taints a new Node, as the admission plugin `TaintNodesByCondition` does.
pub fn prepare_node(node: &mut Value, old: Option<&Value>) {
    let not_ready = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
    let mut taints = node["spec"]["taints"].items().to_vec();
    if old.is_none() && !taints.contains(&not_ready) {
        taints.push(not_ready);
        node["spec"]["taints"] = taints.into();
    }
}

pub fn validate_node(node: &Value, old: Option<&Value>, errors: &mut FieldErrors) {
    for field in ["providerID", "podCIDR"] {
        if old.is_some_and(|old| {
            old["spec"]
                .get(field)
                .is_some_and(|it| *it != node["spec"][field])
        }) {
            let why = format!("node updates may not change {field} except from \"\" to valid");
            errors.forbidden(&format!("spec.{field}"), why);
        }
    }
    let taints = node["spec"]["taints"].items();
    for (index, taint) in taints.iter().enumerate() {
        let path = format!("metadata.taints[{index}]");
        if !metadata::is_qualified_name(taint["key"].text()) {
            errors.invalid(
                &format!("{path}.key"),
                taint["key"].clone(),
                "not a qualified name",
            );
        }
        let effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"].map(Value::from);
        if !effects.contains(&taint["effect"]) {
            errors.not_supported(&format!("{path}.effect"), &taint["effect"], &effects);
        }
        let is_same =
            |other: &Value| other["key"] == taint["key"] && other["effect"] == taint["effect"];
        if taints[..index].iter().any(is_same) {
            errors.duplicate(&path, taint);
        }
    }
}

pub fn validate_lease(lease: &Value, _: Option<&Value>, errors: &mut FieldErrors) {
    if let Some(seconds @ ..=0) = lease["spec"]["leaseDurationSeconds"].as_i64() {
        errors.invalid(
            "spec.leaseDurationSeconds",
            seconds,
            "must be greater than 0",
        );
    }
}
