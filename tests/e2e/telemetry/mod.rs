//! What a host tells about itself, and the flags that Cluster API's managers share.

mod access;
mod flags;
mod health;
mod metrics;

use capwasm_testbed::{Endpoint, Metrics};

use crate::host::world::*;

const HEALTH: &str = "--health-addr=127.0.0.1:0";
const DIAGNOSTICS: &str = "--diagnostics-address=127.0.0.1:0";
const INSECURE: &str = "--insecure-diagnostics";

/// A host that runs the probe, and shows its metrics to anybody.
async fn observed(flags: &[&str]) -> (World, Endpoint) {
    let flags = [&[DIAGNOSTICS, INSECURE], flags].concat();
    let w = World::on(lease(Shape::V1Beta2).await, widget_probe(), &flags).await;
    let diagnostics = w.host.endpoint("diagnostics").await;
    (w, diagnostics)
}
