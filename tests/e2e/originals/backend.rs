//! What machines are made of, whichever controller or management cluster has them.

use std::time::Duration;

use capwasm_testbed::{
    Audit, Clouds,
    standin::{
        byoh::{Agent, BYO_HOST, MACHINE_NAME, NewAgent, UNREGISTERING},
        capi::MOVE,
        metal::{BINDING, MetalManager},
    },
};

use super::*;

const COMPUTERS: [&str; 6] = ["c1", "c2", "c3", "c4", "c5", "c6"];

pub struct Site {
    pub metal_manager: Option<MetalManager>,
    _agents: Vec<Agent>,
    clouds: Clouds,
    backend: Backend,
    /// Where the ServerBindings or the ByoHosts are.
    pub pool: Api,
    workload: Api,
}

impl Site {
    /// Starts a site with the Servers, hosts or credentials that a user brings.
    pub async fn start(management: &Management) -> Self {
        let bed = &management.bed;
        let backend = management.backend;
        // The originals go on without waiting for the jobs that associate an address or tag a VM.
        let beat = Duration::from_millis(if management.has_original { 0 } else { 400 });
        let clouds = Clouds::start(bed, beat).await.unwrap();
        let movable = json!({"labels": {MOVE: ""}});
        let mut metal_manager = None;
        let mut agents = Vec::new();
        match backend {
            Backend::Metal => {
                let manager = metal_manager.insert(MetalManager::start(bed).await);
                manager.start_controllers();
                for name in COMPUTERS {
                    let server = json!({"metadata": movable, "spec": {"accepted": true}});
                    manager.register(name, server).await;
                }
            }
            Backend::Byo => {
                for name in COMPUTERS {
                    let mut agent = NewAgent::on(bed, name).await;
                    if management.has_original {
                        agent = agent.skip_installation();
                    }
                    agents.push(agent.start().await);
                }
            }
            Backend::CloudStack => {
                let keys = json!({"metadata": movable, "stringData": clouds.cloud.secret()});
                bed.api.create(kinds::SECRET, "cloudstack", keys).await;
            }
            Backend::Proxmox => {
                let token = json!({"stringData": clouds.pve.secret()});
                bed.api.create(kinds::SECRET, "proxmox", token).await;
            }
        }
        Self {
            metal_manager,
            _agents: agents,
            clouds,
            backend,
            pool: bed.api.clone(),
            workload: bed.workload().await.api.clone(),
        }
    }

    /// Lets the plugin reach its simulator.
    pub async fn grant(&self, bed: &Bed) {
        self.clouds.grant(bed, self.backend).await;
    }

    /// The pattern for `capwasm diff --send` of the requests that change nothing.
    pub fn reads(&self) -> String {
        let origin = self.clouds.origin(self.backend).unwrap_or_default();
        match self.backend {
            Backend::Metal | Backend::Byo => String::new(),
            Backend::CloudStack => format!("GET {origin}/client/api?*&command=list*"),
            Backend::Proxmox => format!("GET {origin}/api2/json/*"),
        }
    }

    /// The result stays the same for as long as nothing is made, changed or destroyed.
    pub async fn footprint(&self) -> Vec<String> {
        let mut lines = self.holdings().await;
        let calls = [self.clouds.cloud.changes(), self.clouds.pve.changes()];
        lines.extend(
            calls
                .concat()
                .into_iter()
                .map(|call| format!("{} {:?}", call.command, call.params)),
        );
        let nodes = self.workload.list(kinds::NODE).await.into_iter();
        lines.extend(nodes.map(|node| format!("{} {}", node.uid(), node["spec"]["providerID"])));
        lines
    }

    /// A line for each VM, and for each computer that is taken.
    pub async fn holdings(&self) -> Vec<String> {
        match self.backend {
            Backend::Metal => {
                let bindings = self.pool.list(BINDING).await.into_iter();
                let line =
                    |it: Object| format!("{} {}", it.name(), it["spec"]["metalMachineRef"]["name"]);
                bindings.map(line).collect()
            }
            Backend::Byo => {
                let hosts = self.pool.list(BYO_HOST).await.into_iter();
                let line = |host: Object| {
                    let machine = host.label(MACHINE_NAME)?;
                    let is_kept = host.annotation(UNREGISTERING).is_none();
                    is_kept.then(|| format!("{} {machine} {}", host.name(), host["spec"]))
                };
                hosts.filter_map(line).collect()
            }
            Backend::CloudStack | Backend::Proxmox => {
                self.clouds.running_vms().into_values().collect()
            }
        }
    }

    /// All that the simulators hold: networks, addresses, disks and ISOs too.
    pub fn inventory(&self) -> String {
        let Clouds { cloud, pve, .. } = &self.clouds;
        format!(
            "{:#?}",
            (cloud.cloud().holdings(), pve.datacenter().holdings())
        )
    }
}

pub fn assert_no_binding_came_or_went(audit: &Audit) {
    for verb in ["create", "delete"] {
        assert_eq!(audit.count(verb, BINDING), 0, "{verb}");
    }
}
