//! JSON merge patches (RFC 7386).

pub use json_patch::merge as apply;
use serde_json::{Map, Value};

/// Returns the smallest merge patch from one object to another. It is empty if they are equal.
pub fn diff(from: &Value, to: &Value) -> Map<String, Value> {
    let mut patch = Map::new();
    for (key, old) in from.as_object().into_iter().flatten() {
        if !old.is_null() && to[key].is_null() {
            patch.insert(key.clone(), Value::Null);
        }
    }
    for (key, new) in to.as_object().into_iter().flatten() {
        let old = &from[key];
        if old.is_object() && new.is_object() {
            let inner = diff(old, new);
            if !inner.is_empty() {
                patch.insert(key.clone(), inner.into());
            }
        } else if old != new {
            patch.insert(key.clone(), new.clone());
        }
    }
    patch
}

/// Returns the path of an array that `patch`, made against `base`, would replace although
/// somebody else has changed it in `current`.
pub fn contested_array(patch: &Value, base: &Value, current: &Value) -> Option<String> {
    patch.as_object()?.iter().find_map(|(key, wanted)| {
        let base = &base[key];
        let current = &current[key];
        if wanted.is_object() {
            return contested_array(wanted, base, current).map(|rest| format!("{key}.{rest}"));
        }
        let is_array = wanted.is_array() || current.is_array();
        (is_array && current != base && current != wanted).then(|| key.clone())
    })
}

/// Returns a patch that sets one field.
pub fn setting(path: &[&str], value: impl Into<Value>) -> Value {
    let wrap = |inner, key: &&str| Map::from_iter([((*key).to_owned(), inner)]).into();
    path.iter().rev().fold(value.into(), wrap)
}

/// Returns the value at `path`, or null.
pub fn at<'a>(object: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(object, |value, key| &value[key])
}

/// Returns the items of an array, and no items for any other value.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_holds_only_what_changed_and_applies_back() {
        let from = json!({"a": {"same": 1, "gone": 2, "list": [1]}, "b": {"same": 1}});
        let to = json!({"a": {"same": 1, "list": [], "new": {}}, "b": {"same": 1}});
        let patch = Value::from(diff(&from, &to));
        assert_eq!(patch, json!({"a": {"gone": null, "list": [], "new": {}}}));
        let mut patched = from;
        apply(&mut patched, &patch);
        assert_eq!(patched, to);
        assert!(diff(&to, &to).is_empty());
    }

    #[test]
    fn an_array_is_contested_only_by_a_different_change() {
        let with = |list| json!({"status": {"list": list, "other": 1}});
        let patch = with(json!([1, 2]));
        let base = with(json!([1]));
        let contested = |current| contested_array(&patch, &base, &with(current));
        assert_eq!(contested(json!([1])), None);
        assert_eq!(contested(json!([1, 2])), None);
        assert_eq!(contested(json!([1, 3])).as_deref(), Some("status.list"));
    }
}
