//! etcd, kube-apiserver and kube-controller-manager as child processes.

use std::{
    collections::BTreeMap,
    fs,
    net::SocketAddr,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use super::{
    audit,
    etcd::{Etcd, EtcdBackup, Revision},
    pki::Pki,
    port::Port,
};
use crate::{
    Api, eventually,
    process::{self, Process},
    tools,
    wait::PATIENCE,
};

/// Where a test's objects go unless it says otherwise.
pub(crate) const NAMESPACE: &str = "tenant";

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

/// Without its cache, an API server's watches come from etcd, and so feel a compaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WatchCache {
    On,
    Off,
}

pub(crate) struct ControlPlane {
    // First, so that they die before their ports and files go.
    processes: Mutex<BTreeMap<&'static str, Process>>,
    ports: [Port; 3],
    folder: TempDir,
    pub pki: Pki,
    admin_token: String,
    /// As mighty as the admin's, but its requests are audited.
    pub guest_token: String,
    /// It will never be like a new one again.
    pub is_spent: AtomicBool,
}

impl ControlPlane {
    /// Starts etcd and the API server, and waits until they are ready.
    pub async fn start() -> Result<Self> {
        let folder = process::scratch("cluster");
        let token = || format!("t{:032x}", fastrand::u128(..));
        let plane = Self {
            processes: Mutex::default(),
            is_spent: AtomicBool::new(false),
            ports: [Port::reserve()?, Port::reserve()?, Port::reserve()?],
            pki: Pki::generate(folder.path())?,
            folder,
            admin_token: token(),
            guest_token: token(),
        };
        let (admin, guest) = (&plane.admin_token, &plane.guest_token);
        let tokens = format!("{admin},admin,1,system:masters\n{guest},guest,2,system:masters\n");
        fs::write(plane.file("tokens.csv"), tokens)?;
        fs::write(plane.file("audit.yaml"), audit::POLICY)?;
        fs::write(
            plane.file("kubeconfig"),
            (plane.pki).kubeconfig(plane.address(), &json!({"token": admin}), NAMESPACE),
        )?;

        plane.start_etcd()?;
        plane.start_api_server(WatchCache::On).await?;
        Ok(plane)
    }

    /// Kills the API server, and waits until a new one is ready.
    pub async fn restart_api_server(&self, cache: WatchCache) -> Result<()> {
        self.is_spent.store(true, Ordering::Relaxed);
        self.processes.lock().remove(API_SERVER);
        self.start_api_server(cache).await
    }

    pub(super) fn etcd(&self) -> Result<Etcd> {
        Etcd::at(self.ports[1].address)
    }

    /// Kills all three programs, and starts them again on the backup's data.
    pub async fn restore(&self, backup: &EtcdBackup, revision: Revision) -> Result<()> {
        self.is_spent.store(true, Ordering::Relaxed);
        let had_manager = self.processes.lock().remove(CONTROLLER_MANAGER).is_some();
        self.processes.lock().remove(API_SERVER);
        let last_seen = self.etcd()?.revision().await?;
        self.processes.lock().remove(ETCD);

        let data = self.file(ETCD);
        fs::remove_dir_all(&data)?;
        backup.unpack(&data, &self.etcd_member_flags()).await?;
        self.start_etcd()?;
        if revision == Revision::Bumped {
            let etcd = self.etcd()?;
            eventually("the restored etcd", async || {
                etcd.revision().await.map_err(|error| format!("{error:#}"))
            })
            .await;
            etcd.advance_past(last_seen).await?;
            etcd.compact().await?;
        }
        self.start_api_server(WatchCache::On).await?;
        if had_manager {
            self.start_controller_manager()?;
        }
        Ok(())
    }

