//! A revision's settings, and which namespaces get those that come from Secrets.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::reconcile::sharing::allowed_namespaces::AllowedNamespaces;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// All settings, as the text of a JSON object.
    pub json: String,
    /// The namespaces that may get each setting whose Secret is confined to some namespaces.
    pub confined: BTreeMap<String, AllowedNamespaces>,
}

impl Settings {
    /// Returns the keys that passes in this Namespace do not get.
    pub fn withheld_from(&self, namespace: &Value) -> Vec<String> {
        let confined = self.confined.iter();
        let withheld = confined.filter(|(_, allowed)| !allowed.include(namespace));
        withheld.map(|(key, _)| key.clone()).collect()
    }

    pub fn json_without(&self, keys: &[String]) -> String {
        if keys.is_empty() {
            return self.json.clone();
        }
        let mut settings: Map<_, _> = serde_json::from_str(&self.json).unwrap_or_default();
        settings.retain(|key, _| !keys.contains(key));
        Value::from(settings).to_string()
    }
}
