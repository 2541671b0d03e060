//! What a plugin asks to be granted.

use serde::Serialize;
use serde_json::{Value, json};

use super::strings;
use crate::kube::Resource;
use crate::kube::diff::without_nulls;

/// What a plugin asks to be granted. `capwasm pack` copies it into `plugin.yaml`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Permissions {
    pub(crate) management: Vec<Rule>,
    pub(crate) workload: Vec<Rule>,
    pub(crate) bootstrap_data: bool,
    pub(crate) http: Vec<String>,
    pub(crate) insecure_tls: Vec<String>,
    pub(crate) readers: Vec<String>,
    pub(crate) cluster_readers: Vec<String>,
}

impl Permissions {
    /// No permissions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule for the management cluster.
    pub fn management(mut self, rule: Rule) -> Self {
        self.management.push(rule);
        self
    }

    /// Adds a rule for the subject's workload cluster.
    pub fn workload(mut self, rule: Rule) -> Self {
        self.workload.push(rule);
        self
    }

    /// Allows reading the bootstrap data of the subject's Machine.
    pub fn bootstrap_data(mut self) -> Self {
        self.bootstrap_data = true;
        self
    }

    /// Allows requests to an origin, such as `https://*.example.com`. Where only a site
    /// knows it, leave it to `capwasm pack --allow-http`.
    pub fn http(mut self, origin: impl Into<String>) -> Self {
        self.http.push(origin.into());
        self
    }

    /// Allows skipping certificate verification for an origin.
    pub fn insecure_tls(mut self, origin: impl Into<String>) -> Self {
        self.insecure_tls.push(origin.into());
        self
    }

    /// Allows making these users the [reader](crate::pass::set_reader) of a namespaced subject.
    /// `users` is a name, or the start of one and `*`.
    pub fn readers(mut self, users: impl Into<String>) -> Self {
        self.readers.push(users.into());
        self
    }

    /// Allows the same for a cluster-scoped subject.
    pub fn cluster_readers(mut self, users: impl Into<String>) -> Self {
        self.cluster_readers.push(users.into());
        self
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.management.extend(more.management);
        self.workload.extend(more.workload);
        self.bootstrap_data |= more.bootstrap_data;
        self.http.extend(more.http);
        self.insecure_tls.extend(more.insecure_tls);
        self.readers.extend(more.readers);
        self.cluster_readers.extend(more.cluster_readers);
    }

    pub(super) fn description(&self) -> Value {
        without_nulls(json!({
            "management": self.management,
            "workload": self.workload,
            "bootstrapData": self.bootstrap_data,
            "http": self.http,
            "insecureTls": self.insecure_tls,
            // An earlier host refuses keys that it does not know.
            "readers": Some(&self.readers).filter(|users| !users.is_empty()),
            "clusterReaders": Some(&self.cluster_readers).filter(|users| !users.is_empty()),
        }))
    }
}

/// Something that can be done with a resource. Watching comes with reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verb {
    /// Read one object, or record an event on it.
    Get,
    /// Read many.
    List,
    /// Make one.
    Create,
    /// Update one.
    Patch,
    /// Delete one.
    Delete,
    /// Approve or deny requests to the named `signers` of `certificates.k8s.io`, which a
    /// patch of `certificatesigningrequests/approval` needs as well.
    Approve,
}

/// Verbs on resources.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Rule {
    pub(crate) api_groups: [String; 1],
    pub(crate) resources: Vec<String>,
    pub(crate) verbs: Vec<Verb>,
    pub(crate) namespaces: Option<Vec<String>>,
    pub(crate) resource_names: Option<Vec<String>>,
}

impl Rule {
    /// A rule for resources of one group, such as `["servers", "servers/status"]`. The
    /// group or a resource may be `*`.
    pub fn new(group: &str, resources: &[&str], verbs: &[Verb]) -> Self {
        Self {
            api_groups: [group.to_owned()],
            resources: strings(resources),
            verbs: verbs.to_vec(),
            namespaces: None,
            resource_names: None,
        }
    }

    /// A rule for the kind that `T` models, without its subresources.
    pub fn of<T: Resource>(verbs: &[Verb]) -> Self {
        Self::new(T::KIND.group(), &[T::KIND.resource()], verbs)
    }

    /// Narrows it to these namespaces. Without this it covers all, except that it covers
    /// Secrets in the subject's only; `["*"]` lifts that.
    pub fn namespaces(mut self, namespaces: &[&str]) -> Self {
        self.namespaces = Some(strings(namespaces));
        self
    }

    /// Narrows it to objects of these names.
    pub fn names(mut self, names: &[&str]) -> Self {
        self.resource_names = Some(strings(names));
        self
    }
}
