//! The CloudStack simulator with a real guest for each VM, and a stand-in for the virtual router
//! of each network.

mod balancer;
mod firewall;
mod hypervisor;
mod metadata;
mod router;

use capwasm_sim::cloudstack::{CloudStack, Options};

pub use self::router::bridge;
use crate::site::{self, or_panic};

/// Starts the simulator where Pods can reach it. A VM's guest has the VM's name.
pub async fn start() -> CloudStack {
    let options = Options {
        listen: (site::ADDRESS, 8080).into(),
        ..Options::default()
    };
    let sim = or_panic(CloudStack::start(options).await);
    tokio::spawn(hypervisor::run(sim.attach_hypervisor()));
    sim
}
