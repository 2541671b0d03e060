//! What Cluster API's Cluster and Machine controllers, a bootstrap provider and kubelets do
//! that a provider can notice.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::crds;
use super::objects::{Item, Objects};
use super::twin::Twins;
use crate::capi::metadata::CLUSTER_NAME;
use crate::capi::results::is_provisioned;
use crate::kube::error::CallResult;
use crate::kube::metadata::is_terminating;

const FINALIZER: &str = "check.capwasm.cluster.x-k8s.io/cluster-api";
const BOOTSTRAP_DATA: &str = "#cloud-config\nruncmd: []\n";

pub struct Capi<'a> {
    pub objects: &'a Objects,
    /// Their workload clusters never come up, since they would share the first ones' Nodes.
    pub twins: &'a Twins,
    /// Of every other workload cluster.
    pub kubeconfig: &'a str,
}

impl Capi<'_> {
    /// Returns what it still waits for.
    pub async fn step(&self) -> CallResult<Vec<String>> {
        let (all, mut awaited) = (self.objects.list(&crds::machines()).await?, Vec::new());
        for mut cluster in self.objects.list(&crds::clusters()).await? {
            if cluster["spec"]["paused"] == true {
                continue;
            }
            let is_its = |it: &&Item| it.key.sibling(it.text("/spec/clusterName")) == cluster.key;
            let mut machines = Vec::from_iter(all.iter().filter(is_its).cloned());
            if is_terminating(&cluster) {
                // The machines go first.
                for machine in &mut machines {
                    self.objects.delete(machine).await?;
                    awaited.extend(self.tear_down(machine).await?);
                }
                if machines.is_empty() {
                    awaited.extend(self.tear_down(&mut cluster).await?);
                }
                continue;
            }
            awaited.extend(self.tend_cluster(&mut cluster).await?);
            for machine in &mut machines {
                awaited.extend(self.tend_machine(machine, &cluster).await?);
            }
        }
        Ok(awaited)
    }

    async fn tend_cluster(&self, cluster: &mut Item) -> CallResult<Option<String>> {
        let (objects, name) = (self.objects, cluster.key.name.to_string());
        objects.set_finalizer(cluster, FINALIZER, true).await?;
        if !self.twins.include(cluster) {
            let secret = format!("{name}-kubeconfig");
            self.supply_secret(cluster, &name, &secret, self.kubeconfig)
                .await?;
        }
        let mut status = json!({"initialization": {"infrastructureProvisioned": true}});
        if cluster["spec"]["infrastructureRef"].is_object() {
            let infrastructure = match self.provisioned(cluster, &name).await? {
                Ok(infrastructure) => infrastructure,
                Err(awaited) => return Ok(Some(awaited)),
            };
            if cluster.text("/spec/controlPlaneEndpoint/host").is_empty() {
                let endpoint = &infrastructure["spec"]["controlPlaneEndpoint"];
                objects
                    .amend(cluster, json!({"spec": {"controlPlaneEndpoint": endpoint}}))
                    .await?;
            }
            status["failureDomains"] = match infrastructure["status"]["failureDomains"].clone() {
                Value::Object(by_name) => {
                    Value::from_iter(by_name.into_iter().map(|(name, mut domain)| {
                        domain["name"] = name.into();
                        domain
                    }))
                }
                list => list,
            };
        }
        objects.amend(cluster, json!({"status": status})).await?;
        Ok(None)
    }

    async fn tend_machine(&self, machine: &mut Item, cluster: &Item) -> CallResult<Option<String>> {
        let (objects, name) = (self.objects, machine.key.name.to_string());
        objects.set_finalizer(machine, FINALIZER, true).await?;
        self.adopt(machine, cluster, &cluster.key.name).await?;
        if machine.text("/spec/bootstrap/dataSecretName").is_empty() {
            let secret = format!("{name}-bootstrap");
            self.supply_secret(machine, &cluster.key.name, &secret, BOOTSTRAP_DATA)
                .await?;
            objects
                .amend(
                    machine,
                    json!({"spec": {"bootstrap": {"dataSecretName": secret}}}),
                )
                .await?;
        }
        let infrastructure = match self.provisioned(machine, &cluster.key.name).await? {
            Ok(infrastructure) => infrastructure,
            Err(awaited) => return Ok(Some(awaited)),
        };
        let id = infrastructure.text("/spec/providerID");
        if id.is_empty() {
            return Ok(Some(format!(
                "{} {} has no provider ID",
                infrastructure.resource.kind, infrastructure.key
            )));
        }
        objects
            .amend(machine, json!({"spec": {"providerID": id}}))
            .await?;
        if self.twins.include(machine) {
            return Ok(None);
        }

        let nodes = objects.list(&crds::nodes()).await?;
        let is_its = |node: &Item| node.text("/spec/providerID") == id || *node.key.name == name;
        let node = match nodes.into_iter().find(is_its) {
            Some(node) => node,
            None => {
                let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"providerID": id}});
                objects.create(&node).await?
            }
        };
        let status = json!({
            "phase": "Running",
            "nodeRef": {"name": node.key.name},
            "initialization": {"infrastructureProvisioned": true, "bootstrapDataSecretCreated": true},
        });
        objects.amend(machine, json!({"status": status})).await?;
        Ok(None)
    }

    /// Adopts the owner's infrastructure, and returns it or else why it has to wait.
    async fn provisioned(&self, owner: &Item, cluster: &str) -> CallResult<Result<Item, String>> {
        let reference = &owner["spec"]["infrastructureRef"];
        let Some(mut found) = self.objects.follow(owner, reference).await? else {
            let (kind, key) = (&owner.resource.kind, &owner.key);
            return Ok(Err(format!(
                "the infrastructureRef of {kind} {key} leads nowhere"
            )));
        };
        self.adopt(&mut found, owner, cluster).await?;
        Ok(match is_provisioned(&found) {
            true => Ok(found),
            false => Err(format!(
                "{} {} is not provisioned",
                found.resource.kind, found.key
            )),
        })
    }

    async fn tear_down(&self, owner: &mut Item) -> CallResult<Option<String>> {
        let reference = &owner["spec"]["infrastructureRef"];
        if let Some(mut found) = self.objects.follow(owner, reference).await? {
            self.objects.delete(&mut found).await?;
            return Ok(Some(format!(
                "{} {} is not gone",
                found.resource.kind, found.key
            )));
        }
        self.objects.set_finalizer(owner, FINALIZER, false).await?;
        Ok(None)
    }

    async fn adopt(&self, object: &mut Item, owner: &Item, cluster: &str) -> CallResult<()> {
        let mut owners = object.owners().to_vec();
        if !owners.iter().any(|known| known["uid"] == owner.uid()) {
            let mut reference = owner.reference();
            if owner.resource.kind == "Machine" {
                reference["controller"] = true.into();
            }
            owners.push(reference);
        }
        let metadata = json!({"labels": {CLUSTER_NAME: cluster}, "ownerReferences": owners});
        self.objects
            .amend(object, json!({"metadata": metadata}))
            .await
    }

    async fn supply_secret(
        &self,
        owner: &Item,
        cluster: &str,
        name: &str,
        value: &str,
    ) -> CallResult<()> {
        let reference = json!({"apiGroup": "", "kind": "Secret", "name": name});
        if self.objects.follow(owner, &reference).await?.is_some() {
            return Ok(());
        }
        let metadata = json!({
            "name": name, "namespace": owner.key.namespace,
            "labels": {CLUSTER_NAME: cluster}, "ownerReferences": [owner.reference()],
        });
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret",
            "metadata": metadata, "data": {"value": BASE64_STANDARD.encode(value)},
        });
        self.objects.create(&secret).await.map(drop)
    }
}
