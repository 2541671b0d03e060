//! The whole check in order: the setup, each run, and the cleanup after a failure or a signal.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use serde::Serialize;

use super::cleanup::{Leftovers, describe_leftovers};
use super::crash_points::Point;
use super::failure::Failure;
use super::setup::{Check, Plugin};
use super::stage::Stage;
use crate::author::progress;
use crate::author::signals::Signals;

pub struct Options {
    pub manifests: Vec<PathBuf>,
    /// A shell command that prints a line for each resource in the backend.
    pub inventory: Option<String>,
    /// How long each stage may take to settle.
    pub timeout: Duration,
    /// How many crash points to try, if not all. `seed` chooses them.
    pub sample: Option<NonZeroUsize>,
    pub seed: u64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub has_inventory: bool,
    /// The stages whose accident did no harm.
    pub accidents: Vec<Stage>,
    /// The number of crash points in an undisturbed run.
    pub points: usize,
    /// The number of points at which a crash did no harm.
    pub survived: usize,
    /// The points that a later run did not reach, because their effects depend on timing.
    pub missed: Vec<Point>,
    /// The crash before the failure, if there was one.
    pub interruption: Option<Point>,
    pub failure: Option<Failure>,
    /// What the cleanup after a failure has left, if that is known.
    pub left: Option<Leftovers>,
}

/// Checks the plugin that `load_plugin` returns. A plugin that fails is reported, and is no error.
///
/// However the check ends, it first lets the plugin delete what it has made, unless a second signal
/// arrives. Dropping the future skips that cleanup, and removes only the control plane.
pub async fn run(
    options: Options,
    load_plugin: impl Future<Output = anyhow::Result<Plugin>>,
) -> anyhow::Result<Report> {
    let mut signals = Signals::listen()?;
    let mut report = Report {
        has_inventory: options.inventory.is_some(),
        ..Report::default()
    };
    let prepare = Check::prepare(options, load_plugin);
    let prepared = signals.unless_received(prepare).await;
    let check = prepared.context("interrupted before anything was made")??;

    let result = {
        let mut runs = pin!(run_all(&check, &mut report));
        let mut result = signals.unless_received(&mut runs).await;
        if result.is_none() {
            progress::show("Stopping after this pass. Interrupt again to skip the cleanup.");
            check.stop.cancel();
            result = signals.unless_received(runs).await;
        }
        result
    };
    let needs_cleanup = check.needs_cleanup();
    if needs_cleanup {
        report.left = clean_up(&check, &mut signals, result.is_none()).await;
    }
    let result = result.unwrap_or_else(|| Err(anyhow!("interrupted")));
    match result.map_err(anyhow::Error::downcast::<Failure>) {
        Ok(()) => report.interruption = None,
        Err(Ok(mut failure)) => {
            if let Some(left) = &report.left {
                failure.name_leaks(left);
            }
            report.interruption.take_if(|_| !failure.follows_crash);
            report.failure = Some(failure);
        }
        Err(Err(error)) => {
            if needs_cleanup {
                let lines = describe_leftovers(report.left.as_ref(), report.has_inventory);
                lines.iter().for_each(|line| progress::show(line));
            }
            // Ctrl-C also ends the inventory command, and that error is not worth reporting.
            ensure!(!check.stop.is_cancelled(), "interrupted");
            return Err(error);
        }
    }
    Ok(report)
}

/// Stops at the first failure, and leaves in `report` what has passed until then.
async fn run_all(check: &Check, report: &mut Report) -> anyhow::Result<()> {
    progress::show("An undisturbed run");
    let undisturbed = check.run_lifecycle(None).await?;
    let mut chosen = Vec::from_iter(0..undisturbed.points.len());
    report.points = chosen.len();

    progress::show("Accidents");
    let survived = &mut report.accidents;
    check.run_accidents(&undisturbed, survived).await?;

    if let Some(sample) = check.options.sample {
        fastrand::Rng::with_seed(check.options.seed).shuffle(&mut chosen);
        chosen.truncate(sample.get());
        chosen.sort_unstable();
    }
    let started = Instant::now();
    let total = chosen.len();
    for (done, &index) in chosen.iter().enumerate() {
        let point = &undisturbed.points[index];
        let seconds_so_far = started.elapsed().as_secs() as usize;
        let estimate = match (seconds_so_far * (total - done)).checked_div(done) {
            Some(seconds @ 60..) => format!(" (about {} min left)", seconds.div_ceil(60)),
            _ => String::new(),
        };
        progress::show(&format!("{}/{total}{estimate}: a crash {point}", done + 1));
        report.interruption = Some(point.clone());
        let crash = Some((point.clone(), &undisturbed));
        if check.run_lifecycle(crash).await?.has_crashed {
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
async fn clean_up(check: &Check, signals: &mut Signals, only_lists: bool) -> Option<Leftovers> {
    if !only_lists {
        progress::show("Deleting what this run made. Interrupt to stop and list what is left.");
        if let Some(Err(error)) = signals.unless_received(check.clean_up()).await {
            progress::show(&format!("The cleanup failed: {error:#}"));
        }
    }
    let left = signals.unless_received(check.leftovers()).await?;
    left.inspect_err(|error| progress::show(&format!("What is left cannot be listed: {error:#}")))
        .ok()
}
