//! Reads the subject's Cluster and Machine, in the v1beta2 shape whichever version is served.
//!
//! Only the fields modelled here are read, so replica counters, phases and conditions
//! trigger no pass. To read more, name the paths and look them up with [`Object::field`]:
//!
//! ```no_run
//! # fn example() -> capwasm_sdk::Result<()> {
//! let machine = capwasm_sdk::capi::machine(&["status.nodeRef"])?;
//! let has_node = machine.is_some_and(|machine| machine.field("status.nodeRef").is_some());
//! # Ok(())
//! # }
//! ```

mod results;

use std::ops::Deref;

use serde::{Deserialize, Serialize};

pub use self::results::{Address, AddressType, Endpoint, FailureDomain};
use crate::kube::{Kind, Object};
use crate::{Result, host};

/// Cluster API's Cluster kind, in the version that the API server prefers.
pub const CLUSTER: Kind = Kind::new("cluster.x-k8s.io", "", "Cluster", "clusters");

/// Cluster API's Machine kind, in the version that the API server prefers.
pub const MACHINE: Kind = Kind::new("cluster.x-k8s.io", "", "Machine", "machines");

/// The label of a Machine that belongs to the control plane.
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";

/// The label that names an object's Cluster.
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// The label by which hosts that run with `--watch-filter` divide the objects.
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";

/// The annotation that pauses the reconciliation of an object.
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";

const CLUSTER_FIELDS: &[&str] = &[
    "metadata.labels",
    "metadata.deletionTimestamp",
    "spec.controlPlaneEndpoint",
    "spec.infrastructureRef",
    "status.initialization.infrastructureProvisioned",
];

const MACHINE_FIELDS: &[&str] = &[
    "metadata.labels",
    "metadata.ownerReferences",
    "metadata.deletionTimestamp",
    "spec.version",
    "spec.failureDomain",
    "spec.bootstrap.dataSecretName",
];

/// Returns the subject's Cluster, if it exists, with its labels, its deletion timestamp and
/// `extra_fields`. The call needs no grant.
pub fn cluster(extra_fields: &[&str]) -> Result<Option<Object<Cluster>>> {
    let fields = paths(CLUSTER_FIELDS, extra_fields);
    let cluster = host::with(|host| host.cluster(&fields))?;
    cluster
        .map(|cluster| Object::read(cluster, &fields))
        .transpose()
}

/// Returns the Machine that owns the subject, if it exists, with its labels, its owners, its
/// deletion timestamp and `extra_fields`. The call needs no grant.
pub fn machine(extra_fields: &[&str]) -> Result<Option<Object<Machine>>> {
    let fields = paths(MACHINE_FIELDS, extra_fields);
    let machine = host::with(|host| host.machine(&fields))?;
    machine
        .map(|machine| Object::read(machine, &fields))
        .transpose()
}

/// Returns the owning Machine's bootstrap data, or `None` while the Machine names no Secret. The
/// call needs the permission [`bootstrap_data`](crate::plugin::Permissions::bootstrap_data).
pub fn bootstrap_data() -> Result<Option<Bootstrap>> {
    host::with(|host| host.bootstrap_data())
}

fn paths(fixed: &[&str], extra: &[&str]) -> Vec<String> {
    fixed
        .iter()
        .chain(extra)
        .map(|&path| path.to_owned())
        .collect()
}

/// The fields of a Cluster that providers need and that rarely change.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cluster {
    /// The desired state of the Cluster.
    pub spec: ClusterSpec,
    /// The observed state of the Cluster.
    pub status: ClusterStatus,
}

impl Cluster {
    /// Returns the name of the Cluster's infrastructure cluster, if that is of this kind.
    pub fn infrastructure_name(&self, kind: &Kind) -> Option<&str> {
        let reference = self.spec.infrastructure_ref.as_ref()?;
        (reference.kind == kind.name()).then_some(&reference.name)
    }
}

/// Part of a Cluster's spec.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterSpec {
    /// The address of the API server, once it is known.
    pub control_plane_endpoint: Option<Endpoint>,
    /// The infrastructure cluster, whose name may differ from the Cluster's.
    pub infrastructure_ref: Option<ContractReference>,
}

/// Part of a Cluster's status.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The steps of a Cluster's initialization that are permanently complete.
    pub initialization: ClusterInitialization,
}

/// The steps of a Cluster's initialization that are permanently complete.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterInitialization {
    /// Whether the infrastructure cluster has been provisioned.
    pub infrastructure_provisioned: bool,
}

/// The fields of a Machine that providers need and that rarely change.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    /// The desired state of the Machine.
    pub spec: MachineSpec,
}

/// Part of a Machine's spec.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSpec {
    /// The Kubernetes version, such as `v1.34.3`.
    pub version: Option<String>,
    /// The failure domain in which the machine must be placed.
    pub failure_domain: Option<String>,
    /// The location of a Machine's bootstrap data.
    pub bootstrap: MachineBootstrap,
}

/// The location of a Machine's bootstrap data.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineBootstrap {
    /// The name of a Secret in the Machine's namespace. It is set once the data exists.
    pub data_secret_name: Option<String>,
}

/// A reference to a provider's object in the same namespace.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ContractReference {
    /// The object's group.
    pub api_group: String,
    /// The object's kind.
    pub kind: String,
    /// The object's name.
    pub name: String,
}

/// The bootstrap data that turns a machine into a Node. For a control-plane machine it contains the
/// cluster's private keys. The type therefore has no `Debug`. It dereferences to its bytes.
#[derive(Clone)]
#[non_exhaustive]
pub struct Bootstrap {
    /// The bytes to hand to the machine.
    pub data: Vec<u8>,
    /// `cloud-config` or `ignition`, if the Secret gives a format.
    pub format: Option<String>,
}

impl Deref for Bootstrap {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.data
    }
}
