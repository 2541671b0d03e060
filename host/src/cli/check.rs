//! `capwasm check`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use futures::future::select_all;
use serde::Serialize;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::findings::{Finding, Output, counted};
use super::plugin_file::PluginFile;
use crate::author::check::Point;
use crate::author::check::{self, ControlPlane, Failure, Leftovers, Manifests, Stage, progress};
use crate::capi::crd;
use crate::debug::crash_injector::Moment;
use crate::plugin::load::Loader;
use crate::sandbox::grants::origin::OriginPattern;
use crate::util::units::{Period, Positive};

#[derive(Args)]
#[command(
    after_help = "It needs etcd and kube-apiserver, in KUBEBUILDER_ASSETS or on the PATH, and really \
                        calls the backend. It exits with 3 if the plugin fails, and with 0 if not."
)]
pub struct Check {
    #[command(flatten)]
    plugin: PluginFile,

    /// A Cluster, its Machines, and all that they need; may be repeated
    #[arg(long, value_name = "FILE", required = true)]
    manifests: Vec<PathBuf>,

    /// A shell command that prints a line for each thing in the backend
    #[arg(long, value_name = "COMMAND")]
    inventory: Option<String>,

    /// Grant HTTP requests to an origin; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_http: Vec<OriginPattern>,

    /// How long each stage may take to settle
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Positive<Period>,

    /// Try only so many of the interruption points [default: all]
    #[arg(long, value_name = "COUNT")]
    sample: Option<NonZeroUsize>,

    /// Picks those points
    #[arg(long, value_name = "NUMBER", default_value = "0", requires = "sample")]
    seed: u64,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    has_inventory: bool,
    /// The stages with an accident that did no harm.
    accidents: Vec<Stage>,
    /// How many an undisturbed run has.
    points: usize,
    /// At how many a crash did no harm.
    survived: usize,
    /// Those that a later run did not come to, as can be with an effect that depends on timing.
    missed: Vec<Point>,
    /// The crash before the failure, if there was one.
    interruption: Option<Point>,
    failure: Option<Failure>,
    /// What the cleanup after a failure has left, if that is known.
    left: Option<Leftovers>,
}

impl Check {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let mut signals = Signals::listen()?;
        let (output, sample, seed) = (self.output, self.sample, self.seed);
        let mut report = Report {
            has_inventory: self.inventory.is_some(),
            ..Report::default()
        };
        // Dropping the check removes the control plane.
        let prepared = signals.unless_received(self.prepare()).await;
        let check = prepared.context("interrupted before anything was made")??;

        let (result, is_abandoned) = {
            let mut work = pin!(try_lives(&check, sample, seed, &mut report));
            match signals.unless_received(&mut work).await {
                Some(result) => (result, false),
                None => {
                    progress::show(
                        "Stopping after this pass. Interrupt again to skip the cleanup.",
                    );
                    check.interrupt();
                    match signals.unless_received(work).await {
                        Some(result) => (result, false),
                        None => (Err(anyhow!("interrupted")), true),
                    }
                }
            }
        };
        let mut left = None;
        if check.needs_cleanup() {
            left = Some(clean_up(&check, &mut signals, is_abandoned).await);
        }
        let mut failure = match result.map_err(anyhow::Error::downcast::<Failure>) {
            Ok(()) => None,
            Err(Ok(failure)) => Some(failure),
            Err(Err(error)) => {
                for line in left
                    .iter()
                    .flat_map(|it| leftovers(it.as_ref(), report.has_inventory))
                {
                    progress::show(&line);
                }
                // Ctrl-C also ends the inventory command, which is not worth a complaint.
                ensure!(!check.is_interrupted(), "interrupted");
                return Err(error);
            }
        };
        report.left = left.flatten();
        if let (Some(failure), Some(left)) = (&mut failure, &report.left) {
            failure.name_leaks(left);
        }
        (report.interruption).take_if(|_| !failure.as_ref().is_some_and(|it| it.follows_crash));
        report.failure = failure;
        output.print(&report, text)?;
        Ok(report
            .failure
            .map_or(Finding::Nothing, |_| Finding::Something))
    }

    async fn prepare(self) -> anyhow::Result<check::Check> {
        let manifests = Manifests::read(&self.manifests)?;
        let loader = Loader::standalone(self.plugin.loading.cache_dir.compiler()?);
        progress::show("Loading the plugin and starting a control plane");
        let (plugin, plane) = tokio::try_join!(self.plugin.open(), ControlPlane::start())?;
        let definitions =
            Vec::from_iter(plugin.description.kinds.iter().flat_map(crd::definitions));
        let plugin = plugin.into_standalone(self.allow_http);
        let options = (self.inventory, self.timeout.0.0);
        check::Check::prepare(plane, (plugin, &loader), definitions, manifests, options).await
    }
}

/// Those that ask a process to end.
struct Signals([Signal; 3]);

