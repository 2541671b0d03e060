//! Machines that wait for a pool whose hosts are freed one by one.

use std::time::Duration;

use anyhow::Result;
use capwasm_testbed::{
    Backend, Object,
    standin::{
        byoh::{BYO_HOST, MACHINE_NAME},
        metal::BINDING,
    },
};
use tokio::time::timeout;

use super::add_usage;
use crate::{
    Setup,
    contender::Contender,
    results::Figures,
    stage::{Meter, Plan, Stage},
    timeline::{Timeline, follow},
};

pub const TIME: &str = "Time to all bound, s";
pub const WRITES: &str = "Writes per machine, until Ready";
pub const LATENCY: &str = "Host freed to machine bound, ms";

/// The next host is freed when the last is bound, or after this long.
const MAX_GAP: Duration = Duration::from_millis(100);

pub async fn run(setup: &Setup, contender: &Contender, plan: &Plan) -> Result<Figures> {
    let stage = Stage::set(setup, contender, plan).await?;
    let bed = &stage.bed;
    let mut figures = Figures::default();
    let meter = Meter::start(bed).await;
    let turned_away = Timeline::default();
    let noted = turned_away.clone();
    let note = move |name: &str, machine: Option<&Object>| {
        if machine.is_some_and(|it| !it.finalizers().is_empty()) {
            noted.note(name);
        }
    };
    let seen = follow(&bed.api, stage.planned_machines[0].kind, note).await;
    stage.create_all().await?;
    stage.wait(setup, &turned_away, "waiting").await?;
    drop(seen);
    Meter::wait_for_quiet(bed).await;

    let freed = Timeline::default();
    let bound = Timeline::default();
    let kind = match plan.machines[0].0 {
        Backend::Metal => BINDING,
        _ => BYO_HOST,
    };
    let noted = bound.clone();
    let note = move |name: &str, object: Option<&Object>| {
        if object.is_some_and(|it| kind == BINDING || it.label(MACHINE_NAME).is_some()) {
            noted.note(name);
        }
    };
    let _watch = follow(&bed.api, kind, note).await;
    // Not in the order of their names, which would favour an allocator that goes by it.
    let mut planned_machines = Vec::from_iter(&stage.planned_machines);
    fastrand::Rng::with_seed(0).shuffle(&mut planned_machines);
    for planned in planned_machines {
        freed.note(&planned.host);
        planned.free_host(&bed.api).await?;
        _ = timeout(MAX_GAP, bound.reached_by(&planned.host)).await;
    }
    stage.wait(setup, &bound, "bound").await?;
    figures.add(TIME, bound.span_since(&freed));
    let seconds = bound.each_since(&freed).into_iter();
    figures.add_percentiles(LATENCY, seconds.map(|it| it * 1e3).collect());

    stage.wait(setup, &stage.ready, "Ready").await?;
    add_usage(&mut figures, &stage.running).await?;
    let requests = meter.requests();
    Meter::print(&requests);
    let writes = requests.iter().filter(|it| it.is_write()).count();
    figures.add(WRITES, writes as f64 / stage.planned_machines.len() as f64);
    Ok(figures)
}
