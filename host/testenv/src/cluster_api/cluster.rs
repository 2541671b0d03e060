//! The Cluster controller.

use serde_json::{Value, json};

use super::contract::Milestone;
use super::{
    CONTROL_PLANE, Controllers, INFRASTRUCTURE_REF, MACHINE, Step, is_paused,
    kubeconfig_secret_name, missing_infrastructure, waiting,
};
use crate::{Client, Object, Outcome};

const FINALIZER: &str = "cluster.cluster.x-k8s.io";

impl<C: Client> Controllers<'_, C> {
    /// Takes every step that is due for a Cluster. It writes nothing if none is, and it can be
    /// called again after an error or a cancellation.
    pub async fn reconcile_cluster(&self, cluster: &Object) -> Result<Outcome, C::Error> {
        if is_paused(cluster, cluster) {
            return Ok(Outcome::Done);
        }
        if cluster.is_terminating() {
            return self.delete_cluster(cluster).await;
        }
        let mut cluster = self.client.set_finalizer(cluster, FINALIZER, true).await?;
        let mut status = json!({"phase": "Provisioning"});
        let outcome = self
            .reconcile_cluster_infrastructure(&mut cluster, &mut status)
            .await?;

        let is_provisioned = [&cluster["status"], &status]
            .into_iter()
            .any(|status| Milestone::Infrastructure.is_reached(self.version, status));
        if is_provisioned {
            status["phase"] = "Provisioned".into();
        }
        let (_, control_plane) = self.machines_of(&cluster).await?;
        let has_node = |machine: &Object| machine["status"]["nodeRef"].is_object();
        if control_plane.iter().any(has_node) {
            Milestone::ControlPlane.mark(self.version, &mut status);
        }
        let patch = json!({"status": status});
        self.client.patch(&cluster, patch).await?;

        if is_provisioned
            && let Some(workload) = &self.workload
            && (self.allows)(Step::Kubeconfig, &cluster)
        {
            let name = kubeconfig_secret_name(cluster.name());
            self.ensure_secret(&name, workload.kubeconfig, &cluster, cluster.name())
                .await?;
        }
        Ok(outcome)
    }

    /// Adopts the infrastructure cluster, and copies what it reports to `cluster` and `status`.
    async fn reconcile_cluster_infrastructure(
        &self,
        cluster: &mut Object,
        status: &mut Value,
    ) -> Result<Outcome, C::Error> {
        if cluster.pointer(INFRASTRUCTURE_REF).is_none() {
            Milestone::Infrastructure.mark(self.version, status);
            return Ok(Outcome::Done);
        }
        let Some(infrastructure) = self.infrastructure_of(cluster).await? else {
            return Ok(missing_infrastructure(cluster));
        };
        if !(self.allows)(Step::Adoption, &infrastructure) {
            return Ok(Outcome::Done);
        }
        let is_controller = cluster["spec"]["topology"].is_object();
        self.adopt(&infrastructure, cluster, cluster.name(), is_controller)
            .await?;

        let contract = (self.contract_of)(&infrastructure);
        status["conditions"] = cluster.conditions_with(contract.mirror_ready(&infrastructure));
        if !contract.is_provisioned(&infrastructure) {
            return Ok(waiting(&infrastructure, "is not provisioned"));
        }
        if !(self.allows)(Step::ClusterInfrastructure, cluster) {
            return Ok(Outcome::Done);
        }
        if let (None, Some(endpoint)) = (endpoint(cluster), endpoint(&infrastructure)) {
            let patch = json!({"spec": {"controlPlaneEndpoint": endpoint}});
            *cluster = self.client.patch(cluster, patch).await?;
        }
        let Some(domains) = contract.failure_domains(&infrastructure, self.version) else {
            let name = infrastructure.display_name();
            let reason =
                format!("the failure domains of {name} do not fit the {contract} contract");
            return Ok(Outcome::Invalid(reason));
        };
        status["failureDomains"] = domains;
        Milestone::Infrastructure.mark(self.version, status);
        Ok(Outcome::Done)
    }

    /// Deletes the workers, then the control plane, and then the infrastructure cluster.
    async fn delete_cluster(&self, cluster: &Object) -> Result<Outcome, C::Error> {
        let patch = json!({"status": {"phase": "Deleting"}});
        let cluster = self.client.patch(cluster, patch).await?;
        let (workers, control_plane) = self.machines_of(&cluster).await?;
        for machines in [workers, control_plane] {
            for machine in &machines {
                self.client.delete(machine).await?;
            }
            if !machines.is_empty() {
                return Ok(Outcome::Done);
            }
        }
        let outcome = self.delete_referenced(&cluster, INFRASTRUCTURE_REF).await?;
        if outcome == Outcome::Done {
            self.client
                .set_finalizer(&cluster, FINALIZER, false)
                .await?;
        }
        Ok(outcome)
    }

    /// Returns a Cluster's worker Machines and its control plane Machines.
    async fn machines_of(&self, cluster: &Object) -> Result<(Vec<Object>, Vec<Object>), C::Error> {
        let mut machines = self.client.list(MACHINE).await?;
        machines.retain(|machine| {
            machine.namespace() == cluster.namespace()
                && machine["spec"]["clusterName"] == cluster.name()
        });
        let is_worker = |machine: &Object| machine.label(CONTROL_PLANE).is_none();
        Ok(machines.into_iter().partition(is_worker))
    }
}

/// Returns the control plane endpoint of a Cluster or an infrastructure cluster, if it is complete.
fn endpoint(object: &Object) -> Option<&Value> {
    let endpoint = &object["spec"]["controlPlaneEndpoint"];
    (!endpoint["host"].as_str()?.is_empty() && endpoint["port"].as_u64()? > 0).then_some(endpoint)
}
