//! `capwasm replay`.

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::CacheDir;
use super::findings::{Finding, Output, change, counted};
use super::plugin_file::read_component;
use crate::debug::explain::explanation::Conclusion;
use crate::debug::record::recording::{Exchange, Recording};
use crate::debug::replay::Replay as Player;
use crate::debug::replay::{ReplayEvent, Step, Verdict};
use crate::sandbox::call::{Call, Reply};
use crate::sandbox::{Ending, Program};
use crate::util::digest::Digest;
use crate::util::json_diff::Change;
use crate::util::redact::Redactor;
use crate::util::units::Size;
use crate::util::yaml;

/// Well above any Secret.
const LARGEST_FILE: Size = Size(8 * 1024 * 1024);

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
    passes: Vec<Pass>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pass {
    number: usize,
    began: Timestamp,
    controller: String,
    object: String,
    recorded_with: Digest,
    replayed_with: Digest,
    /// How the recorded pass ended.
    ending: Option<String>,
    verdict: &'static str,
    /// How many calls were as recorded.
    calls: usize,
    steps: Vec<String>,
    departure: Option<Departure>,
    #[serde(skip)]
    finding: Finding,
}

#[derive(Serialize)]
struct Departure {
    recorded: String,
    replayed: String,
    changes: Vec<Change>,
}

impl Replay {
    pub async fn execute(self) -> anyhow::Result<Finding> {
        let in_file = || self.recording.display().to_string();
        let secret = read_secret(&self.recording).with_context(in_file)?;
        let recordings = Recording::all_in(&secret).with_context(in_file)?;
        let (count, only) = (recordings.len(), self.pass.map(NonZeroUsize::get));
        ensure!(
            only <= Some(count),
            "there are only {}",
            counted(count, "pass", "passes")
        );

        let compiler = self.cache_dir.compiler()?;
        let mut given = None;
        if let Some(file) = &self.plugin {
            let component = read_component(file)?;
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
            let (program, digest) = match &given {
                Some(given) => given.clone(),
                None => {
                    let missing = || {
                        format!(
                            "pass {number} ran on {plugin} {digest}, which is not in the cache; pass its file with --plugin"
                        )
                    };
                    (
                        compiler.cached(digest).with_context(missing)??,
                        digest.clone(),
                    )
                }
            };
            passes.push(rerun(&program, digest, number, recording).await);
        }
        let report = Report { passes };
        self.output
            .print(&report, |report| text(report, only.is_some()))?;
        Ok(report
            .passes
            .iter()
            .map(|pass| pass.finding)
            .max()
            .unwrap_or_default())
    }
}

fn read_secret(path: &Path) -> anyhow::Result<Value> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path)?),
    };
    let text = LARGEST_FILE.read_past(source)?;
    ensure!(
        text.len() <= LARGEST_FILE.0,
        "it is larger than {LARGEST_FILE}, and so no Secret"
    );
    let mut secret: Value = yaml::read(str::from_utf8(&text)?).map_err(|error| anyhow!(error))?;
    // As kubectl prints what it was asked for by label.
    if let Some(items) = secret.get_mut("items").and_then(Value::as_array_mut) {
        ensure!(
            items.len() == 1,
            "it lists {} Secrets, and not one",
            items.len()
        );
        return Ok(items.remove(0));
    }
    Ok(secret)
}

async fn rerun(program: &Program, digest: Digest, number: usize, recording: Recording) -> Pass {
    let (controller, limits) = (recording.controller.clone(), recording.limits.resolve());
    let ended = program.reconcile(&controller, Player::new(recording), limits, Vec::new());
    let ended = ended.await;
    let (ending, mut player) = (ended.ending(), ended.host);
    let verdict = player.judge(ending, &digest);
    let Player {
        recording, steps, ..
    } = player;
    let secrets = &recording.secrets;
    let (verdict, finding, departure) = match verdict {
        Verdict::Same => ("same", Finding::Nothing, None),
        Verdict::Cut => ("cut", Finding::Incomplete, None),
        Verdict::Departs { recorded, replayed } => {
            let departure = Departure::new(&recorded, &replayed, secrets);
            ("departs", Finding::Something, Some(departure))
        }
    };
    let step = |step: &Step| match step {
        Step::Call(index) => exchange(&recording.exchanges[*index], secrets),
        Step::Log(level, message) => format!("{level:?}: {}", secrets.clean(message.trim().into())),
    };
    Pass {
        number,
        began: recording.began,
        controller,
        object: recording.object.clone(),
        recorded_with: recording.digest.clone(),
        replayed_with: digest,
        ending: recording.ending.as_ref().map(|it| ending_text(it, secrets)),
        calls: steps
            .iter()
            .filter(|step| matches!(step, Step::Call(_)))
            .count(),
        steps: steps.iter().map(step).collect(),
        verdict,
        departure,
        finding,
    }
}

