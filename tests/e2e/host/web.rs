//! A loopback HTTP server that records requests byte for byte.
//!
//! | Path | Answer |
//! |---|---|
//! | `/hold/…` | 200, once [`Web::release`] has been called |
//! | `/slow/…` | 200, a moment later |
//! | `/drop` | none; the connection closes |
//! | `/redirect` | 302 to `/elsewhere` |
//! | `/moved?URL` | 307 to that URL |
//! | `/packed/CODING` | 200 with the request's body in `gzip` or `deflate`; with `?cut`, it lacks its end |
//! | `/busy` | 503 with a reason phrase of its own |
//! | `/bytes/N` | 200 with a body of that length |
//! | `/echo` | 201 with the request's body, and `X-Echo: heard` |
//! | `/say/TEXT` | 200 with the body that `TEXT` encodes in URL-safe Base64 |
//! | any other | 200 |

use std::{io::Read, sync::Arc, time::Duration};

use anyhow::Result;
use base64::prelude::*;
use capwasm_testbed::eventually;
use flate2::{Compression, read::GzEncoder, read::ZlibEncoder};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use rustls::{
    RootCertStore, ServerConfig, pki_types::PrivatePkcs8KeyDer, server::WebPkiClientVerifier,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub struct Web {
    pub port: u16,
    scheme: &'static str,
    state: Arc<State>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    visits: Mutex<Vec<Visit>>,
    released: CancellationToken,
}

#[derive(Clone, Debug)]
pub struct Visit {
    pub method: String,
    /// The path and the query string.
    pub path: String,
    /// Lines such as `content-length: 5`, in lower case.
    pub headers: Vec<String>,
    pub body: Vec<u8>,
    /// The name that the client sent in the TLS handshake.
    pub server_name: Option<String>,
}

impl Visit {
    /// The results that a `postResults` step posted.
    pub fn posted_results(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Web {
    pub async fn start() -> Self {
        Self::listen(None).await
    }

    /// An HTTPS server for `127.0.0.1`, and the PEM of its new CA.
    pub async fn start_tls() -> (Self, String) {
        let tls = make_certificates(None).expect("making certificates");
        (Self::listen(Some(tls.acceptor)).await, tls.ca)
    }

    /// An HTTPS server that demands this client certificate, and the PEM of its own certificate.
    pub async fn start_mutual_tls(client: &Certificate) -> (Self, String) {
        let tls = make_certificates(Some(client)).expect("making certificates");
        (Self::listen(Some(tls.acceptor)).await, tls.certificate)
    }

    pub fn origin(&self) -> String {
        format!("{}://127.0.0.1:{}", self.scheme, self.port)
    }

    pub fn url(&self, path: &str) -> String {
        self.origin() + path
    }

    /// The step that posts a script's results so far to this path.
    pub fn post_results(&self, path: &str) -> Value {
        json!({"must": {"postResults": self.url(path)}})
    }

    /// The requests whose path begins with `start`, in order of arrival.
    pub fn visits(&self, start: &str) -> Vec<Visit> {
        let mut visits = self.state.visits.lock().clone();
        visits.retain(|visit| visit.path.starts_with(start));
        visits
    }

    pub async fn wait_visits(&self, start: &str, count: usize) -> Vec<Visit> {
        eventually(&format!("{count} requests for {start}"), async || {
            let visits = self.visits(start);
            if visits.len() >= count {
                Ok(visits)
            } else {
                Err(format!("{} came", visits.len()))
            }
        })
        .await
    }

    /// Answers the requests to `/hold`, now and from now on.
    pub fn release(&self) {
        self.state.released.cancel();
    }

    async fn listen(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let state = Arc::<State>::default();
        Self {
            port: listener.local_addr().unwrap().port(),
            scheme: if tls.is_some() { "https" } else { "http" },
            state: state.clone(),
            _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, tls, state))),
        }
    }
}

async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, state: Arc<State>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let tls = tls.clone();
        let state = state.clone();
        connections.spawn(async move {
            match tls {
                Some(tls) => {
                    let stream = tls.accept(socket).await?;
                    let server_name = stream.get_ref().1.server_name().map(Into::into);
                    serve_connection(stream, server_name, &state).await
                }
                None => serve_connection(socket, None, &state).await,
            }
        });
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    server_name: Option<String>,
    state: &State,
) -> Result<()> {
    let mut stream = BufReader::new(stream);
    while let Some(mut visit) = read(&mut stream).await? {
        visit.server_name = server_name.clone();
        let path = visit.path.clone();
        let sent = visit.body.clone();
        state.visits.lock().push(visit);
        let mut head = "200 OK";
        let mut body = Vec::new();
        let moved;
        match path.split(['/', '?']).collect::<Vec<_>>()[1..] {
            ["hold", ..] => state.released.cancelled().await,
            ["slow", ..] => tokio::time::sleep(Duration::from_millis(20)).await,
            ["drop", ..] => return Ok(()),
            ["redirect"] => head = "302 Found\r\nLocation: /elsewhere",
            ["moved", ..] => {
                let location = path.trim_start_matches("/moved?");
                moved = format!("307 Temporary Redirect\r\nLocation: {location}");
                head = &moved;
            }
            ["packed", "deflate", ..] => {
                head = "200 OK\r\nContent-Encoding: deflate";
                ZlibEncoder::new(&*sent, Compression::fast()).read_to_end(&mut body)?;
            }
            ["packed", "gzip", ..] => {
                head = "200 OK\r\nContent-Encoding: gzip";
                GzEncoder::new(&*sent, Compression::fast()).read_to_end(&mut body)?;
            }
            ["busy"] => head = "503 no free disk on node 7\r\nRetry-After: 0",
            ["bytes", count] => body = vec![b'x'; count.parse()?],
            ["say", text, ..] => body = BASE64_URL_SAFE_NO_PAD.decode(text)?,
            ["echo", ..] => {
                head = "201 Created\r\nX-Echo: heard";
                body = sent;
            }
            _ => {}
        }
        if path.ends_with("?cut") {
            body.truncate(body.len().saturating_sub(3));
        }
        let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len());
        stream
            .write_all(&[head.into_bytes(), body].concat())
            .await?;
        stream.flush().await?;
    }
    Ok(())
}

async fn read(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Result<Option<Visit>> {
    let mut head = Vec::new();
    let mut lines = (&mut *stream).lines();
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        head.push(line);
    }
    let Some((first, headers)) = head.split_first() else {
        return Ok(None);
    };
    let headers: Vec<_> = headers.iter().map(|line| line.to_lowercase()).collect();
    let length = headers
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(Ok(0), str::parse)?];
    stream.read_exact(&mut body).await?;
    let mut words = first.split(' ').map(str::to_owned);
    Ok(Some(Visit {
        method: words.next().unwrap_or_default(),
        path: words.next().unwrap_or_default(),
        headers,
        body,
        server_name: None,
    }))
}

struct Tls {
    acceptor: TlsAcceptor,
    ca: String,
    certificate: String,
}

fn make_certificates(client: Option<&Certificate>) -> Result<Tls> {
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.distinguished_name
        .push(DnType::CommonName, "test server CA");
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &ca)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = match client {
        Some(client) => {
            let mut roots = RootCertStore::empty();
            roots.add(client.der().clone())?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![certificate.der().clone()], key.into())?;
    Ok(Tls {
        acceptor: Arc::new(config).into(),
        ca: ca.pem(),
        certificate: certificate.pem(),
    })
}
