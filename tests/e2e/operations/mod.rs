//! Operating the host: leader election, shards, rollouts, rivals and site files.

mod canary;
mod code_cache;
mod compiling;
mod contract_labels;
mod deployment;
mod election;
mod grant_removal;
mod restarts;
mod rivals;
mod rollback;
mod shards;
mod site;
mod surroundings;

use crate::host::world::*;

/// Returns a distinct component of the probe, which reports this version.
async fn version(name: &str) -> Plugin {
    let plugin = widget_probe().revision(name).await.unwrap();
    plugin.set("version", name)
}

/// Returns a [`version`] that runs `step` at the start of every pass.
async fn version_with(name: &str, step: Value) -> Plugin {
    version(name).await.set("prelude", &step.to_string())
}

/// Waits until the last pass over a Probe, whose only step is `settings`, was by this version.
async fn wait_served(api: &Api, name: &str, version: &str) {
    let check =
        |probe: &Object| probe.holds("Ready") && report(probe)[0]["ok"]["version"] == version;
    api.wait(PROBE, name, check).await;
}

async fn wait_logged(host: &Host, text: &str) {
    eventually(&format!("the host to log {text:?}"), async || {
        let log = host.log();
        log.contains(text).then_some(()).ok_or(log)
    })
    .await;
}
