//! All four providers in one cluster, with their stand-ins and simulators.

use std::{
    sync::atomic::{AtomicU8, Ordering},
    time::Duration,
};

use anyhow::Result;
use capwasm_sim::{cloudstack::world as cloud, proxmox::world as datacenter};
use serde_json::{Value, json};

use crate::{
    Api, Bed, Clouds, Flavour, Kind, Plugin, Shape,
    cloudstack::{CLOUDSTACK, CS_CLUSTER, CS_MACHINE, CS_TEMPLATE},
    kinds,
    proxmox::PROXMOX,
    standin::{
        byoh::{BYO_CLUSTER, BYO_MACHINE, BYOH, INSTALLER_TEMPLATE},
        capi::{CONTROL_PLANE, Capi, controlled_by},
        ipam::Ipam,
        metal::{METAL, METAL_CLUSTER, METAL_MACHINE, MetalManager},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Metal,
    Byo,
    CloudStack,
    Proxmox,
}

impl Backend {
    pub const ALL: [Self; 4] = [Self::Metal, Self::Byo, Self::CloudStack, Self::Proxmox];

    pub fn plugin(self) -> &'static str {
        [METAL, BYOH, CLOUDSTACK, PROXMOX][self as usize].plugin
    }

    /// The name of the Secret that its clusters share, if it needs one.
    pub fn credentials(self) -> Option<&'static str> {
        match self {
            Self::Metal | Self::Byo => None,
            Self::CloudStack => Some("cloudstack-credentials"),
            Self::Proxmox => Some("proxmox-credentials"),
        }
    }

    pub fn cluster(self) -> Kind {
        self.cluster_in(Flavour::DEFAULT.shape)
    }

    pub fn machine(self) -> Kind {
        self.machine_in(Flavour::DEFAULT.shape)
    }

    pub fn cluster_in(self, shape: Shape) -> Kind {
        [
            METAL_CLUSTER,
            BYO_CLUSTER,
            CS_CLUSTER,
            shape.proxmox_cluster(),
        ][self as usize]
    }

    pub fn machine_in(self, shape: Shape) -> Kind {
        [
            METAL_MACHINE,
            BYO_MACHINE,
            CS_MACHINE,
            shape.proxmox_machine(),
        ][self as usize]
    }

    /// The spec of a machine in a cluster that [`Fleet::add_cluster`] made.
    pub fn machine_spec(self, shape: Shape, cluster: &str) -> Value {
        let device = json!({"bridge": "vmbr0"});
        match self {
            Self::Metal => json!({"serverClassRef": {"kind": "ServerClass", "name": "any"}}),
            Self::Byo => json!({"installerRef": {
                "apiVersion": INSTALLER_TEMPLATE.api_version,
                "kind": INSTALLER_TEMPLATE.kind,
                "name": cluster,
            }}),
            Self::CloudStack => json!({
                "offering": {"name": cloud::MEDIUM},
                "template": {"name": cloud::TEMPLATE},
            }),
            Self::Proxmox => json!({
                "sourceNode": datacenter::NODES[0],
                "templateID": datacenter::TEMPLATE,
                "memoryMiB": 4096,
                "network": shape.pick(json!({"default": device}), json!({"networkDevices": [device]})),
            }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    ControlPlane,
    Worker,
}

/// The stand-ins and the simulators. It has no host, plugin, server or BYO host yet.
pub struct Fleet {
    pub capi: Capi,
    pub manager: MetalManager,
    pub clouds: Clouds,
    pub ipam: Ipam,
    subnets: AtomicU8,
    pub bed: Bed,
}

impl Fleet {
    /// A real control plane with the CRDs of all four providers.
    pub async fn lease() -> Result<Bed> {
        Self::lease_with(Flavour::DEFAULT.on_real_server()).await
    }

    pub async fn lease_with(flavour: Flavour) -> Result<Bed> {
        Bed::try_lease(flavour, &[METAL, BYOH, CLOUDSTACK, PROXMOX]).await
    }

    /// Starts the stand-ins and the simulators, whose VMs take `boot_time` to boot.
    pub async fn start(bed: Bed, boot_time: Duration) -> Result<Self> {
        let (capi, manager, ipam) = tokio::join!(
            Capi::start(&bed),
            MetalManager::start(&bed),
            Ipam::start(&bed.api, bed.flavour.shape)
        );
        let clouds = Clouds::start(&bed, boot_time).await?;
        let fleet = Self {
            ipam,
            subnets: AtomicU8::new(0),
            capi,
            manager,
            clouds,
            bed,
        };
        fleet.add_credentials(&fleet.bed.api).await;
        Ok(fleet)
    }

    /// Creates the clouds' Secrets in the client's namespace. The test's own namespace has them.
    pub async fn add_credentials(&self, api: &Api) {
        for (backend, values) in [
            (Backend::CloudStack, self.clouds.cloud.secret()),
            (Backend::Proxmox, self.clouds.pve.secret()),
        ] {
            let name = backend.credentials().expect("a cloud has credentials");
            api.create(kinds::SECRET, name, json!({"stringData": values}))
                .await;
        }
    }

    /// The backend's plugin with default settings, and a grant for its simulator only.
    pub fn plugin_at_defaults(&self, backend: Backend) -> Result<Plugin> {
        let plugin = Plugin::try_built(backend.plugin())?;
        Ok(match self.clouds.origin(backend) {
            Some(origin) => plugin.allow_http(&origin),
            None => plugin,
        })
    }

    /// The backend's plugin, set to poll often enough for the simulators' short jobs.
    pub fn plugin(&self, backend: Backend) -> Result<Plugin> {
        let plugin = self.plugin_at_defaults(backend)?;
        Ok(match backend {
            Backend::Metal | Backend::Byo => plugin,
            Backend::CloudStack => plugin.set("pollPeriod", "500ms"),
            Backend::Proxmox => plugin.set("pollPeriod", "1s"),
        })
    }

    /// Adds a Cluster with its infrastructure cluster, and no machines.
    pub async fn add_cluster(&self, backend: Backend, name: &str) {
        self.add_cluster_with(backend, name, json!({})).await;
    }

    /// Adds a cluster with `extra` merged into the infrastructure cluster's spec.
    pub async fn add_cluster_with(&self, backend: Backend, name: &str, extra: Value) {
        self.add_cluster_in(&self.bed.api, backend, name, extra)
            .await;
    }

    /// Adds a cluster in the client's namespace.
    pub async fn add_cluster_in(&self, api: &Api, backend: Backend, name: &str, extra: Value) {
        let subnet = format!("10.{}.0", self.subnets.fetch_add(1, Ordering::Relaxed));
        let endpoint = json!({"host": format!("{subnet}.9"), "port": 6443});
        let mut spec = match backend {
            Backend::Metal | Backend::Byo => json!({"controlPlaneEndpoint": endpoint}),
            // The plugin makes the network, and picks the endpoint.
            Backend::CloudStack => json!({
                "controlPlaneEndpoint": {"host": "", "port": 6443},
                "failureDomains": [{
                    "name": cloud::ZONES[0],
                    "acsEndpoint": {"name": backend.credentials(), "namespace": api.namespace()},
                    "zone": {"name": cloud::ZONES[0], "network": {"name": name}},
                }],
            }),
            Backend::Proxmox => json!({
                "controlPlaneEndpoint": endpoint,
                "credentialsRef": {"name": backend.credentials()},
                "allowedNodes": datacenter::NODES,
                "ipv4Config": {
                    "addresses": [format!("{subnet}.10-{subnet}.250")],
                    "prefix": 24,
                    "gateway": format!("{subnet}.1"),
                },
                "dnsServers": [format!("{subnet}.1")],
            }),
        };
        json_patch::merge(&mut spec, &extra);
        let kind = backend.cluster_in(self.bed.flavour.shape);
        api.create(kind, name, json!({"spec": spec})).await;
        self.capi.add_cluster(api, name, kind).await;

        match backend {
            Backend::Byo => {
                // It only ends up in scripts, which the stand-in agents never run.
                let bundles =
                    json!({"bundleRepo": "registry.example/bundles", "bundleType": "k8s"});
                let mut template =
                    controlled_by(&api.get(self.bed.flavour.shape.cluster(), name).await);
                template["spec"] = json!({"template": {"spec": bundles}});
                api.create(INSTALLER_TEMPLATE, name, template).await;
            }
            // An affinity group is named after its machines' owner.
            Backend::CloudStack => {
                self.capi
                    .add_machine_set(api, name, name, CS_TEMPLATE, 2)
                    .await;
            }
            Backend::Metal | Backend::Proxmox => {}
        }
    }

    /// Adds a Machine with its infrastructure machine.
    pub async fn add_machine(&self, backend: Backend, cluster: &str, name: &str, role: Role) {
        self.add_machine_in(&self.bed.api, backend, cluster, name, role)
            .await;
    }

    /// Adds a machine in the client's namespace.
    pub async fn add_machine_in(
        &self,
        api: &Api,
        backend: Backend,
        cluster: &str,
        name: &str,
        role: Role,
    ) {
        let shape = self.bed.flavour.shape;
        let kind = backend.machine_in(shape);
        let mut spec = backend.machine_spec(shape, cluster);
        let mut owner = match (backend, role) {
            (_, Role::ControlPlane) => json!({"metadata": {"labels": {CONTROL_PLANE: ""}}}),
            (Backend::CloudStack, Role::Worker) => {
                spec["affinity"] = "anti".into();
                controlled_by(&api.get(shape.machine_set(), cluster).await)
            }
            (_, Role::Worker) => json!({}),
        };
        owner["spec"]["version"] = "v1.34.3".into();
        api.create(kind, name, json!({"spec": spec})).await;
        self.capi
            .add_machine_with(api, cluster, name, kind, owner)
            .await;
    }
}
