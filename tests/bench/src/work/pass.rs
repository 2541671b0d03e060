//! One settled pass, answered from a recording by a host that does nothing else.

use std::{
    hint::black_box,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use capwasm::internal::{
    Call, CallResult, Compiler, Engine, HostCalls, Limits, Outcome, Reply,
    recording::{self, Exchange, Recording},
};
use capwasm_sdk::testing::benchmark::BenchmarkHost;
use capwasm_testbed::{Bed, Host, Kind, Object, kinds, tools};

use crate::{
    Setup,
    contender::{self, Contender},
    results::{Figures, Spread},
    stage::{Plan, Stage},
    usage::Usage,
};

pub const WASM: &str = "In Wasm, with a fresh instance, µs";
pub const NATIVE: &str = "The same code natively, µs";

const ROUND: Duration = Duration::from_millis(100);
const ROUNDS: usize = 15;

pub async fn run(setup: &Setup, plan: &Plan) -> Result<Figures> {
    let stage = Stage::set(setup, &Contender::Ours, plan).await?;
    stage.settle(setup).await?;
    let planned = &stage.planned_machines[0];
    let recording = record(&stage.bed, planned.kind, &planned.name).await?;
    drop(stage);

    let mut figures = Figures::default();
    figures.add(WASM, in_wasm(&recording).await?);
    figures.add(NATIVE, natively(&recording).await?);
    Ok(figures)
}

/// The next pass over an object.
pub async fn record(bed: &Bed, kind: Kind, name: &str) -> Result<Recording> {
    let is_recording = |secret: &Object| secret.label(recording::LABEL).is_some();
    bed.api
        .annotate(kind, name, recording::ANNOTATION, Some("true"))
        .await;
    let secrets = bed
        .api
        .wait_list(kinds::SECRET, |all| all.iter().any(is_recording))
        .await;
    bed.api
        .annotate(kind, name, recording::ANNOTATION, None)
        .await;
    let secret = secrets
        .into_iter()
        .find(is_recording)
        .context("it was there")?;
    Recording::all_in(&secret)?
        .last()
        .context("it has a pass")?
}

/// Returns the microseconds of a pass, with the engine configured as in a host.
pub async fn in_wasm(recording: &Recording) -> Result<f64> {
    let compiler = Compiler::new(Engine::pooled(1)?, &tools::compile_cache()?);
    let program = compiler
        .cached(&recording.digest)
        .await?
        .context("the plugin is not compiled")?;
    let exchanges = Arc::<[_]>::from(&recording.exchanges[recording.prelude..]);
    time(async || {
        let host = Answers {
            exchanges: exchanges.clone(),
            next: 0,
        };
        let ended = program.reconcile(&recording.controller, host, Limits::default(), Vec::new());
        let ended = ended.await;
        ended.result == Ok(Outcome::Done) && ended.host.next == exchanges.len()
    })
    .await
}

async fn natively(recording: &Recording) -> Result<f64> {
    let objects = |exchange: &Exchange| match exchange.answer.clone() {
        Some(Ok(Reply::Json(json))) => vec![json],
        Some(Ok(Reply::Page { items, .. })) => items,
        _ => Vec::new(),
    };
    let standing = |call| {
        let exchange = recording.exchanges.iter().find(|it| it.call == call);
        exchange
            .and_then(|it| objects(it).pop())
            .context("the recording has no prelude")
    };
    let reads = recording
        .exchanges
        .iter()
        .filter(|it| it.call.is_fallible_read());
    let host = BenchmarkHost {
        settings: standing(Call::Settings)?,
        subject: standing(Call::Subject)?,
        reads: Vec::from_iter(reads.map(objects)).into_iter(),
    };
    time(async || {
        let outcome =
            black_box(host.clone()).reconcile(capwasm_metal::plugin, &recording.controller);
        outcome == capwasm_sdk::testing::Outcome::Done
    })
    .await
}

/// The median, over some rounds, of the microseconds that `pass` takes. It says whether
/// it went as recorded.
async fn time(pass: impl AsyncFn() -> bool) -> Result<f64> {
    let mut means = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let mut count = 0.0;
        while began.elapsed() < ROUND {
            ensure!(pass().await, "a pass did not go as recorded");
            count += 1.0;
        }
        means.push(began.elapsed().as_secs_f64() * 1e6 / count);
    }
    Ok(Spread::of(means).context("there are rounds")?.median)
}

/// The microseconds of CPU time for each pass of a host that resyncs all the time.
pub async fn in_host(setup: &Setup, host: &Host) -> Result<f64> {
    let sample = async || anyhow::Ok((Usage::of([host.id()])?.cpu, contender::passes(host).await));
    let before = sample().await?;
    tokio::time::sleep(setup.settled).await;
    let after = sample().await?;
    ensure!(after.1 > before.1, "no pass has run");
    Ok((after.0 - before.0) * 1e6 / (after.1 - before.1))
}

/// Gives the recorded answers in their order, whatever is asked.
struct Answers {
    exchanges: Arc<[Exchange]>,
    next: usize,
}

#[async_trait::async_trait]
impl HostCalls for Answers {
    async fn call(&mut self, _: Call) -> CallResult<Reply> {
        let exchange = self.exchanges.get(self.next);
        self.next += 1;
        exchange
            .and_then(|it| it.answer.clone())
            .unwrap_or(Ok(Reply::Nothing))
    }
}
