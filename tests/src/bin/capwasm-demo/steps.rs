//! The steps of the demo, in order.

use std::time::Duration;

use anyhow::{Result, ensure};
use capwasm_testbed::{
    Backend, Fleet, Host, PLUGIN_NAMESPACE, Plugin, eventually, kinds, process,
    screen::{Screen, Style},
    standin::{
        byoh::{Agent, BYO_CLUSTER, BYO_HOST, BYO_MACHINE},
        capi,
        metal::{BINDING, METAL_CLUSTER, METAL_MACHINE, SERVER},
    },
    tools,
};

use crate::{
    byo, cloudstack,
    machines::{self, DELETED, Plan, RUNNING},
    metal, proxmox,
};

/// Slows the stand-ins enough to follow by eye. The host and the plugins add no delay.
pub const STEP_DELAY: Duration = Duration::from_millis(700);

const PLANS: [Plan; 4] = [metal::PLAN, byo::PLAN, cloudstack::PLAN, proxmox::PLAN];

pub struct Demo<'a> {
    screen: &'a Screen,
    /// The metal plugin, which is the one to be swapped.
    plugin: Plugin,
    digest: String,
    host: Host,
    agents: Vec<Agent>,
    fleet: Fleet,
}

impl<'a> Demo<'a> {
    pub async fn start(screen: &'a Screen) -> Result<Self> {
        println!(
            "{}",
            screen.paint(
                Style::Bold,
                "capwasm: Cluster API providers, run from ConfigMaps"
            )
        );
        println!("Kubernetes, the host and the plugins are real. Cluster API's controllers,");
        println!(
            "IPAM, Sidero's metal manager, the servers and the BYO host agents are stand-ins,"
        );
        println!("and CloudStack and Proxmox VE are simulators.\n");

        let step = screen.step("Starting etcd, kube-apiserver and kube-controller-manager");
        let bed = Fleet::lease().await?;
        step.done(&format!("The management cluster is at {}", bed.url()));

        let step = screen.step("Starting a second API server, and the simulators");
        let fleet = Fleet::start(bed, STEP_DELAY).await?;
        let bed = &fleet.bed;
        step.done(&format!(
            "One API server plays every workload cluster, at {}",
            bed.workload().await.url()
        ));
        screen.detail(&format!(
            "The simulated cloud is at {}",
            fleet.clouds.cloud.url()
        ));
        screen.detail(&format!(
            "The simulated Proxmox VE is at {}",
            fleet.clouds.pve.url()
        ));

        let step = screen.step("Starting the host");
        let host = bed.host().try_start().await?;
        step.done(&format!(
            "The host is process {}, with no provider yet",
            host.id()
        ));

        let install = async |plugin: Plugin| {
            let name = plugin.name();
            let step = screen.step(&format!("Applying the {name} plugin"));
            let digest = bed.try_install(&plugin).await?;
            bed.wait_running(name, &digest).await;
            step.done(&format!("The {name} plugin is running"));
            anyhow::Ok((plugin, digest))
        };
        let (plugin, digest) = install(fleet.plugin(Backend::Metal)?).await?;
        screen.detail("$ capwasm pack metal.wasm | kubectl apply -f -");
        install(fleet.plugin(Backend::Byo)?).await?;
        install(Plugin::try_built("byoh-enrolment")?).await?;
        for backend in [Backend::CloudStack, Backend::Proxmox] {
            fleet.clouds.grant(&fleet.bed, backend).await;
            install(Plugin::try_built(backend.plugin())?).await?;
        }
        let demo = Self {
            screen,
            plugin,
            digest,
            host,
            agents: Vec::new(),
            fleet,
        };
        demo.show_plugins().await?;
        Ok(demo)
    }

    pub async fn enrol(&mut self) -> Result<()> {
        let step = self.screen.step("Enrolling three BYO hosts");
        self.agents = byo::enrol_hosts(&self.fleet.bed).await?;
        step.done("Each BYO host has traded a bootstrap token for its own certificate");
        let columns =
            "NAME:.metadata.name,REQUESTER:.spec.username,DECISION:.status.conditions[*].type";
        let arguments = ["get", "csr", "-o", &format!("custom-columns={columns}")];
        let table = self.fleet.bed.try_kubectl(&arguments, "").await?;
        self.screen.detail(&table);
        Ok(())
    }

    pub async fn explain(&self) -> Result<()> {
        let bed = &self.fleet.bed;
        let name = metal::PLAN.machines[0];
        let step = self
            .screen
            .step("Asking for a metal cluster before any server is racked");
        metal::PLAN.create(&self.fleet).await;
        bed.api
            .wait_reason(METAL_MACHINE, name, metal::NO_SERVER)
            .await;
        let object = format!("machine/{name}");
        let text = eventually("the host to explain the wait", async || {
            let mut capwasm = tools::capwasm().expect("it has run before");
            capwasm
                .args(["explain", &object])
                .env("KUBECONFIG", bed.admin_kubeconfig());
            let ended = process::run(capwasm, "").await.expect("it has run before");
            if ended.stdout.contains(metal::NO_SERVER) {
                Ok(ended.stdout)
            } else {
                Err(format!("{ended:?}"))
            }
        })
        .await;
        step.done("Its machines wait, and the host says for what");
        self.screen
            .detail(&format!("$ capwasm explain {object}\n{text}"));
        Ok(())
    }

