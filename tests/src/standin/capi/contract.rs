//! Where the two versions of the contract keep their fields.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use kube::core::Version;
use serde_json::{Map, Value, json};

use crate::{
    Api, Kind, Object, Shape,
    standin::{driver::Driver, view::View},
};

/// A provider's kind, which Clusters or Machines may refer to.
pub(super) struct Referenced {
    crd: String,
    pub view: View,
    /// The newest contract that both its CRD's labels and this Cluster API know.
    /// Fields of the other are never read.
    contract: Shape,
}

impl Referenced {
    /// Watches the kinds that these CRDs label with a contract, but for those `known`.
    pub async fn watch_new(
        crds: &View,
        known: &[Arc<Self>],
        api: &Api,
        core: Shape,
        driver: &Arc<Driver>,
    ) -> Vec<Arc<Self>> {
        let mut watches = Vec::new();
        for crd in crds.all() {
            let labelled =
                |contract: Shape| Some((contract, crd.label(contract.cluster().api_version)?));
            let newest = core
                .pick(None, labelled(Shape::V1Beta2))
                .or(labelled(Shape::V1Beta1));
            let is_new = crd.holds("Established")
                && crd["spec"]["scope"] == "Namespaced"
                && !known.iter().any(|other| other.crd == crd.name());
            let Some((contract, versions)) = newest.filter(|_| is_new) else {
                continue;
            };
            let stored = Kind::defined_by(&crd);
            let version = versions
                .split('_')
                .max_by_key(|version| Version::parse(version).generation());
            let api_version = format!("{}/{}", stored.group(), version.unwrap_or_default());
            let kind = Kind::learnt(&api_version, stored.kind, stored.plural, true);
            watches.push(async move {
                Arc::new(Self {
                    crd: crd.name().into(),
                    view: View::watch(api, kind, driver).await,
                    contract,
                })
            });
        }
        join_all(watches).await
    }

    pub fn is_target_of(&self, reference: &Value) -> bool {
        let group = reference["apiGroup"]
            .as_str()
            .or(reference["apiVersion"].as_str());
        reference["kind"] == self.view.kind.kind
            && group.and_then(|group| group.split('/').next()) == Some(self.view.kind.group())
    }

    pub fn is_provisioned(&self, object: &Object) -> bool {
        object.is(self
            .contract
            .pick("/status/ready", "/status/initialization/provisioned"))
    }

    pub fn failure_domain<'a>(&self, machine: &'a Object) -> Option<&'a str> {
        machine
            .pointer(
                self.contract
                    .pick("/spec/failureDomain", "/status/failureDomain"),
            )?
            .as_str()
    }

    /// An infrastructure cluster's failure domains in the shape of `core`; null for none.
    pub fn failure_domains(&self, cluster: &Object, core: Shape) -> Result<Value, String> {
        let mut by_name: Map<_, _> = match (self.contract, &cluster["status"]["failureDomains"]) {
            (_, Value::Null) => Map::new(),
            (Shape::V1Beta1, Value::Object(map)) => map.clone(),
            (Shape::V1Beta2, Value::Array(list)) => list
                .iter()
                .filter_map(|domain| {
                    let mut domain = domain.clone();
                    Some((
                        domain.as_object_mut()?.remove("name")?.as_str()?.to_owned(),
                        domain,
                    ))
                })
                .collect(),
            (contract, _) => {
                return Err(format!(
                    "the failure domains of {} do not fit {contract:?}",
                    cluster.name()
                ));
            }
        };
        by_name.sort_keys();
        Ok(match core {
            _ if by_name.is_empty() => Value::Null,
            Shape::V1Beta1 => by_name.into(),
            Shape::V1Beta2 => by_name
                .into_iter()
                .map(|(name, mut domain)| {
                    domain["name"] = name.into();
                    domain
                })
                .collect(),
        })
    }

    /// The conditions of `owner`, with the `Ready` of `object` as `InfrastructureReady`.
    pub fn mirror_ready(&self, object: &Object, owner: &Object) -> Value {
        const MIRROR: &str = "InfrastructureReady";
        let conditions = object
            .pointer("/status/v1beta2/conditions")
            .or(object.pointer("/status/conditions"));
        let mut conditions = conditions.and_then(Value::as_array).into_iter().flatten();
        let ready = conditions
            .find(|condition| condition["type"] == "Ready")
            .unwrap_or(&Value::Null);
        let fallback = if self.is_provisioned(object) {
            "True"
        } else {
            "False"
        };
        let status = ready["status"].as_str().unwrap_or(fallback);
        let before = owner.condition(MIRROR);
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let since = before["lastTransitionTime"]
            .as_str()
            .filter(|_| before["status"] == status);
        let mirror = json!({
            "type": MIRROR,
            "status": status,
            "reason": ready["reason"].as_str().unwrap_or("NoReasonReported"),
            "message": ready["message"].as_str().filter(|text| !text.is_empty()).unwrap_or("None reported"),
            "lastTransitionTime": since.unwrap_or(&now),
        });
        let others = owner
            .items("/status/conditions")
            .iter()
            .filter(|other| other["type"] != MIRROR);
        others.cloned().chain([mirror]).collect()
    }
}

/// Something that a Cluster or Machine reaches once, and keeps.
#[derive(Clone, Copy)]
pub(super) enum Milestone {
    Infrastructure,
    ControlPlane,
    Bootstrap,
}

impl Milestone {
    pub fn is_reached(self, shape: Shape, object: &Object) -> bool {
        let (old, new) = self.fields();
        shape.pick(
            &object["status"][old],
            &object["status"]["initialization"][new],
        ) == true
    }

    pub fn mark(self, shape: Shape, status: &mut Value) {
        let (old, new) = self.fields();
        match shape {
            Shape::V1Beta1 => status[old] = true.into(),
            Shape::V1Beta2 => status["initialization"][new] = true.into(),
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

impl Shape {
    /// How a Cluster or Machine of this shape refers to an object beside it.
    pub fn reference(self, kind: Kind, name: &str) -> Value {
        self.pick(
            json!({"apiVersion": kind.api_version, "kind": kind.kind, "name": name}),
            json!({"apiGroup": kind.group(), "kind": kind.kind, "name": name}),
        )
    }
}