impl Departure {
    fn new(recorded: &ReplayEvent, replayed: &ReplayEvent, secrets: &Redactor) -> Self {
        let [recorded_text, replayed_text] = [recorded, replayed].map(|deed| match deed {
            ReplayEvent::Call(call) => call.summary(secrets),
            ReplayEvent::End(ending) => format!("end, {}", ending_text(ending, secrets)),
        });
        // These hold secrets in encodings of their own. The summary shows a URL's parameters.
        let is_opaque = |deed: &ReplayEvent| match deed {
            ReplayEvent::Call(call) => {
                matches!(
                    **call,
                    Call::Http(_) | Call::MemoGet(_) | Call::MemoSet { .. }
                ) || call.query().is_some_and(|query| query.kind == "Secret")
            }
            ReplayEvent::End(_) => false,
        };
        let is_secret = is_opaque(recorded) || is_opaque(replayed);
        let changes = recorded.changes(replayed).into_iter();
        Self {
            recorded: recorded_text,
            replayed: replayed_text,
            changes: changes.map(|it| it.cleaned(secrets, is_secret)).collect(),
        }
    }
}

fn exchange(Exchange { call, answer }: &Exchange, secrets: &Redactor) -> String {
    let call = call.summary(secrets);
    let answer = match answer {
        None => "no answer in time".into(),
        Some(Err(error)) => format!("{}: {error}", error.code.as_str()),
        Some(Ok(Reply::Http(response))) => response.status.to_string(),
        Some(Ok(Reply::Page { items, .. })) => format!("{} found", items.len()),
        Some(Ok(Reply::Nothing)) if call.starts_with("get ") => "none found".into(),
        Some(Ok(_)) => return call,
    };
    format!("{call} → {}", secrets.clean(answer))
}

fn ending_text(ending: &Ending, secrets: &Redactor) -> String {
    // First, since a secret can have several lines.
    let clean = |text: &String| secrets.clean(text.clone()).replace('\n', " ");
    match ending {
        Ending::Returned(outcome) => {
            let mut conclusion = Conclusion::from(outcome);
            (conclusion.reason, conclusion.message) =
                (clean(&conclusion.reason), clean(&conclusion.message));
            conclusion.to_string()
        }
        Ending::Trapped(cause) => format!("trapped: {}", clean(cause)),
        Ending::Stopped(cause) => format!("was stopped: {}", clean(cause)),
    }
}

fn text(report: &Report, shows_steps: bool) -> String {
    let mut lines = Vec::new();
    for pass in &report.passes {
        let Pass {
            number,
            began,
            controller,
            object,
            ..
        } = pass;
        let kind = controller.split('.').next().unwrap_or_default();
        lines.push(format!("Pass {number} over {kind} {object}, at {began:.3}"));
        let steps = pass.steps.iter().filter(|_| shows_steps);
        lines.extend(steps.map(|step| format!("    {}", step.replace('\n', "\n    "))));
        let (calls, with) = (
            counted(pass.calls, "call", "calls"),
            pass.replayed_with.short(),
        );
        match (
            &pass.departure,
            pass.ending
                .as_ref()
                .filter(|_| pass.finding == Finding::Nothing),
        ) {
            (None, Some(ending)) => lines.push(format!(
                "  {with} makes the same {calls} and ends alike, {ending}"
            )),
            (None, None) => lines.push(format!(
                "  {with} makes the same {calls}, and the recording goes no further"
            )),
            (Some(departure), _) => {
                lines.push(format!(
                    "  {with} departs from {} after {calls}",
                    pass.recorded_with.short()
                ));
                lines.push(format!("    recorded: {}", departure.recorded));
                lines.push(format!("    replayed: {}", departure.replayed));
                lines.extend(
                    departure
                        .changes
                        .iter()
                        .map(|it| format!("    {}", change(it))),
                );
            }
        }
    }
    lines.join("\n") + "\n"
}
