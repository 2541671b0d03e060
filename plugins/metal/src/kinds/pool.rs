//! The kinds Server and ServerClass. Most of their fields belong to the metal manager, and the
//! CRDs preserve those without declaring them.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Kind, LabelSelector, Resource};
use capwasm_sdk::plugin::{Column, Crd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Hardware, MOVE_LABEL};

const GROUP: &str = "metal.sidero.dev";
const VERSION: &str = "v1alpha2";

/// A physical computer, named by its hardware UUID.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Server {
    pub spec: ServerSpec,
    pub status: ServerStatus,
}

/// The Server's hardware, and whether the Server may be used. Further fields, such as `bmc` and
/// `configPatches`, are preserved for the metal manager.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ServerSpec {
    /// Admits the Server to the pool. The metal manager then wipes its disks.
    pub accepted: bool,
    /// Keeps the Server out of every class, without disturbing a machine that runs on it.
    pub cordoned: bool,
    /// The hardware that the metal manager found when the Server registered.
    pub hardware: Option<Hardware>,
}

/// Whether the Server is free. Further fields, such as `power`, are kept for the metal
/// manager.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ServerStatus {
    /// Whether a ServerBinding reserves the Server.
    pub in_use: bool,
    /// Whether the Server's disks have been wiped since its last use.
    pub is_clean: bool,
}

impl Resource for Server {
    const KIND: Kind = Kind::new(GROUP, VERSION, "Server", "servers").cluster_scoped();
}

impl Server {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .label(MOVE_LABEL, "")
            .column(Column::string("Hostname", ".spec.hostname"))
            .column(Column::boolean("Accepted", ".spec.accepted"))
            .column(Column::boolean("Cordoned", ".spec.cordoned"))
            .column(Column::boolean("Allocated", ".status.inUse"))
            .column(Column::boolean("Clean", ".status.isClean"))
            .column(Column::string("Power", ".status.power"))
    }
}

/// A group of Servers that machines can be taken from.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ServerClass {
    pub spec: ServerClassSpec,
    pub status: ServerClassStatus,
}

/// Members are the accepted, uncordoned Servers that match both `selector` and
/// `qualifiers`. Further fields, such as `configPatches`, are kept for the metal manager.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ServerClassSpec {
    /// The labels that a member has. An empty selector matches every Server.
    pub selector: LabelSelector,
    pub qualifiers: Qualifiers,
}

/// Further requirements for a member. Each list that is not empty must match.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Qualifiers {
    /// A Server matches if it matches any entry. An entry compares only the fields that it sets,
    /// and compares lists by position.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hardware: Vec<Hardware>,
    /// A Server matches if it has any one label of any entry. To require several labels together,
    /// use `selector`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub label_selectors: Vec<BTreeMap<String, String>>,
}

/// The members of the class, sorted by name.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ServerClassStatus {
    /// Members that no machine holds, including those that still wait for a wipe.
    pub servers_available: Option<Vec<String>>,
    /// Members that a machine holds.
    pub servers_in_use: Option<Vec<String>>,
}

impl Resource for ServerClass {
    const KIND: Kind = Kind::new(GROUP, VERSION, "ServerClass", "serverclasses").cluster_scoped();
}

impl ServerClass {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .label(MOVE_LABEL, "")
            .column(Column::string("Available", ".status.serversAvailable"))
            .column(Column::string("In Use", ".status.serversInUse"))
    }
}
