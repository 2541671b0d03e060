//! A host with some providers, and two tenants.

use std::{sync::Mutex, time::Duration};

use capwasm_sim::vms::Vms;
use capwasm_testbed::{
    Api, Backend, Bed, Flavour, Fleet, Host, Kind, Object, Plugin,
    cloudstack::CLOUDSTACK,
    eventually, example,
    kinds::{self, SECRET},
    proxmox::PROXMOX,
    standin::{
        byoh::{Agent, BYOH, NewAgent},
        metal::METAL,
    },
};
use serde_json::{Value, json};

pub const ALLOWED_NAMESPACES: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
pub const ALLOWED_SELECTOR: &str = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Metal,
    Byo,
    CloudStack,
    Proxmox,
    /// The Rust example.
    Example,
}

impl Provider {
    pub const ALL: [Self; 5] = [
        Self::Metal,
        Self::Byo,
        Self::CloudStack,
        Self::Proxmox,
        Self::Example,
    ];
    /// The providers that need credentials.
    pub const CLOUDS: [Self; 3] = [Self::CloudStack, Self::Proxmox, Self::Example];

    pub fn backend(self) -> Option<Backend> {
        Backend::ALL.get(self as usize).copied()
    }

    pub fn plugin(self) -> &'static str {
        self.backend().map_or("example", Backend::plugin)
    }

    pub fn cluster(self) -> Kind {
        self.backend().map_or(example::CLUSTER, Backend::cluster)
    }

    pub fn machine(self) -> Kind {
        self.backend().map_or(example::MACHINE, Backend::machine)
    }

    /// The name of the Secret that each tenant has for it, if it needs one.
    pub fn credentials(self) -> Option<&'static str> {
        let of_example = Some("example-credentials");
        self.backend().map_or(of_example, Backend::credentials)
    }

    /// The name of a tenant's Cluster, and of its infrastructure cluster.
    pub fn cluster_name(self, tenant: &Api) -> String {
        format!("{}-{}", tenant.namespace(), self.plugin())
    }
}

pub struct World {
    /// The client of the tenant in the namespace `team-a`. It cannot list across namespaces.
    pub a: Api,
    /// The client of the tenant in the namespace `team-b`.
    pub b: Api,
    /// An administrator's client.
    pub admin: Api,
    pub host: Host,
    pub agents: Mutex<Vec<Agent>>,
    /// The example provider's service.
    pub vms: Vms,
    pub fleet: Fleet,
}

impl World {
    /// The host runs the plugins of `providers`. Each tenant has credentials of its own for
    /// the same simulators, and no cluster yet.
    pub async fn start(providers: &[Provider]) -> Self {
        Self::start_on(Flavour::DEFAULT, providers).await
    }

    /// Starts the same world on a real API server.
    pub async fn start_real(providers: &[Provider]) -> Self {
        Self::start_on(Flavour::DEFAULT.on_real_server(), providers).await
    }

    async fn start_on(flavour: Flavour, providers: &[Provider]) -> Self {
        let example = capwasm_testbed::Provider {
            plugin: "example-rust",
            upstream: "",
            upstream_labels: &[],
        };
        let crds = [METAL, BYOH, CLOUDSTACK, PROXMOX, example];
        let bed = Bed::lease(flavour, &crds).await;
        let world = Self {
            a: add_tenant(&bed, "team-a").await,
            b: add_tenant(&bed, "team-b").await,
            admin: bed.api.clone(),
            host: bed.host().start().await,
            agents: Mutex::default(),
            vms: Vms::start(([127, 0, 0, 1], 0).into(), POLL_INTERVAL)
                .await
                .unwrap(),
            fleet: Fleet::start(bed, POLL_INTERVAL).await.unwrap(),
        };
        for tenant in [&world.a, &world.b] {
            world.fleet.add_credentials(tenant).await;
            let name = Provider::Example.credentials().unwrap();
            let secret = json!({"stringData": world.vms.secret()});
            tenant.create(SECRET, name, secret).await;
        }
        for &provider in providers {
            world.install(&world.plugin(provider)).await;
        }
        world
    }

    /// Returns a provider's plugin, which may call its simulator and polls it often.
    pub fn plugin(&self, provider: Provider) -> Plugin {
        match provider.backend() {
            Some(backend) => self.fleet.plugin(backend).unwrap(),
            None => example::example("rust"),
        }
    }

    /// Installs a plugin, and waits until it runs.
    pub async fn install(&self, plugin: &Plugin) {
        let digest = self.fleet.bed.install(plugin).await;
        self.fleet.bed.wait_running(plugin.name(), &digest).await;
    }

