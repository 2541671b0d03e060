//! What `clusterctl move` leaves in the new management cluster, made in the old one's place.

use super::manifests::Manifests;
use super::objects::{Item, Objects};
use super::{copies, crds};
use crate::capi::metadata::MOVE;
use crate::kube::error::CallResult;
use crate::kube::metadata::label;
use crate::util::merge_patch::items;

const MOVE_LABELS: [&str; 2] = [MOVE, "clusterctl.cluster.x-k8s.io/move-hierarchy"];

/// Makes each object anew, without its status. What no Cluster owns and no label marks is
/// lost, but for the manifests' own objects, which also get the status that they state.
pub async fn make_anew(objects: &Objects, manifests: &Manifests) -> CallResult<()> {
    let mut all = objects.all().await?;
    // They are in the workload cluster.
    all.retain(|item| *item.resource != crds::nodes());
    for item in &all {
        objects.destroy(&mut item.clone()).await?;
    }

    // As for clusterctl, a label counts whatever its value is.
    let is_labelled = |item: &Item| {
        let definition = (manifests.crds.iter())
            .find(|crd| crd["metadata"]["name"] == item.resource.to_string());
        let mut places = definition.into_iter().chain([&item.json]);
        places.any(|place| MOVE_LABELS.iter().any(|name| label(place, name).is_some()))
    };
    copies::create(objects, manifests, all, |item, copy| {
        let is_owned = !items(&copy["metadata"]["ownerReferences"]).is_empty();
        (is_owned || is_labelled(item) || manifests.source_of(item).is_some()).then_some(copy)
    })
    .await
}
