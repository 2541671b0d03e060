//! The cluster on Proxmox VE: a simulator in which the plugin clones a template onto
//! three nodes, with addresses from a pool.

use anyhow::Result;
use capwasm_sim::proxmox::{
    Options, Power, Proxmox,
    world::{NODES, TEMPLATE},
};
use capwasm_testbed::{Bed, Flavour, Kind, Object, Plugin, eventually, kinds, standin::capi::Capi};
use futures::future::join_all;
use serde_json::json;

use crate::{machines::Plan, story::BEAT};

pub const PLAN: Plan = Plan {
    cluster: "pve",
    machines: &["pve-control", "pve-worker-1", "pve-worker-2"],
    kind: Kind::namespaced(
        "infrastructure.cluster.x-k8s.io/v1alpha2",
        "ProxmoxMachine",
        "proxmoxmachines",
    ),
    progress,
};

const CREDENTIALS: &str = "proxmox-credentials";

pub struct Pve(Proxmox);

impl Pve {
    pub async fn start() -> Result<Self> {
        let options = Options {
            task_duration: BEAT / 2,
            ..Options::default()
        };
        Ok(Self(Proxmox::start(options).await?))
    }

    pub fn url(&self) -> String {
        self.0.url()
    }

    /// It may call this simulator alone, and polls as fast as the tasks here are.
    pub fn plugin(&self) -> Result<Plugin> {
        Ok(Plugin::try_built("proxmox")?
            .allow_http(&self.url())
            .set("pollPeriod", "1s"))
    }

    pub async fn add_cluster(&self, bed: &Bed, capi: &Capi) {
        let (api, kind) = (&bed.api, Flavour::DEFAULT.shape.proxmox_cluster());
        let secret = json!({"stringData": self.0.secret()});
        api.create(kinds::SECRET, CREDENTIALS, secret).await;
        let spec = json!({
            "controlPlaneEndpoint": {"host": "192.0.2.9", "port": 6443},
            "credentialsRef": {"name": CREDENTIALS},
            "allowedNodes": NODES,
            "ipv4Config": {"addresses": ["192.0.2.10-192.0.2.99"], "prefix": 24, "gateway": "192.0.2.1"},
            "dnsServers": ["192.0.2.1"],
        });
        api.create(kind, PLAN.cluster, json!({"spec": spec})).await;
        capi.add_cluster(api, PLAN.cluster, kind).await;

        let spec = json!({
            "sourceNode": NODES[0],
            "templateID": TEMPLATE,
            "memoryMiB": 4096,
            "network": {"networkDevices": [{"bridge": "vmbr0"}]},
        });
        for name in PLAN.machines {
            api.create(PLAN.kind, name, json!({"spec": spec})).await;
            PLAN.add_owner(bed, capi, name).await;
        }
    }

    /// Does what each VM's kubelet would, once the VM runs.
    pub async fn register_nodes(&self, bed: &Bed) {
        let register = async |name: &&str| {
            let uuid = eventually(&format!("the VM {name} to run"), async || {
                let datacenter = self.0.datacenter();
                let vm = datacenter.vm(name);
                let running = vm.filter(|vm| vm.power == Power::Running);
                let uuid = running.and_then(|vm| vm.uuid()).map(String::from);
                uuid.ok_or_else(|| format!("{vm:?}"))
            })
            .await;
            tokio::time::sleep(BEAT).await;
            let node = json!({"spec": {"providerID": format!("proxmox://{uuid}")}});
            let workload = &bed.workload().await.api;
            workload.create(kinds::NODE, name, node).await;
        };
        join_all(PLAN.machines.iter().map(register)).await;
    }

    /// What the plugin has made there.
    pub fn inventory(&self) -> String {
        let datacenter = self.0.datacenter();
        let vms = PLAN.machines.iter().flat_map(|name| datacenter.named(name));
        let (vms, isos) = (vms.count(), datacenter.isos.len());
        format!("In Proxmox VE: VMs: {vms}, ISOs: {isos}")
    }
}

fn progress<'a>(machine: &'a Object, _hosts: &'a [Object]) -> (&'a str, &'a str) {
    let state = match machine.reason("VirtualMachineProvisioned") {
        "WaitingForDiskReconciliation" => "Configuring",
        "WaitingForStaticIPAllocation" => "Addressing",
        "WaitingForBootstrapDataReconciliation" => "Uploading",
        "WaitingForVMPowerUp" | "WaitingForCloudInit" => "Booting",
        "Provisioned" => "Joining",
        reason if reason.starts_with("WaitingFor") => "Pending",
        reason => reason,
    };
    (machine.text("/status/proxmoxNode"), state)
}
