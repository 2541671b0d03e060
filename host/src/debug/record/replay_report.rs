//! Replays one recorded pass, and describes without secrets how the two compare.

use jiff::Timestamp;
use serde::Serialize;

use super::recording::{Exchange, Recording};
use super::replay::{Replay, ReplayEvent, Step, Verdict};
use crate::debug::Finding;
use crate::reconcile::PassResult;
use crate::sandbox::{Call, Ending, Program, Reply};
use crate::util::json_diff::Change;
use crate::util::{Digest, Redactor};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplayedPass {
    pub number: usize,
    pub began: Timestamp,
    pub controller: String,
    pub object: String,
    pub recorded_with: Digest,
    pub replayed_with: Digest,
    /// How the recorded pass ended.
    pub ending: Option<String>,
    pub verdict: &'static str,
    /// How many calls were as recorded.
    pub calls: usize,
    pub steps: Vec<String>,
    pub departure: Option<Departure>,
    #[serde(skip)]
    pub finding: Finding,
}

/// The first point at which the replayed pass differs from the recorded one.
#[derive(Serialize)]
pub struct Departure {
    pub recorded: String,
    pub replayed: String,
    pub changes: Vec<Change>,
}

/// Runs `program`, whose digest is `digest`, against `recording`. Nothing leaves the process.
pub async fn replay(
    program: &Program,
    digest: Digest,
    number: usize,
    recording: Recording,
) -> ReplayedPass {
    let controller = recording.controller.clone();
    let limits = recording.limits.resolve();
    let ended = program.reconcile(&controller, Replay::new(recording), limits, Vec::new());
    let ended = ended.await;
    let ending = ended.ending();
    let mut replay = ended.host;
    let verdict = replay.compare(ending, &digest);
    let recording = &replay.recording;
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
        Step::Call(index) => exchange_text(&recording.exchanges[*index], secrets),
        Step::Log(level, message) => format!("{level:?}: {}", secrets.clean(message.trim().into())),
    };
    let is_call = |step: &&Step| matches!(step, Step::Call(_));
    ReplayedPass {
        number,
        began: recording.began,
        controller,
        object: recording.object.clone(),
        recorded_with: recording.digest.clone(),
        replayed_with: digest,
        ending: recording.ending.as_ref().map(|it| ending_text(it, secrets)),
        calls: replay.steps.iter().filter(is_call).count(),
        steps: replay.steps.iter().map(step).collect(),
        verdict,
        departure,
        finding,
    }
}

impl Departure {
    fn new(recorded: &ReplayEvent, replayed: &ReplayEvent, secrets: &Redactor) -> Self {
        let [recorded_text, replayed_text] = [recorded, replayed].map(|event| match event {
            ReplayEvent::Call(call) => call.summary(secrets),
            ReplayEvent::End(ending) => format!("end, {}", ending_text(ending, secrets)),
        });
        // These hold secrets in encodings of their own. The summary shows a URL's parameters.
        let is_opaque = |event: &ReplayEvent| match event {
            ReplayEvent::Call(call) => match **call {
                Call::Http(_) | Call::MemoGet(_) | Call::MemoSet { .. } | Call::Shared(_) => true,
                _ => call.query().is_some_and(|query| query.kind == "Secret"),
            },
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

fn exchange_text(Exchange { call, answer }: &Exchange, secrets: &Redactor) -> String {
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
    // Secrets are removed before the lines are joined, since a secret can have several lines.
    let clean = |text: &String| secrets.clean(text.clone()).replace('\n', " ");
    match ending {
        Ending::Returned(outcome) => {
            let mut result = PassResult::from(outcome);
            result.reason = clean(&result.reason);
            result.message = clean(&result.message);
            result.to_string()
        }
        Ending::Trapped(cause) => format!("trapped: {}", clean(cause)),
        Ending::Stopped(cause) => format!("was stopped: {}", clean(cause)),
    }
}
