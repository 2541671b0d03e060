//! What the host asked of an API server, from that server's audit log.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use serde_json::Value;

use crate::Kind;

/// Leaves out the test bed's and Kubernetes' own requests.
pub(super) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
rules:
  - {level: None, users: [admin, 'system:apiserver']}
  - {level: Request, verbs: [create, update, patch, delete]}
  - {level: Metadata}
";

/// A request for a resource. Discovery and health probes are left out.
#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    /// As in RBAC: `get`, `list`, `watch`, `create`, `patch` and so on.
    pub verb: String,
    /// As in RBAC: `servers` or `servers/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    /// What a write sent; null until it is answered.
    pub body: Value,
    /// None while it is in flight, or for a watch open.
    pub code: Option<u16>,
}

impl Request {
    /// Whether it is about this kind or one of its subresources.
    pub fn concerns(&self, kind: Kind) -> bool {
        self.resource.split('/').next() == Some(kind.plural)
    }

    /// Access reviews are posted, but store nothing.
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch") && !self.resource.ends_with("reviews")
    }
}

/// The requests since a moment, by anyone but the test bed and Kubernetes itself.
///
/// The API server logs a request before it acts on it, so whatever has had an effect
/// is here.
pub struct Audit {
    log: PathBuf,
    offset: u64,
}

impl Audit {
    pub(super) fn from_now(log: PathBuf) -> Self {
        let offset = fs::metadata(&log).map_or(0, |file| file.len());
        Self { log, offset }
    }

    /// In order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        let mut requests: Vec<Request> = Vec::new();
        let mut positions = HashMap::new();
        for mut entry in self.entries() {
            let id = entry["auditID"].take();
            if entry["stage"] == "RequestReceived" && entry["objectRef"].is_object() {
                positions.insert(id, requests.len());
                requests.push(received(&entry));
            } else if entry["stage"] == "ResponseComplete"
                && let Some(&position) = positions.get(&id)
            {
                let request = &mut requests[position];
                request.name = text(&entry["objectRef"]["name"]);
                request.body = entry["requestObject"].take();
                request.code = entry["responseStatus"]["code"]
                    .as_u64()
                    .map(|code| code as u16);
            }
        }
        requests
    }

    /// Every attempt to change something, events and refused ones included.
    pub fn writes(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(Request::is_write)
            .collect()
    }

    pub fn matching(&self, verb: &str, kind: Kind) -> Vec<Request> {
        let requests = self.requests().into_iter();
        requests
            .filter(|request| request.verb == verb && request.concerns(kind))
            .collect()
    }

    pub fn count(&self, verb: &str, kind: Kind) -> usize {
        self.matching(verb, kind).len()
    }

    fn entries(&self) -> impl Iterator<Item = Value> {
        let mut log = File::open(&self.log).expect("opening the audit log");
        log.seek(SeekFrom::Start(self.offset))
            .expect("seeking in the audit log");
        // The first and last lines may be caught half written.
        let lines = BufReader::new(log).split(b'\n');
        lines.filter_map(|line| serde_json::from_slice(&line.expect("reading the audit log")).ok())
    }
}

fn received(entry: &Value) -> Request {
    let target = &entry["objectRef"];
    Request {
        user: text(&entry["user"]["username"]),
        verb: text(&entry["verb"]),
        resource: match target["subresource"].as_str() {
            Some(subresource) => format!("{}/{subresource}", text(&target["resource"])),
            None => text(&target["resource"]),
        },
        namespace: text(&target["namespace"]),
        name: text(&target["name"]),
        uri: text(&entry["requestURI"]),
        body: Value::Null,
        code: None,
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
