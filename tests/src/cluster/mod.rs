//! A Kubernetes cluster for one test: the API server simulator, or a real control plane.

mod audit;
mod baseline;
mod control_plane;
mod etcd;
mod identity;
mod initial_contents;
mod pki;
mod pool;
mod simulated;

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use anyhow::{Context, Result};
pub use audit::{Audit, Request};
pub(crate) use capwasm_testenv::Port;
use control_plane::ControlPlane;
pub use control_plane::WatchCache;
pub use etcd::{EtcdBackup, Revision};
pub(crate) use identity::Identity;
pub(crate) use initial_contents::Purpose;
pub(crate) use pki::Pki;
pub use pool::shut_down;
use serde_json::json;
use simulated::Simulated;

use crate::{Api, ApiServer, Proxy, kinds, manifests};

/// A cluster that no other test uses while any clone of this value lives.
#[derive(Clone)]
pub struct Cluster {
    /// An administrator's client, whose requests are not audited.
    pub api: Api,
    server: Server,
}

#[derive(Clone)]
enum Server {
    Simulated(Arc<Simulated>),
    Real(Arc<Borrowed>),
}

/// A real control plane, which goes back to the pool when this is dropped.
struct Borrowed(Option<pool::Pooled>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let Some(pooled) = self.0.take() {
            pool::give_back(pooled);
        }
    }
}

impl Cluster {
    pub(crate) async fn lease(server: ApiServer, purpose: Purpose) -> Result<Self> {
        if server == ApiServer::Real {
            let pooled = pool::take(purpose).await?;
            return Ok(Self {
                api: pooled.plane.api()?,
                server: Server::Real(Arc::new(Borrowed(Some(pooled)))),
            });
        }
        let simulated = Simulated::start()?;
        let api = simulated.api()?;
        purpose.install(&api).await?;
        Ok(Self {
            api,
            server: Server::Simulated(Arc::new(simulated)),
        })
    }

    pub fn is_real(&self) -> bool {
        matches!(self.server, Server::Real(_))
    }

    /// The real control plane. It panics on the simulator.
    fn plane(&self) -> &ControlPlane {
        let Server::Real(borrowed) = &self.server else {
            panic!("this test needs a real API server; use `Flavour::on_real_server`");
        };
        let pooled = borrowed.0.as_ref();
        &pooled.expect("it is returned only on drop").plane
    }

    pub(crate) fn address(&self) -> SocketAddr {
        match &self.server {
            Server::Simulated(simulated) => simulated.server.address(),
            Server::Real(_) => self.plane().address(),
        }
    }

    pub(crate) fn pki(&self) -> &Pki {
        match &self.server {
            Server::Simulated(simulated) => &simulated.pki,
            Server::Real(_) => &self.plane().pki,
        }
    }

