//! What `clusterctl move` leaves in the new management cluster, made in the old one's place.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::crds;
use super::manifests::Manifests;
use super::objects::{Item, Objects};
use crate::contract::metadata::label;
use crate::model::error::CallResult;
use crate::model::patch;

const MOVE_LABELS: [&str; 2] = [
    "clusterctl.cluster.x-k8s.io/move",
    "clusterctl.cluster.x-k8s.io/move-hierarchy",
];

/// Makes each object anew, without its status. What no Cluster owns and no label marks is
/// lost, but for the manifests' own objects, which also get the status that they state.
pub async fn make_anew(objects: &Objects, manifests: &Manifests) -> CallResult<()> {
    let mut all = objects.all().await?;
    // They are in the workload cluster.
    all.retain(|item| *item.resource != crds::nodes());
    for item in &all {
        objects.destroy(&mut item.clone()).await?;
    }

    let is_marked = |item: &Item| {
        let definition = (manifests.crds.iter())
            .find(|crd| crd["metadata"]["name"] == item.resource.to_string());
        let mut places = definition.into_iter().chain([&item.json]);
        places.any(|place| MOVE_LABELS.iter().any(|name| label(place, name).is_some()))
    };
    let mut new_uids = HashMap::new();
    while let Some(item) = next(&mut all) {
        let owners = Value::from_iter(item.owners().iter().filter_map(|owner| {
            let mut owner = owner.clone();
            owner["uid"] = json!(new_uids.get(owner["uid"].as_str()?)?);
            Some(owner)
        }));
        let manifest = manifests.source_of(&item);
        if patch::items(&owners).is_empty() && manifest.is_none() && !is_marked(&item) {
            continue;
        }
        let mut copy = item.json.clone();
        let metadata = json!({"uid": null, "resourceVersion": null, "ownerReferences": owners});
        patch::apply(&mut copy, &json!({"metadata": metadata, "status": null}));
        patch::apply(
            &mut copy,
            &json!({"status": manifest.map(|it| &it["status"])}),
        );
        let created = objects.create(&copy).await?;
        new_uids.insert(item.uid().to_owned(), created.uid().to_owned());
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
