//! Pairs Machines with their Nodes by provider ID, where Cluster API's own Machine
//! controller does not.

mod machine;
mod nodes;

use capwasm_sdk::kube::Node;
use capwasm_sdk::plugin::{ControllerSpec, Permissions, Rule, Verb};
use capwasm_sdk::{Plugin, Result};
use serde::Deserialize;

use crate::machine::Machine;
use crate::nodes::Comparison;

/// The settings that an administrator can give the plugin.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Whether to handle Machines that carry the finalizer of Cluster API's Machine controller
    /// too. This is for clusters from which that controller has been removed.
    ignore_core_finalizer: bool,
    comparison: Comparison,
}

/// Declares the plugin's controller and permissions.
pub fn plugin(_: Settings) -> Result<Plugin> {
    let machines = ControllerSpec::of::<Machine>()
        .versions(&["v1beta2", "v1beta1"])
        .read_only();
    let permissions = Permissions::new()
        .management(Rule::new(
            "cluster.x-k8s.io",
            &["machines/status"],
            &[Verb::Patch],
        ))
        .workload(Rule::of::<Node>(&[Verb::Get, Verb::List]));
    Ok(Plugin::new("noderef", env!("CARGO_PKG_VERSION"))
        .controller(machines)
        .permissions(permissions))
}

capwasm_sdk::plugin!(plugin);
