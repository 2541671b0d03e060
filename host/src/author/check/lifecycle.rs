//! One lifecycle of the manifests' clusters, in which they are created, paused, moved and deleted.

use std::time::{Duration, Instant};

use anyhow::Result;
use capwasm_testenv::Client;
use capwasm_testenv::cluster_api::CLUSTER;
use serde_json::json;

use super::crash_points::Point;
use super::differences::differences;
use super::run::Run;
use super::setup::Check;
use super::snapshot::{Snapshot, describe_provider_id};
use super::stage::Stage;
use crate::kube::CallResult;

pub const DIFFERS_FROM_UNDISTURBED: &str = "the end differs from an undisturbed run's";

/// The results of a lifecycle that has passed.
pub struct Lifecycle {
    pub points: Vec<Point>,
    /// Whether the run reached its crash point.
    pub has_crashed: bool,
    /// Whether the plugin sent any HTTP request.
    pub has_backend: bool,
    pub creation_time: Duration,
    /// The snapshot at the end of each stage, in the order of the stages.
    pub snapshots: Vec<Snapshot>,
}

impl Check {
    /// Runs one lifecycle. With `crash`, the host crashes at that point, and each stage must end as
    /// it did in that other lifecycle. If the plugin is at fault, the error is a
    /// [`Failure`](super::failure::Failure).
    pub async fn run_lifecycle(&self, crash: Option<(Point, &Lifecycle)>) -> Result<Lifecycle> {
        let (point, expected) = crash.unzip();
        self.begin_lifecycle().await?;
        let mut run = Run::new(self, point);
        let mut snapshots = Vec::<Snapshot>::new();
        let mut creation_time = None;
        for stage in [Stage::Create, Stage::Pause, Stage::Move, Stage::Delete] {
            run.begin(stage);
            let started = Instant::now();
            if stage == Stage::Create {
                self.apply_manifests().await?;
            } else if stage == Stage::Move {
                self.move_in_place().await?;
                run.restart_host();
            }
            self.set_paused(stage == Stage::Pause).await?;
            if stage == Stage::Delete {
                self.delete_clusters().await?;
            }
            run.settle().await?;
            creation_time.get_or_insert(started.elapsed());

            let undisturbed = expected.map(|it| &it.snapshots[snapshots.len()]);
            let find_problems = |snapshot: &Snapshot| {
                let mut problems = match snapshots.first() {
                    None => Vec::new(),
                    Some(_) if stage == Stage::Delete => self.problems_after_deletion(snapshot),
                    Some(created) => problems_after_pause_or_move(stage, snapshot, created),
                };
                let changes = undisturbed.map(|it| snapshot.differences_from(it));
                problems.extend(changes.map(|lines| (DIFFERS_FROM_UNDISTURBED, lines)));
                problems
            };
            let snapshot = run.expect(find_problems).await?;
            snapshots.push(snapshot);
        }
        self.end_lifecycle();
        Ok(Lifecycle {
            points: run.crash_points.points(),
            has_crashed: run.has_crashed(),
            has_backend: run.crash_points.has_seen_request(),
            creation_time: creation_time.unwrap_or_default(),
            snapshots,
        })
    }

    pub async fn apply_manifests(&self) -> CallResult<()> {
        for object in &self.manifests.objects {
            self.objects.create(object.clone()).await?;
        }
        Ok(())
    }

    pub async fn set_paused(&self, is_paused: bool) -> CallResult<()> {
        for cluster in self.objects.list(CLUSTER).await? {
            let patch = json!({"spec": {"paused": is_paused}});
            self.objects.patch(&cluster, patch).await?;
        }
        Ok(())
    }

    pub async fn delete_clusters(&self) -> CallResult<()> {
        for cluster in self.objects.list(CLUSTER).await? {
            self.objects.delete(&cluster).await?;
        }
        Ok(())
    }

    /// Returns the problems of a snapshot in which the clusters have been deleted.
    pub fn problems_after_deletion(&self, snapshot: &Snapshot) -> Vec<(&'static str, Vec<String>)> {
        let leaks = snapshot.backend_changes();
        let left = snapshot.objects_not_in(&self.manifests);
        vec![
            ("the backend is not as it was before the clusters", leaks),
            ("objects are left that are not in the manifests", left),
        ]
    }
}

/// Returns the problems of a snapshot in which the clusters have been paused or moved.
fn problems_after_pause_or_move(
    stage: Stage,
    snapshot: &Snapshot,
    created: &Snapshot,
) -> Vec<(&'static str, Vec<String>)> {
    let backend = differences(&snapshot.backend, &created.backend);
    let mut problems = vec![("the backend changed", backend)];
    if stage == Stage::Move {
        let before = created.lines(describe_provider_id);
        let after = snapshot.lines(describe_provider_id);
        problems.push(("provider IDs changed", differences(&after, &before)));
    }
    problems
}
