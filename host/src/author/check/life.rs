//! One life of the manifests' clusters: created, paused, moved and deleted.

use std::time::{Duration, Instant};

use serde_json::json;

use super::crash_points::Point;
use super::differences::differences;
use super::run::Run;
use super::setup::Check;
use super::stage::Stage;
use super::state::{State, provider_id};
use super::{crds, moving};
use crate::kube::error::CallResult;

pub(super) const UNLIKE_UNDISTURBED: &str = "the end differs from an undisturbed run's";

/// One that went well.
pub struct Life {
    pub points: Vec<Point>,
    /// False if the chosen effect never came.
    pub was_interrupted: bool,
    /// Whether the plugin sent any HTTP request.
    pub(super) has_backend: bool,
    pub(super) creation_time: Duration,
    /// What each stage ended with, in their order.
    pub(super) states: Vec<State>,
}

impl Check {
    /// With `interruption`, the host crashes at that point, and each stage must end as it
    /// did in that life. The error is a [`Failure`](super::Failure) if it is the plugin's.
    pub async fn live(&self, interruption: Option<(Point, &Life)>) -> anyhow::Result<Life> {
        let (point, expected) = interruption.unzip();
        self.begin_life().await?;
        let mut run = Run::new(self, point);
        let (mut states, mut creation_time) = (Vec::<State>::new(), None);
        for stage in [Stage::Create, Stage::Pause, Stage::Move, Stage::Delete] {
            run.begin(stage);
            let began = Instant::now();
            if stage == Stage::Create {
                self.apply_manifests().await?;
            } else if stage == Stage::Move {
                moving::make_anew(&self.objects, &self.manifests).await?;
                run.restart_host();
            }
            self.set_paused(stage == Stage::Pause).await?;
            if stage == Stage::Delete {
                self.delete_clusters().await?;
            }
            run.settle().await?;
            creation_time.get_or_insert(began.elapsed());

            let undisturbed = expected.map(|life| &life.states[states.len()]);
            let judge = |state: &State| {
                let mut problems = match states.first() {
                    None => Vec::new(),
                    Some(_) if stage == Stage::Delete => self.remains(state),
                    Some(created) => changes(stage, state, created),
                };
                problems
                    .extend(undisturbed.map(|it| (UNLIKE_UNDISTURBED, state.compared_with(it))));
                problems
            };
            let state = run.expect(judge).await?;
            states.push(state);
        }
        self.end_life();
        Ok(Life {
            points: run.crash_points.points(),
            was_interrupted: run.has_crashed(),
            has_backend: run.crash_points.has_seen_request(),
            creation_time: creation_time.unwrap_or_default(),
            states,
        })
    }

    pub(super) async fn apply_manifests(&self) -> CallResult<()> {
        for object in &self.manifests.objects {
            self.objects.create(object).await?;
        }
        Ok(())
    }

    pub(super) async fn set_paused(&self, is_paused: bool) -> CallResult<()> {
        for mut cluster in self.objects.list(&crds::clusters()).await? {
            let patch = json!({"spec": {"paused": is_paused}});
            self.objects.amend(&mut cluster, patch).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_clusters(&self) -> CallResult<()> {
        for mut cluster in self.objects.list(&crds::clusters()).await? {
            self.objects.delete(&mut cluster).await?;
        }
        Ok(())
    }

    /// The problems of a state in which the clusters have been deleted.
    pub(super) fn remains(&self, state: &State) -> Vec<(&'static str, Vec<String>)> {
        vec![
            (
                "the backend is not as it was before the clusters",
                differences(&state.backend, &state.baseline),
            ),
            (
                "objects are left that are not in the manifests",
                state.made(&self.manifests),
            ),
        ]
    }
}

/// The problems of a state in which the clusters have been paused or moved.
fn changes(stage: Stage, state: &State, created: &State) -> Vec<(&'static str, Vec<String>)> {
    let backend = differences(&state.backend, &created.backend);
    let mut problems = vec![("the backend changed", backend)];
    if stage == Stage::Move {
        let ids = differences(&state.lines(provider_id), &created.lines(provider_id));
        problems.push(("provider IDs changed", ids));
    }
    problems
}
