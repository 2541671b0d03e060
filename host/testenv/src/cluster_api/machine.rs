//! The Machine controller, and the bootstrap provider.

use serde_json::{Value, json};

use super::contract::Milestone;
use super::{
    CLUSTER, Controllers, INFRASTRUCTURE_REF, Step, Version, is_paused, missing_infrastructure,
    waiting,
};
use crate::{Client, GroupKind, Object, Outcome};

pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";

/// The changes to a Machine that one reconcile collects.
struct Changes {
    spec: Value,
    status: Value,
}

impl<C: Client> Controllers<'_, C> {
    /// Takes every step that is due for a Machine. It writes nothing if none is, and it can be
    /// called again after an error or a cancellation.
    pub async fn reconcile_machine(&self, machine: &Object) -> Result<Outcome, C::Error> {
        let cluster_name = machine.text("/spec/clusterName");
        let cluster = self.client.get(CLUSTER, machine.namespace(), cluster_name);
        // The real controller also does nothing for a Machine whose Cluster is missing.
        let Some(cluster) = cluster.await?.filter(|it| !is_paused(it, machine)) else {
            return Ok(Outcome::Done);
        };
        if machine.is_terminating() {
            return self.delete_machine(machine).await;
        }
        let machine = self
            .client
            .set_finalizer(machine, MACHINE_FINALIZER, self.sets_node_refs)
            .await?;
        let machine = self.adopt(&machine, &cluster, cluster_name, false).await?;

        let mut changes = Changes {
            spec: json!({}),
            status: json!({"phase": "Pending"}),
        };
        self.reconcile_bootstrap(&machine, &mut changes).await?;
        let outcome = self
            .reconcile_machine_infrastructure(&machine, &mut changes)
            .await?;
        let Changes { spec, mut status } = changes;
        let machine = self.client.patch(&machine, json!({"spec": spec})).await?;

        let is_provisioned = [&machine["status"], &status]
            .into_iter()
            .any(|status| Milestone::Infrastructure.is_reached(self.version, status));
        if is_provisioned {
            status["phase"] = "Provisioned".into();
        }
        if machine["status"]["nodeRef"].is_object() {
            status["phase"] = "Running".into();
        } else if let Some(node_ref) = self.find_node(&machine).await? {
            status["nodeRef"] = node_ref;
            status["phase"] = "Running".into();
        }
        let patch = json!({"status": status});
        self.client.patch(&machine, patch).await?;
        Ok(outcome)
    }

    async fn reconcile_bootstrap(
        &self,
        machine: &Object,
        changes: &mut Changes,
    ) -> Result<(), C::Error> {
        if machine.text("/spec/bootstrap/dataSecretName").is_empty() {
            if !(self.allows)(Step::Bootstrap, machine) {
                return Ok(());
            }
            let name = bootstrap_secret_name(machine);
            let data = format!("#cloud-config\nhostname: {}\n", machine.name());
            self.ensure_secret(&name, &data, machine, machine.text("/spec/clusterName"))
                .await?;
            changes.spec["bootstrap"]["dataSecretName"] = name.into();
        }
        Milestone::Bootstrap.mark(self.version, &mut changes.status);
        changes.status["phase"] = "Provisioning".into();
        Ok(())
    }

    /// Adopts the infrastructure machine, and copies what it reports to `changes`.
    async fn reconcile_machine_infrastructure(
        &self,
        machine: &Object,
        Changes { spec, status }: &mut Changes,
    ) -> Result<Outcome, C::Error> {
        let Some(infrastructure) = self.infrastructure_of(machine).await? else {
            return Ok(missing_infrastructure(machine));
        };
        if !(self.allows)(Step::Adoption, &infrastructure) {
            return Ok(Outcome::Done);
        }
        let cluster_name = machine.text("/spec/clusterName");
        self.adopt(&infrastructure, machine, cluster_name, true)
            .await?;

        let contract = (self.contract_of)(&infrastructure);
        status["conditions"] = machine.conditions_with(contract.mirror_ready(&infrastructure));
        if !contract.is_provisioned(&infrastructure) {
            return Ok(waiting(&infrastructure, "is not provisioned"));
        }
        let provider_id = infrastructure.text("/spec/providerID");
        if provider_id.is_empty() {
            return Ok(waiting(&infrastructure, "has no provider ID"));
        }
        spec["providerID"] = provider_id.into();
        status["addresses"] = infrastructure["status"]["addresses"].clone();
        if let Some(domain) = contract.failure_domain(&infrastructure) {
            match self.version {
                Version::V1Beta1 => spec["failureDomain"] = domain.into(),
                Version::V1Beta2 => status["failureDomain"] = domain.into(),
            }
        }
        Milestone::Infrastructure.mark(self.version, status);
        Ok(Outcome::Done)
    }

    /// Returns a `nodeRef`, if exactly one Node has the Machine's provider ID.
    async fn find_node(&self, machine: &Object) -> Result<Option<Value>, C::Error> {
        let provider_id = machine.text("/spec/providerID");
        let is_wanted = self.sets_node_refs && !provider_id.is_empty();
        let Some(workload) = self.workload.as_ref().filter(|_| is_wanted) else {
            return Ok(None);
        };
        let mut nodes = workload.client.list(GroupKind::NODE).await?;
        nodes.retain(|node| node["spec"]["providerID"] == provider_id);
        let [node] = nodes.as_slice() else {
            return Ok(None);
        };
        Ok(Some(match self.version {
            Version::V1Beta1 => {
                json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()})
            }
            Version::V1Beta2 => json!({"name": node.name()}),
        }))
    }

    /// Drains the Node, and deletes the infrastructure machine, the bootstrap data and the Node.
    async fn delete_machine(&self, machine: &Object) -> Result<Outcome, C::Error> {
        let patch = json!({"status": {"phase": "Deleting"}});
        let machine = self.client.patch(machine, patch).await?;
        let node = self.node_of(&machine).await?;
        if let Some((workload, node)) = &node {
            let cordon = json!({"spec": {"unschedulable": true}});
            workload.patch(node, cordon).await?;
            if !(self.allows)(Step::Drain, &machine) {
                return Ok(Outcome::Done);
            }
        }
        for pointer in [INFRASTRUCTURE_REF, "/spec/bootstrap/configRef"] {
            let outcome = self.delete_referenced(&machine, pointer).await?;
            if outcome != Outcome::Done {
                return Ok(outcome);
            }
        }
        let name = bootstrap_secret_name(&machine);
        let secret = self
            .client
            .get_latest(GroupKind::SECRET, machine.namespace(), &name);
        if let Some(secret) = secret.await? {
            self.client.delete(&secret).await?;
        }
        if let Some((workload, node)) = &node {
            workload.delete(node).await?;
        }
        self.client
            .set_finalizer(&machine, MACHINE_FINALIZER, false)
            .await?;
        Ok(Outcome::Done)
    }

    /// Returns the Node that a Machine's `nodeRef` names, with the client of its cluster.
    async fn node_of(&self, machine: &Object) -> Result<Option<(&C, Object)>, C::Error> {
        let name = machine["status"]["nodeRef"]["name"].as_str();
        let (Some(workload), Some(name)) = (&self.workload, name) else {
            return Ok(None);
        };
        let node = workload.client.get(GroupKind::NODE, "", name).await?;
        Ok(node.map(|node| (workload.client, node)))
    }
}

fn bootstrap_secret_name(machine: &Object) -> String {
    format!("{}-bootstrap", machine.name())
}
