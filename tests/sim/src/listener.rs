//! An HTTP or HTTPS server that can stop, and resume on the same port.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Incoming, ext::ReasonPhrase, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpSocket},
    sync::Mutex,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::tls::Tls;

/// Well above what any simulated service accepts, so that its own limit shows first.
const MAX_BODY: usize = 16 << 20;

pub trait Service: Send + Sync + 'static {
    /// `None` closes the connection without a reply. The future runs to its end even
    /// if the caller has gone.
    fn answer(
        &self,
        request: Request<Bytes>,
    ) -> impl Future<Output = Option<Response<Bytes>>> + Send;
}

/// An extension for a response without a body. The response then states no length, and ends with
/// the connection.
#[derive(Clone, Copy, Debug)]
pub struct Unframed {
    /// Whether TLS is closed in order. Otherwise a client cannot tell the end from a break.
    pub sends_close_notify: bool,
}

/// Dropping it closes the port and every connection.
pub struct Listener<S> {
    address: SocketAddr,
    tls: Option<Tls>,
    service: Arc<S>,
    port: Mutex<Port>,
}

enum Port {
    Open(AbortOnDropHandle<()>),
    /// A bound socket refuses connections, and keeps others from taking the port.
    Closed(Option<TcpSocket>),
}

impl<S: Service> Listener<S> {
    pub async fn start(address: SocketAddr, tls: bool, service: Arc<S>) -> Result<Self> {
        // The real test bed's network has addresses for documentation, which nobody routes.
        let is_unrouted = matches!(address, SocketAddr::V4(it) if it.ip().is_documentation());
        ensure!(
            address.ip().is_loopback() || is_unrouted,
            "{address} is not a loopback address"
        );
        let socket = bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let listener = Self {
            address: socket.local_addr()?,
            tls: tls.then(|| Tls::generate(address.ip())).transpose()?,
            service,
            port: Mutex::new(Port::Closed(Some(socket))),
        };
        listener.resume().await?;
        Ok(listener)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    pub fn ca_pem(&self) -> Option<&str> {
        self.tls.as_ref().map(|tls| tls.ca_pem.as_str())
    }

    pub async fn stop(&self) {
        let mut port = self.port.lock().await;
        if let Port::Open(task) = &mut *port {
            task.abort();
            let _cancelled = task.await;
            *port = Port::Closed(bind(self.address).ok());
        }
    }

    pub async fn resume(&self) -> Result<()> {
        let mut port = self.port.lock().await;
        if let Port::Closed(reserved) = &mut *port {
            let socket = reserved
                .take()
                .map_or_else(|| bind(self.address), Ok)
                .and_then(|socket| socket.listen(1024))
                .with_context(|| format!("cannot listen on {}", self.address))?;
            let tls = self.tls.as_ref().map(|tls| tls.acceptor.clone());
            let task = tokio::spawn(accept(socket, tls, self.service.clone()));
            *port = Port::Open(AbortOnDropHandle::new(task));
        }
        Ok(())
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4(),
        SocketAddr::V6(_) => TcpSocket::new_v6(),
    }?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(socket: TcpListener, tls: Option<TlsAcceptor>, service: Arc<impl Service>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // Out of descriptors, most likely. Trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let tls = tls.clone();
        let service = service.clone();
        connections.spawn(async move {
            match tls {
                None => converse(stream, service).await,
                Some(tls) => converse(tls.accept(stream).await?, service).await,
            }
        });
    }
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    service: Arc<impl Service>,
) -> Result<()> {
    // hyper frames every response, so an error takes the stream back from it.
    let unframed = parking_lot::Mutex::new(None);
    let service = service_fn(|request| async {
        let response = exchange(request, service.clone()).await?;
        if let Some(ending) = response.extensions().get::<Unframed>() {
            *unframed.lock() = Some((head(&response), *ending));
            bail!("the response is unframed");
        }
        Ok(response.map(Full::new))
    });
    let served = http1::Builder::new()
        .serve_connection(TokioIo::new(&mut stream), service)
        .await;
    let Some((head, ending)) = unframed.into_inner() else {
        return Ok(served?);
    };
    stream.write_all(head.as_bytes()).await?;
    stream.flush().await?;
    if ending.sends_close_notify {
        stream.shutdown().await?;
    }
    Ok(())
}

/// The status line of an unframed response, and the one header that it needs.
fn head(response: &Response<Bytes>) -> String {
    let phrase = response.extensions().get::<ReasonPhrase>();
    let phrase = String::from_utf8_lossy(phrase.map_or(&[], ReasonPhrase::as_bytes));
    let status = response.status().as_u16();
    format!("HTTP/1.1 {status} {phrase}\r\nconnection: close\r\n\r\n")
}

async fn exchange(
    request: Request<Incoming>,
    service: Arc<impl Service>,
) -> Result<Response<Bytes>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY).collect().await;
    let request = Request::from_parts(head, body.map_err(|error| anyhow!(error))?.to_bytes());
    let reply = tokio::spawn(async move { service.answer(request).await }).await?;
    reply.context("the reply is lost")
}
