//! The same clusters once more in other namespaces, which are then deleted whole.

use capwasm_testbed::{
    Api, Backend, Kind, Object, Role, assert_mentions, eventually, kinds::NAMESPACE,
    standin::byoh::BYO_HOST,
};
use futures::future::join_all;
use serde_json::json;
use tokio::sync::MutexGuard;

use super::{backup::Backup, churn::cluster, disturbance::Target, state_summary};

impl Target<'_> {
    pub async fn add_and_delete_copies(&self) {
        let api = &self.fleet.bed.api;
        let [copied, applied] = ["copied", "applied"].map(|it| format!("{it}-{}", self.generation));
        let copying = async {
            self.copy_live_objects(&api.add_namespace(&copied).await)
                .await;
            self.delete_namespace(&copied).await;
        };
        let applying = async {
            self.apply_again(&api.add_namespace(&applied).await).await;
            let _no_claims = self.stop_claims_of_computers().await;
            self.delete_namespace(&applied).await;
        };
        tokio::join!(copying, applying);
    }

    /// The copies have the originals' marks, provider IDs and finalizers.
    async fn copy_live_objects(&self, target: &Api) {
        let machines = self.fleet.bed.flavour.shape.machine();
        let mut backup = Backup::of(self.fleet).await;
        backup.objects.retain(|object| {
            // One that the host has not seen yet is a new machine in both places.
            let is_unseen = object.finalizers().is_empty()
                && Backend::ALL.map(Backend::machine).contains(&object.kind);
            object.kind.namespaced && object.kind != BYO_HOST && !is_unseen
        });
        // With its provider ID, Cluster API itself would pair a Machine with the original's Node.
        for machine in backup.objects.iter_mut().filter(|it| it.kind == machines) {
            machine.json["spec"]["providerID"].take();
        }
        backup.restore_into(target).await;
        for backend in Backend::ALL {
            let name = self.churn.ledger.control_plane(&cluster(backend, 0));
            let refusal = eventually("a copy to be refused", async || {
                reported(target, backend.machine(), &name, "NotOwner").await
            });
            let owner = format!("{}/{name}", self.fleet.bed.api.namespace());
            assert_mentions(&refusal.await, &[&owner]);
        }
    }

    /// The first clusters' manifests, with their names and Secrets, and one more machine each.
    async fn apply_again(&self, target: &Api) {
        let fleet = self.fleet;
        let ledger = &self.churn.ledger;
        let machines = fleet.bed.flavour.shape.machine();
        let is_provisioned = |machine: &Object| !machine.text("/spec/providerID").is_empty();
        fleet.add_credentials(target).await;
        join_all(Backend::ALL.map(async |backend| {
            let cluster = cluster(backend, 0);
            let same_name = ledger.control_plane(&cluster);
            let other = format!("{cluster}-twin-{}", self.generation);
            ledger.allow_another(&same_name);
            fleet
                .add_cluster_in(target, backend, &cluster, json!({}))
                .await;
            for (name, role) in [(&same_name, Role::ControlPlane), (&other, Role::Worker)] {
                fleet
                    .add_machine_in(target, backend, &cluster, name, role)
                    .await;
            }
            target.wait(machines, &other, is_provisioned).await;
            let second = target.wait(machines, &same_name, is_provisioned).await;
            let original = fleet.bed.api.get(machines, &same_name).await;
            assert_ne!(second["spec"]["providerID"], original["spec"]["providerID"]);
        }))
        .await;
    }

    /// No machine takes a server or a host until the result is dropped.
    ///
    /// Unlike real clusters, all of these share one API server. A Node there is named after its
    /// computer, so a deleted Machine could delete the Node of that computer's next cluster.
    async fn stop_claims_of_computers(&self) -> Vec<MutexGuard<'_, ()>> {
        let churn = self.churn;
        churn.wait_clusters_replaced().await;
        join_all([Backend::Metal, Backend::Byo].map(async |backend| {
            let turn = churn.deletions[backend as usize].lock().await;
            churn
                .wait_all_running(self.fleet, |entry| entry.backend == backend)
                .await;
            turn
        }))
        .await
    }

    /// Kubernetes deletes all of its objects at once, the Secrets among them.
    async fn delete_namespace(&self, name: &str) {
        let api = &self.fleet.bed.api;
        api.delete(NAMESPACE, name).await;
        // The namespace itself goes some seconds later, when Kubernetes looks again.
        eventually("a deleted namespace to be empty", async || {
            let left = state_summary::objects_in(api, &[name]).await;
            left.is_empty().then_some(()).ok_or(format!("{left:#?}"))
        })
        .await;
    }
}

/// A condition that has this text, or an event where the CRD has no conditions.
pub async fn reported(api: &Api, kind: Kind, name: &str, text: &str) -> Result<String, String> {
    let object = api.get(kind, name).await;
    let events = api.events(kind, name).await;
    let conditions = object.items("/status/conditions").iter();
    let reports = conditions.chain(events.iter().map(|event| &event.json));
    let mut reports = reports.map(|report| format!("{}: {}", report["reason"], report["message"]));
    let found = reports.find(|report| report.contains(text));
    found.ok_or_else(|| format!("{object:?}\n{events:#?}"))
}
