//! One life of the manifests' clusters: created, paused, moved and deleted.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::run::Run;
use super::setup::Check;
use super::stage::Stage;
use super::state::{State, differences, inventory};
use super::tripwire::Point;

/// How long a backend's lists may lag behind what it has done, and how often to look meanwhile.
const LAG: Duration = Duration::from_secs(5);
const LAG_POLL: Duration = Duration::from_millis(500);

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{problem}")]
pub struct Failure {
    pub stage: Stage,
    pub problem: String,
    pub details: Vec<String>,
    /// Whether the run had come to its crash.
    #[serde(skip)]
    pub follows_crash: bool,
}

/// One that went well.
pub struct Life {
    pub points: Vec<Point>,
    /// False if the chosen effect never came.
    pub was_interrupted: bool,
    /// By stage.
    states: Vec<State>,
}

impl Check {
    /// With `interruption`, the host crashes at that point, and each stage must end as it
    /// did in that life. The error is a [`Failure`] if it is the plugin's.
    pub async fn live(&self, interruption: Option<(Point, &Life)>) -> anyhow::Result<Life> {
        let (point, expected) = interruption.unzip();
        for mut left in self.objects.all().await? {
            self.objects.destroy(&mut left).await?;
        }
        let mut run = Run::new(self, point);
        let (empty, mut states) = (self.state().await?, Vec::new());
        for stage in [Stage::Create, Stage::Pause, Stage::Move, Stage::Delete] {
            run.begin(stage).await?;
            let unsettled = run.settle(stage).await?;
            let fail = |problem: String, details| Failure {
                follows_crash: expected.is_some() && !run.tripwire.is_set(),
                stage,
                problem,
                details,
            };
            if !unsettled.is_empty() {
                return Err(fail(
                    format!("it did not settle within {:?}", self.patience),
                    unsettled,
                )
                .into());
            }
            let (settled, before) = (
                Instant::now(),
                states.first().filter(|_| stage != Stage::Delete),
            );
            let state = loop {
                let state = self.state().await?;
                let twin = expected.map(|life| &life.states[stage as usize]);
                match fault(stage, &state, before.unwrap_or(&empty), twin) {
                    None => break state,
                    Some(_) if settled.elapsed() < LAG => tokio::time::sleep(LAG_POLL).await,
                    Some((problem, details)) => return Err(fail(problem.into(), details).into()),
                }
            };
            states.push(state);
        }
        Ok(Life {
            points: run.tripwire.points(),
            was_interrupted: !run.tripwire.is_set(),
            states,
        })
    }

    async fn state(&self) -> anyhow::Result<State> {
        let backend = match &self.inventory {
            Some(command) => inventory(command).await?,
            None => Vec::new(),
        };
        Ok(State::new(
            backend,
            &self.objects.all().await?,
            &self.manifests,
        ))
    }
}

/// `before` is the state with the clusters or, for their deletion, without. `twin` is that of
/// this stage in an undisturbed run.
fn fault(
    stage: Stage,
    state: &State,
    before: &State,
    twin: Option<&State>,
) -> Option<(&'static str, Vec<String>)> {
    let backend = differences(&state.backend, &before.backend, str::to_owned);
    let ids = differences(&state.provider_ids, &before.provider_ids, str::to_owned);
    let mut checks = match stage {
        Stage::Create => Vec::new(),
        Stage::Pause => vec![("the backend changed", backend)],
        Stage::Move => vec![
            ("the backend changed", backend),
            ("provider IDs changed", ids),
        ],
        Stage::Delete => vec![
            ("the backend is not as it was before the clusters", backend),
            (
                "objects are left that are not in the manifests",
                state.made.clone(),
            ),
        ],
    };
    checks.extend(twin.map(|twin| {
        (
            "the end differs from an undisturbed run's",
            state.compared_with(twin),
        )
    }));
    checks.into_iter().find(|(_, details)| !details.is_empty())
}
