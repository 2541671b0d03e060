//! The settings and grants that a running revision has, as its `WasmPlugin` shows them.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::wasm_plugin;
use crate::kube::CallResult;
use crate::plugin::loaded_revision::Revision;
use crate::plugin::manifest::{CROSS_NAMESPACE_SETTING, Setting};
use crate::plugin::plugin_store::PluginStore;
use crate::reconcile::GrantLimit;
use crate::sandbox::Grants;
use crate::util::redact::HIDDEN;

/// A setting whose name holds one of these is hidden, whatever it looks like.
const SECRET_NAME_PARTS: [&str; 14] = [
    "auth", "bearer", "cert", "cookie", "cred", "key", "login", "pass", "private", "pw", "salt",
    "secret", "sign", "token",
];
const MAX_SHOWN_LENGTH: usize = 128;

/// The grants that the revision was loaded with, less those that have been taken away since.
pub fn grants(revision: &Revision) -> Grants {
    let authorizer = &revision.code.runtime.environment.authorizer;
    match authorizer.grant_limit.get() {
        Some(limit) => authorizer.grants.within(&limit),
        None => authorizer.grants.clone(),
    }
}

/// A setting that comes from a Secret is shown as its reference.
pub fn settings(revision: &Revision) -> Value {
    let mut shown = Map::new();
    for (name, setting) in &revision.manifest.settings {
        let value = match setting {
            Setting::Secret { .. } => json!(setting),
            Setting::Value(Value::Null) => continue,
            // The host reads this setting itself, and it can be taken away like a grant.
            Setting::Value(_) if name == CROSS_NAMESPACE_SETTING => {
                grants(revision).cross_namespace.into()
            }
            Setting::Value(value) => without_secrets(name, value),
        };
        shown.insert(name.clone(), value);
    }
    shown.into()
}

/// Removes from the status what is no longer granted, without waiting for a reconcile.
pub async fn narrow_status(
    store: &mut PluginStore<'_>,
    stable: &GrantLimit,
    canary: &GrantLimit,
) -> CallResult<()> {
    let Some(stored) = wasm_plugin::find(store).await? else {
        return Ok(());
    };
    let mut wanted = stored.clone();
    for (path, limit) in [("/status", stable), ("/status/canary", canary)] {
        if let Some((status, limit)) = wanted.pointer_mut(path).zip(limit.get())
            && let Ok(shown) = Grants::deserialize(&status["grants"])
        {
            status["grants"] = json!(shown.within(&limit));
            if let Some(setting) = status.pointer_mut("/settings/crossNamespace")
                && !limit.cross_namespace
            {
                *setting = false.into();
            }
        }
    }
    wasm_plugin::patch_status(store, &stored, &wanted).await
}

/// A file can hold a token as well as a Secret can, and no plugin says which of its settings are secret.
fn without_secrets(name: &str, value: &Value) -> Value {
    let lower_case = name.to_ascii_lowercase();
    let has_secret_name = SECRET_NAME_PARTS.iter().any(|it| lower_case.contains(it));
    match value {
        Value::Null | Value::Bool(_) => value.clone(),
        _ if has_secret_name => HIDDEN.into(),
        Value::Array(items) => items.iter().map(|it| without_secrets(name, it)).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), without_secrets(name, value)))
            .collect(),
        Value::String(text) if is_plain(text) => value.clone(),
        Value::Number(number) if is_plain(&number.to_string()) => value.clone(),
        Value::String(_) | Value::Number(_) => HIDDEN.into(),
    }
}

/// Whether it is made of ordinary words and short numbers, as names and endpoints are.
fn is_plain(text: &str) -> bool {
    let is_word = |word: &str| {
        let is_alphabetic = word.chars().all(|c| c.is_ascii_alphabetic());
        let longest = if is_alphabetic { 14 } else { 6 };
        let mut letters = word.chars();
        word.len() <= longest
            && letters.next().is_none_or(|c| c.is_ascii_alphanumeric())
            && letters.all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    let is_api_version = |word: &str| {
        ["valpha", "vbeta"].contains(&&*word.replace(|c: char| c.is_ascii_digit(), ""))
    };
    let mut words = text.split(['-', '_', '.', '/', ':', ',']);
    text.len() <= MAX_SHOWN_LENGTH && words.all(|word| is_word(word) || is_api_version(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shown_only_if_neither_its_name_nor_its_looks_suggest_a_secret() {
        let endpoint = "https://pve01.example.com:8006/api2/json";
        for (name, value, is_shown) in [
            ("region", json!("eu-north-1"), true),
            ("url", json!(endpoint), true),
            ("crds", json!("v1alpha2"), true),
            ("retries", json!(3), true),
            ("skipCertCheck", json!(true), true),
            ("zones", json!(["a", "b"]), true),
            ("token", json!("capmox"), false),
            ("secret", json!("north"), false),
            ("apiKey", json!(1234), false),
            ("credentials", json!({"user": "a"}), false),
            ("url", json!("https://root:word@example.com"), false),
            ("url", json!("https://example.com/?code=word"), false),
            ("hook", json!("https://example.com/T0AbCdEf12"), false),
            ("pat", json!("0f8fad5b-d9cb-469f-a165-70867728950e"), false),
            ("word", json!("hunter2"), false),
            ("words", json!("correct horse battery staple"), false),
            ("number", json!(73_520_941), false),
        ] {
            let expected = if is_shown { &value } else { &json!(HIDDEN) };
            assert_eq!(without_secrets(name, &value), *expected, "{name}: {value}");
        }
    }

    #[test]
    fn a_secret_is_hidden_at_any_depth() {
        let sites = json!([{"name": "north", "password": "north"}]);
        let shown = json!([{"name": "north", "password": HIDDEN}]);
        assert_eq!(without_secrets("sites", &sites), shown);
    }
}
