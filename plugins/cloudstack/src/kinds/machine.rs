//! The CloudStackMachine and CloudStackMachineStateChecker resources.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Kind, ObjectReference, Resource};
use capwasm_sdk::plugin::{Column, Crd, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Readiness;

/// A virtual machine in CloudStack.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct CloudStackMachine {
    #[schemars(extend("x-kubernetes-validations" = machine_rules()))]
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

/// What to deploy, and where.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["offering", "template"], "x-kubernetes-validations" = required_rules()))]
pub struct MachineSpec {
    /// The service offering, which sets the CPUs and the memory.
    pub offering: Reference,
    /// The template to boot.
    pub template: Reference,
    pub disk_offering: DiskOffering,
    /// The network of each NIC, starting with the failure domain's, which is also the default.
    pub networks: Vec<Attachment>,
    /// The name of an SSH key pair in CloudStack.
    pub ssh_key: String,
    /// Settings that are passed to CloudStack as the VM's details.
    pub details: BTreeMap<String, String>,
    /// `pro` keeps the VMs of one MachineSet or control plane on one host, `anti` keeps them
    /// apart, and `no` leaves it to CloudStack.
    #[schemars(length(max = 32))]
    pub affinity: String,
    /// The IDs of groups that the VM joins, instead of the group that `affinity` selects.
    #[serde(rename = "affinityGroupIDs")]
    pub affinity_group_ids: Vec<String>,
    /// The CloudStackAffinityGroup for `affinity`. It is filled in if left out.
    pub cloudstack_affinity_ref: Option<ObjectReference>,
    /// The VM's failure domain. The default is the Machine's, or else a random one.
    pub failure_domain_name: String,
    /// Leaves the bootstrap data uncompressed, as Ignition needs it.
    pub uncompressed_user_data: bool,
    /// The VM's ID, which the provider fills in. A machine that has one never deploys another VM.
    #[serde(rename = "instanceID")]
    pub instance_id: String,
    /// `cloudstack:///` followed by the VM's ID, which the provider fills in.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// This field has no effect.
    name: String,
    /// This field has no effect.
    id: String,
}

fn required_rules() -> [Value; 2] {
    ["offering", "template"].map(|field| {
        let [id, name] = ["id", "name"].map(|key| format!("self.{field}.?{key}.orValue('')"));
        let rule = format!("{id} != '' || {name} != ''");
        json!({"rule": rule, "message": format!("{field} needs an id or a name")})
    })
}

/// A template is kept from changing by the admission policy in `manifests.yaml` instead.
fn machine_rules() -> Vec<Value> {
    let immutable = [
        ("offering.id", "''"),
        ("offering.name", "''"),
        ("template.id", "''"),
        ("template.name", "''"),
        ("diskOffering.id", "''"),
        ("diskOffering.name", "''"),
        ("diskOffering.customSizeInGB", "0"),
        ("diskOffering.mountPath", "''"),
        ("diskOffering.device", "''"),
        ("diskOffering.filesystem", "''"),
        ("diskOffering.label", "''"),
        ("sshKey", "''"),
        ("details", "{}"),
        ("affinity", "''"),
        ("affinityGroupIDs", "[]"),
    ]
    .map(|(path, empty)| {
        // Go clients write an empty value where others leave the field out. `orValue` would hide
        // the value's size, and the API server would reject the rule as too costly.
        let optional = path.replace('.', ".?");
        let [now, before] = ["self", "oldSelf"]
            .map(|spec| format!("({spec}.?{optional}.hasValue() ? {spec}.{path} : {empty})"));
        json!({"rule": format!("{now} == {before}"), "message": format!("{path} is immutable")})
    });
    required_rules().into_iter().chain(immutable).collect()
}

/// A reference to a CloudStack resource. If both fields are given, they must agree.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Reference {
    /// The resource's ID.
    pub id: String,
    /// The resource's name.
    pub name: String,
}

impl Reference {
    pub fn is_given(&self) -> bool {
        !self.id.is_empty() || !self.name.is_empty()
    }
}

/// A data disk that is created and destroyed with the VM.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DiskOffering {
    #[serde(flatten)]
    pub reference: Reference,
    /// The size, for an offering that has none of its own.
    #[serde(rename = "customSizeInGB")]
    #[schemars(range(min = 0))]
    pub custom_size_in_gb: i64,
    /// The mount path, for the author of the bootstrap config. The provider mounts nothing.
    mount_path: String,
    /// The device, for the author of the bootstrap config. The provider does not use it.
    device: String,
    /// The filesystem, for the author of the bootstrap config. The provider does not use it.
    filesystem: String,
    /// The label, for the author of the bootstrap config. The provider does not use it.
    label: String,
}

/// The network of one NIC.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Attachment {
    #[serde(flatten)]
    pub network: Reference,
    /// A fixed IP address on the network.
    pub ip: String,
}

/// The observed state of the VM.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["ready"]))]
pub struct MachineStatus {
    /// Whether the VM has been running.
    pub ready: bool,
    /// The addresses of the VM's NICs.
    pub addresses: Vec<Address>,
    /// The VM's state in CloudStack, such as `Running`, or `Missing` if it is gone.
    pub instance_state: String,
    /// When the current `instanceState` was first seen.
    #[schemars(extend("format" = "date-time"))]
    pub instance_state_last_updated: Option<String>,
    /// `Success` once CloudStack has the VM, and `Failure` while a deletion cannot find it.
    pub status: String,
    /// The explanation when `status` is `Failure`.
    pub reason: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct Address {
    #[serde(rename = "type")]
    pub type_: String,
    pub address: String,
}

impl Resource for CloudStackMachine {
    const KIND: Kind = super::kind("CloudStackMachine", "cloudstackmachines");
}

impl CloudStackMachine {
    pub fn crd() -> Crd {
        super::crd::<Self>()
            .role(Role::InfraMachine)
            .short_names(&["csm"])
            .column(Column::string("State", ".status.instanceState"))
            .column(Column::string("Domain", ".spec.failureDomainName").wide())
    }
}

/// Watches one VM, and reports if it stops, vanishes or is slow to become a Node.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Checker {
    pub spec: CheckerSpec,
    pub status: Readiness,
}

/// The VM to watch.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct CheckerSpec {
    /// The VM's ID.
    #[serde(rename = "instanceID")]
    pub instance_id: String,
}

impl Resource for Checker {
    const KIND: Kind = super::kind(
        "CloudStackMachineStateChecker",
        "cloudstackmachinestatecheckers",
    );
}

impl Checker {
    pub fn crd() -> Crd {
        super::child_crd::<Self>()
    }
}
