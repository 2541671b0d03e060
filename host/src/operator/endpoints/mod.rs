//! What the host serves: health for a kubelet, and diagnostics for a scraper.

mod access;
mod address;
mod server;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use http::request::Parts;
use http::{Method, StatusCode};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::access::Guard;
pub use self::address::Address;
use self::server::{Reply, Routes, plain};
use crate::kube::{Api, Key};
use crate::util::{metrics, vital};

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
            servers.spawn(vital::watch(
                "an endpoint",
                server::serve(listener, None, Arc::clone(health)),
            ));
        }
        let listener = self.diagnostics.bind().await;
        if let Some(listener) = listener.context("--diagnostics-address")? {
            let address = listener.local_addr()?;
            if self.insecure_diagnostics {
                tracing::info!("serving diagnostics at http://{address}");
                servers.spawn(vital::watch(
                    "an endpoint",
                    server::serve(listener, None, Arc::new(Diagnostics)),
                ));
            } else {
                let tls = server::self_signed().context("cannot make a certificate")?;
                let guarded = Arc::new(Guard::new(reviewer));
                tracing::info!("serving diagnostics at https://{address}");
                servers.spawn(vital::watch(
                    "an endpoint",
                    server::serve(listener, Some(tls), guarded),
                ));
            }
        }
        Ok(servers)
    }
}

pub(super) struct Health {
    is_loaded: AtomicBool,
    pub is_leading: AtomicBool,
    /// The plugins that the leader runs, and that this host could not load as a standby.
    pub lacking: Arc<Mutex<BTreeSet<Key>>>,
    stop: CancellationToken,
}

impl Health {
    pub fn new(stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            is_loaded: AtomicBool::new(false),
            is_leading: AtomicBool::new(false),
            lacking: Arc::default(),
            stop,
        })
    }

    /// This is permanent, so a standby stays ready when it becomes the leader.
    pub fn set_loaded(&self) {
        self.is_loaded.store(true, Relaxed);
        tracing::info!("every plugin has been loaded or refused");
    }

    fn why_unready(&self) -> Option<&'static str> {
        if self.stop.is_cancelled() {
            Some("stopping")
        } else if !self.is_loaded.load(Relaxed) {
            Some("loading plugins")
        } else if !self.is_leading.load(Relaxed) && !self.lacking.lock().is_empty() {
            Some("a plugin that the leader runs does not load here; see the log")
        } else {
            None
        }
    }
}

impl Routes for Health {
    async fn answer(&self, request: &Parts) -> Reply {
        let problem = match request.uri.path() {
            "/healthz" => vital::failure(),
            "/readyz" => vital::failure().or_else(|| self.why_unready().map(Into::into)),
            _ => return plain(StatusCode::NOT_FOUND, "there are /healthz and /readyz"),
        };
        match problem {
            Some(problem) => plain(StatusCode::SERVICE_UNAVAILABLE, &problem),
            None => plain(StatusCode::OK, "ok"),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_host_with_a_failed_task_is_neither_ready_nor_healthy() {
        let health = Health::new(CancellationToken::new());
        health.set_loaded();
        vital::watch("a watch", async { panic!("a bug") }).await;
        assert!(vital::failure().unwrap().contains("a watch"));
        for path in ["/readyz", "/healthz"] {
            let (request, ()) = http::Request::get(path).body(()).unwrap().into_parts();
            assert_eq!(health.answer(&request).await.status(), 503, "{path}");
        }
    }
}
