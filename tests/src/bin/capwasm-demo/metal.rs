//! The cluster on bare metal: servers that are racked, wiped and booted.

use capwasm_testbed::{
    Bed, Object,
    standin::{
        capi::Capi,
        metal::{METAL_CLUSTER, METAL_MACHINE, MetalManager, SERVER, Step},
    },
};
use serde_json::json;

use crate::{machines::Plan, story::BEAT};

pub const PLAN: Plan = Plan {
    cluster: "metal",
    machines: &[
        "metal-control",
        "metal-worker-1",
        "metal-worker-2",
        "metal-worker-3",
    ],
    kind: METAL_MACHINE,
    progress,
};

const SERVERS: [&str; 4] = ["rack1-a", "rack1-b", "rack2-a", "rack2-b"];

pub async fn add_cluster(bed: &Bed, capi: &Capi) {
    let endpoint = json!({"controlPlaneEndpoint": {"host": "10.0.0.1", "port": 6443}});
    bed.api
        .create(METAL_CLUSTER, PLAN.cluster, json!({"spec": endpoint}))
        .await;
    capi.add_cluster(&bed.api, PLAN.cluster, METAL_CLUSTER)
        .await;
    for name in PLAN.machines {
        let spec = json!({"serverClassRef": {"kind": "ServerClass", "name": "any"}});
        bed.api
            .create(METAL_MACHINE, name, json!({"spec": spec}))
            .await;
        PLAN.add_owner(bed, capi, name).await;
    }
}

pub async fn rack_servers(manager: &MetalManager) {
    for step in [Step::Wipe, Step::Boot, Step::Install, Step::Join] {
        manager.pace().delay(step, BEAT);
    }
    for name in SERVERS {
        manager.register(name, json!({})).await;
        manager.accept(name).await;
        tokio::time::sleep(BEAT).await;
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
