//! The management cluster: a guest with kubeadm, where Cluster API and the host run in Pods.

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use capwasm_testbed::{Api, Object, PLUGIN_NAMESPACE, Plugin, kinds, process, release, tools};
use kube::config::Kubeconfig;
use serde_json::{Value, json};

use crate::{
    Guest, cluster_api,
    site::{self, KUBERNETES_VERSION, or_panic},
    wait_for,
};

const NAME: &str = "management";

pub struct Management {
    /// An administrator's client, in the namespace `default`.
    pub api: Api,
}

impl Management {
    /// The site's management cluster, with Cluster API and the host. The first call starts it.
    pub async fn shared() -> Self {
        let marker = site::path("management.ready");
        if marker.exists() {
            return Self::connect().await;
        }
        let management = Self::boot().await;
        management.install_cluster_api().await;
        management.install_host().await;
        fs::write(marker, "").expect("writing to the site's folder");
        management
    }

    /// Starts a guest, and runs `kubeadm init` in it.
    pub async fn boot() -> Self {
        let guest = Guest::create(NAME).await;
        guest
            .write("/root/kubeadm.yaml", "0600", &kubeadm_config())
            .await;
        guest.start().await;
        guest.wait_booted().await;
        guest
            .exec("kubeadm init --config /root/kubeadm.yaml >&2")
            .await;
        let kubeconfig = guest.exec("cat /etc/kubernetes/admin.conf").await;
        or_panic(save_kubeconfig(NAME, &kubeconfig));
        Self::connect().await
    }

    async fn connect() -> Self {
        let kubeconfig = fs::read_to_string(Self::kubeconfig()).expect("reading the kubeconfig");
        Self {
            api: or_panic(client(&kubeconfig).await),
        }
    }

    pub fn guest() -> Guest {
        Guest::named(NAME)
    }

    pub fn kubeconfig() -> PathBuf {
        kubeconfig_path(NAME)
    }

    /// Installs Cluster API's core, kubeadm bootstrap and control-plane managers.
    pub async fn install_cluster_api(&self) {
        for manager in cluster_api::MANAGERS {
            import_image(&site::built(&format!("cluster-api/{manager}.tar"))).await;
            let items = or_panic(cluster_api::manifests(manager));
            let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
            self.kubectl(
                &["apply", "--server-side", "--filename=-"],
                &list.to_string(),
            )
            .await;
        }
        self.wait_for_deployments().await;
    }

    /// Installs the host from a release's `image.tar` and `host.yaml`, as they are.
    pub async fn install_host(&self) {
        let dist = or_panic(release::lay_out(&[]).await);
        import_image(&dist.path().join("image.tar")).await;
        let manifests = dist.path().join("host.yaml");
        self.kubectl(&["apply", "--filename", &manifests.to_string_lossy()], "")
            .await;
        self.wait_for_deployments().await;
    }

    /// Waits until every Deployment has rolled out, and all its Pods are ready.
    pub async fn wait_for_deployments(&self) {
        let is_rolled_out = |deployment: &Object| {
            let status = &deployment["status"];
            let counts = ["replicas", "updatedReplicas", "readyReplicas"];
            status["observedGeneration"] == deployment["metadata"]["generation"]
                && counts
                    .iter()
                    .all(|count| status[count] == deployment["spec"]["replicas"])
        };
        wait_for("the Deployments", async || {
            let deployments = self.api.list(kinds::DEPLOYMENT).await;
            let behind = deployments
                .iter()
                .find(|deployment| !is_rolled_out(deployment));
            behind.map_or(Ok(()), |it| {
                Err(format!("{}: {:#}", it.name(), it["status"]))
            })
        })
        .await;
    }

    /// Applies a plugin's CRDs, and then does what [`Self::load`] does.
    pub async fn install(&self, plugin: &Plugin) -> Object {
        let crds = or_panic(plugin.crds().await);
        self.kubectl(&["apply", "--server-side", "--filename=-"], &crds)
            .await;
        self.load(plugin).await
    }

    /// Applies what `capwasm pack` prints, waits until that revision runs, and returns its
    /// WasmPlugin.
    pub async fn load(&self, plugin: &Plugin) -> Object {
        self.load_until(plugin, |status| status.holds("Ready"))
            .await
    }

    /// Applies what `capwasm pack` prints, and waits until that revision's WasmPlugin passes `check`.
    pub async fn load_until(&self, plugin: &Plugin, check: impl Fn(&Object) -> bool) -> Object {
        self.kubectl(&["apply", "--filename=-"], &or_panic(plugin.pack().await))
            .await;
        let system = self.api.within(PLUGIN_NAMESPACE);
        let manifest = system.get(kinds::CONFIG_MAP, plugin.name()).await;
        let manifest: Value =
            serde_saphyr::from_str(manifest.text("/data/plugin.yaml")).expect("pack prints YAML");
        wait_for(
            &format!("the plugin {}", plugin.name()),
            async || match system.find(kinds::WASM_PLUGIN, plugin.name()).await {
                Some(it) if it["status"]["wantedDigest"] == manifest["digest"] && check(&it) => {
                    Ok(it)
                }
                other => Err(format!("{other:?}")),
            },
        )
        .await
    }

    /// The host's Pods.
    pub async fn host_pods(&self) -> Vec<Object> {
        let mut pods = self.api.list(kinds::POD).await;
        pods.retain(|pod| pod.namespace() == PLUGIN_NAMESPACE);
        pods
    }

    /// Runs kubectl as the administrator, and returns what it prints.
    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> String {
        let mut kubectl = or_panic(tools::kubernetes("kubectl"));
        kubectl.env("KUBECONFIG", Self::kubeconfig());
        kubectl.env("KUBECACHEDIR", site::path("kubectl"));
        kubectl.args(arguments);
        or_panic(process::output(kubectl, input).await)
    }
}

/// One node that runs every Pod. Its controllers hold no election that they could lose while
/// the guests take all of the processor.
fn kubeadm_config() -> String {
    format!(
        "
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {{taints: []}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {KUBERNETES_VERSION}
networking: {{podSubnet: 10.240.0.0/16}}
controllerManager: {{extraArgs: [{{name: leader-elect, value: 'false'}}]}}
scheduler: {{extraArgs: [{{name: leader-elect, value: 'false'}}]}}
"
    )
}

async fn import_image(archive: &Path) {
    let mut command = process::command("sh");
    let import = r#"lxc exec "$0" -- ctr --namespace k8s.io images import - <"$1""#;
    command.args(["-c", import, NAME]).arg(archive);
    or_panic(process::output(command, "").await);
}

pub(crate) async fn client(kubeconfig: &str) -> Result<Api> {
    let client = kube::Client::try_from(Kubeconfig::from_yaml(kubeconfig)?)?;
    Ok(Api::new(client, "default"))
}

fn kubeconfig_path(cluster: &str) -> PathBuf {
    site::path(&format!("{cluster}.kubeconfig"))
}

/// Writes a cluster's kubeconfig into the site's folder, for root alone to read.
pub(crate) fn save_kubeconfig(cluster: &str, text: &str) -> Result<PathBuf> {
    let path = kubeconfig_path(cluster);
    let mut options = fs::File::options();
    options.write(true).create(true).truncate(true).mode(0o600);
    options.open(&path)?.write_all(text.as_bytes())?;
    Ok(path)
}
