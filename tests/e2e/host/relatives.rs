//! Clusters and Machines that a test moves along by hand, in either shape.

use super::world::*;

pub const MAIN: &str = "main";
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

impl World {
    pub fn shape(&self) -> Shape {
        self.bed.flavour.shape
    }

    /// Creates a Cluster, and returns the metadata of something that it owns.
    pub async fn add_cluster(&self, name: &str) -> Value {
        let spec = json!({"infrastructureRef": self.reference(PROBE_CLUSTER, name)});
        let cluster = self
            .create(self.shape().cluster(), name, json!({"spec": spec}))
            .await;
        json!({"ownerReferences": [owner(&cluster)]})
    }

    /// Creates a Machine of [`MAIN`], and returns the metadata of something that it owns.
    pub async fn add_machine(&self, name: &str, bootstrap_secret: Option<&str>) -> Value {
        let spec = json!({
            "clusterName": MAIN,
            "bootstrap": {"dataSecretName": bootstrap_secret},
            "infrastructureRef": self.reference(PROBE_MACHINE, name),
        });
        let body = merged(
            json!({}),
            json!({"metadata": member_of(MAIN), "spec": spec}),
        );
        let machine = self.create(self.shape().machine(), name, body).await;
        merged(
            member_of(MAIN),
            json!({"ownerReferences": [owner(&machine)]}),
        )
    }

    pub async fn set_paused(&self, cluster: &str, paused: bool) {
        self.patch(
            self.shape().cluster(),
            cluster,
            json!({"spec": {"paused": paused}}),
        )
        .await;
    }

    fn reference(&self, kind: Kind, name: &str) -> Value {
        self.shape().pick(
            json!({"apiVersion": VERSION, "kind": kind.kind, "name": name, "namespace": self.namespace()}),
            json!({"apiGroup": GROUP, "kind": kind.kind, "name": name}),
        )
    }
}

pub fn member_of(cluster: &str) -> Value {
    json!({"labels": {CLUSTER_NAME: cluster}})
}

fn owner(object: &Object) -> Value {
    json!({"apiVersion": object.kind.api_version, "kind": object.kind.kind, "name": object.name(), "uid": object.uid()})
}
