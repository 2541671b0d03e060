//! What the host serves: health for a kubelet, and diagnostics for a scraper.

mod access;
mod address;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use http::request::Parts;
use http::{Method, StatusCode};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::access::Guard;
pub use self::address::Address;
use self::server::{Reply, Routes, plain};
use crate::kube::Api;
use crate::util::metrics;

pub struct Endpoints {
    pub health: Address,
    pub diagnostics: Address,
    /// Whether diagnostics are served over plain HTTP and without authentication.
    pub insecure_diagnostics: bool,
}

impl Endpoints {
    /// Serves until the result is dropped. `reviewer` is asked who may see diagnostics.
    pub(super) async fn serve(&self, health: &Arc<Health>, reviewer: Api) -> Result<JoinSet<()>> {
        let mut servers = JoinSet::new();
        if let Some(listener) = self.health.bind().await.context("--health-addr")? {
            tracing::info!("serving health at http://{}", listener.local_addr()?);
            servers.spawn(server::serve(listener, None, Arc::clone(health)));
        }
        let listener = self.diagnostics.bind().await;
        if let Some(listener) = listener.context("--diagnostics-address")? {
            let address = listener.local_addr()?;
            if self.insecure_diagnostics {
                tracing::info!("serving diagnostics at http://{address}");
                servers.spawn(server::serve(listener, None, Arc::new(Diagnostics)));
            } else {
                let tls = server::self_signed().context("cannot make a certificate")?;
                let guarded = Arc::new(Guard::new(reviewer));
                tracing::info!("serving diagnostics at https://{address}");
                servers.spawn(server::serve(listener, Some(tls), guarded));
            }
        }
        Ok(servers)
    }
}

pub(super) struct Health {
    is_loaded: AtomicBool,
    stop: CancellationToken,
}

impl Health {
    pub fn new(stop: CancellationToken) -> Arc<Self> {
        let is_loaded = AtomicBool::new(false);
        Arc::new(Self { is_loaded, stop })
    }

    /// Readiness is permanent, so a standby stays ready when it becomes the leader.
    pub fn set_loaded(&self) {
        self.is_loaded.store(true, Relaxed);
        tracing::info!("every plugin has been loaded or refused");
    }
}

impl Routes for Health {
    async fn answer(&self, request: &Parts) -> Reply {
        let unready = |why| plain(StatusCode::SERVICE_UNAVAILABLE, why);
        match request.uri.path() {
            "/readyz" if self.stop.is_cancelled() => unready("stopping"),
            "/readyz" if !self.is_loaded.load(Relaxed) => unready("loading plugins"),
            "/readyz" | "/healthz" => plain(StatusCode::OK, "ok"),
            _ => plain(StatusCode::NOT_FOUND, "there are /healthz and /readyz"),
        }
    }
}

struct Diagnostics;

impl Routes for Diagnostics {
    async fn answer(&self, request: &Parts) -> Reply {
        match (&request.method, request.uri.path()) {
            (&Method::GET | &Method::HEAD, "/metrics") => match metrics::render() {
                Ok(text) => server::reply(StatusCode::OK, metrics::CONTENT_TYPE, text),
                Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
            },
            _ => plain(StatusCode::NOT_FOUND, "there is GET /metrics"),
        }
    }
}
