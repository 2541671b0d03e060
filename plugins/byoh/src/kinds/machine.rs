//! The kind ByoMachine.

use capwasm_sdk::kube::{Kind, LabelSelector, ObjectReference, Resource};
use capwasm_sdk::plugin::{Column, Crd, Role, Template};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HostInfo;

/// A machine that runs on one ByoHost.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ByoMachine {
    pub spec: ByoMachineSpec,
    pub status: ByoMachineStatus,
}

/// Which hosts the machine may use, and how Kubernetes is installed on the chosen one.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ByoMachineSpec {
    /// The labels that the host must have. Without it, any free host of this namespace will do.
    /// For hosts that other namespaces share, match the key
    /// `byoh.capwasm.cluster.x-k8s.io/namespace` against the names of those namespaces.
    pub selector: Option<LabelSelector>,
    /// The template of the machine's installer config. Leave it out where the hosts already
    /// have Kubernetes and their agents skip installation.
    pub installer_ref: Option<ObjectReference>,
    /// The provider ID, which the plugin fills in once the Node has it. A machine that has one
    /// claims no further host.
    #[serde(rename = "providerID")]
    pub provider_id: String,
}

/// The observed state of the machine.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ByoMachineStatus {
    /// The system of the claimed host, by which an installer chooses its packages.
    pub hostinfo: HostInfo,
}

impl Resource for ByoMachine {
    const KIND: Kind = super::kind("ByoMachine", "byomachines");
}

impl ByoMachine {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .role(Role::InfraMachine)
            .template(Template::Mutable)
            .short_names(&["byom"])
            .column(Column::string("OSImage", ".status.hostinfo.osimage").wide())
    }
}
