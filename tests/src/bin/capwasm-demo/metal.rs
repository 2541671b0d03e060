//! The demo's cluster on bare metal, whose servers are racked, wiped and booted.

use capwasm_testbed::{
    Backend, Bed, Object,
    standin::metal::{MetalManager, SERVER, Step},
};
use serde_json::json;

use crate::{machines::Plan, steps::STEP_DELAY};

pub const PLAN: Plan = Plan {
    cluster: "metal",
    machines: &[
        "metal-control",
        "metal-worker-1",
        "metal-worker-2",
        "metal-worker-3",
    ],
    backend: Backend::Metal,
    progress,
};

pub const NO_SERVER: &str = "WaitingForServer";

const SERVERS: [&str; 4] = ["rack1-a", "rack1-b", "rack2-a", "rack2-b"];

pub async fn rack_servers(manager: &MetalManager) {
    for step in [Step::Wipe, Step::Boot, Step::Install, Step::Join] {
        manager.pace().delay(step, STEP_DELAY);
    }
    for name in SERVERS {
        manager.register(name, json!({})).await;
        manager.accept(name).await;
        tokio::time::sleep(STEP_DELAY).await;
    }
}

pub async fn wait_wiped(bed: &Bed) {
    let is_clean = |server: &Object| server.is("/status/isClean");
    bed.api
        .wait_list(SERVER, |servers| servers.iter().all(is_clean))
        .await;
}

fn progress<'a>(machine: &'a Object, _hosts: &'a [Object]) -> (&'a str, &'a str) {
    let state = match machine.reason("Ready") {
        _ if machine.reason("TalosInstalled") == "TalosInstallationInProgress" => "Installing",
        "WaitingForNode" if !machine.holds("TalosInstalled") => "Booting",
        reason => reason,
    };
    (machine.text("/spec/serverRef/name"), state)
}
