//! Reads the annotations with which an object's owner shares it with other namespaces.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::kube::{FieldPath, LabelSelector};

/// This annotation lists the names of namespaces, or is `*`.
pub const ALLOWED_NAMESPACES: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
/// This annotation selects namespaces by their labels.
pub const ALLOWED_SELECTOR: &str = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";
/// What the keys of both annotations begin with.
const KEY_PREFIX: &str = "capwasm.cluster.x-k8s.io/allowed-namespace";

/// The namespaces that an object lists or selects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedNamespaces {
    names: BTreeSet<String>,
    /// A malformed selector selects nothing.
    selector: Option<LabelSelector>,
}

impl AllowedNamespaces {
    /// Returns `None` if the object has neither annotation.
    pub fn of(object: &Value) -> Option<Self> {
        let annotations = &object["metadata"]["annotations"];
        let [names, selector] =
            [ALLOWED_NAMESPACES, ALLOWED_SELECTOR].map(|key| annotations[key].as_str());
        names.or(selector)?;
        let is_separator = |c: char| c == ',' || c == '\u{feff}' || c.is_whitespace();
        let names = names.unwrap_or_default().split(is_separator);
        Some(Self {
            names: names.filter(|it| !it.is_empty()).map(Into::into).collect(),
            selector: selector.and_then(|text| text.parse().ok()),
        })
    }

    /// Works like [`Self::of`], but calls `parse` only if `json` may have one of the annotations.
    pub fn in_json(json: &str, parse: impl FnOnce() -> Value) -> Option<Self> {
        Self::of(&json.contains(KEY_PREFIX).then(parse)?)
    }

    /// The fields that [`Self::of`] reads.
    pub fn paths() -> [FieldPath; 2] {
        [ALLOWED_NAMESPACES, ALLOWED_SELECTOR]
            .map(|key| FieldPath::of(&["metadata", "annotations", key]))
    }

    /// `namespace` is a Namespace with its name and labels.
    pub fn include(&self, namespace: &Value) -> bool {
        let name = namespace["metadata"]["name"].as_str().unwrap_or_default();
        let selector = self.selector.as_ref();
        self.names.contains("*")
            || self.names.contains(name)
            || selector.is_some_and(|selector| selector.matches(namespace))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_namespace_is_allowed_if_it_is_listed_or_selected() {
        let namespace = json!({"metadata": {"name": "blue", "labels": {"tier": "gold"}}});
        for (names, selector, expected) in [
            (None, None, None),
            (Some("blue"), None, Some(true)),
            (Some("\u{feff}blue ,red\r\n"), None, Some(true)),
            (Some("red\nblue\n"), None, Some(true)),
            (Some("*"), None, Some(true)),
            (Some("blue-2, blu, b*"), None, Some(false)),
            (Some(""), None, Some(false)),
            (None, Some("tier in (gold, silver)"), Some(true)),
            (Some("red"), Some("tier=gold"), Some(true)),
            (Some("blue"), Some("tier=silver"), Some(true)),
            (None, Some("tier=silver"), Some(false)),
            (None, Some(""), Some(false)),
            (None, Some("tier: gold"), Some(false)),
        ] {
            let annotations = json!({ALLOWED_NAMESPACES: names, ALLOWED_SELECTOR: selector});
            let object = json!({"metadata": {"annotations": annotations}});
            let allowed = AllowedNamespaces::in_json(&object.to_string(), || object.clone());
            let verdict = allowed.map(|allowed| allowed.include(&namespace));
            assert_eq!(verdict, expected, "{names:?} {selector:?}");
        }
    }
}
