//! Reads the requests of the host and of other clients from an API server's audit log.

use std::{collections::HashMap, path::PathBuf};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{Kind, log_tail::Tail};

/// The real API server's audit policy. It leaves out the test bed's and Kubernetes' own requests.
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
    /// The verb as RBAC names it, such as `get`, `list`, `watch`, `create` or `patch`.
    pub verb: String,
    /// The resource as RBAC names it, such as `servers` or `servers/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    /// The body of a write. It is null until the request is answered.
    pub body: Value,
    /// The HTTP status. It is `None` while the request is in flight or the watch is open.
    pub code: Option<u16>,
}

impl Request {
    /// Whether it is about this kind or one of its subresources.
    pub fn concerns(&self, kind: Kind) -> bool {
        self.resource.split('/').next() == Some(kind.plural)
    }

    /// Whether it tried to change something. Access reviews are posted, but store nothing.
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch") && !self.resource.ends_with("reviews")
    }
}

/// The requests since [`crate::Cluster::audit`] was called, by anyone but the test bed and
/// Kubernetes itself.
///
/// The API server logs a request before it acts on it, so every request that has had an effect
/// is included.
pub struct Audit(Mutex<Reader>);

/// What has been read of the log so far.
struct Reader {
    log: Tail,
    requests: Vec<Request>,
    positions_by_audit_id: HashMap<String, usize>,
}

impl Audit {
    pub(super) fn from_now(log: PathBuf) -> Self {
        Self(Mutex::new(Reader {
            log: Tail::from_end(log),
            requests: Vec::new(),
            positions_by_audit_id: HashMap::new(),
        }))
    }

    /// The requests in the order of their arrival.
    pub fn requests(&self) -> Vec<Request> {
        let mut reader = self.0.lock();
        for line in reader.log.new_lines().lines() {
            // The first line may be the end of one that was being written when reading began.
            if let Ok(entry) = line.parse() {
                reader.add(entry);
            }
        }
        reader.requests.clone()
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
}

impl Reader {
    fn add(&mut self, mut entry: Value) {
        let id = text(&entry["auditID"]);
        if entry["stage"] == "RequestReceived" && entry["objectRef"].is_object() {
            self.positions_by_audit_id.insert(id, self.requests.len());
            self.requests.push(received(&entry));
        } else if entry["stage"] == "ResponseComplete"
            && let Some(&position) = self.positions_by_audit_id.get(&id)
        {
            let request = &mut self.requests[position];
            request.name = text(&entry["objectRef"]["name"]);
            request.body = entry["requestObject"].take();
            request.code = entry["responseStatus"]["code"]
                .as_u64()
                .map(|code| code as u16);
        }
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
