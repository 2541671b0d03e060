//! Machines cloned from templates in Proxmox VE.
//!
//! A ProxmoxCluster keeps IP pools. A ProxmoxMachine clones a VM, claims addresses from those
//! pools, and boots the VM from an ISO with its bootstrap data and network.
//!
//! The logic is written for `v1alpha2`. What `v1alpha1` spells differently is translated in
//! `kinds`, and what it does differently asks a `Version`.

mod api;
mod backend;
mod cluster;
mod kinds;
mod machine;
mod names;
mod network;
mod report;
mod seed;
mod settings;

use capwasm_sdk::kube::Secret;
use capwasm_sdk::plugin::{ControllerSpec, Gate, Permissions, Role, Rule, Verb};
use capwasm_sdk::{Plugin, Result};

use crate::kinds::ipam::{self, Claim, IpAddress, Pool};
use crate::kinds::{ProxmoxCluster, ProxmoxMachine, Version};
pub use crate::settings::Settings;

/// The plugin's controllers, permissions and CRDs.
pub fn plugin(settings: Settings) -> Result<Plugin> {
    let versions = Version::ALL.map(Version::name);
    let clusters = ControllerSpec::of::<ProxmoxCluster>()
        .versions(&versions)
        .role(Role::InfraCluster)
        .customary_finalizer()
        .conditions(&report::CLUSTER_CONDITIONS);
    // The machine keeps the other gates itself, to show them in a condition of its own.
    let machines = ControllerSpec::of::<ProxmoxMachine>()
        .versions(&versions)
        .role(Role::InfraMachine)
        .customary_finalizer()
        .gates(&[Gate::Cluster])
        .conditions(&report::MACHINE_CONDITIONS);
    let [cluster_crd, machine_crd] = settings.crds.crds();
    Ok(Plugin::new("proxmox", env!("CARGO_PKG_VERSION"))
        .rival("controller-leader-elect-capmox")
        .rival("capmox-system/controller-leader-elect-capmox")
        .controller(clusters)
        .controller(machines)
        .crd(cluster_crd)
        .crd(machine_crd)
        .permissions(permissions()))
}

fn permissions() -> Permissions {
    use Verb::{Create, Get, List, Patch};

    // `patch` only takes back the finalizer and the owners that were set on them earlier.
    // Of other namespaces' Secrets, the host allows only those that are shared.
    let secrets = Rule::of::<Secret>(&[Get, Patch]).namespaces(&["*"]);
    Permissions::new()
        .bootstrap_data()
        .management(secrets)
        .management(Rule::of::<Pool>(&[Get, Create, Patch]))
        .management(Rule::new(ipam::GROUP, &["globalinclusterippools"], &[Get]))
        .management(Rule::of::<Claim>(&[Get, Create, Patch]))
        .management(Rule::of::<IpAddress>(&[Get]))
        .management(Rule::new("cluster.x-k8s.io", &["machines"], &[List]))
}

capwasm_sdk::plugin!(plugin);