impl Signals {
    fn listen() -> anyhow::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    /// None if a signal comes before the work is done.
    async fn unless_received<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let received = select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv())));
        tokio::select! {
            biased;
            _ = received => None,
            result = work => Some(result),
        }
    }
}

async fn try_lives(
    check: &check::Check,
    sample: Option<NonZeroUsize>,
    seed: u64,
    report: &mut Report,
) -> anyhow::Result<()> {
    progress::show("An undisturbed run");
    let undisturbed = check.live(None).await?;
    let mut chosen = Vec::from_iter(0..undisturbed.points.len());
    report.points = chosen.len();

    progress::show("Accidents");
    check
        .have_accidents(&undisturbed, &mut report.accidents)
        .await?;

    if let Some(sample) = sample {
        fastrand::Rng::with_seed(seed).shuffle(&mut chosen);
        chosen.truncate(sample.get());
        chosen.sort_unstable();
    }
    let began = Instant::now();
    for (done, &index) in chosen.iter().enumerate() {
        let (point, total) = (&undisturbed.points[index], chosen.len());
        let seconds_left = (began.elapsed().as_secs() as usize * (total - done)).checked_div(done);
        let estimate = match seconds_left {
            Some(seconds @ 60..) => format!(" (about {} min left)", seconds.div_ceil(60)),
            _ => String::new(),
        };
        progress::show(&format!(
            "{}/{total}{estimate}: a crash {}",
            done + 1,
            place(point)
        ));
        report.interruption = Some(point.clone());
        let life = check.live(Some((point.clone(), &undisturbed))).await?;
        if life.was_interrupted {
            report.survived += 1;
        } else {
            report.missed.push(point.clone());
        }
    }
    ensure!(
        report.survived > 0,
        "no crash could be tried: the plugin has no effect on these manifests that comes in every run"
    );
    Ok(())
}

/// Returns what is left, unless that cannot be found out.
async fn clean_up(
    check: &check::Check,
    signals: &mut Signals,
    is_abandoned: bool,
) -> Option<Leftovers> {
    if !is_abandoned {
        progress::show("Deleting what this run made. Interrupt to stop and list what is left.");
        if let Some(Err(error)) = signals.unless_received(check.clean_up()).await {
            progress::show(&format!("The cleanup failed: {error:#}"));
        }
    }
    let left = signals.unless_received(check.leftovers()).await?;
    left.inspect_err(|error| progress::show(&format!("What is left cannot be listed: {error:#}")))
        .ok()
}

fn place(point: &Point) -> String {
    let moment = match point.moment {
        Moment::Before => "before",
        Moment::After => "after",
    };
    let Point { effect, object, .. } = point;
    format!(
        "{moment} `{effect}`, by {object} while {}",
        point.stage.activity()
    )
}

fn indented(lines: &[String]) -> impl Iterator<Item = String> {
    lines.iter().map(|line| format!("  {line}"))
}

fn leftovers(left: Option<&Leftovers>, has_inventory: bool) -> Vec<String> {
    let Some(Leftovers { objects, backend }) = left else {
        return vec!["The backend may still hold what this run made.".into()];
    };
    let mut lines = Vec::new();
    if !objects.is_empty() {
        lines.push("The plugin has not finished deleting:".into());
        lines.extend(indented(objects));
    }
    if !backend.is_empty() {
        lines.push("Left in the backend (+ is new since this run began):".into());
        lines.extend(indented(backend));
    }
    if lines.is_empty() && has_inventory {
        lines.push("The clusters are deleted, and the backend is as it was.".into());
    } else if lines.is_empty() {
        lines.push(
            "The clusters are deleted, but the backend may hold what the plugin lost.".into(),
        );
    }
    lines
}

fn text(report: &Report) -> String {
    let mut lines = Vec::from_iter(
        report
            .missed
            .iter()
            .map(|it| format!("Not reached: {}", place(it))),
    );
    match &report.failure {
        None => {
            lines.push(format!(
                "Passed: it creates, pauses, moves and deletes, and survives a crash at {} of {}.",
                report.survived,
                counted(report.points, "point", "points"),
            ));
            lines.push("It also does no harm when:".into());
            lines.extend(
                report
                    .accidents
                    .iter()
                    .map(|it| format!("  {}", it.activity())),
            );
        }
        Some(failure) => {
            lines.push(match &report.interruption {
                Some(point) => format!("Failed with a crash {}.", place(point)),
                None => "Failed without any crash.".into(),
            });
            lines.push(format!("When {}, {failure}:", failure.stage.activity()));
            lines.extend(indented(&failure.details));
            lines.extend(failure.advice.map(String::from));
            lines.extend(leftovers(report.left.as_ref(), report.has_inventory));
        }
    }
    if !report.has_inventory {
        lines.push("Without --inventory, duplicates and leaks in the backend go unseen.".into());
    }
    lines.join("\n") + "\n"
}
