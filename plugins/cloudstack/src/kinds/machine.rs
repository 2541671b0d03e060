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
    pub spec: MachineSpec,
    pub status: MachineStatus,
}

/// What to deploy, and where.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["offering", "template"], "x-kubernetes-validations" = rules()))]
pub struct MachineSpec {
    /// The service offering, which sets the CPUs and the memory.
    pub offering: Reference,
    /// The template to boot.
    pub template: Reference,
    pub disk_offering: DiskOffering,
    /// One for each NIC, starting with the failure domain's. Without any, there is that one.
    pub networks: Vec<Attachment>,
    /// The name of an SSH key pair in CloudStack.
    pub ssh_key: String,
    /// Handed to CloudStack as the VM's details.
    pub details: BTreeMap<String, String>,
    /// `pro` keeps the VMs of one MachineSet or control plane on one host, `anti` keeps them
    /// apart, and `no` leaves it to CloudStack.
    #[schemars(length(max = 32))]
    pub affinity: String,
    /// Groups that the VM joins, instead of the one that `affinity` leads to.
    #[serde(rename = "affinityGroupIDs")]
    pub affinity_group_ids: Vec<String>,
    /// The CloudStackAffinityGroup for `affinity`. It is filled in if left out.
    pub cloudstack_affinity_ref: Option<ObjectReference>,
    /// Where the VM goes. If left out, the Machine's failure domain, or else any.
    pub failure_domain_name: String,
    /// Leaves the bootstrap data uncompressed, as Ignition needs it.
    pub uncompressed_user_data: bool,
    /// Filled in with the VM's ID. A machine that has one never deploys another VM.
    #[serde(rename = "instanceID")]
    pub instance_id: String,
    /// Filled in with `cloudstack:///` and the VM's ID.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Has no effect.
    name: String,
    /// Has no effect.
    id: String,
}

fn rules() -> Vec<Value> {
    let required = ["offering", "template"].map(|field| {
        let [id, name] = ["id", "name"].map(|key| format!("self.{field}.?{key}.orValue('')"));
        let rule = format!("{id} != '' || {name} != ''");
        json!({"rule": rule, "message": format!("{field} needs an id or a name")})
    });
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
        // Go's clients write an empty value where others leave the field out. `orValue`
        // would hide the value's size, and the API server would find the rule too costly.
        let optional = path.replace('.', ".?");
        let [now, before] = ["self", "oldSelf"]
            .map(|spec| format!("({spec}.?{optional}.hasValue() ? {spec}.{path} : {empty})"));
        json!({"rule": format!("{now} == {before}"), "message": format!("{path} is immutable")})
    });
    required.into_iter().chain(immutable).collect()
}

/// Something in CloudStack. If both fields are given, they must agree.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Reference {
    /// Its ID.
    pub id: String,
    /// Its name.
    pub name: String,
}

impl Reference {
    pub fn is_given(&self) -> bool {
        !self.id.is_empty() || !self.name.is_empty()
    }
}

/// A data disk that is made and destroyed with the VM.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DiskOffering {
    #[serde(flatten)]
    pub reference: Reference,
    /// The size, for an offering that has none of its own.
    #[serde(rename = "customSizeInGB")]
    #[schemars(range(min = 0))]
    pub custom_size_in_gb: i64,
    /// A note for whoever writes the bootstrap config. The provider mounts nothing.
    mount_path: String,
    /// A note, like `mountPath`.
    device: String,
    /// A note, like `mountPath`.
    filesystem: String,
    /// A note, like `mountPath`.
    label: String,
}

/// The network of one NIC.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Attachment {
    #[serde(flatten)]
    pub network: Reference,
    /// A fixed address on it.
    pub ip: String,
}

/// What is known of the VM.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["ready"]))]
pub struct MachineStatus {
    /// The VM has been running.
    pub ready: bool,
    /// One for each NIC that has an address.
    pub addresses: Vec<Address>,
    /// The VM's state in CloudStack, such as `Running`, or `Missing` if it is gone.
    pub instance_state: String,
    /// When that state was first seen.
    #[schemars(extend("format" = "date-time"))]
    pub instance_state_last_updated: Option<String>,
    /// `Success` once CloudStack has the VM, and `Failure` while a deletion cannot find it.
    pub status: String,
    /// Explains a `Failure`.
    pub reason: Option<String>,
}

#[derive(PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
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
