//! MachineSets and control planes. Nothing acts on them: a test adds their Machines
//! and keeps their status.

use serde_json::{Value, json};

use super::{CLUSTER_NAME, Capi};
use crate::{Api, Kind, Object};

impl Capi {
    /// Creates a MachineSet that reports all its replicas ready.
    pub async fn add_machine_set(
        &self,
        api: &Api,
        cluster: &str,
        name: &str,
        infrastructure: Kind,
        replicas: u32,
    ) -> Object {
        let shape = self.state.shape;
        let spec = json!({
            "clusterName": cluster,
            "replicas": replicas,
            "selector": {"matchLabels": {"cluster.x-k8s.io/set-name": name}},
            "template": {"spec": {
                "clusterName": cluster,
                "bootstrap": {"dataSecretName": name},
                "infrastructureRef": shape.reference(infrastructure, name),
            }},
        });
        self.add_owner(api, cluster, shape.machine_set(), name, spec)
            .await
    }

    /// Creates a KubeadmControlPlane that reports itself and all its replicas ready.
    pub async fn add_control_plane(
        &self,
        api: &Api,
        cluster: &str,
        name: &str,
        infrastructure: Kind,
        replicas: u32,
    ) -> Object {
        let shape = self.state.shape;
        let template = json!({"infrastructureRef": shape.reference(infrastructure, name)});
        let spec = json!({
            "replicas": replicas,
            "version": "v1.34.3",
            "kubeadmConfigSpec": {"format": "cloud-config"},
            "machineTemplate": shape.pick(template.clone(), json!({"spec": template})),
        });
        let kind = shape.control_plane();
        let owner = self.add_owner(api, cluster, kind, name, spec).await;
        match shape.pick(Some(json!({"ready": true})), None) {
            Some(status) => api.patch_status(kind, name, status).await,
            None => owner,
        }
    }

    async fn add_owner(
        &self,
        api: &Api,
        cluster: &str,
        kind: Kind,
        name: &str,
        spec: Value,
    ) -> Object {
        let parent = api.get(self.state.shape.cluster(), cluster).await;
        let metadata = json!({
            "labels": {CLUSTER_NAME: cluster},
            "ownerReferences": [owner_reference(&parent, false)],
        });
        let status = json!({"replicas": spec["replicas"], "readyReplicas": spec["replicas"]});
        api.create(kind, name, json!({"metadata": metadata, "spec": spec}))
            .await;
        api.patch_status(kind, name, status).await
    }
}

/// Returns what to merge into a Machine that this MachineSet or control plane has made.
pub fn controlled_by(owner: &Object) -> Value {
    json!({"metadata": {"ownerReferences": [owner_reference(owner, true)]}})
}

fn owner_reference(owner: &Object, is_controller: bool) -> Value {
    let owner = capwasm_testenv::Object::from(owner.json.clone());
    json!(owner.owner_reference(is_controller))
}
