//! The provider's custom resources, and the IPAM resources that it uses.
//!
//! The controllers edit [`ProxmoxCluster`] and [`ProxmoxMachine`] in either version. The modules
//! `v1alpha1` and `v1alpha2` build each version's schema from the same parts.

mod cluster;
mod disks;
pub mod ipam;
mod machine;
mod network;
mod v1alpha1;
mod v1alpha2;

use capwasm_sdk::kube::{Kind, Object, Resource};
use capwasm_sdk::plugin::{Column, Crd, Role, Template};
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;

pub use self::cluster::{
    AvailabilityZone, LocalRef, Location, NodeLocations, PoolConfig, ProxmoxCluster, ZonePools,
    ZoneRef,
};
pub use self::disks::{AdditionalVolume, BootVolume};
pub use self::machine::{
    DeviceAddresses, MachineSpec, MatchPolicy, ProxmoxMachine, TemplateSelector,
};
pub use self::network::{Device, Network, Policy, Route, Routing, Vrf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Version {
    V1Alpha1,
    V1Alpha2,
}

impl Version {
    /// Both versions, with the preferred one first.
    pub const ALL: [Self; 2] = [Self::V1Alpha2, Self::V1Alpha1];

    pub fn of<T>(object: &Object<T>) -> Self {
        if object.api_version().ends_with("/v1alpha1") {
            Self::V1Alpha1
        } else {
            Self::V1Alpha2
        }
    }

    pub fn pick<T>(self, v1alpha1: T, v1alpha2: T) -> T {
        match self {
            Self::V1Alpha1 => v1alpha1,
            Self::V1Alpha2 => v1alpha2,
        }
    }

    pub fn name(self) -> &'static str {
        self.pick("v1alpha1", "v1alpha2")
    }

    /// Returns the cluster kind in this version. Reading the other would need a conversion webhook.
    pub fn clusters(self) -> Kind {
        cluster_kind(self.name())
    }

    pub fn machines(self) -> Kind {
        machine_kind(self.name())
    }

    pub fn crds(self) -> [Crd; 2] {
        let (cluster, machine) = match self {
            Self::V1Alpha1 => (crd::<v1alpha1::Cluster>(), crd::<v1alpha1::Machine>()),
            Self::V1Alpha2 => (crd::<v1alpha2::Cluster>(), crd::<v1alpha2::Machine>()),
        };
        let reason = |types: [&str; 2]| {
            let type_ = self.pick(types[0], types[1]);
            let path = format!(r#".status.conditions[?(@.type=="{type_}")].reason"#);
            Column::string("Reason", &path)
        };
        let cluster = cluster
            .role(Role::InfraCluster)
            .column(reason(crate::names::CLUSTER_CONDITIONS));
        let machine = machine
            .role(Role::InfraMachine)
            .short_names(&["moxm"])
            .column(reason(crate::names::MACHINE_CONDITIONS))
            .column(Column::string("Node", ".status.proxmoxNode"))
            .column(Column::integer("VMID", ".spec.virtualMachineID"));
        [cluster, machine]
    }
}

const GROUP: &str = "infrastructure.cluster.x-k8s.io";
/// The pattern of the name of a storage, or of an HA group or rule.
const PROXMOX_NAME: &str = r"^[a-zA-Z][a-zA-Z0-9_.-]*$";

const fn cluster_kind(version: &'static str) -> Kind {
    Kind::new(GROUP, version, "ProxmoxCluster", "proxmoxclusters")
}

const fn machine_kind(version: &'static str) -> Kind {
    Kind::new(GROUP, version, "ProxmoxMachine", "proxmoxmachines")
}

fn crd<T: Resource + JsonSchema>() -> Crd {
    Crd::of::<T>()
        .template(Template::Mutable)
        .label("cluster.x-k8s.io/provider", "infrastructure-proxmox")
}

/// Removes the other version's fields from a schema, at any depth.
fn without(fields: &'static [&str]) -> impl Transform {
    RecursiveTransform(move |schema: &mut Schema| {
        if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            properties.retain(|name, _| !fields.contains(&name.as_str()));
        }
        // Serde's defaults would bring the fields back.
        if schema.get("default").is_some_and(Value::is_object) {
            schema.remove("default");
        }
    })
}
