//! A Cluster API provider for machines that are cloned from templates in Proxmox VE.
//!
//! A ProxmoxCluster manages IP pools. A ProxmoxMachine clones a VM, claims addresses from those
//! pools, and boots the VM with an ISO that holds its bootstrap data and network configuration.
//!
//! The logic is written for `v1alpha2`. `kinds` converts the fields that differ in `v1alpha1`, and
//! code whose behaviour differs checks the `Version`.

// Each module imports only from those below it. The blank lines keep rustfmt from sorting them.
mod cluster;
mod machine;

mod installation_check;
mod lost_vms;
mod seed;

mod api;
mod locations;
mod network;
mod report;
mod settings;

mod kinds;
mod names;

mod family;

use capwasm_sdk::kube::Secret;
use capwasm_sdk::plugin::{ControllerSpec, Gate, Permissions, Role, Rule, Verb};
use capwasm_sdk::{Plugin, Result};

use crate::kinds::ipam::{self, Pool};
use crate::kinds::{MachineSpec, ProxmoxCluster, Version};
use crate::settings::LONG_PERIODS;
pub use crate::settings::Settings;

/// The plugin's controllers, permissions and CRDs.
pub fn plugin(settings: Settings) -> Result<Plugin> {
    let versions = Version::ALL.map(Version::name);
    let clusters = ControllerSpec::of::<ProxmoxCluster>()
        .versions(&versions)
        .role(Role::InfraCluster)
        .customary_finalizer()
        .conditions(&names::CLUSTER_CONDITIONS);
    // The machine checks the other gates itself, to report them in its own condition.
    let machines = ControllerSpec::machine::<MachineSpec>()
        .versions(&versions)
        .gates(&[Gate::Cluster])
        .conditions(&names::MACHINE_CONDITIONS);
    let [cluster_crd, machine_crd] = settings.crds.crds();
    Ok(Plugin::new("proxmox", env!("CARGO_PKG_VERSION"))
        .rival("controller-leader-elect-capmox")
        .rival("capmox-system/controller-leader-elect-capmox")
        .operations(*settings.poll_period, *settings.poll_period * LONG_PERIODS)
        .controller(clusters)
        .controller(machines)
        .crd(cluster_crd)
        .crd(machine_crd)
        .permissions(permissions()))
}

fn permissions() -> Permissions {
    use Verb::{Create, Get, List, Patch};

    // `patch` is only for removing the old finalizer and owner references. In other namespaces, the
    // host allows access only to the Secrets that their owners have shared.
    let secrets = Rule::of::<Secret>(&[Get, Patch]).namespaces(&["*"]);
    Permissions::new()
        .bootstrap_data()
        .management(secrets)
        .management(Rule::of::<Pool>(&[Get, Create, Patch]))
        .management(Rule::new(ipam::GROUP, &["globalinclusterippools"], &[Get]))
        .addresses()
        .management(Rule::new("cluster.x-k8s.io", &["machines"], &[List]))
}

capwasm_sdk::plugin!(plugin);
