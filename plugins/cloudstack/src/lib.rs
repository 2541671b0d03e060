//! A Cluster API provider for machines, networks and load balancers in Apache CloudStack.
//!
//! A CloudStackCluster creates an object for each failure domain that it lists. A failure domain
//! creates an isolated network unless it is on a shared one. A CloudStackMachine creates its
//! affinity group and its VM, and then a checker that reports the VM's state.
//!
//! No pass sleeps. A pass that changes the cloud starts an operation and ends, and the next pass
//! checks the outcome.

mod account_check;
mod checker;
mod cloud;
mod cluster;
mod cluster_objects;
mod domain;
mod group;
mod jobs;
mod kinds;
mod last_call;
mod machine;
mod mark;
mod mirror;
mod names;
mod network;
mod settings;

use capwasm_sdk::kube::{Resource, Secret};
use capwasm_sdk::plugin::{ControllerSpec, Gate, Permissions, Role, Rule, Verb};
use capwasm_sdk::{Controller, Plugin, Result};

use crate::cloud::client_config;
use crate::kinds::{
    AffinityGroup, Checker, CloudStackCluster, CloudStackMachine, FailureDomain, IsolatedNetwork,
    MachineSpec, MachineTemplate,
};
pub use crate::settings::Settings;

/// The plugin's controllers, permissions and CRDs.
pub fn plugin(settings: Settings) -> Result<Plugin> {
    let clusters = ControllerSpec::of::<CloudStackCluster>()
        .role(Role::InfraCluster)
        .customary_finalizer();
    // A machine chooses its failure domain and its group before it has bootstrap data.
    let machines = ControllerSpec::machine::<MachineSpec>()
        .gates(&[Gate::Cluster])
        .event_source("capc-machine-controller");
    let client_config = Rule::new("", &["configmaps"], &[Verb::Get])
        .namespaces(&[client_config::NAMESPACE])
        .names(&[client_config::NAME]);
    let (poll, hold) = settings.operation_periods();
    Ok(Plugin::new("cloudstack", env!("CARGO_PKG_VERSION"))
        .operations(poll, hold)
        .rival("capc-leader-election-controller")
        .rival("capc-system/capc-leader-election-controller")
        .controller(clusters)
        .controller(machines)
        .controller(child::<FailureDomain>().customary_finalizer())
        .controller(child::<IsolatedNetwork>().customary_finalizer())
        .controller(child::<AffinityGroup>().finalizer(names::GROUP_FINALIZER))
        .controller(child::<Checker>())
        .crd(CloudStackCluster::crd())
        .crd(CloudStackMachine::crd())
        .crd(MachineTemplate::crd())
        .crd(FailureDomain::crd())
        .crd(IsolatedNetwork::crd())
        .crd(AffinityGroup::crd())
        .crd(Checker::crd())
        .permissions(permissions())
        .optional_permissions(Permissions::new().management(client_config)))
}

fn child<C: Controller + Resource>() -> ControllerSpec {
    ControllerSpec::of::<C>()
        .gates(&[Gate::Cluster])
        .reports_ready(true)
}

fn permissions() -> Permissions {
    use Verb::{Create, Delete, Get, Patch};

    Permissions::new()
        .bootstrap_data()
        .management(Rule::of::<FailureDomain>(&[Create, Delete]))
        .management(Rule::of::<IsolatedNetwork>(&[Create, Delete]))
        .management(Rule::of::<AffinityGroup>(&[Create, Delete]))
        .management(Rule::of::<Checker>(&[Create]))
        .management(Rule::of::<Secret>(&[Get, Patch]))
        .management(Rule::new(kinds::CORE, &["machines"], &[Get, Delete]))
        .management(Rule::new(kinds::CORE, &["machinesets"], &[Get]))
        .management(Rule::new(kinds::CONTROL_PLANES, &["*"], &[Get]))
        .management(Rule::new(kinds::ETCD, &["etcdadmclusters"], &[Get]))
        // The host allows access only to the Secrets that their owners have shared.
        .management(Rule::of::<Secret>(&[Get]).namespaces(&["*"]))
}

capwasm_sdk::plugin!(plugin);