    fn start_etcd(&self) -> Result<()> {
        let [_, etcd, peer] = self.ports.each_ref().map(|port| port.address);
        let [advertised_peer, members] = self.etcd_member_flags();
        self.spawn(
            ETCD,
            &[
                &format!("--data-dir={ETCD}"),
                "--unsafe-no-fsync",
                &format!("--listen-client-urls=http://{etcd}"),
                &format!("--advertise-client-urls=http://{etcd}"),
                &format!("--listen-peer-urls=http://{peer}"),
                &advertised_peer,
                &members,
            ],
        )
    }

    fn etcd_member_flags(&self) -> [String; 2] {
        let peer = self.ports[2].address;
        [
            format!("--initial-advertise-peer-urls=http://{peer}"),
            format!("--initial-cluster=default=http://{peer}"),
        ]
    }

    async fn start_api_server(&self, cache: WatchCache) -> Result<()> {
        let [server, etcd, _] = self.ports.each_ref().map(|port| port.address);
        self.spawn(
            API_SERVER,
            &[
                &format!("--watch-cache={}", cache == WatchCache::On),
                &format!("--etcd-servers=http://{etcd}"),
                &format!("--secure-port={}", server.port()),
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.96.0.0/24",
                "--tls-cert-file=serving.crt",
                "--tls-private-key-file=serving.key",
                "--client-ca-file=ca.crt",
                "--token-auth-file=tokens.csv",
                "--enable-bootstrap-token-auth",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://127.0.0.1",
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
                "--audit-policy-file=audit.yaml",
                "--audit-log-path=audit.log",
                // In megabytes: never rotate, as readers keep an offset.
                "--audit-log-maxsize=100000",
                "--enable-priority-and-fairness=false",
            ],
        )?;
        self.wait_ready().await
    }

    /// Its garbage collector looks for new kinds only twice a minute, so install
    /// CRDs first.
    pub fn start_controller_manager(&self) -> Result<()> {
        self.spawn(
            CONTROLLER_MANAGER,
            &[
                "--kubeconfig=kubeconfig",
                "--controllers=garbagecollector,clusterrole-aggregation,namespace,csrsigning",
                "--cluster-signing-cert-file=ca.crt",
                "--cluster-signing-key-file=ca.key",
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
            ],
        )
    }

    pub fn address(&self) -> SocketAddr {
        self.ports[0].address
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A new client. It is bound to the current runtime, which ends with the test.
    pub fn api(&self) -> Result<Api> {
        Ok(Api::new(
            self.pki.client(self.address(), Some(&self.admin_token))?,
            NAMESPACE,
        ))
    }

    pub async fn kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        let mut kubectl = tools::kubernetes("kubectl")?;
        kubectl
            .args(args)
            .env("KUBECONFIG", self.file("kubeconfig"));
        kubectl.env("KUBECACHEDIR", self.file("kubectl-cache"));
        // It ends before its garbage matters.
        kubectl.env("GOGC", "off");
        process::output(kubectl, input).await
    }

    fn spawn(&self, name: &'static str, args: &[&str]) -> Result<()> {
        let mut command: Command = tools::kubernetes(name)?;
        // Collecting less often trades some memory for a quicker start.
        command
            .args(args)
            .current_dir(&self.folder)
            .env("GOGC", "200");
        let process = Process::spawn(&mut command, &self.file(&format!("{name}.log")))?;
        self.processes.lock().insert(name, process);
        Ok(())
    }

    async fn wait_ready(&self) -> Result<()> {
        let api = self.api()?;
        let started = Instant::now();
        while let Err(error) = api.read("/readyz", "*/*").await {
            let has_died = |process: &mut Process| process.status().is_some();
            if self.processes.lock().values_mut().any(has_died) || started.elapsed() > 2 * PATIENCE
            {
                let logs: Vec<_> = self
                    .processes
                    .lock()
                    .values()
                    .map(Process::log_tail)
                    .collect();
                bail!(
                    "the control plane did not start: {error}\n{}",
                    logs.join("\n\n")
                );
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }
}
