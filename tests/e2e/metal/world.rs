//! The setup and the helpers that all metal scenarios share.

use std::ops::Deref;

pub use capwasm_testbed::{
    Api, Bed, Calls, Effect, Flavour, Host, Kind, Object, Plugin, Proxy, assert_mentions,
    kinds::*,
    scenarios,
    standin::{
        capi::{self, Capi},
        metal::{self, *},
    },
};
use futures::future::join_all;
pub use serde_json::{Value, json};

pub const CLUSTER_FINALIZER: &str = "metalcluster.infrastructure.cluster.x-k8s.io";
pub const MACHINE_FINALIZER: &str = "metalmachine.infrastructure.cluster.x-k8s.io";
pub const SERVER_FINALIZER: &str = "storage.finalizers.server.k8s.io";

/// The Cluster that [`World::start`] makes.
pub const MAIN: &str = "main";

/// A host that runs the metal plugin behind a proxy, and both stand-ins. It derefs
/// to an administrator's client for the management cluster.
pub struct World {
    pub host: Host,
    pub capi: Capi,
    pub manager: MetalManager,
    pub proxy: Proxy,
    pub bed: Bed,
}

impl World {
    /// Starts with the Cluster [`MAIN`], and no Servers.
    pub async fn start(flavour: Flavour) -> Self {
        let world = Self::empty(flavour).await;
        world.add_cluster(MAIN).await;
        world
    }

    pub async fn empty(flavour: Flavour) -> Self {
        Self::on(Bed::lease(flavour, &[METAL]).await, Plugin::built("metal")).await
    }

    pub async fn on(bed: Bed, plugin: Plugin) -> Self {
        let manager = MetalManager::start(&bed).await;
        Self::with_manager(manager, bed, plugin).await
    }

    /// Starts a second management cluster, whose metal manager reaches the same computers.
    pub async fn second_management_cluster(&self) -> Self {
        let bed = self.bed.second_management_cluster().await;
        let manager = self.manager.start_beside(&bed).await;
        Self::with_manager(manager, bed, Plugin::built("metal")).await
    }

    async fn with_manager(manager: MetalManager, bed: Bed, plugin: Plugin) -> Self {
        let (digest, capi) = tokio::join!(bed.install(&plugin), Capi::start(&bed));
        let proxy = bed.proxy();
        let host = bed.host().via(&proxy).start().await;
        bed.wait_running("metal", &digest).await;
        Self {
            host,
            capi,
            manager,
            proxy,
            bed,
        }
    }

    pub fn clusters(&self) -> Kind {
        self.bed.flavour.shape.cluster()
    }

    pub fn machines(&self) -> Kind {
        self.bed.flavour.shape.machine()
    }

    pub async fn workload(&self) -> &Api {
        &self.bed.workload().await.api
    }

    /// Creates a Cluster and its MetalCluster.
    pub async fn add_cluster(&self, name: &str) {
        let endpoint = json!({"host": "10.0.0.1", "port": 6443});
        self.create(
            METAL_CLUSTER,
            name,
            json!({"spec": {"controlPlaneEndpoint": endpoint}}),
        )
        .await;
        self.capi.add_cluster(self, name, METAL_CLUSTER).await;
    }

    /// Creates a Machine of [`MAIN`], and its MetalMachine with this spec.
    pub async fn add_machine(&self, name: &str, spec: Value) {
        self.add_machine_to(MAIN, name, spec).await;
    }

    pub async fn add_machine_to(&self, cluster: &str, name: &str, spec: Value) {
        self.create(METAL_MACHINE, name, json!({"spec": spec}))
            .await;
        self.capi
            .add_machine(self, cluster, name, METAL_MACHINE, json!({}))
            .await;
    }

    /// Registers accepted Servers, and waits until they are clean and the class `any` lists them.
    pub async fn add_servers(&self, names: &[&str]) {
        join_all(names.iter().map(async |name| {
            self.manager
                .register(name, json!({"spec": {"accepted": true}}))
                .await;
            self.wait(SERVER, name, |server| server.is("/status/isClean"))
                .await;
        }))
        .await;
        self.wait(SERVER_CLASS, "any", |any| {
            names.iter().all(|name| available(any).contains(name))
        })
        .await;
    }

    /// Adds a Server and a machine on it, and returns the MetalMachine once it is running.
    pub async fn add_running(&self, machine: &str, server: &str) -> Object {
        self.add_servers(&[server]).await;
        self.add_machine(machine, on_server(server)).await;
        self.wait_running(machine).await
    }

    /// Waits until the Machine has its Node, and returns the MetalMachine.
    pub async fn wait_running(&self, name: &str) -> Object {
        self.wait(self.machines(), name, |machine| {
            machine.text("/status/phase") == "Running"
        })
        .await;
        self.wait(METAL_MACHINE, name, |machine| {
            machine.holds("ProviderSet") && machine.holds("Ready")
        })
        .await
    }

    /// Waits until the machine has a Server, and returns that Server's name.
    pub async fn wait_server_of(&self, name: &str) -> String {
        server_of(
            &self
                .wait(METAL_MACHINE, name, |machine| {
                    !server_of(machine).is_empty()
                })
                .await,
        )
        .into()
    }

    /// Returns once the host has acted on a MetalMachine made after this call began,
    /// and so has seen every earlier change to one.
    pub async fn barrier(&self) {
        let paused =
            json!({"metadata": {"annotations": {capi::PAUSED: ""}}, "spec": from_class("any")});
        self.create(METAL_MACHINE, "barrier", paused).await;
        self.wait(METAL_MACHINE, "barrier", |machine| machine.holds("Paused"))
            .await;
        self.destroy(METAL_MACHINE, "barrier").await;
    }

    /// Checks that a machine waits for this reason, with no timer that could end the wait.
    pub async fn assert_waits_without_timer(&self, name: &str, reason: &str) {
        self.wait_reason(METAL_MACHINE, name, reason).await;
        self.host
            .assert_waits_without_timer(METAL_MACHINE, name)
            .await;
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}

pub fn from_class(name: &str) -> Value {
    json!({"serverClassRef": {"kind": "ServerClass", "name": name}})
}

pub fn on_server(name: &str) -> Value {
    json!({"serverRef": {"kind": "Server", "name": name}})
}

/// The body of a binding for a MetalMachine in the test's namespace.
pub fn binding_for(api: &Api, machine: &str) -> Value {
    json!({"spec": {"metalMachineRef": {"kind": "MetalMachine", "namespace": api.namespace(), "name": machine}}})
}

pub fn server_of(machine: &Object) -> &str {
    machine.text("/spec/serverRef/name")
}

pub fn available(class: &Object) -> Vec<&str> {
    class
        .items("/status/serversAvailable")
        .iter()
        .filter_map(Value::as_str)
        .collect()
}

#[track_caller]
pub fn assert_unprovisioned(machine: &Object) {
    assert!(
        machine.text("/spec/providerID").is_empty() && !machine.is("/status/ready"),
        "{machine:?}"
    );
}
