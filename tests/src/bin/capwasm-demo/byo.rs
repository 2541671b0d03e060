//! The cluster on brought hosts: agents that enrol, install and join.

use anyhow::Result;
use base64::prelude::*;
use capwasm_testbed::{
    Bed, Object,
    standin::{
        byoh::{
            Agent, BOOTSTRAP_KUBECONFIG, BOOTSTRAPPED, BYO_CLUSTER, BYO_HOST, BYO_MACHINE,
            INSTALLED, INSTALLER_TEMPLATE, NewAgent, Step,
        },
        capi::Capi,
    },
};
use serde_json::json;

use crate::{machines::Plan, story::BEAT};

pub const PLAN: Plan = Plan {
    cluster: "byo",
    machines: &["byo-control", "byo-worker-1", "byo-worker-2"],
    kind: BYO_MACHINE,
    progress,
};

const HOSTS: [&str; 3] = ["edge-a", "edge-b", "edge-c"];
const MACHINE_REF: &str = "/status/machineRef/name";

/// Orders one bootstrap kubeconfig, with which each agent asks for its certificate.
pub async fn enrol_hosts(bed: &Bed) -> Result<Vec<Agent>> {
    const KUBECONFIG: &str = "/status/bootstrapKubeconfigData";
    let authority = BASE64_STANDARD.encode(bed.authority());
    let spec = json!({"apiserver": bed.url(), "certificate-authority-data": authority});
    bed.api
        .create(BOOTSTRAP_KUBECONFIG, "edge", json!({"spec": spec}))
        .await;
    let is_issued = |order: &Object| !order.text(KUBECONFIG).is_empty();
    let order = bed.api.wait(BOOTSTRAP_KUBECONFIG, "edge", is_issued).await;

    let mut agents = Vec::new();
    for name in HOSTS {
        let agent = NewAgent::on(bed, name).await;
        for step in [Step::Install, Step::Join] {
            agent.pace().delay(step, BEAT * 2);
        }
        let agent = agent.system("Ubuntu 24.04.1 LTS", "amd64");
        agents.push(agent.try_enrol(order.text(KUBECONFIG)).await?);
    }
    Ok(agents)
}

pub async fn add_cluster(bed: &Bed, capi: &Capi) {
    let api = &bed.api;
    let endpoint = json!({"controlPlaneEndpoint": {"host": "10.0.1.1", "port": 6443}});
    api.create(BYO_CLUSTER, PLAN.cluster, json!({"spec": endpoint}))
        .await;
    capi.add_cluster(api, PLAN.cluster, BYO_CLUSTER).await;
    // It only ends up in scripts, which the stand-in agents never run.
    let bundles = json!({"bundleRepo": "registry.example/bundles", "bundleType": "k8s"});
    let template = json!({"spec": {"template": {"spec": bundles}}});
    api.create(INSTALLER_TEMPLATE, PLAN.cluster, template).await;

    let installer = json!({
        "apiVersion": INSTALLER_TEMPLATE.api_version,
        "kind": INSTALLER_TEMPLATE.kind,
        "name": PLAN.cluster,
    });
    for name in PLAN.machines {
        PLAN.add_owner(bed, capi, name).await;
        let version = json!({"spec": {"version": "v1.34.3"}});
        api.patch(bed.flavour.shape.machine(), name, version).await;
        let machine = json!({"spec": {"installerRef": installer}});
        api.create(BYO_MACHINE, name, machine).await;
    }
}

/// An agent reports this a moment after its Node has appeared.
pub async fn wait_bootstrapped(bed: &Bed) {
    wait_hosts(bed, |host| host.holds(BOOTSTRAPPED)).await;
}

pub async fn wait_free(bed: &Bed) {
    wait_hosts(bed, |host| host.text(MACHINE_REF).is_empty()).await;
}

async fn wait_hosts(bed: &Bed, check: impl Fn(&Object) -> bool) {
    bed.api
        .wait_list(BYO_HOST, |hosts| hosts.iter().all(&check))
        .await;
}

fn progress<'a>(machine: &'a Object, hosts: &'a [Object]) -> (&'a str, &'a str) {
    let is_attached = |host: &&Object| host.text(MACHINE_REF) == machine.name();
    match hosts.iter().find(is_attached) {
        None => ("", machine.reason("Ready")),
        Some(host) if host.holds(INSTALLED) => (host.name(), "Joining"),
        Some(host) => (host.name(), "Installing"),
    }
}
