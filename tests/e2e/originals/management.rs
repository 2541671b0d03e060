//! A management cluster that clusterctl has set up, and the one Cluster in it.

use std::time::Duration;

use capwasm_testbed::{
    Host, eventually_within,
    originals::{BOOTSTRAP, CONTROL_PLANE, CORE, Clusterctl, IPAM, Manager},
    standin::capi::CLUSTER_NAME,
};

use super::*;

/// Cluster API limits how often it looks at an object, and upstream's managers poll slowly.
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Management {
    _managers: Vec<Manager>,
    pub clusterctl: Clusterctl,
    pub backend: Backend,
    pub has_original: bool,
    pub bed: Bed,
}

impl Management {
    /// Starts a cluster with all of capwasm installed, and no host running yet.
    pub async fn with_capwasm(bed: Bed, backend: Backend) -> Self {
        Self::start(bed, backend, false).await
    }

    /// Starts a cluster with the original provider installed but not running yet.
    pub async fn with_original(bed: Bed, backend: Backend) -> Self {
        Self::start(bed, backend, true).await
    }

    async fn start(bed: Bed, backend: Backend, has_original: bool) -> Self {
        let mut running = vec![CORE, BOOTSTRAP, CONTROL_PLANE];
        running.extend((backend == Backend::Proxmox).then_some(IPAM));
        let mut installed = running.clone();
        installed.extend(has_original.then(|| backend.original()));
        let ours = (!has_original).then_some("--infrastructure=capwasm");
        let clusterctl = Clusterctl::new(&installed).await.unwrap();
        clusterctl.init(&bed, ours.as_slice()).await.unwrap();
        let mut managers = Vec::new();
        for original in running {
            managers.push(Manager::start(&bed, original).await.unwrap());
        }
        Self {
            _managers: managers,
            clusterctl,
            backend,
            has_original,
            bed,
        }
    }

    pub async fn start_host(&self, site: &Site) -> Host {
        site.grant(&self.bed).await;
        let host = self.bed.host().start().await;
        let is_ready = |plugin: &Object| plugin.holds("Ready");
        self.bed.wait_plugin(self.backend.plugin(), is_ready).await;
        host
    }