    pub async fn add_cluster(&self, tenant: &Api, provider: Provider) {
        self.add_cluster_with(tenant, provider, json!({})).await;
    }

    /// `extra` is merged into the infrastructure cluster's spec.
    pub async fn add_cluster_with(&self, tenant: &Api, provider: Provider, extra: Value) {
        let fleet = &self.fleet;
        let name = &provider.cluster_name(tenant);
        if let Some(backend) = provider.backend() {
            return fleet.add_cluster_in(tenant, backend, name, extra).await;
        }
        let mut spec = json!({"credentials": {"name": provider.credentials()}});
        json_patch::merge(&mut spec, &extra);
        let kind = provider.cluster();
        tenant.create(kind, name, json!({"spec": spec})).await;
        fleet.capi.add_cluster(tenant, name, kind).await;
    }

    /// Adds a worker to the tenant's cluster, and a Server or a host of that name for it.
    /// Names must differ between tenants and providers, since all Nodes are in one cluster.
    pub async fn add_machine(&self, tenant: &Api, provider: Provider, name: &str) {
        match provider {
            Provider::Metal => self.add_server(name, json!({})).await,
            Provider::Byo => self.add_host(tenant, name).await,
            _ => {}
        }
        self.add_machine_with(tenant, provider, name, json!({}))
            .await;
    }

    /// Adds the objects alone. `extra` is merged into the infrastructure machine.
    pub async fn add_machine_with(
        &self,
        tenant: &Api,
        provider: Provider,
        name: &str,
        extra: Value,
    ) {
        let cluster = &provider.cluster_name(tenant);
        let kind = provider.machine();
        let spec = match provider.backend() {
            Some(backend) => backend.machine_spec(Flavour::DEFAULT.shape, cluster),
            None => json!({"image": "debian-13", "credentials": {"name": provider.credentials()}}),
        };
        let mut machine = json!({"spec": spec});
        json_patch::merge(&mut machine, &extra);
        tenant.create(kind, name, machine).await;
        let version = json!({"spec": {"version": "v1.34.3"}});
        let capi = &self.fleet.capi;
        capi.add_machine_with(tenant, cluster, name, kind, version)
            .await;
    }

    /// Registers an accepted Server, into which `extra` is merged.
    pub async fn add_server(&self, name: &str, extra: Value) {
        let mut server = json!({"spec": {"accepted": true}});
        json_patch::merge(&mut server, &extra);
        self.fleet.manager.register(name, server).await;
    }

    /// Starts an agent that registers in the tenant's namespace.
    pub async fn add_host(&self, tenant: &Api, name: &str) {
        let agent = NewAgent::on(&self.fleet.bed, name).await;
        let agent = agent.within(tenant.namespace()).start().await;
        self.agents.lock().unwrap().push(agent);
    }

    pub async fn wait_ready(&self, tenant: &Api, provider: Provider, name: &str) -> Object {
        let is_ready = |machine: &Object| machine.holds("Ready");
        tenant.wait(provider.machine(), name, is_ready).await
    }

    /// Deletes the tenant's Cluster, and waits until it has gone with all its machines.
    pub async fn delete_cluster(&self, tenant: &Api, provider: Provider) {
        let kind = Flavour::DEFAULT.shape.cluster();
        let name = provider.cluster_name(tenant);
        tenant.delete(kind, &name).await;
        tenant.wait_gone(kind, &name).await;
    }
}

/// Makes a namespace, and a user who has `edit` and the Cluster API kinds there and nothing else.
async fn add_tenant(bed: &Bed, namespace: &str) -> Api {
    let admin = bed.api.add_namespace(namespace).await;
    let groups = [
        "",
        "infrastructure.",
        "bootstrap.",
        "controlplane.",
        "ipam.",
    ];
    let groups = groups.map(|prefix| format!("{prefix}cluster.x-k8s.io"));
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    admin
        .create(kinds::ROLE, "cluster-api", json!({"rules": rules}))
        .await;
    for (kind, name) in [("ClusterRole", "edit"), ("Role", "cluster-api")] {
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "User", "name": namespace}],
        });
        admin.create(kinds::ROLE_BINDING, name, binding).await;
    }
    let tenant = bed.api_as(namespace, "tenants").within(namespace);
    eventually("the tenant's rights", async || {
        for kind in [SECRET, bed.flavour.shape.cluster()] {
            let answer = tenant.try_get(kind, "any").await;
            answer.map_err(|error| error.to_string())?;
        }
        Ok(())
    })
    .await;
    tenant
}
