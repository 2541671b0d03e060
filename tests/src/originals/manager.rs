//! An original's unchanged manager, as a local process in place of its Pod.

use std::{fs, net::TcpStream, path::Path, process::Command, thread};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use super::{METAL_MANAGER, Original, boot_files};
use crate::{
    Cluster, Endpoint, Metrics, Object,
    cluster::Port,
    eventually, kinds,
    process::{self, Process, Signal},
};

const DEFAULT_PORT: u16 = 9443;
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";

/// The webhook port of the managers that have no flag for it. Only one of them runs at a time.
static DEFAULT_PORT_LOCK: Mutex<()> = Mutex::const_new(());

/// Leader election reads its namespace from where a Pod has it.
const AS_IN_A_POD: &str = r#"
    account=/var/run/secrets/kubernetes.io/serviceaccount
    mount -t tmpfs none /var/run && mkdir -p $account && printf %s "$0" >$account/namespace &&
    exec "$@""#;

/// Gives the metal manager the folders of its image, which are in its working folder.
const WITH_BOOT_FILES: &str =
    r#"mount --bind var/lib /var/lib && mount --bind bin /bin && exec "$@""#;

/// A running manager. It has its Deployment's arguments and ServiceAccount, and serves its webhooks.
pub struct Manager {
    process: Process,
    original: Original,
    metrics: Endpoint,
    _ports: [Port; 2],
    _port_lock: Option<MutexGuard<'static, ()>>,
    _folder: TempDir,
}

impl Manager {
    pub async fn start(cluster: &Cluster, original: Original) -> Result<Self> {
        ensure_only_loopback()?;
        let ports = [Port::reserve()?, Port::reserve()?];
        let [metrics, webhooks] = ports.each_ref().map(|port| port.address);
        let (port, port_lock) = if original.flags.contains("{port}") {
            (webhooks.port(), None)
        } else {
            (DEFAULT_PORT, Some(DEFAULT_PORT_LOCK.lock().await))
        };
        route_webhooks(cluster, original, port).await?;

        let folder = process::scratch("manager");
        let certificates = folder.path().join(CERTIFICATES);
        fs::create_dir_all(&certificates)?;
        for (from, to) in [("serving.crt", "tls.crt"), ("serving.key", "tls.key")] {
            fs::copy(cluster.file(from), certificates.join(to))?;
        }
        let mut command = pod_command(cluster, original, folder.path()).await?;
        command.args(original.flags.split_whitespace().map(|flag| {
            flag.replace("{metrics}", &metrics.to_string())
                .replace("{port}", &port.to_string())
                .replace("{certificates}", &certificates.to_string_lossy())
        }));
        let mut process = Process::spawn(&mut command, &folder.path().join("manager.log"))?;
        eventually(&format!("{} to listen", original.prefix), async || {
            assert!(process.status().is_none(), "{}", process.log_tail());
            let mut ports = [port, metrics.port()].into_iter();
            let listens = ports.all(|port| TcpStream::connect(("127.0.0.1", port)).is_ok());
            listens.then_some(()).ok_or_else(|| process.log_tail())
        })
        .await;
        Ok(Self {
            process,
            original,
            metrics: Endpoint::new(format!("http://{metrics}")),
            _ports: ports,
            _port_lock: port_lock,
            _folder: folder,
        })
    }

    /// Waits until it has made `count` passes over this kind, and has nothing left to do.
    pub async fn wait_passes(&self, kind: &str, count: usize) -> usize {
        let controller = kind.to_lowercase();
        let passes = |metrics: &Metrics| {
            let labels = [("controller", &*controller)];
            let total = metrics.sum("controller_runtime_reconcile_total", &labels);
            total.unwrap_or_default() as usize
        };
        let is_done = |metrics: &Metrics| {
            let work = ["workqueue_depth", "controller_runtime_active_workers"];
            let is_none = |name| metrics.sum(name, &[]).unwrap_or_default() == 0.0;
            passes(metrics) >= count && work.into_iter().all(is_none)
        };
        passes(&self.metrics.wait_metrics("passes", is_done).await)
    }

