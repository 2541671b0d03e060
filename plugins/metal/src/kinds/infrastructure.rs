//! The kinds MetalCluster, MetalMachine and ServerBinding, in Cluster API's infrastructure group.

use capwasm_sdk::capi::Endpoint;
use capwasm_sdk::kube::{Condition, Kind, ObjectReference, Resource};
use capwasm_sdk::plugin::{Column, Crd, Role, Template};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::MOVE_LABEL;

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const VERSION: &str = "v1alpha3";

/// A cluster on bare metal. The plugin creates nothing for it: you provide its network and its
/// endpoint.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetalCluster {
    /// Where the cluster's API server is reached.
    #[expect(
        dead_code,
        reason = "Cluster API reads it; the plugin only declares it"
    )]
    /// The address of the cluster's API server.
    control_plane_endpoint: Option<Endpoint>,
}

impl Resource for MetalCluster {
    const KIND: Kind = Kind::new(GROUP, VERSION, "MetalCluster", "metalclusters");
}

/// A machine that runs on one Server of the pool.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct MetalMachine {
    pub spec: MetalMachineSpec,
}

/// Which Server the machine is to run on. One of the two references must be set.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MetalMachineSpec {
    /// The ServerClass to take a free Server from, unless `serverRef` is set.
    pub server_class_ref: Option<ObjectReference>,
    /// The Server to use. The plugin fills it in when it takes a Server from a class. If you set
    /// it, the machine waits until that Server is accepted, uncordoned and wiped.
    pub server_ref: Option<ObjectReference>,
}

impl Resource for MetalMachine {
    const KIND: Kind = Kind::new(GROUP, VERSION, "MetalMachine", "metalmachines");
}

impl MetalMachine {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .role(Role::InfraMachine)
            .template(Template::Immutable)
            .column(Column::string("Server", ".spec.serverRef.name"))
    }

    pub fn server_name(&self) -> Option<&str> {
        non_empty_name(self.spec.server_ref.as_ref())
    }

    pub fn class_name(&self) -> Option<&str> {
        non_empty_name(self.spec.server_class_ref.as_ref())
    }
}

fn non_empty_name(reference: Option<&ObjectReference>) -> Option<&str> {
    reference
        .map(|reference| reference.name.as_str())
        .filter(|name| !name.is_empty())
}

/// Reserves the Server of the same name for one MetalMachine. Deleting it makes the metal manager
/// wipe the Server's disks.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct ServerBinding {
    pub spec: ServerBindingSpec,
    pub status: ServerBindingStatus,
}

/// The machine that holds the Server, and what the running Server has reported.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["metalMachineRef"], "x-kubernetes-preserve-unknown-fields" = true))]
pub struct ServerBindingSpec {
    /// The machine that holds the Server. The metal manager finds the Server's configuration
    /// through it.
    pub metal_machine_ref: ObjectReference,
    /// The class that the Server was taken from, whose configuration patches then apply.
    pub server_class_ref: Option<ObjectReference>,
    /// The IP addresses that the running Server reports.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// The hostname that the running Server reports.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub hostname: String,
}

/// The state of the bound Server.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ServerBindingStatus {
    /// Whether the Server exists.
    pub ready: Option<bool>,
    /// The metal manager's reports on configuring and installing Talos.
    pub conditions: Vec<Condition>,
}

impl Resource for ServerBinding {
    const KIND: Kind =
        Kind::new(GROUP, VERSION, "ServerBinding", "serverbindings").cluster_scoped();
}

impl ServerBinding {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .label("cluster.x-k8s.io/v1beta1", VERSION)
            .label(MOVE_LABEL, "")
            .column(Column::boolean("Ready", ".status.ready"))
            .column(Column::string(
                "Namespace",
                ".spec.metalMachineRef.namespace",
            ))
            .column(Column::string("MetalMachine", ".spec.metalMachineRef.name"))
            .column(Column::string("ServerClass", ".spec.serverClassRef.name").wide())
    }

    /// Returns the `namespace/name` of the machine that the binding refers to.
    pub fn holder(&self) -> String {
        let holder = &self.spec.metal_machine_ref;
        format!("{}/{}", holder.namespace, holder.name)
    }
}
