//! The setup and the helpers that all scenarios of this provider share.

use std::ops::Deref;

pub use capwasm_sim::{
    Call, Calls,
    proxmox::{world::*, *},
};
pub use capwasm_testbed::{
    Api, Bed, Flavour, Host, Kind, Object, Plugin, Shape, assert_mentions, eventually,
    kinds::*,
    proxmox::PROXMOX,
    scenarios,
    standin::{
        capi::{self, CLUSTER_NAME, Capi, PAUSED},
        ipam::Ipam,
    },
};
pub use serde_json::{Value, json};

pub use crate::cloudstack::world::{
    assert_controlled_by, control_plane, merged, share_secret, write_secret,
};

pub const MACHINE_FINALIZER: &str = "proxmoxmachine.infrastructure.cluster.x-k8s.io";

/// The host's annotations. The last is also its finalizer on a Secret.
pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
pub const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";
pub const HELD_BY_HOST: &str = "capwasm.cluster.x-k8s.io/credentials";

/// The Cluster that [`World::start`] makes.
pub const MAIN: &str = "main";
/// The Secret with the simulator's address, token and authority.
pub const CREDENTIALS: &str = "credentials";

/// A host that runs the proxmox plugin, the stand-ins and a simulator. It derefs to
/// an administrator's client for the management cluster.
pub struct World {
    pub host: Host,
    pub capi: Capi,
    pub ipam: Ipam,
    pub sim: Proxmox,
    pub bed: Bed,
}

impl World {
    /// Starts a world with the Cluster [`MAIN`], provisioned.
    pub async fn start(flavour: Flavour) -> Self {
        Self::start_with(flavour, with_shared_storage(), plugin()).await
    }

    pub async fn start_with(flavour: Flavour, options: Options, plugin: Plugin) -> Self {
        let world = Self::empty_with(flavour, options, plugin).await;
        world.add_cluster(MAIN, json!({})).await;
        world.wait_provisioned(MAIN).await;
        world
    }

    /// Starts a world that has only the Secret [`CREDENTIALS`].
    pub async fn empty(flavour: Flavour) -> Self {
        Self::empty_with(flavour, with_shared_storage(), plugin()).await
    }

    pub async fn empty_with(flavour: Flavour, options: Options, plugin: Plugin) -> Self {
        let sim = Proxmox::start(options).await.expect("a simulator");
        let bed = Bed::lease(flavour, &[PROXMOX]).await;
        let (digest, capi, ipam) = tokio::join!(
            bed.install(&plugin),
            Capi::start(&bed),
            Ipam::start(&bed.api, bed.flavour.shape)
        );
        let host = bed.host().start().await;
        bed.wait_running("proxmox", &digest).await;
        write_secret(&bed.api, CREDENTIALS, sim.secret()).await;
        Self {
            host,
            capi,
            ipam,
            sim,
            bed,
        }
    }

    /// The one of two values that goes with the provider's version.
    pub fn pick<T>(&self, v1alpha1: T, v1alpha2: T) -> T {
        self.bed.flavour.shape.pick(v1alpha1, v1alpha2)
    }

    pub fn clusters(&self) -> Kind {
        self.bed.flavour.shape.cluster()
    }

    pub fn machines(&self) -> Kind {
        self.bed.flavour.shape.machine()
    }

    pub fn px_clusters(&self) -> Kind {
        self.bed.flavour.shape.proxmox_cluster()
    }

    pub fn px_machines(&self) -> Kind {
        self.bed.flavour.shape.proxmox_machine()
    }

