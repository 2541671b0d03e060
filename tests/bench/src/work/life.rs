//! Machines from created to Ready, settled, and then deleted.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use capwasm_testbed::{Backend, Object, Request};
use futures::{StreamExt, TryStreamExt, future::try_join, stream};
use tokio::sync::mpsc;

use super::add_usage;
use crate::{
    Setup,
    contender::{Contender, Running},
    floor::{self, Floor},
    results::Figures,
    stage::{Meter, Plan, PlannedMachine, Stage},
    timeline::Timeline,
};

pub const TIME: &str = "Time to all Ready, s";
pub const WRITES: &str = "Writes per machine";
pub const SETTLED_WRITES: &str = "Writes while settled";

pub async fn run(setup: &Setup, contender: &Contender, plan: &Plan) -> Result<Figures> {
    let stage = Stage::set(setup, contender, plan).await?;
    let bed = &stage.bed;
    let mut figures = Figures::default();
    let meter = Meter::start(bed).await;
    let calls_before = stage.backend_calls();

    let created = Timeline::default();
    let create = async |planned: &PlannedMachine| {
        created.note(&planned.name);
        planned.create(&bed.api).await
    };
    drive(&stage, create, Floor::provision).await?;
    stage.wait(setup, &stage.ready, "Ready").await?;
    figures.add(TIME, stage.ready.span_since(&created));
    figures.add_percentiles("Created to Ready, s", stage.ready.each_since(&created));

    Meter::wait_for_quiet(bed).await;
    let settled = Meter::start(bed).await;
    tokio::time::sleep(setup.settled).await;
    let settled_writes = settled.writes();
    let mut machines = Vec::new();
    for (backend, _) in &plan.machines {
        machines.extend(
            bed.api
                .try_list(backend.machine_in(bed.flavour.shape))
                .await?,
        );
    }
    let hosts = HashSet::<_>::from_iter(machines.iter().map(host_of));
    let shared = machines.len() - hosts.len();
    ensure!(
        shared == 0,
        "{shared} of the Ready machines share a host with another"
    );

    let deleted = Timeline::default();
    let machines = HashMap::<_, _>::from_iter(machines.iter().map(|it| (it.name(), it)));
    let delete = async |planned: &PlannedMachine| {
        deleted.note(&planned.name);
        Ok(bed.api.try_delete(machines[&*planned.name]).await?)
    };
    drive(&stage, delete, async |floor, planned, ()| {
        floor.release(planned).await
    })
    .await?;
    stage.wait(setup, &stage.gone, "gone").await?;
    figures.add("Time to all gone, s", stage.gone.span_since(&deleted));
    Meter::wait_for_quiet(bed).await;

    add_usage(&mut figures, &stage.running).await?;
    let requests = meter.requests();
    let count = machines.len() as f64;
    Meter::print(&requests);
    let matching =
        |test: &dyn Fn(&Request) -> bool| requests.iter().filter(|it| test(it)).count() as f64;
    figures.add(WRITES, matching(&Request::is_write) / count);
    let is_refused = |it: &Request| it.is_write() && it.code >= Some(400);
    figures.add("Of those, refused", matching(&is_refused) / count);
    figures.add(SETTLED_WRITES, settled_writes as f64);
    for verb in [
        "create", "patch", "update", "delete", "get", "list", "watch",
    ] {
        figures.add(format!("Requests: {verb}"), matching(&|it| it.verb == verb));
    }
    let calls = stage.backend_calls() - calls_before;
    if calls > 0 {
        figures.add("Calls to the simulators", calls as f64);
    }
    Ok(figures)
}

/// Takes a step for each machine. If the floor is the contender, it answers each.
async fn drive<T>(
    stage: &Stage,
    step: impl AsyncFn(&PlannedMachine) -> Result<T>,
    answer: impl AsyncFn(&Floor, &PlannedMachine, &T) -> Result<()>,
) -> Result<()> {
    let Running::Floor = stage.running else {
        return stage
            .for_each(async |planned| step(planned).await.map(drop))
            .await;
    };
    let floor = Floor::on(&stage.bed).await;
    let (taken, mut to_answer) = mpsc::unbounded_channel();
    let steps = stage.for_each(async |planned| {
        _ = taken.send((planned, step(planned).await?));
        Ok(())
    });
    let floor = &floor;
    let answer = &answer;
    let answers = stream::poll_fn(|context| to_answer.poll_recv(context))
        .take(stage.planned_machines.len())
        .map(Ok)
        .try_for_each_concurrent(floor::CONCURRENCY, |(planned, it)| async move {
            answer(floor, planned, &it).await
        });
    try_join(steps, answers).await.map(drop)
}

/// What a machine's provider ID says that it runs on.
fn host_of(machine: &Object) -> &str {
    let id = machine.text("/spec/providerID");
    match id.rsplit_once('/') {
        Some((host, _)) if machine.kind == Backend::Byo.machine() => host,
        _ => id,
    }
}
