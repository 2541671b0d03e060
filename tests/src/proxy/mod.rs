//! A proxy in front of an API server, which injects the faults that a test asks for.

mod fault;
mod relay;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;
use fault::Rule;
pub use fault::{Calls, Effect, Fault};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use relay::Relay;
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::{Cluster, cluster::Port, eventually};

/// A running proxy. It has the API server's certificate and passes bearer tokens through, so
/// RBAC and the audit log see the real caller.
pub struct Proxy {
    server: Mutex<Option<AbortOnDropHandle<()>>>,
    relay: Arc<Relay>,
    tls: TlsAcceptor,
    port: Port,
    cluster: Cluster,
}

impl Proxy {
    pub(crate) fn start(cluster: Cluster) -> Result<Self> {
        let upstream = cluster.pki().client(cluster.address(), None)?;
        let proxy = Self {
            server: Mutex::default(),
            relay: Arc::new(Relay {
                upstream,
                rules: Mutex::default(),
            }),
            tls: Arc::new(cluster.pki().server_config()?).into(),
            port: Port::reserve()?,
            cluster,
        };
        proxy.listen()?;
        Ok(proxy)
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Like [`Cluster::kubeconfig`], but with the address of this proxy.
    pub fn kubeconfig(&self) -> String {
        self.cluster.kubeconfig_via(self.address())
    }

    pub fn inject(&self, calls: Calls, effect: Effect) -> Fault {
        let rule = Arc::new(Rule::new(calls, effect));
        let mut rules = self.relay.rules.lock();
        rules.retain(|rule| !rule.lifted.is_cancelled());
        rules.push(rule.clone());
        Fault(rule)
    }

    /// Closes every connection, including those of held requests, and refuses new ones.
    pub async fn refuse(&self) {
        let server = self.server.lock().take();
        if let Some(server) = server {
            server.abort();
            let _ = server.await;
        }
    }

    /// Closes every connection, including those of held requests, and accepts new ones.
    pub async fn reopen(&self) {
        self.refuse().await;
        // A child that another thread is starting may hold a copy of the old socket.
        let listen = async || self.listen().map_err(|error| error.to_string());
        eventually("the proxy's port to be free", listen).await;
    }

    fn listen(&self) -> Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(self.address())?;
        let server = serve(socket.listen(1024)?, self.tls.clone(), self.relay.clone());
        *self.server.lock() = Some(AbortOnDropHandle::new(tokio::spawn(server)));
        Ok(())
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, relay: Arc<Relay>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            continue;
        };
        while connections.try_join_next().is_some() {}
        let tls = tls.clone();
        let relay = relay.clone();
        connections.spawn(async move {
            socket.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(socket).await?);
            let service = service_fn(|request| relay.clone().forward(request));
            anyhow::Ok(
                http1::Builder::new()
                    .serve_connection(stream, service)
                    .await?,
            )
        });
    }
}
