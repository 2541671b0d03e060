//! The permissions that a plugin requests.

use serde::Serialize;
use serde_json::{Value, json};

use super::strings;
use crate::json::without_nulls;
use crate::kube::Resource;
use crate::rules::address_claim::GROUP;

/// The permissions that a plugin requests. `capwasm pack` copies them into `plugin.yaml`.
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
    /// Creates an empty set of permissions.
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

    /// Allows claiming addresses from Cluster API's [IPAM](crate::ipam).
    pub fn addresses(self) -> Self {
        let verbs = [Verb::Get, Verb::Create, Verb::Patch];
        self.management(Rule::new(GROUP, &["ipaddressclaims"], &verbs))
            .management(Rule::new(GROUP, &["ipaddresses"], &[Verb::Get]))
    }

    /// Allows [giving a Node its provider ID](crate::pass::set_node_provider_id).
    pub fn nodes(self) -> Self {
        let verbs = [Verb::Get, Verb::List, Verb::Patch];
        self.workload(Rule::new("", &["nodes"], &verbs))
    }

    /// Allows requests to an origin, such as `https://*.example.com`. If the origin differs between
    /// installations, leave it to `capwasm pack --allow-http`.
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
    /// `users` is a user name, or a prefix followed by `*`.
    pub fn readers(mut self, users: impl Into<String>) -> Self {
        self.readers.push(users.into());
        self
    }

    /// Allows making these users the reader of a cluster-scoped subject. `users` has the same form
    /// as in [`readers`](Self::readers).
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

/// An action on a Kubernetes resource. `Get` and `List` include watching.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verb {
    /// Read one object, or record an event on it.
    Get,
    /// List objects.
    List,
    /// Create an object.
    Create,
    /// Update or patch an object.
    Patch,
    /// Delete an object.
    Delete,
    /// Approve or deny requests to the named `signers` of `certificates.k8s.io`, which a
    /// patch of `certificatesigningrequests/approval` needs as well.
    Approve,
}

/// A rule that allows some verbs on some resources, as in RBAC.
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
    /// Creates a rule for resources of one group, such as `["servers", "servers/status"]`. The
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

    /// Creates a rule for the kind that `T` models, without its subresources.
    pub fn of<T: Resource>(verbs: &[Verb]) -> Self {
        Self::new(T::KIND.group(), &[T::KIND.resource()], verbs)
    }

    /// Restricts the rule to a list of namespaces. Without a list, the rule covers all namespaces,
    /// except that it covers Secrets only in the subject's namespace. Use `*` to cover Secrets in
    /// every namespace.
    pub fn namespaces(mut self, namespaces: &[&str]) -> Self {
        self.namespaces = Some(strings(namespaces));
        self
    }

    /// Restricts the rule to objects with these names.
    pub fn names(mut self, names: &[&str]) -> Self {
        self.resource_names = Some(strings(names));
        self
    }
}