    /// Creates the Cluster from our template, with one control plane machine and one worker.
    pub async fn add_cluster(&self) {
        let flavor = format!("--flavor={}", self.backend.plugin());
        let namespace = format!("--target-namespace={}", self.namespace());
        let arguments = [
            "generate",
            "cluster",
            MAIN,
            concat!("--infrastructure=capwasm:v", env!("CARGO_PKG_VERSION")),
            "--kubernetes-version=v1.34.3",
            "--worker-machine-count=1",
            &flavor,
            &namespace,
        ];
        let yaml = self
            .clusterctl
            .run(&arguments, self.backend.template_variables())
            .await;
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&yaml.unwrap()).unwrap();
        if self.has_original {
            objects.iter_mut().for_each(remove_installer);
        }
        self.add_kubeconfig().await;
        let items = Vec::from_iter(objects.into_iter().map(without_talos));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let apply = ["apply", "--filename=-"];
        self.bed.kubectl(&apply, &list.to_string()).await;
        self.stand_in_for_kubeadm_init().await;
    }

    /// No machine runs kubeadm, so the workload cluster is there beforehand.
    async fn add_kubeconfig(&self) {
        let workload = self.bed.workload().await;
        let secret = json!({
            "metadata": {"labels": {CLUSTER_NAME: MAIN}},
            "type": "cluster.x-k8s.io/secret",
            "stringData": {"value": workload.kubeconfig_with_certificate()},
        });
        self.create(kinds::SECRET, "main-kubeconfig", secret).await;
    }

    /// Cluster API takes this ConfigMap as the sign of a control plane that others can join.
    async fn stand_in_for_kubeadm_init(&self) {
        eventually_within(
            WAIT_TIMEOUT,
            "the first Machine's bootstrap data",
            async || {
                let has_data = |it: &Object| it.pointer("/spec/bootstrap/dataSecretName").is_some();
                if self.list(MACHINE).await.iter().any(has_data) {
                    Ok(())
                } else {
                    Err(self.describe().await)
                }
            },
        )
        .await;
        let config = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n";
        let config = json!({"data": {"ClusterConfiguration": config}});
        let system = self.bed.workload().await.api.within("kube-system");
        system
            .create(kinds::CONFIG_MAP, "kubeadm-config", config)
            .await;
    }

    /// Waits for exactly `count` Machines that run, and of which none is among `replaced`.
    pub async fn wait_running(&self, count: usize, replaced: &[Object]) -> Vec<Object> {
        let runs = |machine: &Object| {
            machine.text("/status/phase") == "Running"
                && machine.holds("InfrastructureReady")
                && replaced.iter().all(|old| old.name() != machine.name())
        };
        eventually_within(WAIT_TIMEOUT, "Machines to run", async || {
            let machines = self.list(MACHINE).await;
            if machines.len() == count && machines.iter().all(runs) {
                Ok(machines)
            } else {
                Err(self.describe().await)
            }
        })
        .await
    }

    pub async fn scale(&self, workers: usize) -> Vec<Object> {
        let patch = json!({"spec": {"replicas": workers}});
        self.patch(DEPLOYMENT, WORKERS, patch).await;
        self.wait_running(1 + workers, &[]).await
    }

    /// Replaces every worker.
    pub async fn roll(&self) -> Vec<Object> {
        let mut old = self.list(MACHINE).await;
        let count = old.len();
        old.retain(|machine| machine.owner("MachineSet").is_some());
        let patch = json!({"spec": {"template": {"spec": {"version": "v1.34.2"}}}});
        self.patch(DEPLOYMENT, WORKERS, patch).await;
        self.wait_running(count, &old).await
    }

    pub async fn delete_cluster(&self) {
        self.delete(CLUSTER, MAIN).await;
        eventually_within(WAIT_TIMEOUT, "the Cluster to go", async || {
            match self.find(CLUSTER, MAIN).await {
                None => Ok(()),
                Some(_) => Err(self.describe().await),
            }
        })
        .await;
        for kind in [self.backend.cluster(), self.backend.machine()] {
            assert_eq!(self.list(kind).await, []);
        }
    }

    /// Returns once the host has been over the cluster and each machine.
    pub async fn run_passes(&self, host: &Host) {
        for kind in [self.backend.cluster(), self.backend.machine()] {
            for name in self.names(kind).await {
                host.run_pass(kind, &name).await;
                self.wait(kind, &name, is_ready).await;
            }
        }
    }

    async fn describe(&self) -> String {
        let mut lines = Vec::new();
        let backend = self.backend;
        let control_plane = Shape::V1Beta2.control_plane();
        for kind in [CLUSTER, control_plane, DEPLOYMENT, MACHINE]
            .into_iter()
            .chain([backend.cluster(), backend.machine()])
        {
            for object in self.list(kind).await {
                let phase = object.text("/status/phase");
                lines.push(format!("{} {} {phase}", kind.kind, object.name()));
                let conditions = object.items("/status/conditions").iter();
                lines.extend(conditions.map(|condition| {
                    let parts = ["type", "status", "reason", "message"];
                    format!(
                        "  {}",
                        parts.map(|key| condition[key].to_string()).join(" ")
                    )
                }));
            }
        }
        lines.join("\n")
    }
}

impl Deref for Management {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.bed.api
    }
}

/// Some of the originals' CRDs have no conditions.
fn is_ready(object: &Object) -> bool {
    match object.items("/status/conditions") {
        [] => object["status"]["ready"] == true,
        _ => object.holds("Ready"),
    }
}

/// The original for BYO hosts writes its scripts over the bootstrap data, whose Secret has
/// the same name in this version of Cluster API.
fn remove_installer(object: &mut Value) {
    if let Some(Value::Object(spec)) = object.pointer_mut("/spec/template/spec") {
        spec.remove("installerRef");
    }
}

/// Talos's providers need machines that answer, so kubeadm's take their place.
fn without_talos(object: Value) -> Value {
    let text = object
        .to_string()
        .replace("TalosControlPlane", "KubeadmControlPlane")
        .replace("TalosConfigTemplate", "KubeadmConfigTemplate");
    let mut changed: Value = serde_json::from_str(&text).unwrap();
    let spec = &object["spec"];
    let config = json!({"format": "cloud-config"});
    match object["kind"].as_str() {
        Some("TalosControlPlane") => {
            let template = json!({
                "apiGroup": Backend::Metal.machine().group(),
                "kind": spec["infrastructureTemplate"]["kind"],
                "name": spec["infrastructureTemplate"]["name"],
            });
            changed["apiVersion"] = "controlplane.cluster.x-k8s.io/v1beta2".into();
            changed["spec"] = json!({
                "replicas": spec["replicas"],
                "version": spec["version"],
                "machineTemplate": {"spec": {"infrastructureRef": template}},
                "kubeadmConfigSpec": config,
            });
        }
        Some("TalosConfigTemplate") => {
            changed["apiVersion"] = "bootstrap.cluster.x-k8s.io/v1beta2".into();
            changed["spec"] = json!({"template": {"spec": config}});
        }
        _ => {}
    }
    changed
}
