//! etcd and kube-apiserver as child processes, which go when this is dropped.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::kube::client::api::{Api, Request};
use crate::kube::client::kubeconfig;
use crate::kube::fence::Fence;
use crate::util::digest::Digest;

const PATIENCE: Duration = Duration::from_secs(180);
/// Sockets in the private folder, since etcd would let in anyone. It wants a port in each name.
const ETCD: &str = "unix://etcd:0";
const ETCD_PEER: &str = "unix://peer:0";

pub struct ControlPlane {
    pub api: Api,
    /// An administrator's.
    pub kubeconfig: String,
    _processes: [Child; 2],
    _group_leader: Child,
    _folder: TempDir,
}

impl ControlPlane {
    pub async fn start() -> anyhow::Result<Self> {
        match Self::try_start().await {
            // Another process can take the port before the API server does.
            Err(_) => Self::try_start().await,
            started => started,
        }
    }

    async fn try_start() -> anyhow::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = (tempfile::Builder::new().prefix("capwasm-check-"))
            .permissions(private)
            .tempdir()?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
            .local_addr()?
            .port();
        let kubeconfig = write_credentials(folder.path(), port)?;
        let etcd = [
            format!("--listen-client-urls={ETCD}"),
            format!("--advertise-client-urls={ETCD}"),
            format!("--listen-peer-urls={ETCD_PEER}"),
            "--unsafe-no-fsync".into(),
        ];
        let server = [
            &format!("--etcd-servers={ETCD}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--authorization-mode=RBAC",
            "--token-auth-file=token",
            "--tls-cert-file=certificate",
            "--tls-private-key-file=key",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=certificate",
            "--service-account-signing-key-file=key",
            // It would refuse the first watches of each new kind.
            "--watch-cache=false",
            "--enable-priority-and-fairness=false",
        ];
        let group_leader = spawn_group_leader()?;
        let group = i32::try_from(group_leader.id().context("sh has ended")?)?;
        let mut processes = [
            spawn("etcd", &etcd, folder.path(), group)?,
            spawn(
                "kube-apiserver",
                &server.map(String::from),
                folder.path(),
                group,
            )?,
        ];
        let config = kubeconfig::load(kubeconfig.as_bytes()).await;
        let api = Api::management(config.map_err(anyhow::Error::msg)?, Fence::open())?;

        let began = Instant::now();
        while let Err(error) = api.send(Request::get("/readyz")).await {
            let has_ended = |child: &mut Child| !matches!(child.try_wait(), Ok(None));
            let ended = processes.iter_mut().position(has_ended);
            if ended.is_some() || began.elapsed() > PATIENCE {
                let name = ["etcd", "kube-apiserver"][ended.unwrap_or(1)];
                let log = fs::read_to_string(folder.path().join(format!("{name}.log")))?;
                let last = log.lines().next_back().unwrap_or_default();
                bail!("the control plane did not start ({error}); {name} said: {last}");
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(Self {
            api,
            kubeconfig,
            _processes: processes,
            _group_leader: group_leader,
            _folder: folder,
        })
    }
}

/// Returns the kubeconfig.
fn write_credentials(folder: &Path, port: u16) -> anyhow::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(anyhow::Error::msg)?;
    let token = Digest::of(&random).hex().to_owned();
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()])?.self_signed(&key)?;
    fs::write(
        folder.join("token"),
        format!("{token},check,1,system:masters\n"),
    )?;
    fs::write(folder.join("key"), key.serialize_pem())?;
    fs::write(folder.join("certificate"), certificate.pem())?;
    let cluster = json!({
        "server": format!("https://127.0.0.1:{port}"),
        "certificate-authority-data": BASE64_STANDARD.encode(certificate.pem()),
    });
    let kubeconfig = json!({
        "current-context": "check",
        "contexts": [{"name": "check", "context": {"cluster": "check", "user": "check"}}],
        "clusters": [{"name": "check", "cluster": cluster}],
        "users": [{"name": "check", "user": {"token": token}}],
    });
    Ok(kubeconfig.to_string())
}

/// Ctrl-C goes to a whole process group, and the cleanup after it needs the control plane. So
/// that has a group of its own, which this shell kills when its input closes, however we end.
fn spawn_group_leader() -> anyhow::Result<Child> {
    Command::new("sh")
        .args(["-c", "read -r _; kill -s KILL 0"])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start sh")
}

fn spawn(name: &str, arguments: &[String], folder: &Path, group: i32) -> anyhow::Result<Child> {
    let assets = env::var_os("KUBEBUILDER_ASSETS").filter(|assets| !assets.is_empty());
    let program = match assets {
        Some(assets) => std::path::absolute(PathBuf::from(assets).join(name))?,
        None => name.into(),
    };
    let log = fs::File::create(folder.join(format!("{name}.log")))?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(folder)
        .process_group(group)
        .kill_on_drop(true);
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);
    command.spawn().with_context(|| {
        format!("cannot start {name}, which must be in KUBEBUILDER_ASSETS or else on the PATH")
    })
}
