//! A small HTTP server that bounds the memory and the time that any client can take.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::kube::tls;

/// A further connection closes the oldest, so that idle connections cannot keep a probe out.
const MAX_CONNECTIONS: usize = 128;
/// Each connection carries one request, and is closed after this long.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// The server waits this long after it has failed to accept, as when no file descriptor is free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub type Reply = Response<Full<Bytes>>;

pub trait Routes: Send + Sync + 'static {
    fn answer(&self, request: &Parts) -> impl Future<Output = Reply> + Send;
}

pub fn reply(status: StatusCode, content_type: &'static str, body: String) -> Reply {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    reply
}

pub fn plain(status: StatusCode, text: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", text.into())
}

/// Runs until it is dropped.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, routes: Arc<impl Routes>) {
    let mut open = VecDeque::<AbortOnDropHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS {
            open.pop_front();
        }
        let serving = serve_connection(stream, tls.clone(), Arc::clone(&routes));
        let connection = timeout(CONNECTION_TIMEOUT, serving);
        open.push_back(AbortOnDropHandle::new(tokio::spawn(connection)));
    }
}

async fn serve_connection(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Arc<impl Routes>) {
    match tls {
        None => serve_request(stream, routes).await,
        Some(tls) => match tls.accept(stream).await {
            Ok(stream) => serve_request(stream, routes).await,
            Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
        },
    }
}

async fn serve_request(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Arc<impl Routes>) {
    let service = service_fn(|request: Request<Incoming>| async {
        let (head, _) = request.into_parts();
        Ok::<_, Infallible>(routes.answer(&head).await)
    });
    let mut builder = http1::Builder::new();
    builder.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
    let connection = builder.serve_connection(TokioIo::new(stream), service);
    if let Err(error) = connection.await {
        tracing::debug!(%error, "a request was not answered");
    }
}

/// Returns an acceptor with a self-signed certificate, whose key never leaves this process.
pub fn self_signed() -> anyhow::Result<TlsAcceptor> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut subject = CertificateParams::new(["localhost".into(), "127.0.0.1".into()])?;
    let name = &mut subject.distinguished_name;
    name.push(DnType::CommonName, "capwasm");
    let chain = vec![subject.self_signed(&key)?.der().clone()];
    let config = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    Ok(Arc::new(config).into())
}
