//! The cluster on CloudStack: a simulator in which the plugin makes a network, a
//! load balancer and VMs.

use anyhow::Result;
use capwasm_sim::cloudstack::{
    CloudStack, NetworkKind, Options, VmState,
    world::{MEDIUM, TEMPLATE, ZONES},
};
use capwasm_testbed::{
    Bed, Object, Plugin,
    cloudstack::{CS_CLUSTER, CS_MACHINE, CS_TEMPLATE},
    eventually, kinds,
    standin::capi::{Capi, controlled_by},
};
use futures::future::join_all;
use serde_json::json;

use crate::{machines::Plan, story::BEAT};

pub const PLAN: Plan = Plan {
    cluster: "cloud",
    machines: &["cloud-control", "cloud-worker-1", "cloud-worker-2"],
    kind: CS_MACHINE,
    progress,
};

const CREDENTIALS: &str = "cloudstack-credentials";

pub struct Cloud(CloudStack);

impl Cloud {
    pub async fn start() -> Result<Self> {
        let options = Options {
            job_duration: BEAT / 3,
            ..Options::default()
        };
        Ok(Self(CloudStack::start(options).await?))
    }

    pub fn url(&self) -> String {
        self.0.url()
    }

    /// It may call this simulator alone, and polls as fast as the jobs here are.
    pub fn plugin(&self) -> Result<Plugin> {
        Ok(Plugin::try_built("cloudstack")?
            .allow_http(&format!("http://{}", self.0.address()))
            .set("pollPeriod", "300ms"))
    }

    /// One on a network that does not exist yet, with anti-affine workers.
    pub async fn add_cluster(&self, bed: &Bed, capi: &Capi) {
        let api = &bed.api;
        let secret = json!({"stringData": self.0.secret()});
        api.create(kinds::SECRET, CREDENTIALS, secret).await;
        let spec = json!({
            "controlPlaneEndpoint": {"host": "", "port": 6443},
            "failureDomains": [{
                "name": ZONES[0],
                "acsEndpoint": {"name": CREDENTIALS, "namespace": api.namespace()},
                "zone": {"name": ZONES[0], "network": {"name": "nodes"}},
            }],
        });
        api.create(CS_CLUSTER, PLAN.cluster, json!({"spec": spec}))
            .await;
        capi.add_cluster(api, PLAN.cluster, CS_CLUSTER).await;

        let (control, workers) = (PLAN.machines[0], &PLAN.machines[1..]);
        let mut spec = json!({"offering": {"name": MEDIUM}, "template": {"name": TEMPLATE}});
        api.create(CS_MACHINE, control, json!({"spec": spec})).await;
        PLAN.add_owner(bed, capi, control).await;

        spec["affinity"] = "anti".into();
        let replicas = workers.len() as u32;
        let set = capi
            .add_machine_set(api, PLAN.cluster, "cloud-workers", CS_TEMPLATE, replicas)
            .await;
        for name in workers {
            api.create(CS_MACHINE, name, json!({"spec": spec})).await;
            capi.add_machine_with(api, PLAN.cluster, name, CS_MACHINE, controlled_by(&set))
                .await;
        }
    }

    /// Does what each VM's kubelet would, once the VM runs.
    pub async fn register_nodes(&self, bed: &Bed) {
        let register = async |name: &&str| {
            let id = eventually(&format!("the VM {name} to run"), async || {
                match self.0.cloud().vm(name) {
                    Some(vm) if vm.state == VmState::Running => Ok(vm.id.clone()),
                    other => Err(format!("{other:?}")),
                }
            })
            .await;
            tokio::time::sleep(BEAT).await;
            let node = json!({"spec": {"providerID": format!("cloudstack:///{id}")}});
            let workload = &bed.workload().await.api;
            workload.create(kinds::NODE, name, node).await;
        };
        join_all(PLAN.machines.iter().map(register)).await;
    }

    pub async fn wait_balanced(&self) {
        eventually("the control plane to be balanced", async || {
            let rules = self.0.cloud().balancer_rules;
            let is_balanced = rules.iter().any(|rule| !rule.members.is_empty());
            is_balanced.then_some(()).ok_or(format!("{rules:?}"))
        })
        .await;
    }

    /// What the plugin has made there.
    pub fn inventory(&self) -> String {
        let mut held = self.0.cloud().holdings();
        held.networks
            .retain(|network| network.kind == NetworkKind::Isolated);
        format!(
            "In CloudStack: VMs: {}, networks: {}, addresses: {}, balancer rules: {}, groups: {}",
            held.vms.len(),
            held.networks.len(),
            held.addresses.len(),
            held.balancer_rules.len(),
            held.groups.len(),
        )
    }
}

fn progress<'a>(machine: &'a Object, _hosts: &'a [Object]) -> (&'a str, &'a str) {
    let state = match machine.reason("Ready") {
        "WaitingForClusterInfrastructure" => "Networking",
        reason => reason,
    };
    (machine.text("/spec/failureDomainName"), state)
}
