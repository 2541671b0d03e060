//! The demo's cluster on Bring Your Own hosts, whose agents enrol, install and join.

use anyhow::Result;
use base64::prelude::*;
use capwasm_testbed::{
    Backend, Bed, Object,
    standin::byoh::{
        Agent, BOOTSTRAP_KUBECONFIG, BOOTSTRAPPED, BYO_HOST, INSTALLED, NewAgent, Step,
    },
};
use serde_json::json;

use crate::{machines::Plan, steps::STEP_DELAY};

pub const PLAN: Plan = Plan {
    cluster: "byo",
    machines: &["byo-control", "byo-worker-1", "byo-worker-2"],
    backend: Backend::Byo,
    progress,
};

const HOSTS: [&str; 3] = ["edge-a", "edge-b", "edge-c"];
const MACHINE_REF: &str = "/status/machineRef/name";

/// Requests one bootstrap kubeconfig, with which each agent asks for its certificate.
pub async fn enrol_hosts(bed: &Bed) -> Result<Vec<Agent>> {
    const KUBECONFIG: &str = "/status/bootstrapKubeconfigData";
    let authority = BASE64_STANDARD.encode(bed.authority());
    let spec = json!({"apiserver": bed.url(), "certificate-authority-data": authority});
    bed.api
        .create(BOOTSTRAP_KUBECONFIG, "edge", json!({"spec": spec}))
        .await;
    let is_issued = |request: &Object| !request.text(KUBECONFIG).is_empty();
    let request = bed.api.wait(BOOTSTRAP_KUBECONFIG, "edge", is_issued).await;

    let mut agents = Vec::new();
    for name in HOSTS {
        let agent = NewAgent::on(bed, name).await;
        for step in [Step::Install, Step::Join] {
            agent.pace().delay(step, STEP_DELAY * 2);
        }
        let agent = agent.system("Ubuntu 24.04.1 LTS", "amd64");
        agents.push(agent.try_enrol(request.text(KUBECONFIG)).await?);
    }
    Ok(agents)
}

/// Waits until each agent has reported its bootstrap, which it does just after its Node appears.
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
        // An agent reports its installation only together with its join.
        Some(host) if host.holds(INSTALLED) => (host.name(), "Joined"),
        Some(host) => (host.name(), "Installing"),
    }
}
