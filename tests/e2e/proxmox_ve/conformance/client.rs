//! Sends one request of a table to a server, and follows the task that it starts.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use capwasm_testbed::eventually;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full};
use hyper::{client::conn::http1, ext::ReasonPhrase};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const BOUNDARY: &str = "between-the-parts";

/// One request. `$digest`, `$pid` and `$task` in it stand for the last such value in an answer.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// The method, and the path below `/api2/json`.
    pub send: String,
    /// The parameters in the body. A list repeats its parameter.
    form: BTreeMap<String, Value>,
    /// The name under which a seed ISO is uploaded, after the parameters.
    file: Option<String>,
    /// What that file holds in place of the ISO. Proxmox refuses an upload without reading the rest,
    /// and the reset that a long one then gets can overtake the reply.
    text: Option<String>,
    /// The ID of the token that sends it, if that is not the administrator's.
    pub by: Option<String>,
    /// The secret to send in place of the token's own.
    pub secret: Option<String>,
    /// The status that the real server must answer with, or 0 if it must hang up.
    code: u16,
    /// How the real server's task must end: `OK`, or words from its error.
    task: Option<String>,
    /// Whether the real server needs time to give this answer. The request must change nothing.
    pub eventually: bool,
}

impl Request {
    /// Whether an answer has the status and the task's outcome that the table says.
    pub fn expects(&self, answer: &Value) -> bool {
        let is_outcome = match (&self.task, answer["task"]["exitstatus"].as_str()) {
            (Some(words), Some(outcome)) => outcome.contains(words),
            (words, outcome) => words.as_deref() == outcome,
        };
        answer["code"] == self.code && is_outcome
    }
}

#[derive(Clone)]
pub struct Client {
    /// What the file of an upload holds.
    iso: Vec<u8>,
    variables: BTreeMap<&'static str, String>,
}

/// A token's `url`, `token`, `secret` and `root_ca`.
pub type Secret = BTreeMap<String, String>;

impl Client {
    pub fn new(iso: Vec<u8>) -> Self {
        Self {
            iso,
            variables: BTreeMap::new(),
        }
    }

    /// Returns the reply, with the status of its task as `task` once that has ended.
    pub async fn send(&mut self, secret: &Secret, request: &Request) -> Value {
        let line = self.expand(&request.send);
        let mut answer = exchange(secret, &line, self.body_of(request)).await;
        let data = &answer["body"]["data"];
        for (name, value) in [("$digest", &data["digest"]), ("$pid", &data["pid"])] {
            if !value.is_null() {
                self.variables.insert(name, text_of(value));
            }
        }
        if let Some(task) = data.as_str().filter(|text| text.starts_with("UPID:")) {
            self.variables.insert("$task", task.into());
            answer["task"] = end_of(secret, task).await;
        }
        answer
    }

    fn expand(&self, text: &str) -> String {
        let variables = self.variables.iter();
        variables.fold(text.into(), |text, (name, value)| text.replace(name, value))
    }

    /// Returns the content type and the body, if the request has them.
    fn body_of(&self, request: &Request) -> Option<(String, Vec<u8>)> {
        let mut pairs = Vec::new();
        for (name, value) in &request.form {
            let values = value.as_array().cloned().unwrap_or(vec![value.clone()]);
            pairs.extend(values.iter().map(|it| (name, self.expand(&text_of(it)))));
        }
        let Some(file) = &request.file else {
            let mut form = form_urlencoded::Serializer::new(String::new());
            let form = form.extend_pairs(&pairs).finish().into_bytes();
            return (!pairs.is_empty()).then(|| ("application/x-www-form-urlencoded".into(), form));
        };
        // Proxmox reads `content`, `checksum-algorithm` and `checksum` in this order only.
        pairs.reverse();
        let part = format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=");
        let mut head = String::new();
        for (name, value) in pairs {
            head += &format!("{part}\"{name}\"\r\n\r\n{value}\r\n");
        }
        head += &format!("{part}\"filename\"; filename=\"{file}\"\r\n");
        head += "Content-Type: application/octet-stream\r\n\r\n";
        let tail = format!("\r\n--{BOUNDARY}--\r\n");
        let content = request.text.as_ref().map_or(&*self.iso, String::as_bytes);
        let body = [head.as_bytes(), content, tail.as_bytes()].concat();
        Some((format!("multipart/form-data; boundary={BOUNDARY}"), body))
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

async fn end_of(secret: &Secret, task: &str) -> Value {
    let node = task.split(':').nth(1).unwrap();
    let line = format!("GET /nodes/{node}/tasks/{task}/status");
    eventually("a task to end", async || {
        let answer = exchange(secret, &line, None).await;
        assert_eq!(answer["code"], 200, "{line}: {answer}");
        let status = &answer["body"]["data"];
        let has_ended = status["status"] != "running";
        has_ended.then(|| status.clone()).ok_or(status.to_string())
    })
    .await
}

/// Sends a request on a new connection, and describes the reply.
async fn exchange(secret: &Secret, line: &str, body: Option<(String, Vec<u8>)>) -> Value {
    let (method, path) = line.split_once(' ').unwrap();
    let address = secret["url"].strip_prefix("https://").unwrap();
    let authorization = format!("PVEAPIToken={}={}", secret["token"], secret["secret"]);
    let mut request = http::Request::builder()
        .method(method)
        .uri(format!("/api2/json{path}"))
        .header(HOST, address)
        .header(AUTHORIZATION, authorization);
    if let Some((type_, _)) = &body {
        request = request.header(CONTENT_TYPE, type_);
    }
    let bytes = body.unwrap_or_default().1;
    let request = request.body(Full::new(Bytes::from(bytes))).unwrap();
    let mut sender = connect(address, &secret["root_ca"]).await;
    let Ok(response) = sender.send_request(request).await else {
        return json!({"code": 0});
    };
    let (head, body) = response.into_parts();
    let phrase = head.extensions.get::<ReasonPhrase>();
    let phrase = phrase.map(|phrase| String::from_utf8_lossy(phrase.as_bytes()));
    // Without a length, a body is whole only if TLS is closed properly.
    let body = match body.collect().await.map(|body| body.to_bytes()) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| json!(String::from_utf8_lossy(&bytes))),
        Err(_) => json!("(cut off)"),
    };
    json!({
        "code": head.status.as_u16(),
        "phrase": phrase.as_deref().or(head.status.canonical_reason()),
        "has_length": head.headers.contains_key(CONTENT_LENGTH),
        "body": body,
    })
}

async fn connect(address: &str, root_ca: &str) -> http1::SendRequest<Full<Bytes>> {
    let mut roots = RootCertStore::empty();
    let root_ca = CertificateDer::from_pem_slice(root_ca.as_bytes());
    roots.add(root_ca.unwrap()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    let name = ServerName::from(stream.peer_addr().unwrap().ip());
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream);
    let handshake = http1::handshake(TokioIo::new(stream.await.unwrap()));
    let (sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    sender
}
