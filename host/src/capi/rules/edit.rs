//! Turns a plugin's edits of an object into JSON merge patches.
//!
//! The functions take three documents. `stored` is the object that the host returned, `before` is
//! the part of it that the plugin's type models, and `after` is that part with the edits.

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde_json::{Map, Value, json};

use super::Stop;

/// The patches that write the edits of an object other than the subject.
pub struct Update {
    /// The object as the plugin knows it, with the patches that have been sent.
    object: Value,
    is_whole: bool,
    /// The resource version that the next patch requires.
    version: Option<String>,
    /// The patches that are still to be sent, with their subresources. The next one is last.
    patches: Vec<(Option<String>, Value)>,
}

/// One patch of an [`Update`], with its preconditions.
pub struct Step {
    pub patch: Value,
    pub subresource: Option<String>,
    pub uid: Option<String>,
    pub version: Option<String>,
}

impl Update {
    /// `fields` are the paths that were read, and none for the whole object. `version` is the one
    /// that the plugin requires, if any.
    pub fn new(
        stored: Value,
        patch: Option<Value>,
        fields: &[Vec<String>],
        subresource: Option<String>,
        mut version: Option<String>,
    ) -> Result<Self, Stop> {
        let mut patch = patch.unwrap_or(json!({}));
        let metadata = &stored["metadata"];
        let read_version = metadata["resourceVersion"].as_str();
        for array in replaced_arrays(&stored, &patch) {
            // The patch would drop the items and fields that were not read.
            let was_selected = fields.is_empty() || fields.iter().any(|it| array.starts_with(it));
            if read_version.is_none() || !was_selected {
                let array = array.join(".");
                let name = metadata["name"].as_str().unwrap_or_default();
                let message = format!("cannot replace {array} of {name} without reading all of it");
                return Err(Stop::Invalid(message));
            }
            version = version.or(read_version.map(String::from));
        }
        let mut patches = Vec::new();
        if subresource.is_none()
            && let Some(status) = patch.as_object_mut().and_then(|it| it.remove("status"))
        {
            patches.push((Some("status".into()), json!({"status": status})));
        }
        if patch != json!({}) {
            patches.push((subresource, patch));
        }
        Ok(Self {
            object: stored,
            is_whole: false,
            version,
            patches,
        })
    }

    pub fn next_step(&mut self) -> Option<Step> {
        let (subresource, patch) = self.patches.pop()?;
        json_patch::merge(&mut self.object, &patch);
        Some(Step {
            patch,
            subresource,
            uid: self.object["metadata"]["uid"].as_str().map(String::from),
            version: self.version.clone(),
        })
    }

    /// Takes the reply to the last step.
    pub fn written(&mut self, reply: Value) {
        // After an unconditional write, the new version may include changes that were never read.
        // It is therefore only adopted together with the whole object.
        if self.version.is_some() {
            let version = &reply["metadata"]["resourceVersion"];
            self.version = version.as_str().map(String::from);
            self.object["metadata"]["resourceVersion"] = version.clone();
        }
        // If the plugin may not `get` the object, the reply has only its identifying fields.
        if reply["metadata"]["creationTimestamp"].is_string() {
            self.object = reply;
            self.is_whole = true;
        }
    }

    pub fn result(self) -> Value {
        json!({"object": self.object, "isWhole": self.is_whole})
    }
}

/// Returns the patch from `before` to `after`, or `None` if they are equal.
pub fn merge_patch(stored: &Value, before: &Value, after: &Value) -> Option<Value> {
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
    // Unchanged items are matched first, so that an edited item cannot take their place.
    let mut unclaimed = HashMap::<_, VecDeque<_>>::new();
    for (index, old) in before.iter().enumerate() {
        unclaimed.entry(old).or_default().push_back(index);
    }
    let untouched = Vec::from_iter(after.iter().map(|new| unclaimed.get_mut(new)?.pop_front()));
    let mut by_identity = HashMap::<_, VecDeque<_>>::new();
    for index in BTreeSet::from_iter(unclaimed.into_values().flatten()) {
        if let Some(identity) = identities(&before[index]).next() {
            by_identity.entry(identity).or_default().push_back(index);
        }
    }
    let items = after.iter().zip(untouched).map(|(new, origin)| {
        let edited = || identities(new).find_map(|it| by_identity.get_mut(&it)?.pop_front());
        let Some(index) = origin.or_else(edited) else {
            return new.clone();
        };
        let mut item = stored[index].clone();
        if let Some(patch) = merge_patch(&item, &before[index], new) {
            json_patch::merge(&mut item, &patch);
        }
        item
    });
    items.collect()
}

/// Returns the fields by which an edited item is known to be the same entry, with the best first.
fn identities(item: &Value) -> impl Iterator<Item = (&'static str, &Value)> {
    let keys = ["uid", "name", "type"].into_iter();
    keys.filter_map(|key| Some((key, item.get(key)?)))
}

/// Returns the paths at which a patch replaces or removes an array.
fn replaced_arrays(before: &Value, patch: &Value) -> Vec<Vec<String>> {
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