    /// A file in the cluster's scratch folder.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        match &self.server {
            Server::Simulated(simulated) => simulated.file(name),
            Server::Real(_) => self.plane().file(name),
        }
    }

    fn guest_token(&self) -> &str {
        match &self.server {
            Server::Simulated(simulated) => &simulated.guest_token,
            Server::Real(_) => &self.plane().guest_token,
        }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    /// An administrator's kubeconfig, whose requests are not audited.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.file("kubeconfig")
    }

    /// The text of a kubeconfig such as Cluster API keeps for a workload cluster.
    pub fn kubeconfig(&self) -> String {
        self.kubeconfig_via(self.address())
    }

    pub(crate) fn kubeconfig_via(&self, server: SocketAddr) -> String {
        let user = json!({"token": self.guest_token()});
        self.pki().kubeconfig(server, &user, "default")
    }

    /// A workload cluster's kubeconfig with a client certificate, whose expiry a control plane
    /// provider checks.
    pub fn kubeconfig_with_certificate(&self) -> String {
        let user = Identity::new("kubernetes-admin", "system:masters")
            .and_then(|identity| Ok(json!(identity.credentials(&self.pki().issue(&identity)?))));
        let user = user.expect("issuing a certificate");
        self.pki().kubeconfig(self.address(), &user, "default")
    }

    /// A new token of a ServiceAccount.
    pub async fn token_of(&self, namespace: &str, account: &str) -> Result<String> {
        let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
        let api = self.api.within(namespace);
        let path = format!("{account}/token");
        let reply = api.post(kinds::SERVICE_ACCOUNT, &path, &request).await?;
        let token = reply["status"]["token"].as_str();
        Ok(token.context("the API server gave no token")?.into())
    }

    /// The kubeconfig of a ServiceAccount that reaches the API server at `server`.
    pub(crate) async fn kubeconfig_of(
        &self,
        namespace: &str,
        account: &str,
        server: SocketAddr,
    ) -> Result<String> {
        let user = json!({"token": self.token_of(namespace, account).await?});
        Ok(self.pki().kubeconfig(server, &user, namespace))
    }

    /// The certificate of the cluster's certificate authority, in PEM.
    pub fn authority(&self) -> String {
        self.pki().ca_pem()
    }

    /// A client with a certificate for this user and group, and only their rights.
    pub fn api_as(&self, user: &str, group: &str) -> Api {
        let pki = self.pki();
        let client = Identity::new(user, group).and_then(|identity| {
            identity.client(pki.config(self.address())?, &pki.issue(&identity)?)
        });
        Api::new(client.expect("issuing a certificate"), self.api.namespace())
    }

    /// A client with the token of [`Self::kubeconfig`], whose requests are audited.
    pub fn guest_api(&self) -> Api {
        self.api_with_token(self.guest_token())
    }

    /// A client that signs in with a bearer token, such as a ServiceAccount's.
    pub fn api_with_token(&self, token: &str) -> Api {
        let client = self.pki().client(self.address(), Some(token));
        Api::new(client.expect("making a client"), self.api.namespace())
    }

    /// Has a real control plane stopped after this test, instead of cleaned for the next one.
    pub fn discard_after_test(&self) {
        self.plane()
            .must_be_discarded
            .store(true, Ordering::Relaxed);
    }

    /// Records requests from now on.
    pub fn audit(&self) -> Audit {
        Audit::from_now(self.file("audit.log"))
    }

    /// A new proxy in front of the API server, with no faults yet.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.clone()).expect("starting a proxy")
    }

    /// Kills the real API server, and waits until a new one is ready.
    pub async fn restart_api_server(&self, cache: WatchCache) {
        let restart = self.plane().restart_api_server(cache);
        restart.await.expect("restarting the API server");
    }

    /// Has the real etcd forget all revisions but the latest.
    pub async fn compact(&self) {
        let compaction = async { self.plane().etcd()?.compact().await };
        compaction.await.expect("compacting etcd");
    }

    /// Takes a snapshot of the real etcd while everything runs.
    pub async fn back_up_etcd(&self) -> EtcdBackup {
        let backup = async { self.plane().etcd()?.back_up().await };
        backup.await.expect("backing up etcd")
    }

    /// Stops the real control plane, restores etcd, and waits until a new API server is ready.
    /// Hosts and stand-ins are not restarted.
    pub async fn restore_etcd(&self, backup: &EtcdBackup, revision: Revision) {
        let restore = self.plane().restore(backup, revision);
        restore.await.expect("restoring etcd");
    }

    /// Runs kubectl as an administrator, with `input` on its stdin. It needs a real API server.
    pub async fn try_kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        self.plane().kubectl(args, input).await
    }

    pub async fn kubectl(&self, args: &[&str], input: &str) -> String {
        self.try_kubectl(args, input)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Applies YAML as a user would. On a real API server it runs `kubectl apply`.
    pub async fn try_apply_yaml(&self, yaml: &str) -> Result<()> {
        if self.is_real() {
            self.try_kubectl(&["apply", "-f", "-"], yaml).await?;
        } else {
            self.api.try_apply_all(&manifests::parse(yaml)?).await?;
        }
        Ok(())
    }

    pub async fn apply_yaml(&self, yaml: &str) {
        self.try_apply_yaml(yaml)
            .await
            .unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// Installs CRDs for this test alone, and waits until they are served.
    pub async fn add_crds(&self, yaml: &str) {
        let crds = manifests::parse(yaml).expect("parsing CRDs");
        self.api.try_apply_all(&crds).await.expect("applying CRDs");
        pool::wait_for_crds(&self.api).await;
    }
}
