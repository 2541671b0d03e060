//! Makes objects again from what they were, with new UIDs and the same owners.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::manifests::Manifests;
use super::objects::{Item, Objects};
use crate::kube::error::CallResult;
use crate::util::merge_patch;

/// A copy has no status, unless its manifest states one. `adapt` gets each original with its
/// copy, whose owners are those that were copied, and returns what to create, if anything.
pub async fn create(
    objects: &Objects,
    manifests: &Manifests,
    mut originals: Vec<Item>,
    adapt: impl Fn(&Item, Value) -> Option<Value>,
) -> CallResult<()> {
    let mut new_uids = HashMap::new();
    while let Some(item) = next(&mut originals) {
        let owners = Value::from_iter(item.owners().iter().filter_map(|owner| {
            let mut owner = owner.clone();
            owner["uid"] = json!(new_uids.get(owner["uid"].as_str()?)?);
            Some(owner)
        }));
        let mut copy = item.json.clone();
        let metadata = json!({"uid": null, "resourceVersion": null, "ownerReferences": owners});
        merge_patch::apply(&mut copy, &json!({"metadata": metadata, "status": null}));
        let status = manifests.source_of(&item).map(|it| &it["status"]);
        merge_patch::apply(&mut copy, &json!({"status": status}));
        if let Some(copy) = adapt(&item, copy) {
            let created = objects.create(&copy).await?;
            new_uids.insert(item.uid().to_owned(), created.uid().to_owned());
        }
    }
    Ok(())
}

/// Takes one whose owners are not among the rest, or in a cycle any.
fn next(rest: &mut Vec<Item>) -> Option<Item> {
    let uids = HashSet::<_>::from_iter(rest.iter().map(Item::uid));
    let waits = |item: &Item| {
        (item.owners().iter()).any(|owner| uids.contains(owner["uid"].as_str().unwrap_or_default()))
    };
    let index = rest.iter().position(|item| !waits(item)).unwrap_or(0);
    (index < rest.len()).then(|| rest.remove(index))
}
