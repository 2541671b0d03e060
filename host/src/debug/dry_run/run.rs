//! One pass over each object of a kind, with every write worked out and none sent.

use std::time::Duration;

use crate::debug::explain::journal::Trace;
use crate::kube::cache::{DryRun, Read, Tracker};
use crate::kube::error::{CallResult, Code};
use crate::kube::field_path::Projection;
use crate::kube::selection::{Key, Selection};
use crate::kube::trigger::Trigger;
use crate::reconcile::assignment::Assignment;
use crate::reconcile::dispatch::Turn;
use crate::reconcile::pass::{self, ObjectState};
use crate::reconcile::queue::Next;
use crate::reconcile::shared::Shared;

/// A host lets a pass fail while a workload cluster connects, and wakes it. This can only wait.
const PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_secs(1),
    Duration::from_secs(3),
];

pub struct DryRunResult {
    pub key: Key,
    pub dry_run: DryRun,
    pub trace: Trace,
}

/// In the order of keys. `namespace` narrows the subjects, and not what their passes see.
pub async fn dry_run(
    shared: &Shared,
    assignment: &Assignment,
    namespace: Option<&str>,
) -> CallResult<Vec<DryRunResult>> {
    let all = Read::of(Selection {
        fields: Projection::metadata(&["uid"]),
        namespace: namespace
            .filter(|_| assignment.binding.resource.namespaced)
            .map(Into::into),
        ..Selection::default()
    });
    let (cache, resource) = (&shared.clusters.management, &assignment.binding.resource);
    let objects = Tracker::default().list(cache, resource, all).await?;
    let mut due = Vec::from_iter(objects.iter().map(|object| object.key.clone()));
    let mut results = Vec::new();
    for pause in PAUSES {
        let is_early = |it: &mut DryRunResult| {
            it.trace
                .calls
                .iter()
                .any(|note| note.result == Code::NotSent.as_str())
        };
        due.extend(results.extract_if(.., is_early).map(|early| early.key));
        if !due.is_empty() {
            tokio::time::sleep(pause).await;
        }
        // One at a time, or one would wait for what another is about to put in the memo.
        for key in due.drain(..) {
            let mut tracker = Tracker::rehearsing();
            let (_, trace) = single_pass(
                shared,
                assignment,
                &key,
                &mut tracker,
                &mut ObjectState::default(),
                &Trigger::none(),
            )
            .await;
            let dry_run = tracker.dry_run.unwrap_or_default();
            results.push(DryRunResult {
                key,
                dry_run,
                trace,
            });
        }
    }
    results.sort_by(|one, other| one.key.cmp(&other.key));
    Ok(results)
}

/// Outside any queue.
pub async fn single_pass(
    shared: &Shared,
    assignment: &Assignment,
    key: &Key,
    tracker: &mut Tracker,
    memory: &mut ObjectState,
    trigger: &Trigger,
) -> (Next, Trace) {
    let mut trace = Trace::default();
    let turn = Turn {
        key,
        lane: 0,
        tracker,
        memory,
        trigger,
    };
    (pass::run(shared, assignment, turn, &mut trace).await, trace)
}