    /// Stops the manager as a kubelet would.
    pub async fn stop(mut self) {
        self.process.signal(Signal::TERM);
        self.process.exit().await;
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        if thread::panicking() {
            let name = self.original.prefix;
            let log = self.process.log_tail();
            eprintln!("--- the end of the log of {name} ---\n{log}");
        }
    }
}

/// The originals listen on every interface, and call whatever endpoint a Cluster names.
fn ensure_only_loopback() -> Result<()> {
    let table = fs::read_to_string("/proc/net/route")?;
    ensure!(
        table.lines().count() <= 1,
        "this network has routes beyond loopback; `make test-originals` makes one without"
    );
    Ok(())
}

async fn pod_command(cluster: &Cluster, original: Original, folder: &Path) -> Result<Command> {
    let name = format!("{}-controller-manager", original.prefix);
    let api = cluster.api.within(original.namespace);
    let deployment = api.get(kinds::DEPLOYMENT, &name).await;
    let mut containers = deployment.items("/spec/template/spec/containers").iter();
    let container = containers.find(|container| container["name"] == "manager");
    let container = container.with_context(|| format!("{name} has no container manager"))?;
    let account = match deployment.text("/spec/template/spec/serviceAccountName") {
        "" => "default",
        account => account,
    };
    // A cluster's own controller would have made `default`.
    api.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account}}))
        .await;
    let kubeconfig = cluster.kubeconfig_of(original.namespace, account, cluster.address());
    fs::write(folder.join("kubeconfig"), kubeconfig.await?)?;

    let mut command = process::command("unshare");
    command.args(["--mount", "sh", "-c", AS_IN_A_POD, original.namespace]);
    if original == METAL_MANAGER {
        boot_files::write(folder)?;
        command.current_dir(folder);
        command.args(["sh", "-c", WITH_BOOT_FILES, "sh"]);
        command.arg(original.program("metal-manager")?);
    } else {
        command.arg(original.program("manager")?);
    }
    let arguments = container["args"].as_array().into_iter().flatten();
    command.args(arguments.filter_map(Value::as_str));
    command.env("KUBECONFIG", folder.join("kubeconfig"));
    command.env("TMPDIR", folder);
    Ok(command)
}

/// Points what names its Service at a port of ours, as cert-manager and kube-proxy would.
/// The webhooks of a Deployment that does not run here are removed.
async fn route_webhooks(cluster: &Cluster, original: Original, port: u16) -> Result<()> {
    let api = &cluster.api;
    let label = original.label();
    let is_its = |object: &Object| object.label("cluster.x-k8s.io/provider") == Some(&label);
    let route = |client: &Value| {
        let default = format!("https://127.0.0.1:{port}");
        let url = match client["service"]["path"].as_str() {
            Some(path) => format!("{default}{path}"),
            // An earlier start has routed it.
            None => {
                let path = client["url"].as_str()?.splitn(4, '/').nth(3)?;
                format!("{default}/{path}")
            }
        };
        let authority = BASE64_STANDARD.encode(cluster.authority());
        Some(json!({"service": null, "url": url, "caBundle": authority}))
    };
    for kind in [kinds::MUTATING_WEBHOOKS, kinds::VALIDATING_WEBHOOKS] {
        for object in api.try_list(kind).await?.into_iter().filter(is_its) {
            if !object.name().starts_with(original.prefix) {
                api.try_delete(&object).await?;
                continue;
            }
            let mut webhooks = object.items("/webhooks").to_vec();
            for webhook in &mut webhooks {
                webhook["clientConfig"] = route(&webhook["clientConfig"]).into();
            }
            let patch = json!({"webhooks": webhooks});
            api.try_patch(kind, object.name(), patch).await?;
        }
    }
    for crd in api.try_list(kinds::CRD).await?.into_iter().filter(is_its) {
        if let Some(client) = route(&crd["spec"]["conversion"]["webhook"]["clientConfig"]) {
            let patch = json!({"spec": {"conversion": {"webhook": {"clientConfig": client}}}});
            api.try_patch(kinds::CRD, crd.name(), patch).await?;
        }
    }
    Ok(())
}
