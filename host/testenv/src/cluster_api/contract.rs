//! Where each version of Cluster API and of its provider contract keeps its fields.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use crate::Object;

/// A version of Cluster API's own kinds, or of its contract with providers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V1Beta1,
    V1Beta2,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V1Beta1 => "v1beta1",
            Self::V1Beta2 => "v1beta2",
        })
    }
}

impl Version {
    /// Returns the newest contract that both this Cluster API and a CRD's labels know, with the
    /// label's value. Cluster API never reads the fields of another contract.
    pub fn contract_with(self, crd: &Value) -> Option<(Self, &str)> {
        let known = [Self::V1Beta2, Self::V1Beta1].into_iter();
        known.filter(|it| *it <= self).find_map(|contract| {
            let label = &crd["metadata"]["labels"][format!("cluster.x-k8s.io/{contract}")];
            Some((contract, label.as_str()?))
        })
    }

    /// Says whether an infrastructure object is provisioned under this contract.
    pub fn is_provisioned(self, infrastructure: &Object) -> bool {
        infrastructure.is_true(match self {
            Self::V1Beta1 => "/status/ready",
            Self::V1Beta2 => "/status/initialization/provisioned",
        })
    }

    pub(super) fn failure_domain(self, infrastructure_machine: &Object) -> Option<&str> {
        let section = match self {
            Self::V1Beta1 => "spec",
            Self::V1Beta2 => "status",
        };
        infrastructure_machine[section]["failureDomain"].as_str()
    }

    /// Converts an infrastructure cluster's failure domains to the form that a Cluster of the
    /// version `target` has. It returns `None` if they do not have this contract's form.
    pub(super) fn failure_domains(self, infrastructure: &Object, target: Self) -> Option<Value> {
        let split_off_name = |domain: &Value| {
            let mut fields = domain.as_object()?.clone();
            let name = fields.remove("name")?.as_str()?.to_owned();
            Some((name, Value::Object(fields)))
        };
        let by_name: BTreeMap<_, _> = match (self, &infrastructure["status"]["failureDomains"]) {
            (_, Value::Null) => BTreeMap::new(),
            (Self::V1Beta1, Value::Object(map)) => map.clone().into_iter().collect(),
            (Self::V1Beta2, Value::Array(list)) => list.iter().filter_map(split_off_name).collect(),
            _ => return None,
        };
        let with_name = |(name, mut domain): (String, Value)| {
            json_patch::merge(&mut domain, &json!({"name": name}));
            domain
        };
        Some(match target {
            _ if by_name.is_empty() => Value::Null,
            Self::V1Beta1 => json!(by_name),
            Self::V1Beta2 => by_name.into_iter().map(with_name).collect(),
        })
    }

    /// Returns the `InfrastructureReady` condition that mirrors an infrastructure object's `Ready`.
    pub(super) fn mirror_ready(self, infrastructure: &Object) -> Value {
        let conditions = infrastructure
            .pointer("/status/v1beta2/conditions")
            .or(infrastructure.pointer("/status/conditions"));
        let mut conditions = conditions.and_then(Value::as_array).into_iter().flatten();
        let ready = conditions.find(|condition| condition["type"] == "Ready");
        let field = |name: &str| ready?[name].as_str().filter(|text| !text.is_empty());
        let default_status = if self.is_provisioned(infrastructure) {
            "True"
        } else {
            "False"
        };
        json!({
            "type": "InfrastructureReady",
            "status": field("status").unwrap_or(default_status),
            "reason": field("reason").unwrap_or("NoReasonReported"),
            "message": field("message").unwrap_or("None reported"),
        })
    }
}

/// A part of the initialization of a Cluster or Machine. Once reached, it is never taken back.
#[derive(Clone, Copy)]
pub(super) enum Milestone {
    Infrastructure,
    ControlPlane,
    Bootstrap,
}

impl Milestone {
    pub fn is_reached(self, version: Version, status: &Value) -> bool {
        let (v1beta1, v1beta2) = self.fields();
        match version {
            Version::V1Beta1 => status[v1beta1] == true,
            Version::V1Beta2 => status["initialization"][v1beta2] == true,
        }
    }

    pub fn mark(self, version: Version, status: &mut Value) {
        let (v1beta1, v1beta2) = self.fields();
        match version {
            Version::V1Beta1 => status[v1beta1] = true.into(),
            Version::V1Beta2 => status["initialization"][v1beta2] = true.into(),
        }
    }

    fn fields(self) -> (&'static str, &'static str) {
        match self {
            Self::Infrastructure => ("infrastructureReady", "infrastructureProvisioned"),
            Self::ControlPlane => ("controlPlaneReady", "controlPlaneInitialized"),
            Self::Bootstrap => ("bootstrapReady", "bootstrapDataSecretCreated"),
        }
    }
}