    /// A ProxmoxMachine's main condition.
    pub fn vm_condition(&self) -> &'static str {
        self.pick("VMProvisioned", "VirtualMachineProvisioned")
    }

    /// Whether a ProxmoxCluster or ProxmoxMachine tells Cluster API that it is ready.
    pub fn is_ready(&self, object: &Object) -> bool {
        object.is(self.pick("/status/ready", "/status/initialization/provisioned"))
    }

    /// Adds a Cluster, and its ProxmoxCluster with [`cluster_spec`].
    pub async fn add_cluster(&self, name: &str, spec: Value) {
        let kind = self.px_clusters();
        self.create(kind, name, json!({"spec": cluster_spec(spec)}))
            .await;
        self.capi.add_cluster(self, name, kind).await;
    }

    /// Adds another namespace, with a Cluster [`MAIN`] and credentials for the same simulator.
    pub async fn add_tenant(&self, namespace: &str) -> Api {
        let api = self.add_namespace(namespace).await;
        let kind = self.px_clusters();
        write_secret(&api, CREDENTIALS, self.sim.secret()).await;
        api.create(kind, MAIN, json!({"spec": cluster_spec(json!({}))}))
            .await;
        self.capi.add_cluster(&api, MAIN, kind).await;
        api.wait(kind, MAIN, |cluster| cluster.holds("Ready")).await;
        api
    }

    /// Adds a ProxmoxMachine from this manifest, and its Machine, in a tenant's namespace.
    pub async fn add_machine_in(&self, tenant: &Api, name: &str, manifest: Value) {
        let kind = self.px_machines();
        tenant.create(kind, name, manifest).await;
        self.capi
            .add_machine(tenant, MAIN, name, kind, json!({}))
            .await;
    }

    /// Waits until Cluster API has seen the infrastructure turn ready, and returns
    /// the ProxmoxCluster.
    pub async fn wait_provisioned(&self, name: &str) -> Object {
        self.wait(self.clusters(), name, |cluster| {
            cluster.text("/status/phase") == "Provisioned"
        })
        .await;
        self.get(self.px_clusters(), name).await
    }

    /// A clone of the simulator's template with one NIC, with `extra` merged in.
    pub fn machine_spec(&self, extra: Value) -> Value {
        let spec = json!({
            "sourceNode": NODES[0],
            "templateID": TEMPLATE,
            "network": self.one_nic(json!({"bridge": "vmbr0"})),
        });
        merged(spec, extra)
    }

    /// A `network` that has only this device, as `net0`.
    pub fn one_nic(&self, device: Value) -> Value {
        self.pick(
            json!({"default": device}),
            json!({"networkDevices": [device]}),
        )
    }

    /// Adds a Machine to [`MAIN`], and its ProxmoxMachine with [`Self::machine_spec`].
    pub async fn add_machine(&self, name: &str, spec: Value) {
        self.add_machine_to(MAIN, name, spec, json!({})).await;
    }

    /// Adds a machine to any Cluster, with `owner` merged into the Machine.
    pub async fn add_machine_to(&self, cluster: &str, name: &str, spec: Value, owner: Value) {
        let kind = self.px_machines();
        self.create(kind, name, json!({"spec": self.machine_spec(spec)}))
            .await;
        self.capi
            .add_machine_with(self, cluster, name, kind, owner)
            .await;
    }

    /// Waits until a ProxmoxMachine passes `check`.
    pub async fn wait_machine(&self, name: &str, check: impl Fn(&Object) -> bool) -> Object {
        self.wait(self.px_machines(), name, check).await
    }

    pub async fn wait_ready(&self, name: &str) -> Object {
        self.wait_machine(name, |machine| self.is_ready(machine))
            .await
    }

    /// Waits until a ProxmoxMachine's main condition is false for this reason, with
    /// a message that has all these words in any case.
    pub async fn wait_shown(&self, name: &str, reason: &str, words: &[&str]) -> Object {
        let condition = self.vm_condition();
        self.wait_machine(name, |machine| {
            let message = machine.message(condition).to_lowercase();
            machine.condition(condition)["status"] == "False"
                && machine.reason(condition) == reason
                && words
                    .iter()
                    .all(|word| message.contains(&word.to_lowercase()))
        })
        .await
    }

    /// Waits until a ProxmoxMachine has failed permanently, with this `failureReason`
    /// where its version has one.
    pub async fn wait_failed(&self, name: &str, failure: &str) -> Object {
        let machine = self.wait_shown(name, "VMProvisionFailed", &[failure]).await;
        assert_eq!(
            machine.text("/status/failureReason"),
            self.pick(failure, "")
        );
        machine
    }

    /// Registers a ready machine's Node, which gives the Machine its `nodeRef`.
    pub async fn register_node(&self, name: &str) -> Object {
        let machine = self.wait_ready(name).await;
        let node = json!({"spec": {"providerID": machine.text("/spec/providerID")}});
        self.bed.workload().await.api.create(NODE, name, node).await;
        self.wait(self.machines(), name, |owner| {
            owner.text("/status/phase") == "Running"
        })
        .await;
        machine
    }

    /// Gives a Machine the condition `Available`, which only v1beta2 has.
    pub async fn mark_available(&self, name: &str) {
        if self.bed.flavour.shape == Shape::V1Beta1 {
            return;
        }
        let available = json!({
            "type": "Available", "status": "True", "reason": "Available", "message": "",
            "lastTransitionTime": "2025-01-01T00:00:00Z",
        });
        eventually("the Machine to be marked", async || {
            let owner = self.get(self.machines(), name).await;
            let mut conditions = owner.items("/status/conditions").to_vec();
            conditions.push(available.clone());
            let status = json!({"status": {"conditions": conditions}});
            let marked = self.try_amend(&owner, status).await;
            marked.map(drop).map_err(|error| error.message)
        })
        .await;
    }

    /// Deletes a Machine, and waits until it and its ProxmoxMachine are gone.
    pub async fn remove_machine(&self, name: &str) {
        self.delete(self.machines(), name).await;
        self.wait_removed(name).await;
    }

    pub async fn wait_removed(&self, name: &str) {
        self.wait_gone(self.machines(), name).await;
        self.wait_gone(self.px_machines(), name).await;
    }

    pub async fn remove_cluster(&self, name: &str) {
        self.delete(self.clusters(), name).await;
        self.wait_gone(self.clusters(), name).await;
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}

/// Returns the options of a simulator whose template can be cloned to every node.
fn with_shared_storage() -> Options {
    Options {
        shared_storage: true,
        ..Options::default()
    }
}

/// The plugin with a short period, and a grant for simulators.
pub fn plugin() -> Plugin {
    // Any port, so that all tests share one run of `capwasm pack`.
    Plugin::built("proxmox")
        .set("pollPeriod", "200ms")
        .allow_http("https://127.0.0.1:*")
}

/// A ProxmoxCluster's spec with [`CREDENTIALS`] and an IPv4 pool, with `extra` merged in.
pub fn cluster_spec(extra: Value) -> Value {
    let spec = json!({
        "controlPlaneEndpoint": {"host": "10.0.0.5", "port": 6443},
        "ipv4Config": {"addresses": ["10.0.0.10-10.0.0.99"], "prefix": 24, "gateway": "10.0.0.1"},
        "dnsServers": ["10.0.0.2"],
        "credentialsRef": {"name": CREDENTIALS},
    });
    merged(spec, extra)
}

/// The ID that a ProxmoxMachine has recorded.
#[track_caller]
pub fn vm_id(machine: &Object) -> u32 {
    let id = machine["spec"]["virtualMachineID"].as_u64();
    id.and_then(|id| id.try_into().ok()).expect("a VM's ID")
}
