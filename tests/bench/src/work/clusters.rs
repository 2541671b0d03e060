//! What a connection to a workload cluster, with its watch on Nodes, holds in memory.

use anyhow::Result;
use capwasm_testbed::Object;

use crate::{
    Setup,
    contender::Contender,
    results::Figures,
    stage::{Meter, Plan, Stage},
    usage::Usage,
};

/// The same machines in one cluster, and each in its own.
pub async fn run(setup: &Setup, mut plan: Plan) -> Result<Figures> {
    let most = plan.machines[0].1;
    let mut figures = Figures::default();
    let mut resident = Vec::new();
    for clusters in [1, most] {
        plan.clusters = clusters;
        let stage = Stage::set(setup, &Contender::Ours, &plan).await?;
        stage.create_all().await?;
        let has_looked = |machine: &Object| machine.message("ProviderSet").starts_with("no Node");
        let all_have_looked = |machines: &[Object]| machines.iter().all(has_looked);
        stage
            .bed
            .api
            .wait_list(stage.planned_machines[0].kind, all_have_looked)
            .await;
        Meter::wait_for_quiet(&stage.bed).await;
        resident.push(Usage::of([stage.host().id()])?.resident);
    }
    figures.add("Resident with one cluster, MiB", resident[0]);
    figures.add("With a cluster for each machine, MiB", resident[1]);
    let each = (resident[1] - resident[0]) / (most.max(2) - 1) as f64;
    figures.add("For each further cluster, KiB", each * 1024.0);
    Ok(figures)
}
