//! The kind ByoHost.

use capwasm_sdk::kube::{Condition, Kind, ObjectReference, Resource};
use capwasm_sdk::plugin::{Column, Crd};
use capwasm_sdk::{runtime, time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A computer whose agent offers it to machines. Its Node gets the same name.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ByoHost {
    pub spec: ByoHostSpec,
    pub status: ByoHostStatus,
}

/// The scripts and data that the agent is to run. It is empty while the host is free.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ByoHostSpec {
    /// The Secret with the bootstrap data of the machine that has claimed the host.
    pub bootstrap_secret: Option<ObjectReference>,
    /// The Secret with the scripts `install` and `uninstall`.
    pub installation_secret: Option<ObjectReference>,
    /// A copy of `uninstall`, which the agent needs after that Secret has gone.
    pub uninstallation_script: Option<String>,
    /// A Secret with the same copy, for Platform9's agent. It lasts until the agent has cleaned up.
    pub uninstallation_secret: Option<ObjectReference>,
}

/// The machine that has claimed the host, and what the host's agent reports.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ByoHostStatus {
    /// The ByoMachine that has claimed the host.
    pub machine_ref: Option<ObjectReference>,
    pub hostinfo: HostInfo,
    /// The computer's network interfaces.
    pub network: Vec<Interface>,
    /// How far the agent has got with installing and bootstrapping, and whether it is alive.
    pub conditions: Vec<Condition>,
    /// When Platform9's agent last showed that it is alive, by the computer's clock.
    #[schemars(extend("format" = "date-time"))]
    pub last_heartbeat_time: Option<String>,
    /// The version of Platform9's agent.
    agent_version: String,
    /// The computer's `/etc/machine-id`, which Platform9's agent reports.
    #[serde(rename = "machineID")]
    machine_id: String,
}

/// A computer's operating system and processor.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct HostInfo {
    /// The kind of system, such as `linux`.
    pub osname: String,
    /// The distribution and its release, such as `Ubuntu 24.04.1 LTS`.
    pub osimage: String,
    /// The architecture as Go names it, such as `amd64`.
    pub architecture: String,
}

/// One network interface.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Interface {
    /// The name, such as `eth0`.
    pub network_interface_name: String,
    /// The MAC address.
    mac_addr: String,
    /// The IP addresses, each with the length of its prefix.
    pub ip_addrs: Vec<String>,
    /// Whether the interface is up.
    pub connected: bool,
    /// Whether the default route uses the interface.
    pub is_default: bool,
}

impl Resource for ByoHost {
    const KIND: Kind = super::kind("ByoHost", "byohosts");
}

impl ByoHost {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .label("cluster.x-k8s.io/v1beta1", super::VERSION)
            .short_names(&["byoh"])
            .column(Column::string("OSName", ".status.hostinfo.osname"))
            .column(Column::string("OSImage", ".status.hostinfo.osimage"))
            .column(Column::string("Arch", ".status.hostinfo.architecture"))
            .column(Column::string("Machine", ".status.machineRef.name"))
    }
}

impl ByoHostStatus {
    /// Whether an agent has reported on the host, which a ByoHost that a person has created lacks.
    pub fn shows_agent(&self) -> bool {
        !self.network.is_empty() || self.last_heartbeat_time.is_some()
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        let mut conditions = self.conditions.iter();
        conditions.find(|condition| condition.type_ == type_)
    }

    /// Replaces the condition of the same type, and dates the new one now.
    pub fn set_condition(&mut self, mut condition: Condition) {
        condition.last_transition_time = Some(time::format(runtime::now()));
        self.remove_condition(&condition.type_);
        self.conditions.push(condition);
    }

    pub fn remove_condition(&mut self, type_: &str) {
        self.conditions.retain(|condition| condition.type_ != type_);
    }
}

impl HostInfo {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
