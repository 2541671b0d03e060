//! The subject's Cluster and Machine, in the v1beta2 shape whichever version is served.
//!
//! Only the fields modelled here are read, so replica counters, phases and conditions
//! wake nobody. To read more, name the paths and look them up with [`Object::field`]:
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

/// The kind, in whichever version is preferred.
pub const CLUSTER: Kind = Kind::new("cluster.x-k8s.io", "", "Cluster", "clusters");

/// The kind, in whichever version is preferred.
pub const MACHINE: Kind = Kind::new("cluster.x-k8s.io", "", "Machine", "machines");

/// The label of a Machine that belongs to the control plane.
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";

/// The label that names an object's Cluster.
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// The label by which hosts that run with `--watch-filter` divide the objects.
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";

/// The annotation that asks an object's controllers to leave it alone.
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

/// The subject's Cluster, with its labels, its deletion timestamp and `extra_fields`.
/// It needs no grant.
pub fn cluster(extra_fields: &[&str]) -> Result<Option<Object<Cluster>>> {
    let fields = paths(CLUSTER_FIELDS, extra_fields);
    let cluster = host::with(|host| host.cluster(&fields))?;
    cluster
        .map(|cluster| Object::read(cluster, &fields))
        .transpose()
}

/// The Machine that owns the subject, with its labels, its owners, its deletion timestamp
/// and `extra_fields`. It needs no grant.
pub fn machine(extra_fields: &[&str]) -> Result<Option<Object<Machine>>> {
    let fields = paths(MACHINE_FIELDS, extra_fields);
    let machine = host::with(|host| host.machine(&fields))?;
    machine
        .map(|machine| Object::read(machine, &fields))
        .transpose()
}

/// The owning Machine's bootstrap data, or none while it names no Secret. It needs the
/// permission [`bootstrap_data`](crate::plugin::Permissions::bootstrap_data).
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

/// The slow-changing part of a Cluster.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cluster {
    /// What is wanted.
    pub spec: ClusterSpec,
    /// What Cluster API has seen.
    pub status: ClusterStatus,
}

impl Cluster {
    /// The name of its infrastructure cluster, if that is of this kind.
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
    /// Where the API server is reached, once known.
    pub control_plane_endpoint: Option<Endpoint>,
    /// The infrastructure cluster, whose name may differ from the Cluster's.
    pub infrastructure_ref: Option<ContractReference>,
}

/// Part of a Cluster's status.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The steps that are behind the Cluster for good.
    pub initialization: ClusterInitialization,
}

/// The steps that are behind a Cluster for good.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterInitialization {
    /// Whether the infrastructure cluster has been provisioned.
    pub infrastructure_provisioned: bool,
}

/// The slow-changing part of a Machine.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Machine {
    /// What is wanted.
    pub spec: MachineSpec,
}

/// Part of a Machine's spec.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSpec {
    /// The Kubernetes version, such as `v1.34.3`.
    pub version: Option<String>,
    /// Where the machine must be placed.
    pub failure_domain: Option<String>,
    /// Where its bootstrap data is.
    pub bootstrap: MachineBootstrap,
}

/// Where a Machine's bootstrap data is.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineBootstrap {
    /// A Secret in the Machine's namespace, once the data exists.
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

/// What turns a machine into a Node. It dereferences to its bytes, and has no `Debug`,
/// since a control plane's holds the cluster's keys.
#[derive(Clone)]
#[non_exhaustive]
pub struct Bootstrap {
    /// The bytes to hand to the machine.
    pub data: Vec<u8>,
    /// `cloud-config` or `ignition`, if the Secret says.
    pub format: Option<String>,
}

impl Deref for Bootstrap {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.data
    }
}
