//! A real Kubernetes control plane, borrowed from a pool.

mod audit;
mod baseline;
mod control_plane;
mod etcd;
mod identity;
mod pki;
mod pool;
mod port;

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use anyhow::{Context, Result};
pub use audit::{Audit, Request};
pub(crate) use control_plane::ControlPlane;
pub use control_plane::WatchCache;
pub use etcd::{EtcdBackup, Revision};
pub(crate) use identity::Identity;
pub(crate) use pki::Pki;
pub(crate) use pool::Purpose;
pub use pool::shut_down;
pub(crate) use port::Port;
use serde_json::json;

use crate::{Api, Proxy, kinds};

/// A control plane that no other test uses while any clone of this lives.
#[derive(Clone)]
pub struct Cluster {
    pub api: Api,
    loan: Arc<Loan>,
}

struct Loan(Option<pool::Pooled>);

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(pooled) = self.0.take() {
            pool::give_back(pooled);
        }
    }
}

impl Cluster {
    pub(crate) async fn lease(purpose: Purpose) -> Result<Self> {
        let pooled = pool::take(purpose).await?;
        Ok(Self {
            api: pooled.plane.api()?,
            loan: Arc::new(Loan(Some(pooled))),
        })
    }

    pub(crate) fn plane(&self) -> &ControlPlane {
        &self
            .loan
            .0
            .as_ref()
            .expect("a loan is full until it is dropped")
            .plane
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.plane().address())
    }

    /// An administrator's kubeconfig, whose requests are not audited.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.plane().file("kubeconfig")
    }

    /// The text of a kubeconfig such as Cluster API keeps for a workload cluster.
    pub fn kubeconfig(&self) -> String {
        self.kubeconfig_via(self.plane().address())
    }

    pub(crate) fn kubeconfig_via(&self, server: SocketAddr) -> String {
        let user = json!({"token": self.plane().guest_token});
        self.plane().pki.kubeconfig(server, &user, "default")
    }

    /// The same with a client certificate, whose expiry a control plane provider checks.
    pub fn kubeconfig_with_certificate(&self) -> String {
        let plane = self.plane();
        let user = Identity::new("kubernetes-admin", "system:masters")
            .and_then(|identity| Ok(json!(identity.credentials(&plane.pki.issue(&identity)?))));
        let user = user.expect("issuing a certificate");
        plane.pki.kubeconfig(plane.address(), &user, "default")
    }

    /// That of a ServiceAccount, which reaches the API server at `server`.
    pub(crate) async fn kubeconfig_of(
        &self,
        namespace: &str,
        account: &str,
        server: SocketAddr,
    ) -> Result<String> {
        let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
        let (api, path) = (self.api.within(namespace), format!("{account}/token"));
        let reply = api.post(kinds::SERVICE_ACCOUNT, &path, &request).await?;
        let token = reply["status"]["token"].as_str();
        let user = json!({"token": token.context("the API server gave no token")?});
        Ok(self.plane().pki.kubeconfig(server, &user, namespace))
    }

    /// The certificate of its authority, in PEM.
    pub fn authority(&self) -> String {
        self.plane().pki.ca_pem()
    }

    /// A client with a certificate for this user and group, and only their rights.
    pub fn api_as(&self, user: &str, group: &str) -> Api {
        let plane = self.plane();
        let client = Identity::new(user, group).and_then(|identity| {
            identity.client(
                plane.pki.config(plane.address())?,
                &plane.pki.issue(&identity)?,
            )
        });
        Api::new(client.expect("issuing a certificate"), self.api.namespace())
    }

    /// A client with the token of [`Self::kubeconfig`], whose requests are audited.
    pub fn guest_api(&self) -> Api {
        let plane = self.plane();
        let client = plane.pki.client(plane.address(), Some(&plane.guest_token));
        Api::new(client.expect("making a client"), self.api.namespace())
    }

    /// Has it stopped after this loan, and not cleaned for the next.
    pub fn spend(&self) {
        self.plane().is_spent.store(true, Ordering::Relaxed);
    }

    /// Records requests from now on.
    pub fn audit(&self) -> Audit {
        Audit::from_now(self.plane().file("audit.log"))
    }

    /// A new proxy in front of the API server, with no faults yet.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.clone()).expect("starting a proxy")
    }

    /// Kills the API server, and waits until a new one is ready.
    pub async fn restart_api_server(&self, cache: WatchCache) {
        let restart = self.plane().restart_api_server(cache);
        restart.await.expect("restarting the API server");
    }

    /// Has etcd forget all but the present.
    pub async fn compact(&self) {
        let compaction = async { self.plane().etcd()?.compact().await };
        compaction.await.expect("compacting etcd");
    }

    /// Takes a snapshot while everything runs.
    pub async fn back_up_etcd(&self) -> EtcdBackup {
        let backup = async { self.plane().etcd()?.back_up().await };
        backup.await.expect("backing up etcd")
    }

    /// Stops the control plane, restores etcd, and waits until a new API server is ready.
    /// Hosts and stand-ins are not restarted.
    pub async fn restore_etcd(&self, backup: &EtcdBackup, revision: Revision) {
        let restore = self.plane().restore(backup, revision);
        restore.await.expect("restoring etcd");
    }

    /// Runs kubectl as an administrator, with `input` on its stdin.
    pub async fn try_kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        self.plane().kubectl(args, input).await
    }

    pub async fn kubectl(&self, args: &[&str], input: &str) -> String {
        self.try_kubectl(args, input)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Installs CRDs for this test alone, and waits until they are served.
    pub async fn add_crds(&self, yaml: &str) {
        self.kubectl(&["apply", "--server-side", "-f", "-"], yaml)
            .await;
        pool::wait_for_crds(&self.api).await;
    }
}
