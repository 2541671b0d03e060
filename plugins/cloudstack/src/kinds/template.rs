//! The machine template. Only its schema is used, which is stricter than a machine's.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::Crd;
use schemars::JsonSchema;
use serde::Serialize;

use super::MachineSpec;

/// The template from which Cluster API creates each CloudStackMachine.
#[derive(Serialize, JsonSchema)]
pub struct MachineTemplate {
    spec: TemplateSpec,
}

/// The specification of the template.
#[derive(Serialize, JsonSchema)]
struct TemplateSpec {
    template: TemplateResource,
}

/// The initial content of each CloudStackMachine.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.spec.affinity) || self.spec.affinity.lowerAscii() in ['', 'no', 'pro', 'anti']",
    "message": "affinity must be pro, anti or no",
}, {
    "rule": "!has(self.spec.affinity) || !(self.spec.affinity.lowerAscii() in ['pro', 'anti']) \
        || size(self.spec.?affinityGroupIDs.orValue([])) == 0",
    "message": "affinity and affinityGroupIDs rule each other out",
}]))]
struct TemplateResource {
    metadata: Option<TemplateMetadata>,
    spec: MachineSpec,
}

/// The metadata that each CloudStackMachine gets.
#[derive(Serialize, JsonSchema)]
struct TemplateMetadata {
    /// The labels of each CloudStackMachine.
    labels: Option<BTreeMap<String, String>>,
    /// The annotations of each CloudStackMachine.
    annotations: Option<BTreeMap<String, String>>,
}

impl Resource for MachineTemplate {
    const KIND: Kind = super::kind("CloudStackMachineTemplate", "cloudstackmachinetemplates");
}

impl MachineTemplate {
    pub fn crd() -> Crd {
        super::crd::<Self>()
    }
}
