//! Computes the JSON merge patch for a plugin's edits of an object.
//!
//! The functions take three documents. `stored` is the object that the host returned, `before` is
//! the part of it that the plugin's type models, and `after` is that part with the edits.

use serde_json::{Map, Value};

/// Returns the patch from `before` to `after`, or `None` if they are equal.
pub(crate) fn merge_patch(stored: &Value, before: &Value, after: &Value) -> Option<Value> {
    if before == after {
        return None;
    }
    Some(match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            let removed = before.keys().filter(|key| !after.contains_key(*key));
            let mut patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).collect();
            for (key, new) in after {
                let old = before.get(key).unwrap_or(&Value::Null);
                patch.extend(
                    merge_patch(&stored[key], old, new).map(|change| (key.clone(), change)),
                );
            }
            patch.into()
        }
        (Value::Array(before), Value::Array(after)) => match stored.as_array() {
            Some(stored) if stored.len() == before.len() => rebuild_array(stored, before, after),
            _ => after.clone().into(),
        },
        _ => after.clone(),
    })
}

/// Builds the replacement for an edited array. A merge patch replaces the whole array, so each item
/// that stays must keep the stored fields that the plugin's type does not model.
fn rebuild_array(stored: &[Value], before: &[Value], after: &[Value]) -> Value {
    if stored == before {
        return after.into();
    }
    let mut unclaimed: Vec<_> = stored.iter().zip(before).collect();
    let mut claim = |matches: &dyn Fn(&Value) -> bool| {
        let position = unclaimed.iter().position(|(_, old)| matches(old))?;
        Some(unclaimed.remove(position))
    };
    // Unchanged items are matched first, so that an edited item cannot take their place.
    let untouched: Vec<_> = after.iter().map(|new| claim(&|old| old == new)).collect();
    let items = after.iter().zip(untouched).map(|(new, origin)| {
        let Some((stored, old)) = origin.or_else(|| claim(&|old| same_identity(old, new))) else {
            return new.clone();
        };
        let mut item = stored.clone();
        if let Some(patch) = merge_patch(stored, old, new) {
            json_patch::merge(&mut item, &patch);
        }
        item
    });
    items.collect()
}

/// Reports whether two list items are the same entry, by their `uid`, `name` or `type`.
fn same_identity(old: &Value, new: &Value) -> bool {
    let key = ["uid", "name", "type"]
        .into_iter()
        .find(|key| old.get(key).is_some());
    key.is_some_and(|key| old[key] == new[key])
}

/// Returns the paths at which a patch replaces or removes an array.
pub(super) fn replaced_arrays(before: &Value, patch: &Value) -> Vec<Vec<String>> {
    match patch {
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, change)| {
                let below = replaced_arrays(&before[key], change).into_iter();
                below.map(move |path| [vec![key.clone()], path].concat())
            })
            .collect(),
        _ if patch.is_array() || before.is_array() => vec![Vec::new()],
        _ => Vec::new(),
    }
}

/// Drops null members, which is how `None` serialises and means "absent" to Kubernetes.
pub(crate) fn without_nulls(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(members) => {
                members.retain(|_, member| !member.is_null());
                members.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    strip(&mut value);
    value
}
