//! A new revision, compiled beforehand, takes over settled machines.

use std::time::Instant;

use anyhow::Result;
use capwasm_testbed::{PLUGIN_NAMESPACE, Request, eventually};

use crate::{
    Setup,
    contender::Contender,
    results::Figures,
    stage::{Meter, Plan, Stage},
};

pub const LISTS: &str = "Lists outside the plugin namespace";
pub const WRITES: &str = "Writes outside the plugin namespace";

pub async fn run(setup: &Setup, plan: &Plan) -> Result<Figures> {
    let stage = Stage::set(setup, &Contender::Ours, plan).await?;
    let bed = &stage.bed;
    let mut figures = Figures::default();
    stage.settle(setup).await?;
    let plugin = stage.metal_plugin.revision("next").await?;
    plugin.pack().await?;

    let meter = Meter::start(bed).await;
    let began = Instant::now();
    let digest = bed.try_install(&plugin).await?;
    bed.wait_running(plugin.name(), &digest).await;
    figures.add(
        "From kubectl apply to running, s",
        began.elapsed().as_secs_f64(),
    );

    // Each machine and its binding, and each cluster.
    let subjects = (2 * stage.planned_machines.len() + plan.clusters) as f64;
    let revision = [("revision", &digest["sha256:".len()..][..12])];
    let endpoint = stage.host().endpoint("diagnostics").await;
    eventually("a pass over every subject", async || {
        let passes = endpoint
            .metrics()
            .await
            .sum("capwasm_plugin_passes_total", &revision);
        (passes >= Some(subjects))
            .then_some(())
            .ok_or(format!("{passes:?}"))
    })
    .await;
    figures.add(
        "To a pass over every subject, at most, s",
        began.elapsed().as_secs_f64(),
    );
    Meter::wait_for_quiet(bed).await;

    let requests = meter.requests();
    Meter::print(&requests);
    let count = |test: fn(&Request) -> bool| requests.iter().filter(|it| test(it)).count() as f64;
    figures.add(
        LISTS,
        count(|it| it.verb == "list" && it.namespace != PLUGIN_NAMESPACE),
    );
    figures.add(
        WRITES,
        count(|it| it.is_write() && it.namespace != PLUGIN_NAMESPACE),
    );
    let own = count(|it| it.is_write() && it.namespace == PLUGIN_NAMESPACE);
    figures.add("Writes of the plugin's status and last good copy", own);
    Ok(figures)
}
