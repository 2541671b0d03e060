//! The HTTPS server, which runs on a thread of its own so that a busy test does not stall it.

use std::{
    convert::Infallible,
    fs::File,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    thread,
};

use anyhow::Result;
use bytes::Bytes;
use futures::StreamExt;
use http::header;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    audit::AuditedRequest,
    auth::{Credential, User},
    request::Request,
    router::Reply,
    state::State,
};

pub struct Options<'a> {
    /// The authority whose client certificates are accepted.
    pub client_ca_pem: &'a str,
    pub certificate_pem: &'a str,
    pub key_pem: &'a str,
    /// The name and the token of each user in the group `system:masters`. The requests of the
    /// user `admin` are not audited.
    pub administrators: &'a [(&'a str, &'a str)],
    /// The file that the audit log is written to.
    pub audit_log: &'a Path,
}

/// A running API server. Dropping it closes its port and its connections.
pub struct ApiServer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _stop: oneshot::Sender<()>,
}

impl ApiServer {
    /// Starts an empty cluster on a free loopback port. It accepts requests when this returns.
    pub fn start(options: &Options) -> Result<Self> {
        let mut state = State::new();
        for &(name, token) in options.administrators {
            let credential = Credential::administrator(name);
            state.credentials_by_token.insert(token.into(), credential);
        }
        let state = Arc::new(Mutex::new(state));
        let shared = Shared {
            state: state.clone(),
            tls: Arc::new(tls_config(options)?).into(),
            audit_log: File::create(options.audit_log)?.into(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(socket)?
        };
        runtime.spawn(accept(listener, Arc::new(shared)));
        let (stop, stopped) = oneshot::channel();
        thread::Builder::new()
            .name("api-server".into())
            .spawn(move || runtime.block_on(stopped))?;
        Ok(Self {
            address,
            state,
            _stop: stop,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Describes each request since the last call that the simulator could not handle as a real
    /// API server would. A test that has caused one proves nothing, and must fail.
    pub fn take_unsupported(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unsupported)
    }
}

fn tls_config(options: &Options) -> Result<ServerConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes());
    let mut roots = RootCertStore::empty();
    roots.add(certificate(options.client_ca_pem)?)?;
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        .allow_unauthenticated()
        .build()?;
    let key = PrivateKeyDer::from_pem_slice(options.key_pem.as_bytes())?;
    Ok(ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![certificate(options.certificate_pem)?], key)?)
}

/// What all connections share.
struct Shared {
    state: Arc<Mutex<State>>,
    tls: TlsAcceptor,
    audit_log: Arc<File>,
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    loop {
        let (socket, _) = listener.accept().await.expect("accepting a connection");
        tokio::spawn(serve_connection(socket, shared.clone()));
    }
}

async fn serve_connection(socket: TcpStream, shared: Arc<Shared>) -> Result<()> {
    socket.set_nodelay(true)?;
    let stream = shared.tls.accept(socket).await?;
    let certificates = stream.get_ref().1.peer_certificates();
    let certified = certificates.and_then(|chain| User::from_certificate(chain.first()?));
    let service = service_fn(|request| answer(request, certified.clone(), shared.clone()));
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    Ok(connection.await?)
}

/// `certified` is the user of the connection's client certificate, if it has one.
async fn answer(
    request: http::Request<Incoming>,
    certified: Option<User>,
    shared: Arc<Shared>,
) -> Result<http::Response<UnsyncBoxBody<Bytes, Infallible>>> {
    let (head, body) = request.into_parts();
    let request = Request::parse(&head, body.collect().await?.to_bytes());
    let mut state = shared.state.lock();
    let (reply, mut audited) = match state.identify(&head.headers, certified) {
        Ok(user) => {
            let audited = AuditedRequest::begin(&shared.audit_log, &user, &request);
            (state.handle(&user, &request), audited)
        }
        Err(status) => (state.refuse(&request, &status), None),
    };
    let (code, body) = match reply {
        Reply::Body(code, body) => {
            if let Some(audited) = &mut audited {
                audited.code = code;
            }
            (code, Full::from(body).boxed_unsync())
        }
        Reply::Watch(watch) => {
            let frames = watch.into_stream(shared.state.clone()).map(move |line| {
                // The audit log shows a watch as open for as long as its stream lives.
                let _open = &audited;
                Ok(Frame::data(line))
            });
            (200, StreamBody::new(frames).boxed_unsync())
        }
    };
    let response = http::Response::builder().status(code);
    Ok(response
        .header(header::CONTENT_TYPE, "application/json")
        .body(body)?)
}
