//! Replaces all objects with what `clusterctl move` would leave in a new management cluster.

use capwasm_testenv::clusterctl_move::{self, Copies};
use capwasm_testenv::{Client, GroupKind, Object};
use serde_json::{Value, json};

use super::setup::Check;
use crate::kube::CallResult;
use crate::util::merge_patch;

impl Check {
    /// Destroys every object, and creates those again that a move takes along. The manifests' own
    /// objects count as moved, because a user would apply them to the new management cluster.
    pub async fn move_in_place(&self) -> CallResult<()> {
        let mut all = self.objects.all().await?;
        // Nodes are in the workload cluster.
        all.retain(|object| object.group_kind() != GroupKind::NODE);
        for object in &all {
            self.objects.destroy(object).await?;
        }
        let is_from_manifests = |object: &Object| self.manifests.source_of(object).is_some();
        let groups = clusterctl_move::plan(&all, &self.manifests.crds, is_from_manifests);
        self.create_copies(groups, |copy| copy).await
    }

    /// Creates a copy of each object in `groups`, in their order, after passing it through `adapt`. A
    /// copy has no status, unless the original's manifest has one.
    pub async fn create_copies(
        &self,
        groups: Vec<Vec<Object>>,
        adapt: impl Fn(Value) -> Value,
    ) -> CallResult<()> {
        let mut copies = Copies::default();
        for original in groups.iter().flatten() {
            let mut copy = copies.prepare(original);
            let status = self.manifests.source_of(original).map(|it| &it["status"]);
            merge_patch::apply(&mut copy, &json!({"status": status}));
            let created = self.objects.create(adapt(copy)).await?;
            copies.record(original, created.uid());
        }
        Ok(())
    }
}
