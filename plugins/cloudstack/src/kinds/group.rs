//! The CloudStackAffinityGroup resource.

use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::{Column, Crd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Readiness;

/// A group whose VMs CloudStack keeps on one host, or on different ones.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct AffinityGroup {
    pub spec: AffinityGroupSpec,
    pub status: Readiness,
}

/// The group to find or create.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AffinityGroupSpec {
    /// The group's name in CloudStack.
    pub name: String,
    /// The group's ID, once it is found or created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The group's type: `host affinity` or `host anti-affinity`.
    #[serde(rename = "type")]
    pub type_: String,
    /// The failure domain whose credentials are used.
    pub failure_domain_name: String,
}

impl Resource for AffinityGroup {
    const KIND: Kind = super::kind("CloudStackAffinityGroup", "cloudstackaffinitygroups");
}

impl AffinityGroup {
    pub fn crd() -> Crd {
        super::child_crd::<Self>().column(Column::string("Type", ".spec.type"))
    }
}
