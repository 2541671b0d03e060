//! CloudStack and Proxmox give wrong answers, one after another.
//!
//! The other two providers have no backend but Kubernetes objects.

use std::collections::BTreeMap;

use capwasm_sim::{
    Calls,
    cloudstack::{self, CloudStack, VmState},
    proxmox::{self, Power, Proxmox, world::TOKEN},
};
use capwasm_testbed::{Backend, Fleet, Plugin, Role, eventually, kinds::SECRET};
use fastrand::Rng;
use futures::future::join_all;
use serde_json::json;

use super::{
    churn::{Churn, cluster, pause},
    copies::reported,
    disturbance::Target,
};

/// The message about another installation names it.
const BACKEND_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/backend";

/// A second installation of CloudStack and of Proxmox, which no machine may use.
pub struct OtherInstallations {
    cloud: CloudStack,
    pve: Proxmox,
}

impl OtherInstallations {
    pub async fn start() -> Self {
        Self {
            cloud: CloudStack::start(Default::default()).await.unwrap(),
            pve: Proxmox::start(Default::default()).await.unwrap(),
        }
    }

    pub fn grant(&self, backend: Backend, plugin: Plugin) -> Plugin {
        match backend {
            Backend::Metal | Backend::Byo => plugin,
            Backend::CloudStack => plugin.allow_http(&format!("http://{}", self.cloud.address())),
            Backend::Proxmox => plugin.allow_http(&self.pve.url()),
        }
    }
}

impl Target<'_> {
    pub async fn answer_wrongly(&mut self) {
        // A cluster that is made while its Secret leads elsewhere rightly belongs there.
        self.churn.wait_clusters_replaced().await;
        let liars = [Backend::CloudStack, Backend::Proxmox].map(|backend| FaultyBackend {
            fleet: self.fleet,
            churn: self.churn,
            backend,
            first: self.churn.ledger.control_plane(&cluster(backend, 0)),
            random: self.random.fork(),
        });
        let other_installations = self.other_installations;
        join_all(liars.map(async |mut faulty| {
            faulty.lead_elsewhere(other_installations).await;
            faulty.show_vms_as_stopped().await;
            faulty.list_no_vms().await;
            faulty.refuse_credentials().await;
        }))
        .await;
    }
}

struct FaultyBackend<'a> {
    fleet: &'a Fleet,
    churn: &'a Churn,
    /// CloudStack or Proxmox.
    backend: Backend,
    /// The machine that stays to the end.
    first: String,
    random: Rng,
}