    pub async fn provision(&self) {
        let Fleet { bed, manager, .. } = &self.fleet;
        let mut step = self
            .screen
            .step("Provisioning a metal, a BYO, a CloudStack and a Proxmox cluster");
        for plan in &PLANS[1..] {
            plan.create(&self.fleet).await;
        }
        tokio::join!(
            metal::rack_servers(manager),
            machines::follow(bed, &PLANS, &mut step, RUNNING)
        );
        byo::wait_bootstrapped(bed).await;
        cloudstack::wait_balanced(&self.fleet.clouds.cloud).await;
        step.done("Every machine has a server, a BYO host or a VM, a provider ID and a Node");
        self.show_inventories();
    }

    pub async fn swap(&self) -> Result<()> {
        let step = self
            .screen
            .step("Swapping in a new revision of the metal plugin");
        let audit = self.fleet.bed.audit();
        let digest = self
            .fleet
            .bed
            .try_install(&self.plugin.revision("demo").await?)
            .await?;
        ensure!(digest != self.digest, "the new revision has the old digest");
        self.fleet
            .bed
            .wait_running(self.plugin.name(), &digest)
            .await;
        // The count below means nothing until the new revision has seen every machine.
        for name in metal::PLAN.machines {
            self.host.run_pass(METAL_MACHINE, name).await;
        }
        let old = short(&self.digest);
        let new = short(&digest);
        step.done(&format!(
            "Swapped {old} for {new}, still in process {}",
            self.host.id()
        ));

        let of_metal = [METAL_CLUSTER, METAL_MACHINE, BINDING, SERVER];
        let kinds = [&of_metal[..], &[BYO_CLUSTER, BYO_MACHINE, BYO_HOST]].concat();
        let count = |verb| -> usize { kinds.iter().map(|&kind| audit.count(verb, kind)).sum() };
        let [lists, writes] = [&["list"][..], &["create", "patch", "delete"]]
            .map(|verbs| verbs.iter().map(|verb| count(verb)).sum::<usize>());
        self.screen.detail(&format!(
            "The API server saw {lists} lists and {writes} writes of metal or BYO objects meanwhile."
        ));
        self.show_plugins().await
    }

    pub async fn delete(&self) {
        let api = &self.fleet.bed.api;
        let clusters = self.fleet.bed.flavour.shape.cluster();
        let mut step = self.screen.step("Deleting the clusters");
        self.fleet.capi.pace().delay(capi::Step::Drain, STEP_DELAY);
        for plan in PLANS {
            api.delete(clusters, plan.cluster).await;
        }
        machines::follow(&self.fleet.bed, &PLANS, &mut step, DELETED).await;
        api.wait_list(clusters, <[_]>::is_empty).await;
        metal::wait_wiped(&self.fleet.bed).await;
        byo::wait_free(&self.fleet.bed).await;
        self.fleet
            .bed
            .workload()
            .await
            .api
            .wait_list(kinds::NODE, <[_]>::is_empty)
            .await;
        step.done("The clusters are gone, the servers are wiped and the BYO hosts are free");
        self.show_inventories();
    }

    pub fn explain_how_to_explore(&self) -> Result<()> {
        let kubectl = tools::kubernetes("kubectl")?;
        println!("\nThe clusters stay up until Ctrl-C. In another terminal:\n");
        println!(
            "  export KUBECONFIG={}",
            self.fleet.bed.admin_kubeconfig().display()
        );
        println!("  alias kubectl={}", kubectl.get_program().display());
        println!("  kubectl get machines,metalmachines,servers,serverbindings");
        println!("  kubectl get byomachines,byohosts,bootstrapkubeconfigs,csr");
        println!(
            "  kubectl get cloudstackmachines,cloudstackfailuredomains,cloudstackisolatednetworks"
        );
        println!("  kubectl get proxmoxmachines,inclusterippools,ipaddresses.ipam");
        println!("  kubectl get wasmplugins,configmaps -n {PLUGIN_NAMESPACE}");
        println!("  tail -f {}\n", self.host.log_file().display());
        Ok(())
    }

    fn show_inventories(&self) {
        self.screen
            .detail(&cloudstack::inventory(&self.fleet.clouds.cloud));
        self.screen
            .detail(&proxmox::inventory(&self.fleet.clouds.pve));
    }

    async fn show_plugins(&self) -> Result<()> {
        let arguments = ["get", "wasmplugins", "-n", PLUGIN_NAMESPACE];
        let table = self.fleet.bed.try_kubectl(&arguments, "").await?;
        self.screen
            .detail(&format!("$ kubectl {}\n{table}", arguments.join(" ")));
        Ok(())
    }
}

fn short(digest: &str) -> &str {
    let hex = digest.trim_start_matches("sha256:");
    hex.get(..12).unwrap_or(hex)
}
