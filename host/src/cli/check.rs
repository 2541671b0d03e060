//! `capwasm check`.

use std::io::{IsTerminal, stderr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Args;
use futures::future::select_all;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::findings::{Finding, Output, counted};
use super::plugin_file::PluginFile;
use crate::check::{self, ControlPlane, Failure, Life, Manifests, Moment, Point, Stage};
use crate::contract::crd;
use crate::model::limits::{Period, Positive};
use crate::model::origin::OriginPattern;
use crate::plugins::Loader;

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
    /// How many an undisturbed run has.
    points: usize,
    /// At how many a crash did no harm.
    survived: usize,
    /// Those that a later run did not come to, as can be with an effect that depends on timing.
    missed: Vec<Point>,
    /// The crash before the failure, if there was one.
    interruption: Option<Point>,
    failure: Option<Failure>,
}

impl Check {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let mut signals = Vec::new();
        for kind in [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ] {
            signals.push(signal(kind)?);
        }
        let stop = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let (output, mut report) = (self.output, Report::default());
        // Dropping the work removes the control plane.
        let result = tokio::select! {
            result = self.work(&mut report) => result,
            _ = stop => bail!("interrupted; the backend may hold what the plugin had made"),
        };
        report.failure = result.err().map(anyhow::Error::downcast).transpose()?;
        (report.interruption)
            .take_if(|_| !report.failure.as_ref().is_some_and(|it| it.follows_crash));
        output.print(&report, text)?;
        Ok(report
            .failure
            .map_or(Finding::Nothing, |_| Finding::Something))
    }

    async fn work(self, report: &mut Report) -> anyhow::Result<()> {
        let manifests = Manifests::read(&self.manifests)?;
        let loader = Loader::standalone(self.plugin.loading.cache_dir.compiler()?);
        let (plugin, plane) = tokio::try_join!(self.plugin.open(), ControlPlane::start())?;
        let definitions =
            Vec::from_iter(plugin.description.kinds.iter().flat_map(crd::definitions));
        let candidate = plugin.into_candidate(self.allow_http);
        report.has_inventory = self.inventory.is_some();
        let options = (self.inventory, self.timeout.0.0);
        let check =
            check::Check::prepare(plane, (candidate, &loader), definitions, manifests, options)
                .await?;

        progress("An undisturbed run");
        let undisturbed: Life = check.live(None).await?;
        let mut chosen = Vec::from_iter(0..undisturbed.points.len());
        report.points = chosen.len();
        if let Some(sample) = self.sample {
            fastrand::Rng::with_seed(self.seed).shuffle(&mut chosen);
            chosen.truncate(sample.get());
            chosen.sort_unstable();
        }
        for (point, number) in chosen
            .iter()
            .map(|&index| &undisturbed.points[index])
            .zip(1..)
        {
            progress(&format!(
                "{number}/{}: a crash {}",
                chosen.len(),
                place(point)
            ));
            report.interruption = Some(point.clone());
            match check
                .live(Some((point.clone(), &undisturbed)))
                .await?
                .was_interrupted
            {
                true => report.survived += 1,
                false => report.missed.push(point.clone()),
            }
        }
        ensure!(
            report.survived > 0,
            "no crash could be tried: the plugin has no effect on these manifests that comes in every run"
        );
        Ok(())
    }
}

fn progress(line: &str) {
    if stderr().is_terminal() {
        eprintln!("{}", line.replace(char::is_control, "?"));
    }
}

fn stage(stage: Stage) -> &'static str {
    match stage {
        Stage::Create => "creating",
        Stage::Pause => "pausing",
        Stage::Move => "moving",
        Stage::Delete => "deleting",
    }
}

fn place(point: &Point) -> String {
    let moment = match point.moment {
        Moment::Before => "before",
        Moment::After => "after",
    };
    let Point { effect, object, .. } = point;
    format!(
        "{moment} `{effect}`, by {object} while {}",
        stage(point.stage)
    )
}

fn text(report: &Report) -> String {
    let mut lines = Vec::from_iter(
        report
            .missed
            .iter()
            .map(|it| format!("Not reached: {}", place(it))),
    );
    match &report.failure {
        None => lines.push(format!(
            "Passed: it creates, pauses, moves and deletes, and survives a crash at {} of {}.",
            report.survived,
            counted(report.points, "point", "points"),
        )),
        Some(failure) => {
            lines.push(match &report.interruption {
                Some(point) => format!("Failed with a crash {}.", place(point)),
                None => "Failed without any crash.".into(),
            });
            lines.push(format!("When {}, {failure}:", stage(failure.stage)));
            lines.extend(failure.details.iter().map(|line| format!("  {line}")));
            lines.push("The backend may still hold what this run made.".into());
        }
    }
    if !report.has_inventory {
        lines.push("Without --inventory, duplicates and leaks in the backend go unseen.".into());
    }
    lines.join("\n") + "\n"
}
