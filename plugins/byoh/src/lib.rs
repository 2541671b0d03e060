//! Provides machines on hosts that you bring (BYO hosts), each of which runs an agent.
//!
//! An agent registers its computer as a ByoHost and watches that object. The plugin never connects
//! to the computer. It labels the ByoHost for one machine, points it at the Secrets that hold the
//! scripts to run, and annotates it when the agent is to clean up.

mod agent_access;
mod cluster;
mod heartbeat;
mod host;
mod installer;
mod keys;
mod kinds;
mod lost_hosts;
mod machine;
mod name_reservation;
mod provider_id;
mod reset;
mod uninstall_secret;

use std::num::NonZeroU32;

use capwasm_sdk::kube::{Node, Secret};
use capwasm_sdk::plugin::{ControllerSpec, Gate, Permissions, Role, Rule, Verb};
use capwasm_sdk::{Plugin, Result};
use serde::Deserialize;

use crate::installer::Bundles;
use crate::kinds::{ByoCluster, ByoHost, ByoMachine, GROUP, K8sInstallerConfig};
use crate::name_reservation::Reservation;

/// The settings that an administrator can give the plugin.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Opens the hosts and installer templates of every namespace to every machine, whether or
    /// not they are shared, and whether or not the machine names their namespace.
    cross_namespace: bool,
    /// The bundles for operating systems that the plugin has no built-in bundle for.
    bundles: Bundles,
    /// The age at which an agent's last heartbeat keeps its host from new machines.
    heartbeat_timeout_seconds: Option<NonZeroU32>,
}

impl Settings {
    /// The default is that of Platform9's manager, and four of its agent's intervals.
    fn heartbeat_timeout_seconds(&self) -> u32 {
        self.heartbeat_timeout_seconds.map_or(120, NonZeroU32::get)
    }
}

/// Declares the plugin's controllers, permissions and CRDs.
pub fn plugin(settings: Settings) -> Result<Plugin> {
    settings.bundles.check()?;
    let clusters = ControllerSpec::of::<ByoCluster>()
        .role(Role::InfraCluster)
        .customary_finalizer();
    // The controller checks the infrastructure and bootstrap data gates itself. It unpauses its
    // host and creates its installer config before those open, and reports them in its own
    // condition.
    let machines = ControllerSpec::of::<ByoMachine>()
        .role(Role::InfraMachine)
        .customary_finalizer()
        .gates(&[Gate::Cluster])
        .while_paused()
        .provider_ids_per_namespace()
        .conditions(&[keys::HOST_READY]);
    let templates = Rule::new(
        GROUP,
        &["k8sinstallerconfigtemplates"],
        &[Verb::Get, Verb::List, Verb::Patch],
    );
    let secrets = Rule::of::<Secret>(&[Verb::Get, Verb::Create, Verb::Patch, Verb::Delete]);
    Ok(Plugin::new("byoh", env!("CARGO_PKG_VERSION"))
        .rival("controller-leader-election-caph")
        .rival("byoh-system/controller-leader-election-caph")
        .controller(clusters)
        .controller(machines)
        .controller(ControllerSpec::of::<ByoHost>().while_paused())
        .controller(ControllerSpec::of::<K8sInstallerConfig>().finalizer(keys::CONFIG_FINALIZER))
        .crd(ByoCluster::crd())
        .crd(ByoMachine::crd())
        .crd(ByoHost::crd())
        .crd(K8sInstallerConfig::crd())
        .permissions(
            Permissions::new()
                .management(templates)
                .management(Rule::new("", &["namespaces"], &[Verb::List]))
                .management(Rule::of::<K8sInstallerConfig>(&[Verb::Create]))
                .management(secrets)
                .management(Rule::of::<Reservation>(&[Verb::Get, Verb::Create]))
                .readers(agent_access::USERS)
                .workload(Rule::of::<Node>(&[Verb::Get, Verb::Patch])),
        ))
}

capwasm_sdk::plugin!(plugin);
