//! The setup and the helpers that all BYO host scenarios share.

use std::ops::Deref;

pub use capwasm_testbed::{
    Api, Bed, Calls, Effect, Flavour, Host, Kind, Object, Plugin, Proxy, assert_mentions,
    eventually,
    kinds::*,
    scenarios,
    standin::{
        byoh::*,
        capi::{self, CLUSTER_NAME, Capi, PAUSED},
    },
};
pub use serde_json::{Value, json};

pub const CLUSTER_FINALIZER: &str = "byocluster.infrastructure.cluster.x-k8s.io";
pub const MACHINE_FINALIZER: &str = "byomachine.infrastructure.cluster.x-k8s.io";
pub const INSTALLER_FINALIZER: &str = "k8sinstallerconfig.infrastructure.cluster.x-k8s.io";

pub const ENDPOINT_IP: &str = "byoh.infrastructure.cluster.x-k8s.io/endpointip";
pub const K8S_VERSION: &str = "byoh.infrastructure.cluster.x-k8s.io/k8sversion";
pub const BUNDLE_REGISTRY: &str = "byoh.infrastructure.cluster.x-k8s.io/bundle-registry";
pub const MACHINE_MARK: &str = "byoh.capwasm.cluster.x-k8s.io/machine-mark";

/// The condition of a ByoMachine that says whether its host has become a Node.
pub const HOST_READY: &str = "BYOHostReady";

/// The Cluster, and the installer template, that [`World::start`] makes.
pub const MAIN: &str = "main";
pub const ENDPOINT: &str = "192.0.2.1";
pub const REGISTRY: &str = "registry.example/cluster";
pub const BUNDLE_REPO: &str = "registry.example/bundles";
pub const VERSION: &str = "v1.34.3";

/// A host that runs the byoh plugin behind a proxy, and Cluster API's stand-in. It
/// derefs to an administrator's client for the management cluster.
pub struct World {
    pub host: Host,
    pub capi: Capi,
    pub proxy: Proxy,
    pub bed: Bed,
}

impl World {
    /// Starts with the Cluster and the installer template [`MAIN`], and no agents.
    pub async fn start(flavour: Flavour) -> Self {
        Self::start_with(flavour, Plugin::built("byoh")).await
    }

    pub async fn start_with(flavour: Flavour, plugin: Plugin) -> Self {
        let world = Self::on(Bed::lease(flavour, &[BYOH]).await, plugin).await;
        world.add_cluster(MAIN).await;
        let spec = json!({"bundleRepo": BUNDLE_REPO, "bundleType": "k8s"});
        world
            .create(
                INSTALLER_TEMPLATE,
                MAIN,
                json!({"spec": {"template": {"spec": spec}}}),
            )
            .await;
        world
    }

    pub async fn empty(flavour: Flavour) -> Self {
        Self::on(Bed::lease(flavour, &[BYOH]).await, Plugin::built("byoh")).await
    }

