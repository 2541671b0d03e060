//! Several hosts, several revisions, and other controllers of the same kinds.

mod canary;
mod compiling;
mod election;
mod manifests;
mod revoking;
mod rivals;
mod rollback;
mod shards;
mod site;

use crate::host::world::*;

/// Another component of the probe, which says that it is this version.
async fn version(name: &str) -> Plugin {
    let plugin = widget_probe().revision(name).await.unwrap();
    plugin.set("version", name)
}

/// The same, with a step that begins every pass.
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