impl FaultyBackend<'_> {
    /// The Secret is that of another installation, and a machine is deleted meanwhile.
    async fn lead_elsewhere(&mut self, other_installations: &OtherInstallations) {
        let fleet = self.fleet;
        let churn = self.churn;
        let backend = self.backend;
        let api = &fleet.bed.api;
        let machines = fleet.bed.flavour.shape.machine();
        let victim = churn
            .add(fleet, backend, &cluster(backend, 0), Role::ControlPlane)
            .await;
        churn.wait_running(fleet, &victim).await;

        let (right, wrong) = match backend {
            Backend::CloudStack => (
                fleet.clouds.cloud.secret(),
                other_installations.cloud.secret(),
            ),
            _ => (fleet.clouds.pve.secret(), other_installations.pve.secret()),
        };
        let calls_elsewhere = || match backend {
            Backend::CloudStack => other_installations.cloud.calls(),
            _ => other_installations.pve.calls(),
        };
        let before = calls_elsewhere().len();
        self.set_credentials(wrong).await;
        self.nudge_until(|| calls_elsewhere().len() > before).await;
        churn.ledger.delete(fleet, machines, &victim).await;
        api.wait(backend.machine(), &victim, |it| it.is_terminating())
            .await;
        eventually("the deletion to wait", async || {
            reported(api, backend.machine(), &victim, BACKEND_ANNOTATION).await
        })
        .await;
        self.go_on().await;
        self.assert_first_is_ready().await;

        self.set_credentials(right).await;
        api.wait_gone(machines, &victim).await;
        let changes = Vec::from_iter(calls_elsewhere().into_iter().filter(|call| call.changing));
        assert_eq!(changes, [], "the other installation was changed");
    }

    async fn show_vms_as_stopped(&mut self) {
        let clouds = &self.fleet.clouds;
        if self.backend == Backend::CloudStack {
            let switch = |from: VmState, to: VmState, is_chosen: &dyn Fn(&String) -> bool| {
                clouds.cloud.edit(|cloud| {
                    let vms = cloud.vms.iter_mut();
                    let vms = vms.filter(|vm| vm.state == from && is_chosen(&vm.id));
                    Vec::from_iter(vms.map(|vm| {
                        vm.state = to;
                        vm.id.clone()
                    }))
                })
            };
            let stopped = switch(VmState::Running, VmState::Stopped, &|_| true);
            self.wait_asked().await;
            switch(VmState::Stopped, VmState::Running, &|id| {
                stopped.contains(id)
            });
        } else {
            let switch = |from: Power, to: Power, is_chosen: &dyn Fn(&String) -> bool| {
                clouds.pve.edit(|dc| {
                    let guests = dc.guests.values_mut().filter(|guest| guest.power == from);
                    Vec::from_iter(guests.filter_map(|guest| {
                        let uuid = guest.uuid().map(String::from).filter(is_chosen)?;
                        guest.power = to;
                        Some(uuid)
                    }))
                })
            };
            let stopped = switch(Power::Running, Power::Stopped, &|_| true);
            self.wait_asked().await;
            switch(Power::Stopped, Power::Running, &|uuid| {
                stopped.contains(uuid)
            });
        }
    }

    async fn list_no_vms(&mut self) {
        let clouds = &self.fleet.clouds;
        if self.backend == Backend::CloudStack {
            let lists = Calls::to("listVirtualMachines");
            let _empty = clouds.cloud.inject(lists, cloudstack::Effect::AnswerEmpty);
            self.wait_asked().await;
        } else {
            clouds
                .pve
                .edit(|dc| dc.token_mut(TOKEN).lacks.insert("VM.Audit"));
            self.wait_asked().await;
            clouds.pve.edit(|dc| dc.token_mut(TOKEN).lacks.clear());
        }
    }

    async fn refuse_credentials(&mut self) {
        let clouds = &self.fleet.clouds;
        let refusal = match self.backend {
            Backend::CloudStack => clouds
                .cloud
                .inject(Calls::all(), cloudstack::Effect::Fail(401)),
            _ => clouds.pve.inject(Calls::all(), proxmox::Effect::Fail(401)),
        };
        self.nudge_until(|| refusal.hits() > 0).await;
        self.go_on().await;
    }

    /// Returns a while after the plugin has asked about the first machine's VM.
    async fn wait_asked(&mut self) {
        let clouds = &self.fleet.clouds;
        let backend = self.backend;
        let first = self.first.clone();
        let questions = || match backend {
            Backend::CloudStack => clouds.cloud.calls_to("listVirtualMachines").len(),
            _ => {
                let calls = clouds.pve.calls_to("get-config").into_iter();
                calls
                    .filter(|call| call.param("vm") == Some(&first))
                    .count()
            }
        };
        let before = questions();
        self.nudge_until(|| questions() > before).await;
        self.go_on().await;
    }

    /// Lets a wrong answer last for one or two of the plugin's polls.
    async fn go_on(&mut self) {
        self.nudge().await;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        pause(&mut self.random, 1000).await;
    }

    async fn nudge_until(&self, has_asked: impl Fn() -> bool) {
        eventually("the plugin to ask", async || {
            self.nudge().await;
            has_asked().then_some(()).ok_or("it has not".into())
        })
        .await;
    }

    /// Triggers a pass over the first machine, because a plugin need not poll it.
    async fn nudge(&self) {
        let api = &self.fleet.bed.api;
        let kind = self.backend.machine();
        for value in [Some(""), None] {
            api.annotate(kind, &self.first, "faults/nudge", value).await;
        }
    }

    async fn assert_first_is_ready(&self) {
        let machines = self.fleet.bed.flavour.shape.machine();
        let machine = self.fleet.bed.api.get(machines, &self.first).await;
        assert!(machine.holds("InfrastructureReady"), "{machine:?}");
    }

    async fn set_credentials(&self, values: BTreeMap<String, String>) {
        let name = self.backend.credentials().unwrap();
        let patch = json!({"stringData": values});
        self.fleet.bed.api.patch(SECRET, name, patch).await;
    }
}
