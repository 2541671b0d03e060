//! What a dry run has found, without secrets. The serde names are the output of `diff -o json`.

use serde::Serialize;

use super::layer::DryRunner;
use super::planned_writes::PlannedWrite;
use crate::debug::Finding;
use crate::debug::call_log::LoggedCall;
use crate::kube::{Code, Key, Side};
use crate::reconcile::{PassResult, PassState};
use crate::util::Redactor;
use crate::util::json_diff::Change;

#[derive(Default, Serialize)]
pub struct Report {
    pub plugin: String,
    pub revision: String,
    /// How many objects were looked at.
    pub total: usize,
    /// The objects with a write, a stop, a refused call or a failure, and those that were held back.
    pub objects: Vec<ObjectReport>,
}

#[derive(Serialize)]
pub struct ObjectReport {
    pub kind: String,
    pub object: String,
    pub writes: Vec<WriteReport>,
    /// The HTTP requests that were sent, and the calls that failed.
    pub calls: Vec<LoggedCall>,
    /// After a stop, the changes to the object that were not yet saved.
    pub staged: Vec<Change>,
    /// The HTTP request that would come next.
    pub unsent: Option<String>,
    /// Why the pass could not go on.
    pub stop: Option<String>,
    /// How the pass ended. This is `None` after a stop.
    pub result: Option<PassResult>,
}

#[derive(Serialize)]
pub struct WriteReport {
    pub verb: &'static str,
    pub kind: String,
    pub object: String,
    pub cluster: Side,
    pub changes: Vec<Change>,
}

impl Report {
    pub fn finding(&self) -> Finding {
        let findings = self.objects.iter().map(ObjectReport::finding);
        findings.max().unwrap_or_default()
    }
}

impl ObjectReport {
    pub(super) fn new(kind: &str, key: &Key, runner: DryRunner, result: PassResult) -> Self {
        let plan = std::mem::take(&mut *runner.planner.0.lock());
        let mut calls = runner.calls;
        // A successful write is listed among the writes, and a cancelled call as the stop.
        calls.retain(|call| !["ok", Code::Cancelled.as_str()].contains(&&*call.result));
        let report = |write| WriteReport::new(write, &runner.secrets);
        let clean = |change: Change| change.cleaned(&runner.secrets, false);
        Self {
            kind: kind.into(),
            object: key.to_string(),
            writes: plan.writes.into_iter().map(report).collect(),
            calls,
            staged: runner.staged.into_iter().map(clean).collect(),
            unsent: plan.unsent,
            result: plan.stop.is_none().then_some(result),
            stop: plan.stop,
        }
    }

    /// Says whether a call failed as `not-sent`, as it does while a workload cluster connects.
    pub(super) fn has_unsent_call(&self) -> bool {
        self.has_call_with(Code::NotSent)
    }

    fn has_call_with(&self, code: Code) -> bool {
        self.calls.iter().any(|call| call.result == code.as_str())
    }

    pub fn finding(&self) -> Finding {
        let refusals = [Code::NotGranted, Code::Protected, Code::MissingRbac];
        let was_refused =
            self.has_unsent_call() || refusals.into_iter().any(|it| self.has_call_with(it));
        if !self.writes.is_empty() || self.has_failed() {
            Finding::Something
        } else if self.stop.is_some() || self.is_held_back() || was_refused {
            Finding::Incomplete
        } else {
            Finding::Nothing
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(&self.result, Some(result) if result.state == PassState::Failed)
    }

    /// Says whether the plugin is responsible for the object, but did not run on it.
    pub fn is_held_back(&self) -> bool {
        matches!(&self.result, Some(it) if it.state == PassState::Held || it.reason == "NotGranted")
    }
}

impl WriteReport {
    fn new(planned: PlannedWrite, redactor: &Redactor) -> Self {
        const IDENTITY_FIELDS: [&str; 6] = [
            "apiVersion",
            "kind",
            "metadata.name",
            "metadata.namespace",
            "metadata.resourceVersion",
            "metadata.uid",
        ];
        let mut changes = match (planned.verb, planned.after.is_null()) {
            ("delete", _) => Vec::new(),
            // The last finalizer has gone, and the object with it.
            (_, true) => {
                let finalizers = serde_json::json!({"metadata": {"finalizers": planned.before["metadata"]["finalizers"]}});
                Change::all(&finalizers, &planned.after)
            }
            _ => Change::all(&planned.before, &planned.after),
        };
        changes.retain(|change| !IDENTITY_FIELDS.contains(&&*change.path));
        let cleaned = changes.into_iter().map(|change| {
            let is_secret = planned.resource.is_secrets() && !change.path.starts_with("metadata.");
            change.cleaned(redactor, is_secret)
        });
        Self {
            changes: cleaned.collect(),
            verb: planned.verb,
            kind: planned.resource.kind.clone(),
            object: planned.key.to_string(),
            cluster: planned.side,
        }
    }
}
