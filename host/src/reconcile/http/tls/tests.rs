//! Tests the client against a TLS server on loopback.
//!
//! OpenSSL made the files in `fixtures`, for these tests only. Each has a certificate and its key.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use rcgen::{CertificateParams, KeyPair};
use rustls::client::ResolvesClientCert;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::time_provider::TimeProvider;
use rustls::version::{TLS12, TLS13};
use rustls::{AlertDescription, RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::kube::client::api::Request;
use crate::kube::tls::provider;
use crate::kube::{Api, Fence};
use crate::reconcile::http::client::{HttpClient, Prepared};
use crate::util::{Digest, Size};

pub const P384_SEC1: &str = include_str!("fixtures/p384-sec1.pem");
const RSA_PKCS1: &str = include_str!("fixtures/rsa-pkcs1.pem");
const VERSION_1: &str = include_str!("fixtures/version-1.pem");
const SERVER_NAME: &str = "inner.test";

/// A self-signed certificate for [`SERVER_NAME`] alone, with a P-521 key in PKCS#8.
fn generate() -> ClientCertificate {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    let parameters = CertificateParams::new([SERVER_NAME.into()]).unwrap();
    pair(
        &parameters.self_signed(&key).unwrap().pem(),
        &key.serialize_pem(),
    )
}

pub fn pair(chain_pem: &str, key_pem: &str) -> ClientCertificate {
    ClientCertificate {
        chain_pem: chain_pem.into(),
        key_pem: key_pem.into(),
    }
}

fn der(text: &str) -> CertificateDer<'static> {
    pem::certificates(text).unwrap().remove(0)
}

fn fingerprint(text: &str) -> String {
    Digest::of(&der(text)).hex().into()
}

/// Returns the text with a byte order mark, a comment, indentation and CRLF.
fn untidy(text: &str) -> String {
    format!("\u{feff}{}# from staging", text.replace('\n', "\r\n  "))
}

/// The server's clock, at which the fixtures are valid.
#[derive(Debug)]
struct Year2030;

impl TimeProvider for Year2030 {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(
            1_900_000_000,
        )))
    }
}

/// Answers with the name that the client sent, its `Host`, and the fingerprint of its certificate.
pub struct Server {
    pub url: String,
    certificate: String,
    client: HttpClient,
}

impl Server {
    /// The server demands one of the certificates in `clients`, if there are any.
    pub async fn start(clients: &[&str]) -> Self {
        Self::with(&TLS13, generate(), clients).await
    }

    pub async fn with(
        version: &'static SupportedProtocolVersion,
        own: ClientCertificate,
        clients: &[&str],
    ) -> Self {
        let builder = ServerConfig::builder_with_details(provider(), Arc::new(Year2030));
        let builder = builder.with_protocol_versions(&[version]).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(clients.iter().map(|text| der(text)));
        let verifier = if clients.is_empty() {
            WebPkiClientVerifier::no_client_auth()
        } else {
            let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
            builder.build().unwrap()
        };
        let key = pem::private_key(&own.key_pem).unwrap();
        let key = provider().key_provider.load_private_key(key).unwrap();
        let key = CertifiedKey::new(pem::certificates(&own.chain_pem).unwrap(), key);
        let config = builder
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(answer(acceptor.clone(), socket));
            }
        });
        Self {
            url,
            certificate: own.chain_pem,
            client: HttpClient::new(Fence::open()),
        }
    }

    /// Returns a request that pins this server.
    fn request(&self) -> HttpRequest {
        HttpRequest {
            method: "GET".into(),
            url: self.url.clone(),
            pinned_certificate: Some(self.certificate.clone()),
            ..HttpRequest::default()
        }
    }

    /// Edits [`Self::request`], sends it, and returns the body of the answer.
    pub async fn get(&self, edit: impl FnOnce(&mut HttpRequest)) -> CallResult<String> {
        let mut request = self.request();
        edit(&mut request);
        let addresses = vec![Ipv4Addr::LOCALHOST.into()];
        let sent = self
            .client
            .send(Prepared::new(request)?, addresses, Size(1024));
        let response = sent.await.map_err(|failure| failure.error)?;
        Ok(String::from_utf8(response.body).unwrap())
    }

    async fn get_as(&self, certificate: ClientCertificate) -> CallResult<String> {
        self.get(|it| it.client_certificate = Some(certificate))
            .await
    }
}

