//! Helpers that create and edit Clusters and Machines, as v1beta1 or v1beta2.

use super::world::*;

pub const MAIN: &str = "main";
pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub const PAUSED: &str = "cluster.x-k8s.io/paused";

/// A probe for both infrastructure roles, whose machines skip every optional gate.
pub fn ungated_provider() -> Plugin {
    let controllers = json!([
        {"kind": "ProbeCluster", "role": "infra-cluster", "finalizer": FINALIZER},
        {"kind": "ProbeMachine", "role": "infra-machine", "finalizer": FINALIZER, "gates": []},
    ]);
    let secrets = rule("", &["secrets"], &["get"]);
    probe(json!({"controllers": controllers, "optional": {"management": [secrets]}}))
        .allow_http("http://127.0.0.1:*")
}

impl World {
    /// Creates a ProbeMachine and its Machine. `body` is merged into the first.
    pub async fn add_probe_machine(&self, api: &Api, name: &str, body: Value) {
        let metadata = self.add_machine_in(api, name, Some("bootstrap")).await;
        api.create(
            PROBE_MACHINE,
            name,
            merged(json!({"metadata": metadata}), body),
        )
        .await;
    }

    pub fn shape(&self) -> Shape {
        self.bed.flavour.shape
    }

    /// Creates a Cluster, and returns the metadata of something that it owns.
    pub async fn add_cluster(&self, name: &str) -> Value {
        self.add_cluster_in(self, name).await
    }

    pub async fn add_cluster_in(&self, api: &Api, name: &str) -> Value {
        let spec = json!({"infrastructureRef": self.reference(api, PROBE_CLUSTER, name)});
        let cluster = api
            .create(self.shape().cluster(), name, json!({"spec": spec}))
            .await;
        json!({"ownerReferences": [owner(&cluster)]})
    }

    /// Creates a Machine of [`MAIN`], and returns the metadata of something that it owns.
    pub async fn add_machine(&self, name: &str, bootstrap_secret: Option<&str>) -> Value {
        self.add_machine_in(self, name, bootstrap_secret).await
    }

    pub async fn add_machine_in(
        &self,
        api: &Api,
        name: &str,
        bootstrap_secret: Option<&str>,
    ) -> Value {
        let spec = json!({
            "clusterName": MAIN,
            "bootstrap": {"dataSecretName": bootstrap_secret},
            "infrastructureRef": self.reference(api, PROBE_MACHINE, name),
        });
        let body = merged(
            json!({}),
            json!({"metadata": member_of(MAIN), "spec": spec}),
        );
        let machine = api.create(self.shape().machine(), name, body).await;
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

    fn reference(&self, api: &Api, kind: Kind, name: &str) -> Value {
        self.shape().pick(
            json!({"apiVersion": VERSION, "kind": kind.kind, "name": name, "namespace": api.namespace()}),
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
