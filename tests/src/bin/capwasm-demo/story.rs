//! What the demo does, in order.

use std::time::Duration;

use anyhow::{Result, ensure};
use capwasm_testbed::{
    Bed, Flavour, Host, PLUGIN_NAMESPACE, Plugin, kinds,
    standin::{
        capi::{self, Capi},
        metal::{self, BINDING, METAL, METAL_CLUSTER, METAL_MACHINE, MetalManager, SERVER},
    },
    tools,
};
use serde_json::json;

use crate::{
    machines::{self, DELETED, MACHINES, RUNNING},
    screen::{Screen, Tone},
};

const CLUSTER: &str = "demo";
const SERVERS: [&str; 4] = ["rack1-a", "rack1-b", "rack2-a", "rack2-b"];

pub struct Demo<'a> {
    screen: &'a Screen,
    plugin: Plugin,
    digest: String,
    host: Host,
    capi: Capi,
    manager: MetalManager,
    bed: Bed,
}

impl<'a> Demo<'a> {
    pub async fn start(screen: &'a Screen) -> Result<Self> {
        println!(
            "{}",
            screen.paint(
                Tone::Strong,
                "capwasm: a Cluster API provider, run from a ConfigMap"
            )
        );
        println!("Kubernetes, the host and the plugin are real. Cluster API's controllers,");
        println!("Sidero's metal manager and the servers are stand-ins.\n");

        let step = screen.step("Starting etcd, kube-apiserver and kube-controller-manager");
        let bed = Bed::try_lease(Flavour::DEFAULT, &[METAL]).await?;
        step.done(&format!("The management cluster is at {}", bed.url()));

        let step = screen.step("Starting a second API server");
        let (capi, manager) = tokio::join!(Capi::start(&bed), MetalManager::start(&bed));
        step.done(&format!(
            "The workload cluster is at {}",
            bed.workload().await.url()
        ));

        let step = screen.step("Starting the host");
        let host = bed.host().try_start().await?;
        step.done(&format!(
            "The host is process {}, with no provider yet",
            host.id()
        ));

        let step = screen.step("Applying the metal plugin");
        let plugin = Plugin::try_built("metal")?;
        let digest = bed.try_install(&plugin).await?;
        bed.wait_running(plugin.name(), &digest).await;
        step.done("The metal plugin is running");
        screen.detail("$ capwasm pack metal.wasm | kubectl apply -f -");
        let demo = Self {
            screen,
            plugin,
            digest,
            host,
            capi,
            manager,
            bed,
        };
        demo.show_plugins().await?;
        Ok(demo)
    }

    pub async fn provision(&self) {
        let Self {
            bed, capi, manager, ..
        } = self;
        // Slow enough to follow by eye. The host and the plugin add no delay.
        let beat = Duration::from_millis(700);
        for step in [
            metal::Step::Wipe,
            metal::Step::Boot,
            metal::Step::Install,
            metal::Step::Join,
        ] {
            manager.pace().delay(step, beat);
        }
        capi.pace().delay(capi::Step::Drain, beat);

        let mut step = self
            .screen
            .step("Provisioning one control-plane machine and three workers");
        let endpoint = json!({"controlPlaneEndpoint": {"host": "10.0.0.1", "port": 6443}});
        bed.api
            .create(METAL_CLUSTER, CLUSTER, json!({"spec": endpoint}))
            .await;
        capi.add_cluster(&bed.api, CLUSTER, METAL_CLUSTER).await;
        for name in MACHINES {
            let spec = json!({"serverClassRef": {"kind": "ServerClass", "name": "any"}});
            bed.api
                .create(METAL_MACHINE, name, json!({"spec": spec}))
                .await;
            let labels = if name == MACHINES[0] {
                json!({capi::CONTROL_PLANE: ""})
            } else {
                json!({})
            };
            capi.add_machine(&bed.api, CLUSTER, name, METAL_MACHINE, labels)
                .await;
        }
        let rack_servers = async {
            for name in SERVERS {
                manager.register(name, json!({})).await;
                manager.accept(name).await;
                tokio::time::sleep(beat).await;
            }
        };
        tokio::join!(rack_servers, machines::follow(bed, &mut step, RUNNING));
        step.done("Every machine has a server, a provider ID and a Node");
    }

    pub async fn swap(&self) -> Result<()> {
        let step = self.screen.step("Swapping in a new revision of the plugin");
        let audit = self.bed.audit();
        let digest = self
            .bed
            .try_install(&self.plugin.revision("demo").await?)
            .await?;
        ensure!(digest != self.digest, "the new revision has the old digest");
        self.bed.wait_running(self.plugin.name(), &digest).await;
        // The count below means nothing until the new revision has seen every machine.
        for name in MACHINES {
            self.host.run_pass(METAL_MACHINE, name).await;
        }
        let (old, new) = (short(&self.digest), short(&digest));
        step.done(&format!(
            "Swapped {old} for {new}, still in process {}",
            self.host.id()
        ));

        let count = |verb| {
            [METAL_CLUSTER, METAL_MACHINE, BINDING, SERVER].map(|kind| audit.count(verb, kind))
        };
        let [lists, writes] = [&["list"][..], &["create", "patch", "delete"]]
            .map(|verbs| verbs.iter().flat_map(|verb| count(verb)).sum::<usize>());
        self.screen.detail(&format!(
            "The API server saw {lists} lists and {writes} writes of metal objects meanwhile."
        ));
        self.show_plugins().await
    }

    pub async fn delete(&self) {
        let (api, clusters) = (&self.bed.api, self.bed.flavour.shape.cluster());
        let mut step = self.screen.step("Deleting the cluster");
        api.delete(clusters, CLUSTER).await;
        machines::follow(&self.bed, &mut step, DELETED).await;
        api.wait_gone(clusters, CLUSTER).await;
        api.wait_list(SERVER, |servers| {
            servers.iter().all(|server| server.is("/status/isClean"))
        })
        .await;
        self.bed
            .workload()
            .await
            .api
            .wait_list(kinds::NODE, <[_]>::is_empty)
            .await;
        step.done("The cluster is gone, and its servers are wiped and free");
    }

    pub fn explain_how_to_explore(&self) -> Result<()> {
        let kubectl = tools::kubernetes("kubectl")?;
        println!("\nThe cluster stays up until Ctrl-C. In another terminal:\n");
        println!(
            "  export KUBECONFIG={}",
            self.bed.admin_kubeconfig().display()
        );
        println!("  alias kubectl={}", kubectl.get_program().display());
        println!("  kubectl get machines,metalmachines,servers,serverbindings");
        println!("  kubectl get wasmplugins,configmaps -n {PLUGIN_NAMESPACE}");
        println!("  tail -f {}\n", self.host.log_file().display());
        Ok(())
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
