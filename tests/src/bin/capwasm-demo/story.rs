//! What the demo does, in order.

use std::time::Duration;

use anyhow::{Result, ensure};
use capwasm_testbed::{
    Bed, Flavour, Host, PLUGIN_NAMESPACE, Plugin,
    cloudstack::CLOUDSTACK,
    kinds,
    proxmox::PROXMOX,
    standin::{
        byoh::{Agent, BYO_CLUSTER, BYO_HOST, BYO_MACHINE, BYOH},
        capi::{self, Capi},
        ipam::Ipam,
        metal::{BINDING, METAL, METAL_CLUSTER, METAL_MACHINE, MetalManager, SERVER},
    },
    tools,
};

use crate::{
    byo,
    cloud::{self, Cloud},
    machines::{self, DELETED, Plan, RUNNING},
    metal,
    pve::{self, Pve},
    screen::{Screen, Tone},
};

/// Slows the stand-ins enough to follow by eye. The host and the plugins add no delay.
pub const BEAT: Duration = Duration::from_millis(700);

const PLANS: [Plan; 4] = [metal::PLAN, byo::PLAN, cloud::PLAN, pve::PLAN];

pub struct Demo<'a> {
    screen: &'a Screen,
    /// The metal plugin, which is the one to be swapped.
    plugin: Plugin,
    digest: String,
    host: Host,
    agents: Vec<Agent>,
    capi: Capi,
    manager: MetalManager,
    _ipam: Ipam,
    cloud: Cloud,
    pve: Pve,
    bed: Bed,
}

impl<'a> Demo<'a> {
    pub async fn start(screen: &'a Screen) -> Result<Self> {
        println!(
            "{}",
            screen.paint(
                Tone::Strong,
                "capwasm: Cluster API providers, run from ConfigMaps"
            )
        );
        println!("Kubernetes, the host and the plugins are real. Cluster API's controllers,");
        println!(
            "IPAM, Sidero's metal manager, the servers and the BYO host agents are stand-ins,"
        );
        println!("and CloudStack and Proxmox VE are simulators.\n");

        let step = screen.step("Starting etcd, kube-apiserver and kube-controller-manager");
        let bed = Bed::try_lease(Flavour::DEFAULT, &[METAL, BYOH, CLOUDSTACK, PROXMOX]).await?;
        step.done(&format!("The management cluster is at {}", bed.url()));

        let step = screen.step("Starting a second API server");
        let (capi, manager, ipam) = tokio::join!(
            Capi::start(&bed),
            MetalManager::start(&bed),
            Ipam::start(&bed)
        );
        step.done(&format!(
            "One API server plays every workload cluster, at {}",
            bed.workload().await.url()
        ));

        let step = screen.step("Starting the CloudStack simulator");
        let cloud = Cloud::start().await?;
        step.done(&format!("The simulated cloud is at {}", cloud.url()));

        let step = screen.step("Starting the Proxmox VE simulator");
        let pve = Pve::start().await?;
        step.done(&format!("The simulated Proxmox VE is at {}", pve.url()));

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
        let (plugin, digest) = install(Plugin::try_built("metal")?).await?;
        screen.detail("$ capwasm pack metal.wasm | kubectl apply -f -");
        install(Plugin::try_built("byoh")?).await?;
        install(Plugin::try_built("byoh-enrolment")?).await?;
        install(cloud.plugin()?).await?;
        install(pve.plugin()?).await?;
        let demo = Self {
            screen,
            plugin,
            digest,
            host,
            agents: Vec::new(),
            capi,
            manager,
            _ipam: ipam,
            cloud,
            pve,
            bed,
        };
        demo.show_plugins().await?;
        Ok(demo)
    }

    pub async fn enrol(&mut self) -> Result<()> {
        let step = self.screen.step("Enrolling three BYO hosts");
        self.agents = byo::enrol_hosts(&self.bed).await?;
        step.done("Each BYO host has traded a bootstrap token for its own certificate");
        let columns =
            "NAME:.metadata.name,REQUESTER:.spec.username,DECISION:.status.conditions[*].type";
        let arguments = ["get", "csr", "-o", &format!("custom-columns={columns}")];
        let table = self.bed.try_kubectl(&arguments, "").await?;
        self.screen.detail(&table);
        Ok(())
    }

    pub async fn provision(&self) {
        let Self {
            bed,
            capi,
            manager,
            cloud,
            pve,
            ..
        } = self;
        let mut step = self
            .screen
            .step("Provisioning a metal, a BYO, a CloudStack and a Proxmox cluster");
        metal::add_cluster(bed, capi).await;
        byo::add_cluster(bed, capi).await;
        cloud.add_cluster(bed, capi).await;
        pve.add_cluster(bed, capi).await;
        tokio::join!(
            metal::rack_servers(manager),
            cloud.register_nodes(bed),
            pve.register_nodes(bed),
            machines::follow(bed, &PLANS, &mut step, RUNNING)
        );
        byo::wait_bootstrapped(bed).await;
        cloud.wait_balanced().await;
        step.done("Every machine has a server, a BYO host or a VM, a provider ID and a Node");
        self.show_inventories();
    }

    pub async fn swap(&self) -> Result<()> {
        let step = self
            .screen
            .step("Swapping in a new revision of the metal plugin");
        let audit = self.bed.audit();
        let digest = self
            .bed
            .try_install(&self.plugin.revision("demo").await?)
            .await?;
        ensure!(digest != self.digest, "the new revision has the old digest");
        self.bed.wait_running(self.plugin.name(), &digest).await;
        // The count below means nothing until the new revision has seen every machine.
        for name in metal::PLAN.machines {
            self.host.run_pass(METAL_MACHINE, name).await;
        }
        let (old, new) = (short(&self.digest), short(&digest));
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
        let (api, clusters) = (&self.bed.api, self.bed.flavour.shape.cluster());
        let mut step = self.screen.step("Deleting the clusters");
        self.capi.pace().delay(capi::Step::Drain, BEAT);
        for plan in PLANS {
            api.delete(clusters, plan.cluster).await;
        }
        machines::follow(&self.bed, &PLANS, &mut step, DELETED).await;
        api.wait_list(clusters, <[_]>::is_empty).await;
        metal::wait_wiped(&self.bed).await;
        byo::wait_free(&self.bed).await;
        self.bed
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
            self.bed.admin_kubeconfig().display()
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
        self.screen.detail(&self.cloud.inventory());
        self.screen.detail(&self.pve.inventory());
    }

    async fn show_plugins(&self) -> Result<()> {
        let arguments = ["get", "wasmplugins", "-n", PLUGIN_NAMESPACE];
        let table = self.bed.try_kubectl(&arguments, "").await?;
        self.screen
            .detail(&format!("$ kubectl {}\n{table}", arguments.join(" ")));
        Ok(())
    }
}

fn short(digest: &str) -> &str {
    let hex = digest.trim_start_matches("sha256:");
    hex.get(..12).unwrap_or(hex)
}
