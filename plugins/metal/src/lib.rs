//! Provides bare-metal machines from Sidero's pool of Servers.
//!
//! A ServerBinding is the lock on the Server of the same name. Creating it takes the Server, and
//! deleting it makes Sidero's metal manager wipe the disks.

mod binding;
mod class;
mod class_membership;
mod cluster;
mod clusterctl_move;
mod held_by;
mod kinds;
mod machine;
mod server;

use capwasm_sdk::kube::Node;
use capwasm_sdk::plugin::{ControllerSpec, Permissions, Role, Rule, Verb};
use capwasm_sdk::{Plugin, Result};
use serde::Deserialize;

use crate::kinds::{MetalCluster, MetalMachine, Server, ServerBinding, ServerClass};

/// The settings that an administrator can give the plugin.
#[derive(Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Whether the plugin maintains the status of Servers and ServerClasses. The metal manager
    /// maintains them too.
    bookkeeping: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { bookkeeping: true }
    }
}

/// Declares the plugin's controllers, permissions and CRDs.
pub fn plugin(settings: Settings) -> Result<Plugin> {
    let machines = ControllerSpec::of::<MetalMachine>()
        .role(Role::InfraMachine)
        .customary_finalizer()
        .provider_ids_per_namespace()
        .conditions(machine::CONDITIONS);
    let plugin = Plugin::new("metal", env!("CARGO_PKG_VERSION"))
        .rival("controller-leader-election-capm")
        .rival("sidero-system/controller-leader-election-capm")
        .cluster::<MetalCluster>()
        .controller(machines)
        .controller(ControllerSpec::of::<ServerBinding>())
        .crd(MetalMachine::crd())
        .crd(ServerBinding::crd())
        .crd(Server::crd())
        .crd(ServerClass::crd())
        .permissions(
            Permissions::new()
                .management(Rule::of::<ServerBinding>(&[Verb::Create, Verb::Delete]))
                .management(Rule::of::<Server>(&[Verb::Get, Verb::List]))
                .management(Rule::of::<ServerClass>(&[Verb::Get, Verb::List]))
                .workload(Rule::of::<Node>(&[Verb::List, Verb::Patch])),
        );
    let servers = ControllerSpec::of::<Server>().while_paused();
    if !settings.bookkeeping {
        return Ok(plugin.controller(servers).cede_finalizer(server::FINALIZER));
    }
    Ok(plugin
        .controller(servers.finalizer(server::FINALIZER))
        .controller(ControllerSpec::of::<ServerClass>())
        .permissions(Permissions::new().management(Rule::of::<ServerClass>(&[Verb::Create]))))
}

capwasm_sdk::plugin!(plugin);
