//! The life of a Machine.

use std::sync::Arc;

use serde_json::json;

use super::{State, Step, contract::Milestone, is_paused};
use crate::{Object, Shape, kinds, standin::driver::Result};

pub(super) const FINALIZER: &str = "machine.cluster.x-k8s.io";

impl State {
    pub(super) async fn reconcile_machine(&self, machine: &Object) -> Result {
        let cluster = self
            .clusters
            .get(machine.namespace(), machine.text("/spec/clusterName"));
        // Like the original, it does nothing for a Machine without its Cluster.
        let Some(cluster) = cluster.filter(|cluster| !is_paused(cluster, machine)) else {
            return Ok(());
        };
        if machine.is_terminating() {
            return self.delete_machine(machine).await;
        }
        let machine = self
            .api
            .try_set_finalizer(machine, FINALIZER, self.sets_node_refs)
            .await?;
        let mut machine = self
            .adopt(&machine, &cluster, cluster.name(), false)
            .await?;
        let mut spec = json!({});
        let mut status = json!({"phase": "Pending"});

        let mut has_bootstrap = !machine.text("/spec/bootstrap/dataSecretName").is_empty();
        if !has_bootstrap && self.pace.allows(Step::Bootstrap, &machine) {
            let data = format!("#cloud-config\nhostname: {}\n", machine.name());
            self.supply_secret(&bootstrap_secret(&machine), &data, &machine, cluster.name())
                .await?;
            spec["bootstrap"]["dataSecretName"] = bootstrap_secret(&machine).into();
            has_bootstrap = true;
        }
        if has_bootstrap {
            Milestone::Bootstrap.mark(self.shape, &mut status);
            status["phase"] = "Provisioning".into();
        }

        let mut provisioned = Milestone::Infrastructure.is_reached(self.shape, &machine);
        if let Some((provider, infrastructure)) = self.infrastructure_of(&machine)
            && self.pace.allows(Step::Adoption, &infrastructure)
        {
            self.adopt(&infrastructure, &machine, cluster.name(), true)
                .await?;
            status["conditions"] = provider.mirror_ready(&infrastructure, &machine);
            let provider_id = infrastructure.text("/spec/providerID");
            if provider.is_provisioned(&infrastructure) && !provider_id.is_empty() {
                spec["providerID"] = provider_id.into();
                status["addresses"] = infrastructure["status"]["addresses"].clone();
                if let Some(domain) = provider.failure_domain(&infrastructure) {
                    self.shape.pick(&mut spec, &mut status)["failureDomain"] = domain.into();
                }
                provisioned = true;
            }
        }
        machine = self.api.try_amend(&machine, json!({"spec": spec})).await?;

        if provisioned {
            Milestone::Infrastructure.mark(self.shape, &mut status);
            status["phase"] = "Provisioned".into();
        }
        if machine["status"]["nodeRef"].is_object() {
            status["phase"] = "Running".into();
        } else if self.sets_node_refs
            && let Some(node) = self.only_node_with(machine.text("/spec/providerID"))
        {
            status["nodeRef"] = match self.shape {
                Shape::V1Beta1 => {
                    json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()})
                }
                Shape::V1Beta2 => json!({"name": node.name()}),
            };
            status["phase"] = "Running".into();
        }
        self.api
            .try_amend(&machine, json!({"status": status}))
            .await
            .map(drop)
    }

    async fn delete_machine(&self, machine: &Object) -> Result {
        let machine = self
            .api
            .try_amend(machine, json!({"status": {"phase": "Deleting"}}))
            .await?;
        let node = self.nodes.get("", machine.text("/status/nodeRef/name"));
        if let Some(node) = &node {
            self.workload
                .try_amend(node, json!({"spec": {"unschedulable": true}}))
                .await?;
            if !self.pace.allows(Step::Drain, &machine) {
                return Ok(());
            }
        }
        for reference in ["/spec/infrastructureRef", "/spec/bootstrap/configRef"] {
            if !self.delete_referenced(&machine, reference).await? {
                return Ok(());
            }
        }
        let api = self.api.within(machine.namespace());
        if let Some(secret) = api
            .try_get(kinds::SECRET, &bootstrap_secret(&machine))
            .await?
        {
            api.try_delete(&secret).await?;
        }
        if let Some(node) = &node {
            self.workload.try_delete(node).await?;
        }
        api.try_set_finalizer(&machine, FINALIZER, false)
            .await
            .map(drop)
    }

    fn only_node_with(&self, provider_id: &str) -> Option<Arc<Object>> {
        let mut nodes = self.nodes.all();
        nodes
            .retain(|node| !provider_id.is_empty() && node.text("/spec/providerID") == provider_id);
        nodes.pop().filter(|_| nodes.is_empty())
    }
}

fn bootstrap_secret(machine: &Object) -> String {
    format!("{}-bootstrap", machine.name())
}
