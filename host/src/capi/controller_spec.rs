//! What a plugin declares about its controllers, and about the kinds that it has CRDs for.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kube::names::{is_dns_label, is_dns_subdomain, is_qualified_name, qualified};
use crate::kube::protected::{RBAC_GROUP, is_watched_by_metadata};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ControllerSpec {
    pub group: String,
    pub kind: String,
    pub resource: String,
    pub versions: Vec<String>,
    pub role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finalizer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gates: Option<Vec<Gate>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    concurrency: Option<NonZeroUsize>,
    #[serde(default)]
    pub while_paused: bool,
    /// The host never writes the subject for this controller.
    #[serde(default)]
    pub read_only: bool,
    /// The plugin itself keeps each namespace away from the machines of others, so an equal
    /// provider ID in another namespace does not make an object a copy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub provider_ids_per_namespace: bool,
    #[serde(default)]
    pub conditions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reports_ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_source: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    InfraCluster,
    InfraMachine,
    #[default]
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    Cluster,
    ClusterInfrastructure,
    BootstrapData,
}

/// A kind that the plugin defines, from which a CRD can be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KindSpec {
    pub group: String,
    pub version: String,
    /// Further versions that the CRD serves with the same schema.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_served: Vec<String>,
    pub kind: String,
    pub resource: String,
    #[serde(default)]
    pub role: Role,
    #[serde(default)]
    pub cluster_scoped: bool,
    pub schema: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
    #[serde(default)]
    pub short_names: Vec<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub columns: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Template {
    Mutable,
    Immutable,
}

impl ControllerSpec {
    /// The controller's name, such as `AcmeMachine.infrastructure.cluster.x-k8s.io`.
    pub fn name(&self) -> String {
        qualified(&self.kind, &self.group)
    }

    pub fn waits_for(&self, gate: Gate) -> bool {
        match &self.gates {
            _ if gate == Gate::Cluster && self.role.is_infrastructure() => true,
            Some(gates) => gates.contains(&gate),
            None => self.role == Role::InfraMachine,
        }
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency.map_or(10, NonZeroUsize::get)
    }

    pub fn reports_ready(&self) -> bool {
        self.reports_ready.unwrap_or(self.role.is_infrastructure())
    }

    /// Whether the controller manages its subjects' lifecycle, which only one for each kind may do.
    pub fn manages_lifecycle(&self) -> bool {
        self.finalizer.is_some() || self.role.is_infrastructure() || self.reports_ready()
    }

    pub fn check(&self) -> Result<(), &'static str> {
        let versions = &self.versions;
        let problem = if !self.group.is_empty() && !is_dns_subdomain(&self.group) {
            "has an invalid group"
        } else if !is_dns_label(&self.kind.to_ascii_lowercase()) || !is_dns_label(&self.resource) {
            "has an invalid kind or resource"
        } else if versions.is_empty() || !versions.iter().all(|version| is_dns_label(version)) {
            "needs a list of versions"
        } else if !self.finalizer.as_deref().is_none_or(is_qualified_name) {
            "has a finalizer that Kubernetes would refuse"
        } else if self.read_only && self.manages_lifecycle() {
            "cannot be read-only with a finalizer, a role or reportsReady"
        } else if is_watched_by_metadata(&self.group, &self.resource) || self.group == RBAC_GROUP {
            "is for a kind that plugins cannot reconcile"
        } else {
            return Ok(());
        };
        Err(problem)
    }
}

impl Role {
    pub fn is_infrastructure(self) -> bool {
        self != Self::Plain
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::InfraCluster => "infra-cluster",
            Self::InfraMachine => "infra-machine",
            Self::Plain => "plain",
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::util::merge_patch;

    pub fn controller_json(changes: &Value) -> Value {
        let mut controller = json!({
            "group": "a.io", "kind": "Thing", "resource": "things",
            "versions": ["v1"], "role": "infra-machine",
        });
        merge_patch::apply(&mut controller, changes);
        controller
    }

    /// An `infra-machine` controller of `Thing.a.io`, with `changes` merged in.
    pub fn controller(changes: Value) -> ControllerSpec {
        serde_json::from_value(controller_json(&changes)).unwrap()
    }
}
