//! A control plane with a host and stand-ins, which lasts as long as the command.

use std::convert::Infallible;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use capwasm_testenv::ControlPlane;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::host_log::{HostLog, LOG_LEVELS};
use super::{Cluster, Options, stand_in_loop};
use crate::author::progress;
use crate::author::test_cluster::objects::DEFAULT_NAMESPACE;
use crate::author::test_cluster::start_control_plane;
use crate::kube::client::kubeconfig;
use crate::util::yaml;

const HOST_CRDS: &str = include_str!("../../../kits/host-crds.yaml");
const KUBECONFIG: &str = "kubeconfig";

pub struct Disposable {
    control_plane: ControlPlane,
    /// The link in the project to the kubeconfig, whose token stays in the private folder.
    link: PathBuf,
    cache_dir: PathBuf,
}

impl Disposable {
    pub async fn start(options: &Options) -> Result<(Cluster, Self)> {
        progress::show("Starting a disposable cluster");
        let disposable = Self {
            control_plane: start_control_plane("capwasm-dev-").await?,
            link: options.project.work_folder()?.join(KUBECONFIG),
            cache_dir: options.cache_dir.clone(),
        };
        let text = disposable.kubeconfig();
        let config = kubeconfig::load(text.as_bytes()).await?;
        let cluster = Cluster::new(config, &options.plugin_namespace)?;
        let namespace =
            |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let namespaces = [DEFAULT_NAMESPACE, &options.plugin_namespace].map(namespace);
        cluster.apply_all(&namespaces).await?;
        let mut crds: Vec<Value> = yaml::read_all(HOST_CRDS).map_err(|error| anyhow!(error))?;
        crds.extend(capwasm_testenv::crds::all());
        cluster.apply_crds(&crds).await?;

        let link = &disposable.link;
        let file = std::path::absolute(disposable.control_plane.file(KUBECONFIG))?;
        fs::write(&file, text)?;
        // A command that was killed has left its link.
        _ = fs::remove_file(link);
        symlink(file, link).with_context(|| format!("cannot write {}", link.display()))?;
        let quoted = link.display().to_string().replace('\'', r"'\''");
        progress::show("The cluster is up until Ctrl-C. To use it, run this in another terminal:");
        progress::show(&format!("  export KUBECONFIG='{quoted}'"));
        Ok((cluster, disposable))
    }

    fn kubeconfig(&self) -> String {
        self.control_plane.admin_kubeconfig(DEFAULT_NAMESPACE)
    }

    /// Runs the host and the stand-ins, and shows the host's log. It fails if the host ends.
    pub async fn run(&self, cluster: &Cluster) -> Result<Infallible> {
        let mut host = tokio::process::Command::from(self.host_command(cluster)?);
        let host = host.stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut host = host.context("cannot start the host")?;
        let mut lines = BufReader::new(host.stderr.take().expect("it is piped")).lines();
        let show_log = async {
            let mut log = HostLog::of_own_host();
            while let Some(line) = lines.next_line().await? {
                log.show(&line, cluster);
            }
            host.wait().await
        };
        let kubeconfig = self.kubeconfig();
        tokio::select! {
            status = show_log => bail!("the host has ended ({})", status?),
            never = stand_in_loop::run(cluster, &kubeconfig) => Ok(never),
        }
    }

    fn host_command(&self, cluster: &Cluster) -> Result<Command> {
        let mut host = self.control_plane.group.command(std::env::current_exe()?);
        host.args(["run", "--baseline-compiler", "--logging-format=json"]);
        host.args([
            "--health-addr=0",
            "--diagnostics-address=0",
            "--kube-api-qps=-1",
        ]);
        host.args(["--plugin-namespace", &cluster.plugin_namespace]);
        host.arg("--kubeconfig")
            .arg(self.control_plane.file(KUBECONFIG));
        host.arg("--cache-dir").arg(&self.cache_dir);
        // A host that takes itself to be in a Pod refuses a workload cluster on loopback.
        host.env("RUST_LOG", LOG_LEVELS)
            .env_remove("KUBERNETES_SERVICE_HOST");
        Ok(host)
    }
}

impl Drop for Disposable {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.link);
    }
}
