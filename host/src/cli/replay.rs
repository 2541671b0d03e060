//! `capwasm replay`.

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::CacheDir;
use super::debug_output::{Finding, Output, change, counted};
use crate::debug::record::recording::Recording;
use crate::debug::record::replay_report::{ReplayedPass, replay};
use crate::plugin::compile::component;
use crate::util::{Digest, Size, yaml};

/// This is well above the size of any Secret.
const MAX_FILE_SIZE: Size = Size(8 * 1024 * 1024);

#[derive(Args)]
#[command(after_help = "It exits with 3 if a pass departs from its recording, \
                        else with 4 if a recording ends too soon to tell, and else with 0.")]
pub struct Replay {
    /// A recording's Secret as `kubectl get -o yaml` prints it, or - for stdin
    #[arg(value_name = "RECORDING")]
    recording: PathBuf,

    /// The build to run [default: the recorded one, if it is in the cache]
    #[arg(long, value_name = "FILE.wasm")]
    plugin: Option<PathBuf>,

    /// Only this pass, counting from 1, and with each of its calls and log lines
    #[arg(long, value_name = "NUMBER")]
    pass: Option<NonZeroUsize>,

    #[command(flatten)]
    cache_dir: CacheDir,

    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    passes: Vec<ReplayedPass>,
}

impl Replay {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let in_file = || self.recording.display().to_string();
        let secret = read_secret(&self.recording).with_context(in_file)?;
        let recordings = Recording::all_in(&secret).with_context(in_file)?;
        let count = recordings.len();
        let only = self.pass.map(NonZeroUsize::get);
        let available = counted(count, "pass", "passes");
        ensure!(only <= Some(count), "there are only {available}");

        let compiler = self.cache_dir.compiler()?;
        let mut given = None;
        if let Some(file) = &self.plugin {
            let component = component::read(file)?;
            let digest = Digest::of(&component);
            given = Some((compiler.load(&component, &digest).await?, digest));
        }
        let mut passes = Vec::new();
        for (recording, number) in recordings.zip(1..) {
            if only.is_some_and(|only| only != number) {
                continue;
            }
            let recording = recording.with_context(in_file)?;
            let Recording { plugin, digest, .. } = &recording;
            let missing = || {
                format!(
                    "pass {number} ran on {plugin} {digest}, which is not in the cache; pass its file with --plugin"
                )
            };
            let (program, digest) = match &given {
                Some(given) => given.clone(),
                None => {
                    let program = compiler.cached(digest).await?.with_context(missing)?;
                    (program.into(), digest.clone())
                }
            };
            passes.push(replay(&program, digest, number, recording).await);
        }
        let report = Report { passes };
        self.output
            .print(&report, |report| text(report, only.is_some()))?;
        let findings = report.passes.iter().map(|pass| pass.finding);
        Ok(findings.max().unwrap_or_default())
    }
}

fn read_secret(path: &Path) -> anyhow::Result<Value> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path)?),
    };
    let text = MAX_FILE_SIZE.read_past(source)?;
    let fits = text.len() <= MAX_FILE_SIZE.0;
    ensure!(fits, "it is larger than {MAX_FILE_SIZE}, and so no Secret");
    let mut secret: Value = yaml::read(str::from_utf8(&text)?).map_err(|error| anyhow!(error))?;
    // kubectl prints a List when it selects by label.
    if let Some(items) = secret.get_mut("items").and_then(Value::as_array_mut) {
        let count = items.len();
        ensure!(count == 1, "it lists {count} Secrets, and not one");
        return Ok(items.remove(0));
    }
    Ok(secret)
}

fn text(report: &Report, shows_steps: bool) -> String {
    let mut lines = Vec::new();
    for pass in &report.passes {
        let kind = pass.controller.split('.').next().unwrap_or_default();
        let title = format!("Pass {} over {kind} {}", pass.number, pass.object);
        lines.push(format!("{title}, at {:.3}", pass.began));
        let steps = pass.steps.iter().filter(|_| shows_steps);
        lines.extend(steps.map(|step| format!("    {}", step.replace('\n', "\n    "))));
        let calls = counted(pass.calls, "call", "calls");
        let build = pass.replayed_with.short();
        if let Some(departure) = &pass.departure {
            let recorded = pass.recorded_with.short();
            lines.push(format!("  {build} departs from {recorded} after {calls}"));
            lines.push(format!("    recorded: {}", departure.recorded));
            lines.push(format!("    replayed: {}", departure.replayed));
            lines.extend(departure.changes.iter().map(change));
        } else {
            let end = match &pass.ending {
                Some(ending) if pass.finding == Finding::Nothing => {
                    format!(" and ends alike, {ending}")
                }
                _ => ", and the recording goes no further".into(),
            };
            lines.push(format!("  {build} makes the same {calls}{end}"));
        }
    }
    lines.join("\n") + "\n"
}
