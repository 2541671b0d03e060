//! Runs the steps in a subject's spec.

use capwasm_sdk::{Controller, Done, Error, Gone, Progress, Result, Subject, pass, ready};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::step::Step;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The steps of a normal pass. If all of them run, their results go to `status.report`.
    steps: Vec<Value>,
    /// The steps of a delete pass.
    on_delete: Vec<Value>,
    /// The steps of a paused pass.
    while_paused: Vec<Value>,
    /// Do nothing once there is a report.
    once: bool,
    /// Write no report.
    quiet: bool,
    /// A text for steps and tests to edit.
    note: Option<String>,
    /// A list for steps and tests to edit.
    items: Option<Vec<String>>,
}

/// The body of any subject.
#[derive(Deserialize, Serialize)]
#[serde(transparent)]
pub struct Scripted(pub Value);

impl Controller for Scripted {
    fn reconcile(subject: &mut Subject<Self>) -> Result<Progress> {
        let spec = spec_of(subject)?;
        if spec.once && subject.field("status.report").is_some() {
            return Ok(Done(()));
        }
        // A step that a revision brings with it.
        if let Some(step) = pass::settings::<Value>()?["prelude"].as_str() {
            ready!(run(subject, vec![serde_json::from_str(step)?])?);
        }
        run(subject, spec.steps)?.and_then(|results| {
            if !spec.quiet {
                subject.0["status"]["report"] = Value::from(results).to_string().into();
            }
            Ok(Done(()))
        })
    }

    fn delete(subject: &mut Subject<Self>) -> Result<Progress<Gone>> {
        run(subject, spec_of(subject)?.on_delete)?.and_then(|_| Ok(Done(Gone)))
    }

    fn paused(subject: &mut Subject<Self>) -> Result<Progress> {
        run(subject, spec_of(subject)?.while_paused)?.and_then(|_| Ok(Done(())))
    }
}

fn spec_of(subject: &Subject<Scripted>) -> Result<Spec> {
    let spec = subject.field("spec").cloned().unwrap_or(json!({}));
    Ok(serde_json::from_value(spec)?)
}

/// A failed host call is a result like any other, unless its step is inside `must`.
fn run(subject: &mut Subject<Scripted>, steps: Vec<Value>) -> Result<Progress<Vec<Value>>> {
    let mut results = Vec::new();
    for step in steps {
        let step: Step = serde_json::from_value(step)
            .map_err(|error| Error::no_retry("InvalidScript", error.to_string()))?;
        let must_succeed = matches!(step, Step::Must(_));
        let result = match step.run(subject, &results) {
            Ok(Done(value)) => json!({"ok": value}),
            Ok(Progress::Waiting(wait)) => return Ok(Progress::Waiting(wait)),
            Err(error) => match error.code().filter(|_| !must_succeed) {
                Some(code) => json!({
                    "error": format!("{code:?}"),
                    "message": error.to_string(),
                    "status": error.status(),
                    "reason": error.api_reason(),
                }),
                None => return Err(error),
            },
        };
        results.push(result);
    }
    Ok(Done(results))
}
