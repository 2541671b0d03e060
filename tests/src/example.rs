//! An example provider with its service, in a running host.

use std::{ops::Deref, time::Duration};

use capwasm_sim::vms::Vms;
use serde_json::{Value, json};

use crate::{Api, Bed, Flavour, Host, Kind, Object, Plugin, Provider, kinds, standin::capi::Capi};

pub const LANGUAGES: [&str; 4] = ["rust", "go", "python", "typescript"];

const VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha1";
pub const MACHINE: Kind = Kind::namespaced(VERSION, "ExampleMachine", "examplemachines");
pub const CLUSTER: Kind = Kind::namespaced(VERSION, "ExampleCluster", "exampleclusters");

/// The CRDs of the providers with jobs and static addresses.
pub const JOBS: Provider = Provider {
    plugin: "jobs-rust",
    upstream: "",
    upstream_labels: &[],
};

/// The name of the Cluster, and of the Secret for the service.
pub const MAIN: &str = "main";

/// Leases a bed for the examples. Every language runs on the CRDs that the Rust plugins describe.
pub async fn lease() -> Bed {
    let providers = ["example-rust", "drill-rust"].map(|plugin| Provider {
        plugin,
        upstream: "",
        upstream_labels: &[],
    });
    Bed::lease(Flavour::DEFAULT, &providers).await
}

/// The example plugin. It has one name in every language, so that each replaces the others.
pub fn example(language: &str) -> Plugin {
    let plugin = Plugin::built(&format!("example-{language}"));
    plugin.named("example").allow_http("http://127.0.0.1:*")
}

pub struct World {
    pub host: Host,
    pub capi: Capi,
    pub vms: Vms,
    pub bed: Bed,
}

impl World {
    /// Starts a world with a Cluster whose balancer is up.
    pub async fn start(language: &str) -> Self {
        let plugin = example(language);
        plugin.pack().await.unwrap();
        let bed = lease().await;
        let digest = bed.install(&plugin).await;
        let host = bed.host().start().await;
        let world = Self::around(bed, host).await;
        world.bed.wait_running("example", &digest).await;
        world.add_cluster(&world.bed.api).await;
        world
    }

    pub async fn around(bed: Bed, host: Host) -> Self {
        let address = ([127, 0, 0, 1], 0).into();
        Self {
            host,
            capi: Capi::start(&bed).await,
            vms: Vms::start(address, Duration::from_millis(200))
                .await
                .unwrap(),
            bed,
        }
    }

    pub async fn add_cluster(&self, api: &Api) {
        self.add_cluster_with(api, json!({})).await;
    }

    /// Adds a cluster whose ExampleCluster has `spec`, and waits until it is ready.
    pub async fn add_cluster_with(&self, api: &Api, mut spec: Value) {
        let secret = json!({"stringData": self.vms.secret()});
        api.create(kinds::SECRET, MAIN, secret).await;
        spec["credentials"] = json!({"name": MAIN});
        api.create(CLUSTER, MAIN, json!({"spec": spec})).await;
        self.capi.add_cluster(api, MAIN, CLUSTER).await;
        api.wait(CLUSTER, MAIN, |cluster| cluster.holds("Ready"))
            .await;
    }

    pub async fn add_machine(&self, name: &str) {
        self.add_machine_with(&self.bed.api, name, json!({}), json!({}))
            .await;
    }

    /// Adds a machine. `spec` is merged into the ExampleMachine's spec, and `machine` into the Machine.
    pub async fn add_machine_with(&self, api: &Api, name: &str, spec: Value, machine: Value) {
        let mut whole = json!({"image": "debian-13", "credentials": {"name": MAIN}});
        json_patch::merge(&mut whole, &spec);
        api.create(MACHINE, name, json!({"spec": whole})).await;
        self.capi
            .add_machine_with(api, MAIN, name, MACHINE, machine)
            .await;
    }

    pub async fn wait_ready(&self, name: &str) -> Object {
        self.wait(MACHINE, name, |machine| machine.holds("Ready"))
            .await
    }

    pub async fn delete_machine(&self, name: &str) {
        self.delete(self.bed.flavour.shape.machine(), name).await;
    }

    /// The name of every VM that was ever made, sorted.
    pub fn vms_made(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.vms.history("vms").into_iter().map(|vm| vm.name));
        names.sort();
        names
    }

    /// Deletes the Cluster, and checks that the service is left with nothing.
    pub async fn assert_leaves_nothing(&self) {
        let clusters = self.bed.flavour.shape.cluster();
        for cluster in self.list(clusters).await {
            self.try_delete(&cluster).await.unwrap();
        }
        for kind in [clusters, CLUSTER, MACHINE] {
            self.wait_list(kind, <[_]>::is_empty).await;
        }
        let left = [self.vms.holdings("vms"), self.vms.holdings("balancers")].concat();
        assert!(left.is_empty(), "{left:?}");
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}
