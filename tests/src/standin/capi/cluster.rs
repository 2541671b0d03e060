//! The life of a Cluster.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{CONTROL_PLANE, State, Step, contract::Milestone, is_paused};
use crate::{Object, standin::driver::Result};

const FINALIZER: &str = "cluster.cluster.x-k8s.io";

impl State {
    pub(super) async fn reconcile_cluster(&self, cluster: &Object) -> Result {
        if is_paused(cluster, cluster) {
            return Ok(());
        }
        if cluster.is_terminating() {
            return self.delete_cluster(cluster).await;
        }
        let mut cluster = self.api.try_set_finalizer(cluster, FINALIZER, true).await?;
        let mut status = json!({"phase": "Provisioning"});
        let mut provisioned = Milestone::Infrastructure.is_reached(self.shape, &cluster);

        if let Some((provider, infrastructure)) = self.infrastructure_of(&cluster)
            && self.pace.allows(Step::Adoption, &infrastructure)
        {
            let controls = cluster["spec"]["topology"].is_object();
            self.adopt(&infrastructure, &cluster, cluster.name(), controls)
                .await?;
            status["conditions"] = provider.mirror_ready(&infrastructure, &cluster);
            if provider.is_provisioned(&infrastructure)
                && self.pace.allows(Step::ClusterInfrastructure, &cluster)
            {
                if let (None, Some(endpoint)) = (endpoint(&cluster), endpoint(&infrastructure)) {
                    let patch = json!({"spec": {"controlPlaneEndpoint": endpoint}});
                    cluster = self.api.try_amend(&cluster, patch).await?;
                }
                match provider.failure_domains(&infrastructure, self.shape) {
                    Ok(domains) => {
                        status["failureDomains"] = domains;
                        provisioned = true;
                    }
                    Err(complaint) => self.driver.complain(complaint),
                }
            }
        }

        if provisioned {
            Milestone::Infrastructure.mark(self.shape, &mut status);
            status["phase"] = "Provisioned".into();
        }
        let has_node = |machine: &Arc<Object>| machine["status"]["nodeRef"].is_object();
        if self.machines_of(&cluster).1.iter().any(has_node) {
            Milestone::ControlPlane.mark(self.shape, &mut status);
        }
        self.api
            .try_amend(&cluster, json!({"status": status}))
            .await?;
        if provisioned && self.pace.allows(Step::Kubeconfig, &cluster) {
            let name = format!("{}-kubeconfig", cluster.name());
            self.supply_secret(&name, &self.kubeconfig, &cluster, cluster.name())
                .await?;
        }
        Ok(())
    }

    async fn delete_cluster(&self, cluster: &Object) -> Result {
        let cluster = self
            .api
            .try_amend(cluster, json!({"status": {"phase": "Deleting"}}))
            .await?;
        let (workers, control_plane) = self.machines_of(&cluster);
        if let Some(machines) = [workers, control_plane]
            .iter()
            .find(|machines| !machines.is_empty())
        {
            for machine in machines.iter().filter(|machine| !machine.is_terminating()) {
                self.api.try_delete(machine).await?;
            }
        } else if self
            .delete_referenced(&cluster, "/spec/infrastructureRef")
            .await?
        {
            self.api
                .try_set_finalizer(&cluster, FINALIZER, false)
                .await?;
        }
        Ok(())
    }

    /// Its workers, and its control plane.
    fn machines_of(&self, cluster: &Object) -> (Vec<Arc<Object>>, Vec<Arc<Object>>) {
        let machines = self.machines.all().into_iter().filter(|machine| {
            machine.namespace() == cluster.namespace()
                && machine.text("/spec/clusterName") == cluster.name()
        });
        machines.partition(|machine| machine.label(CONTROL_PLANE).is_none())
    }
}

fn endpoint(object: &Object) -> Option<&Value> {
    let endpoint = &object["spec"]["controlPlaneEndpoint"];
    (!endpoint["host"].as_str()?.is_empty() && endpoint["port"].as_u64()? > 0).then_some(endpoint)
}
