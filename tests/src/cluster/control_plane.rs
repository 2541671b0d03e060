//! The real control plane of `capwasm-testenv`, with what only tests need: an audit log, a
//! controller manager, kubectl, restarts and restores.

use std::{
    fs,
    ops::Deref,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use capwasm_testenv::{ControlPlane as Servers, EtcdAccess, Port};

use super::{
    audit,
    etcd::{Etcd, EtcdBackup, Revision},
    pki::Pki,
};
use crate::{Api, eventually, process, tools};

/// Where a test's objects go unless it says otherwise.
pub(crate) const NAMESPACE: &str = "tenant";

const CONTROLLER_MANAGER: &str = "kube-controller-manager";

/// Without its cache, an API server's watches come from etcd, and so are ended by a compaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WatchCache {
    On,
    Off,
}

pub(crate) struct ControlPlane {
    // The servers come first, so that they end before etcd's port is released.
    servers: Servers,
    etcd_port: Port,
    pub pki: Pki,
    /// The token of a second administrator, whose requests are audited.
    pub guest_token: String,
    /// Whether a test has changed it in a way that rules out its reuse.
    pub must_be_discarded: AtomicBool,
}

impl Deref for ControlPlane {
    type Target = Servers;

    fn deref(&self) -> &Servers {
        &self.servers
    }
}

impl ControlPlane {
    /// Starts etcd and the API server, and waits until they are ready.
    pub async fn start() -> Result<Self> {
        let etcd_port = Port::reserve()?;
        let etcd = EtcdAccess::Loopback(etcd_port.address);
        let servers = Servers::new(process::scratch("cluster"), etcd)?;
        fs::write(servers.file("audit.yaml"), audit::POLICY)?;
        fs::write(
            servers.file("kubeconfig"),
            servers.admin_kubeconfig(NAMESPACE),
        )?;
        let plane = Self {
            pki: Pki(servers.pki.clone()),
            guest_token: servers.add_administrator("guest")?,
            must_be_discarded: AtomicBool::new(false),
            servers,
            etcd_port,
        };
        plane.start_etcd()?;
        plane.start_audited_api_server(WatchCache::On).await?;
        Ok(plane)
    }

    /// Kills the API server, and waits until a new one is ready.
    pub async fn restart_api_server(&self, cache: WatchCache) -> Result<()> {
        self.must_be_discarded.store(true, Ordering::Relaxed);
        self.kill(Servers::API_SERVER);
        self.start_audited_api_server(cache).await
    }

    pub(super) fn etcd(&self) -> Result<Etcd> {
        Etcd::at(self.etcd_port.address)
    }

    /// Kills all three programs, and starts them again on the backup's data.
    pub async fn restore(&self, backup: &EtcdBackup, revision: Revision) -> Result<()> {
        self.must_be_discarded.store(true, Ordering::Relaxed);
        let had_manager = self.kill(CONTROLLER_MANAGER);
        self.kill(Servers::API_SERVER);
        let last_seen = self.etcd()?.revision().await?;
        self.kill(Servers::ETCD);

        let data = self.file(Servers::ETCD);
        fs::remove_dir_all(&data)?;
        backup.unpack(&data).await?;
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
        self.start_audited_api_server(WatchCache::On).await?;
        if had_manager {
            self.start_controller_manager()?;
        }
        Ok(())
    }

    async fn start_audited_api_server(&self, cache: WatchCache) -> Result<()> {
        let flags = [
            &format!("--watch-cache={}", cache == WatchCache::On),
            "--audit-policy-file=audit.yaml",
            "--audit-log-path=audit.log",
            // The log must never rotate, because readers keep an offset. The size is in megabytes.
            "--audit-log-maxsize=100000",
        ];
        Ok(self.start_api_server(&flags).await?)
    }

    /// Starts the controller manager, in place of any that runs. Install CRDs first, because its
    /// garbage collector looks for new kinds only twice a minute.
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
        )?;
        Ok(())
    }

    /// Returns a new client of the administrator. It is bound to the current runtime, which ends with the test.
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
        // kubectl ends before collecting garbage would pay off.
        kubectl.env("GOGC", "off");
        process::output(kubectl, input).await
    }
}
