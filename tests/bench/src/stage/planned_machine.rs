//! One machine that is about to be made, and what stands ready for it.

use anyhow::Result;
use capwasm_sim::cloudstack::world::ZONES;
use capwasm_testbed::{
    Api, Backend, Bed, Kind, Object, kinds,
    standin::{
        byoh::BYO_HOST,
        capi::{CLUSTER_NAME, controlled_by},
        metal::{SERVER, SERVER_UUID, hardware},
    },
};
use serde_json::{Value, json};

/// How the pool of Servers or ByoHosts begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Hosts {
    /// Free, and each with its Node.
    Free,
    /// Each has its Node, but a Server is not wiped yet, and a ByoHost still has its last cluster.
    Taken,
    /// Free, and no Node ever appears.
    WithoutNodes,
}

pub struct PlannedMachine {
    pub backend: Backend,
    pub kind: Kind,
    pub name: String,
    /// The Server or ByoHost that was added for it. It may get any other.
    pub host: String,
    body: Value,
}

impl PlannedMachine {
    /// Makes its Machine with the bootstrap data, and a host with its Node.
    pub async fn prepare(
        bed: &Bed,
        backend: Backend,
        cluster: String,
        index: usize,
        hosts: Hosts,
    ) -> Result<Self> {
        let api = &bed.api;
        let shape = bed.flavour.shape;
        let kind = backend.machine_in(shape);
        let name = format!("{cluster}-m{index}");
        let labels = json!({CLUSTER_NAME: cluster});
        let secret = format!("{name}-bootstrap");
        let data = json!({
            "metadata": {"labels": labels},
            "type": "cluster.x-k8s.io/secret",
            "stringData": {"format": "cloud-config", "value": format!("#cloud-config\nhostname: {name}\n")},
        });
        api.try_create(kinds::SECRET, &secret, data).await?;
        let mut machine = json!({"metadata": {"labels": labels}, "spec": {
            "clusterName": cluster,
            "version": "v1.34.3",
            "bootstrap": {"dataSecretName": secret},
            "infrastructureRef": shape.reference(kind, &name),
        }});
        if backend == Backend::CloudStack {
            machine["spec"]["failureDomain"] = ZONES[0].into();
        }
        let mut body = controlled_by(&api.try_create(shape.machine(), &name, machine).await?);
        body["metadata"]["labels"] = labels;
        body["spec"] = backend.machine_spec(shape, &cluster);
        if backend == Backend::Byo {
            // BYOH's webhook would have to be installed to fill this in.
            body["spec"]["installerRef"]["namespace"] = api.namespace().into();
        }

        let host = match backend {
            Backend::Metal => format!("4c4c4544-0000-4000-8000-{index:012}"),
            _ => format!("host-{index:05}"),
        };
        let planned = Self {
            backend,
            kind,
            name,
            host,
            body,
        };
        planned.add_host(bed, hosts).await?;
        Ok(planned)
    }

    async fn add_host(&self, bed: &Bed, hosts: Hosts) -> Result<()> {
        let api = &bed.api;
        let name = &*self.host;
        let is_free = hosts != Hosts::Taken;
        let (kind, host, status, node) = match self.backend {
            Backend::Metal => (
                SERVER,
                json!({"spec": {"accepted": true, "hardware": hardware(name)}}),
                json!({"ready": true, "isClean": is_free, "inUse": false}),
                json!({"metadata": {"labels": {SERVER_UUID: name}}}),
            ),
            Backend::Byo => (
                BYO_HOST,
                json!({"metadata": {"labels": (!is_free).then(|| json!({CLUSTER_NAME: "earlier"}))}, "spec": {}}),
                json!({
                    "hostinfo": {"osname": "linux", "osimage": "Ubuntu 20.04.6 LTS", "architecture": "amd64"},
                    "conditions": [{"type": "K8sNodeBootstrapSucceeded", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}],
                }),
                json!({}),
            ),
            Backend::CloudStack | Backend::Proxmox => return Ok(()),
        };
        api.try_create(kind, name, host).await?;
        // The contender may have written to it already.
        let status = json!({"status": status});
        api.try_patch(kind, &format!("{name}/status"), status)
            .await?;
        if hosts != Hosts::WithoutNodes {
            bed.workload()
                .await
                .api
                .try_create(kinds::NODE, name, node)
                .await?;
        }
        Ok(())
    }

    /// Makes the infrastructure machine, as adopted by its Machine.
    pub async fn create(&self, api: &Api) -> Result<Object> {
        Ok(api
            .try_create(self.kind, &self.name, self.body.clone())
            .await?)
    }

    /// Frees a host that began as [`Hosts::Taken`].
    pub async fn free_host(&self, api: &Api) -> Result<()> {
        let (kind, name, patch) = match self.backend {
            Backend::Metal => (
                SERVER,
                format!("{}/status", self.host),
                json!({"status": {"isClean": true}}),
            ),
            _ => (
                BYO_HOST,
                self.host.clone(),
                json!({"metadata": {"labels": {CLUSTER_NAME: null}}}),
            ),
        };
        Ok(api.try_patch(kind, &name, patch).await.map(drop)?)
    }
}