    pub async fn on(bed: Bed, plugin: Plugin) -> Self {
        let (digest, capi) = tokio::join!(bed.install(&plugin), Capi::start(&bed));
        let proxy = bed.proxy();
        let host = bed.host().via(&proxy).start().await;
        bed.wait_running("byoh", &digest).await;
        Self {
            host,
            capi,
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

    /// Creates a Cluster and its ByoCluster.
    pub async fn add_cluster(&self, name: &str) {
        self.create(BYO_CLUSTER, name, byo_cluster(6443)).await;
        self.capi.add_cluster(self, name, BYO_CLUSTER).await;
    }

    /// Creates a Machine of [`MAIN`], and its ByoMachine with this spec.
    pub async fn add_machine(&self, name: &str, spec: Value) {
        self.add_machine_to(MAIN, name, spec).await;
    }

    pub async fn add_machine_to(&self, cluster: &str, name: &str, spec: Value) {
        self.create(BYO_MACHINE, name, json!({"spec": spec})).await;
        self.add_owner(cluster, name).await;
    }

    /// Creates the Machine of a ByoMachine. Its version has build metadata, which agents must not
    /// see.
    pub async fn add_owner(&self, cluster: &str, name: &str) {
        let version = json!({"spec": {"version": format!("{VERSION}+build.1")}});
        self.capi
            .add_machine_with(self, cluster, name, BYO_MACHINE, version)
            .await;
    }

    /// Prepares an agent whose host [`on_host`] selects.
    pub async fn agent(&self, name: &str) -> NewAgent {
        NewAgent::on(&self.bed, name).await.label("name", name)
    }

    /// Starts an agent that needs no installer, and waits until its host is free.
    pub async fn add_host(&self, name: &str) -> Agent {
        let agent = self.agent(name).await.skip_installation().start().await;
        self.wait_free(name).await;
        agent
    }

    /// Adds a host and a machine on it, and returns the agent once the machine is running.
    pub async fn add_running(&self, machine: &str, host: &str) -> Agent {
        let agent = self.add_host(host).await;
        self.add_machine(machine, on_host(host)).await;
        self.wait_running(machine).await;
        agent
    }

    /// Waits until the Machine has its Node, and returns the ByoMachine.
    pub async fn wait_running(&self, name: &str) -> Object {
        let machine = self
            .wait(BYO_MACHINE, name, |machine| {
                machine.holds(HOST_READY) && machine.holds("Ready")
            })
            .await;
        self.wait(self.machines(), name, |owner| {
            owner.text("/status/phase") == "Running"
        })
        .await;
        machine
    }

    /// Waits until a host refers to the machine, and returns that host.
    pub async fn wait_host_of(&self, machine: &str) -> Object {
        let refers_to_machine = |host: &Object| machine_of(host) == machine;
        let hosts = self
            .wait_list(BYO_HOST, |hosts| hosts.iter().any(refers_to_machine))
            .await;
        hosts.into_iter().find(refers_to_machine).unwrap()
    }

    /// Waits until a host can be claimed, and its agent reports that it waits for a machine.
    pub async fn wait_free(&self, name: &str) -> Object {
        self.wait(BYO_HOST, name, |host| {
            is_unclaimed(host)
                && host.annotation(NEEDS_RESET).is_none()
                && host.reason(BOOTSTRAPPED) == "WaitingForMachineRefToBeAssigned"
        })
        .await
    }

    /// Waits until [`HOST_READY`] is false for this reason.
    pub async fn wait_unready(&self, name: &str, reason: &str) -> Object {
        let machine = self
            .wait(BYO_MACHINE, name, |machine| {
                machine.reason(HOST_READY) == reason
            })
            .await;
        let condition = machine.condition(HOST_READY);
        assert!(
            condition["status"] == "False" && condition["severity"] == "Info",
            "{condition}"
        );
        machine
    }

    /// Waits until `Ready` is false with a message that has these words, and checks that the
    /// plugin did not trap.
    pub async fn wait_problem(&self, name: &str, words: &[&str]) -> Object {
        let machine = self
            .wait(BYO_MACHINE, name, |machine| {
                !machine.holds("Ready")
                    && words
                        .iter()
                        .all(|word| machine.message("Ready").contains(word))
            })
            .await;
        assert_ne!(machine.reason("Ready"), "PluginTrapped");
        machine
    }

    /// Checks that a machine finds no host, even in a pass that begins now, and that
    /// it has no timer to look again.
    pub async fn assert_finds_no_host(&self, name: &str) {
        self.wait_unready(name, "BYOHostsUnavailable").await;
        self.host
            .assert_waits_without_timer(BYO_MACHINE, name)
            .await;
        let machine = self.get(BYO_MACHINE, name).await;
        assert_eq!(machine.reason(HOST_READY), "BYOHostsUnavailable");
    }

    /// Returns the names of the hosts that show any part of a claim.
    pub async fn claimed(&self) -> Vec<String> {
        let hosts = self.list(BYO_HOST).await;
        let claimed = hosts.iter().filter(|host| !is_unclaimed(host));
        claimed.map(|host| host.name().into()).collect()
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}

/// Waits until the plugin has seen every change to an attached host. It adds a wrong annotation,
/// and waits for the plugin to remove it.
pub async fn wait_cached(api: &Api, host: &str) {
    const MACHINE_GONE: &str = "byoh.capwasm.cluster.x-k8s.io/machine-gone";
    api.annotate(BYO_HOST, host, MACHINE_GONE, Some("stale"))
        .await;
    api.wait(BYO_HOST, host, |host| {
        host.annotation(MACHINE_GONE).is_none()
    })
    .await;
}

pub fn byo_cluster(port: u16) -> Value {
    let endpoint = json!({"host": ENDPOINT, "port": port});
    json!({"spec": {"controlPlaneEndpoint": endpoint, "bundleLookupBaseRegistry": REGISTRY}})
}

pub fn on_any_host() -> Value {
    json!({})
}

pub fn on_host(name: &str) -> Value {
    json!({"selector": {"matchLabels": {"name": name}}})
}

/// Adds a reference, without a namespace, to the installer template [`MAIN`].
pub fn with_installer(mut spec: Value) -> Value {
    spec["installerRef"] = reference(INSTALLER_TEMPLATE, MAIN);
    spec
}

pub fn reference(kind: Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "name": name})
}

pub fn machine_of(host: &Object) -> &str {
    host.text("/status/machineRef/name")
}

pub fn is_unclaimed(host: &Object) -> bool {
    host.label(CLUSTER_NAME)
        .or(host.label(MACHINE_NAME))
        .is_none()
        && machine_of(host).is_empty()
}

pub fn is_released(host: &Object) -> bool {
    host.annotation(UNREGISTERING).is_some()
}

#[track_caller]
pub fn assert_unprovisioned(machine: &Object) {
    assert!(
        machine.text("/spec/providerID").is_empty()
            && !machine.is("/status/ready")
            && !machine.holds(HOST_READY),
        "{machine:?}"
    );
}

#[track_caller]
pub fn assert_controlled_by(object: &Object, owner: &Object) {
    let mut owners = object.items("/metadata/ownerReferences").iter();
    assert!(
        owners.any(|other| other["uid"] == owner.uid() && other["controller"] == true),
        "{object:?}"
    );
}
