//! The machine template. Only its schema is used, which is stricter than a machine's.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::Crd;
use schemars::JsonSchema;
use serde::Serialize;

use super::MachineSpec;

/// The pattern from which Cluster API makes each CloudStackMachine.
#[derive(Serialize, JsonSchema)]
pub struct MachineTemplate {
    spec: TemplateSpec,
}

/// Holds the pattern.
#[derive(Serialize, JsonSchema)]
struct TemplateSpec {
    template: Pattern,
}

/// What each CloudStackMachine starts as.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.spec.affinity) || self.spec.affinity.lowerAscii() in ['', 'no', 'pro', 'anti']",
    "message": "affinity must be pro, anti or no",
}, {
    "rule": "!has(self.spec.affinity) || !(self.spec.affinity.lowerAscii() in ['pro', 'anti']) \
        || size(self.spec.?affinityGroupIDs.orValue([])) == 0",
    "message": "affinity and affinityGroupIDs rule each other out",
}]))]
struct Pattern {
    metadata: Option<PatternMetadata>,
    spec: MachineSpec,
}

/// Given to each CloudStackMachine.
#[derive(Serialize, JsonSchema)]
struct PatternMetadata {
    /// Its labels.
    labels: Option<BTreeMap<String, String>>,
    /// Its annotations.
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