async fn answer(acceptor: TlsAcceptor, socket: TcpStream) -> io::Result<()> {
    let stream = acceptor.accept(socket).await?;
    let session = stream.get_ref().1;
    let name = session.server_name().unwrap_or_default().to_owned();
    let client = session
        .peer_certificates()
        .map(|chain| Digest::of(&chain[0]));
    let mut lines = BufReader::new(stream).lines();
    let mut host = String::new();
    let mut abrupt_reply = None;
    while let Some(line) = lines.next_line().await? {
        if let Some(rest) = line.strip_prefix("GET /abrupt/") {
            abrupt_reply = Some(format!("HTTP/1.1 {} Odd\r\n\r\nso far", &rest[..3]));
        } else if let Some(reply) = abrupt_reply.take_if(|_| line.is_empty()) {
            // The reply has no length, and the connection ends without `close_notify`.
            lines.get_mut().write_all(reply.as_bytes()).await?;
            return lines.get_mut().flush().await;
        } else if line.starts_with("host:") {
            host = line;
        } else if line.is_empty() {
            let body = format!("name: {name}, {host}, client: {client:?}");
            let reply = format!(
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            lines.get_mut().write_all(reply.as_bytes()).await?;
            lines.get_mut().flush().await?;
        }
    }
    Ok(())
}

#[track_caller]
fn assert_fails(result: CallResult<String>, code: Code, words: &str) {
    let error = result.unwrap_err();
    assert!(
        error.code == code && error.message.contains(words),
        "{error:?}"
    );
}

#[tokio::test]
async fn keys_of_every_format_are_presented_however_their_files_were_saved() {
    let pkcs8 = generate();
    let pkcs8 = pkcs8.key_pem + &pkcs8.chain_pem;
    let clients = [P384_SEC1, RSA_PKCS1, &pkcs8];
    for version in [&TLS12, &TLS13] {
        let server = Server::with(version, generate(), &clients).await;
        for client in clients {
            let seen = server.get_as(pair(&untidy(client), &untidy(client))).await;
            assert!(seen.unwrap().contains(&fingerprint(client)));
        }
    }
}

#[tokio::test]
async fn an_error_reply_that_ends_abruptly_is_returned_and_a_success_may_have_been_cut_short() {
    let server = Server::start(&[]).await;
    let get = async |status: u16| {
        server
            .get(|it| it.url += &format!("/abrupt/{status}"))
            .await
    };
    for status in [401, 595] {
        assert_eq!(get(status).await.unwrap(), "so far");
    }
    assert_fails(get(200).await, Code::UnknownOutcome, "close_notify");
}

#[tokio::test]
async fn an_api_servers_refusal_that_ends_abruptly_keeps_its_status() {
    let server = Server::start(&[]).await;
    let mut config = kube::Config::new(server.url.parse().unwrap());
    config.accept_invalid_certs = true;
    let api = Api::management(config, Fence::open()).unwrap();
    let error = api.send(Request::get("/abrupt/401")).await.unwrap_err();
    assert_eq!(error.status, Some(401));
    let error = api.lines(Request::get("/abrupt/403")).await.err().unwrap();
    assert_eq!(error.status, Some(403));
}

#[test]
fn a_client_certificate_may_be_of_x509_version_1() {
    ClientAuth::new(Some(&pair(VERSION_1, VERSION_1))).unwrap();
}

#[tokio::test]
async fn no_request_inherits_the_certificate_or_the_pin_of_an_earlier_one() {
    let server = Server::start(&[P384_SEC1, RSA_PKCS1]).await;
    for client in [P384_SEC1, RSA_PKCS1, P384_SEC1] {
        let seen = server.get_as(pair(client, client)).await.unwrap();
        assert!(seen.contains(&fingerprint(client)), "{seen}");
    }
    server.get(|_| {}).await.unwrap_err();
    let without_its_key = server.get_as(pair(P384_SEC1, RSA_PKCS1)).await;
    assert_fails(without_its_key, Code::Invalid, "does not match");
    for (pin, words) in [
        (None, "UnknownIssuer"),
        (Some(VERSION_1), "not the pinned one"),
    ] {
        let result = server.get(|request| {
            request.client_certificate = Some(pair(P384_SEC1, P384_SEC1));
            request.pinned_certificate = pin.map(Into::into);
        });
        assert_fails(result.await, Code::NotSent, words);
    }
}

#[tokio::test]
async fn a_server_that_wants_another_client_certificate_is_named_as_the_cause() {
    for version in [&TLS12, &TLS13] {
        let server = Server::with(version, generate(), &[P384_SEC1]).await;
        let missing = server.get(|_| {}).await.unwrap_err();
        let words = "a client certificate, and the request has none";
        assert!(missing.message.contains(words), "{missing}");
        let unknown = server.get_as(generate()).await.unwrap_err();
        assert!(
            unknown.message.contains("refused the client certificate"),
            "{unknown}"
        );
    }
}

#[test]
fn an_alert_is_a_refusal_only_between_a_request_for_a_certificate_and_an_answer() {
    let client_auth = ClientAuth::default();
    let code = |alert| client_auth.refusal(alert).map(|error| error.code);
    assert_eq!(code(AlertDescription::HandshakeFailure), None);
    client_auth.resolve(&[], &[]);
    assert_eq!(
        code(AlertDescription::HandshakeFailure),
        Some(Code::NotSent)
    );
    assert_eq!(code(AlertDescription::InternalError), None);
    assert!(client_auth.hint().is_some());
    client_auth.note_answer();
    assert_eq!(code(AlertDescription::HandshakeFailure), None);
    assert_eq!(client_auth.hint(), None);
}

#[tokio::test]
async fn a_pin_is_read_as_tools_print_it_and_a_wrong_one_shows_the_servers() {
    let server = Server::start(&[]).await;
    let hex = fingerprint(&server.certificate);
    let bytes = Vec::from_iter((0..32).map(|index| hex[2 * index..][..2].to_uppercase()));
    for pin in [
        format!("\u{feff}{hex}\r\n"),
        format!("  certificate_fingerprint: {hex}"),
        format!("sha256:{hex}"),
        format!("sha256 Fingerprint={}\n", bytes.join(":")),
        untidy(&server.certificate),
        format!("{VERSION_1}{}", server.certificate),
    ] {
        server
            .get(|it| it.pinned_certificate = Some(pin))
            .await
            .unwrap();
    }
    let wrong = server.get(|it| it.pinned_certificate = Some("0".repeat(64)));
    assert_fails(wrong.await, Code::NotSent, &format!("fingerprint is {hex}"));
}

#[tokio::test]
async fn a_server_with_the_pinned_certificate_must_hold_its_key() {
    for version in [&TLS12, &TLS13] {
        let mismatched = pair(&generate().chain_pem, &generate().key_pem);
        let server = Server::with(version, mismatched, &[]).await;
        assert_fails(server.get(|_| {}).await, Code::NotSent, "BadSignature");
    }
}

#[tokio::test]
async fn a_server_name_is_sent_and_verified_and_the_origin_stays_that_of_the_url() {
    let server = Server::start(&[]).await;
    let named = |name: Option<&str>| HttpRequest {
        ca_pem: Some(server.certificate.clone()),
        pinned_certificate: None,
        server_name: name.map(Into::into),
        ..server.request()
    };
    let request = named(Some(SERVER_NAME));
    let origin = Prepared::new(request.clone()).unwrap().origin;
    assert_eq!(origin.to_string(), server.url);
    let seen = server.get(|it| *it = request).await.unwrap();
    assert!(
        seen.starts_with("name: inner.test, host: 127.0.0.1:"),
        "{seen}"
    );
    for name in [None, Some("other.test")] {
        let result = server.get(|it| *it = named(name)).await;
        assert_fails(result, Code::NotSent, "not valid for name");
    }
}

#[tokio::test]
async fn malformed_and_contradictory_options_are_invalid() {
    type Edit = fn(&mut HttpRequest);
    let server = Server::start(&[]).await;
    let cases: [(Edit, &str); 6] = [
        (|it| it.skip_tls_verification = true, "cannot also"),
        (|it| it.ca_pem = Some(RSA_PKCS1.into()), "cannot also"),
        (
            |it| it.url = it.url.replace("https", "http"),
            "an https URL",
        ),
        (|it| it.pinned_certificate = Some(String::new()), "neither"),
        (
            |it| it.pinned_certificate = Some("ab".repeat(20)),
            "SHA-256",
        ),
        (
            |it| it.server_name = Some("a.test:8443".into()),
            "no scheme or port",
        ),
    ];
    for (edit, words) in cases {
        assert_fails(server.get(edit).await, Code::Invalid, words);
    }
}

#[test]
fn an_unusable_client_certificate_says_why() {
    let ClientCertificate { chain_pem, key_pem } = generate();
    let header = "BEGIN RSA PRIVATE KEY-----\n";
    let older_encryption = RSA_PKCS1.replace(header, &format!("{header}Proc-Type: 4,ENCRYPTED\n"));
    for (chain, key, words) in [
        (&key_pem, chain_pem.clone(), "not a PEM certificate"),
        (&chain_pem, String::new(), "not a PEM private key"),
        (
            &chain_pem,
            key_pem.replace('\n', " "),
            "not a PEM private key",
        ),
        (
            &chain_pem,
            key_pem.replace("PRIVATE", "ENCRYPTED PRIVATE"),
            "is encrypted",
        ),
        (&chain_pem, older_encryption, "is encrypted"),
        (
            &chain_pem,
            chain_pem.replace("CERTIFICATE", "PRIVATE KEY"),
            "damaged",
        ),
        (&chain_pem, generate().key_pem, "does not match"),
    ] {
        let result = ClientAuth::new(Some(&pair(chain, &key)));
        assert_fails(result.map(|_| String::new()), Code::Invalid, words);
    }
}

#[test]
fn a_request_is_printed_and_stored_without_its_client_certificate() {
    let request = HttpRequest {
        client_certificate: Some(pair("hunter2", "hunter2")),
        ..HttpRequest::default()
    };
    let shown = format!("{request:?} {}", serde_json::json!(request));
    assert!(!shown.contains("hunter2"), "{shown}");
}
