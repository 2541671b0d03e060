//! One life of the manifests' clusters: created, paused, moved and deleted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

use super::capi::Capi;
use super::manifests::Manifests;
use super::objects::Objects;
use super::plane::ControlPlane;
use super::state::{State, differences, inventory};
use super::tripwire::{Point, Tripwire};
use super::{crds, garbage, ipam, moving};
use crate::cache::Tracker;
use crate::contract::metadata::{BLOCK_MOVE, is_annotated, is_terminating};
use crate::controller::{Assignment, Memory, Shared, single_pass};
use crate::model::explanation;
use crate::model::names::DEFAULT_PLUGIN_NAMESPACE;
use crate::model::selection::Key;
use crate::model::shard::Shard;
use crate::plugins::{Candidate, Loader};

/// Between two rounds of passes in which nothing was written. Plugins' own delays are ignored.
const PAUSE: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[default]
    Create,
    Pause,
    Move,
    Delete,
}

#[derive(Debug, Serialize, thiserror::Error)]
#[error("{problem}")]
pub struct Failure {
    pub stage: Stage,
    pub problem: String,
    pub details: Vec<String>,
}

/// One that went well.
pub struct Life {
    pub points: Vec<Point>,
    /// False if the chosen effect never came.
    pub was_interrupted: bool,
    /// By stage.
    states: Vec<State>,
}

pub struct Check {
    shared: Shared,
    assignments: Vec<Assignment>,
    objects: Objects,
    manifests: Manifests,
    inventory: Option<String>,
    /// For one stage to settle.
    patience: Duration,
    plane: ControlPlane,
}

impl Check {
    /// `definitions` are the plugin's CRDs, which those of the manifests replace.
    pub async fn prepare(
        plane: ControlPlane,
        (candidate, loader): (Candidate, &Loader),
        definitions: Vec<Value>,
        mut manifests: Manifests,
        (inventory, patience): (Option<String>, Duration),
    ) -> anyhow::Result<Self> {
        let shared = Shared::standalone(
            plane.api.clone(),
            Shard::default(),
            DEFAULT_PLUGIN_NAMESPACE.into(),
        );
        let namespaces = manifests
            .namespaces()
            .into_iter()
            .map(String::from)
            .collect();
        let mut objects = Objects::new(Arc::clone(&shared.clusters.management), namespaces);
        for name in &objects.namespaces {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            match objects.create(&namespace).await {
                Err(error) if !error.is_conflict() => return Err(error.into()),
                _ => {}
            }
        }
        for crd in definitions.into_iter().chain(crds::all()) {
            if !(manifests.crds.iter())
                .any(|known| known["metadata"]["name"] == crd["metadata"]["name"])
            {
                manifests.crds.push(crd);
            }
        }
        objects.kinds = crds::install(&objects, &manifests).await?;
        Ok(Self {
            assignments: candidate.load(&shared, loader).await?,
            shared,
            objects,
            manifests,
            inventory,
            patience,
            plane,
        })
    }

    /// With `interruption`, the host crashes at that point, and each stage must end as it
    /// did in that life. The error is a [`Failure`] if it is the plugin's.
    pub async fn live(&self, interruption: Option<(Point, &Life)>) -> anyhow::Result<Life> {
        let (point, expected) = interruption.unzip();
        let mut run = Run {
            check: self,
            tripwire: Arc::new(Tripwire::at(point)),
            memories: HashMap::new(),
        };
        for mut left in self.objects.all().await? {
            self.objects.destroy(&mut left).await?;
        }
        run.restart_host();
        let (empty, mut states) = (self.state().await?, Vec::<State>::new());
        for stage in [Stage::Create, Stage::Pause, Stage::Move, Stage::Delete] {
            run.begin(stage).await?;
            run.settle(stage).await?;
            let state = self.state().await?;
            let changed = |from: &State| differences(&state.backend, &from.backend, str::to_owned);
            let mut checks = match stage {
                Stage::Create => Vec::new(),
                Stage::Pause => vec![("the backend changed during a pause", changed(&states[0]))],
                Stage::Move => vec![
                    ("the backend changed with a move", changed(&states[0])),
                    (
                        "a move changed provider IDs",
                        differences(&state.provider_ids, &states[0].provider_ids, str::to_owned),
                    ),
                ],
                Stage::Delete => vec![(
                    "the backend is not as it was before the clusters",
                    changed(&empty),
                )],
            };
            let unlike = expected.map(|life| state.compared_with(&life.states[stage as usize]));
            checks.extend(
                unlike.map(|details| ("the end differs from an undisturbed run's", details)),
            );
            if let Some((problem, details)) =
                checks.into_iter().find(|(_, details)| !details.is_empty())
            {
                let problem = problem.into();
                return Err(Failure {
                    stage,
                    problem,
                    details,
                }
                .into());
            }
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
        Ok(State::new(backend, &self.objects.all().await?))
    }
}

struct Run<'a> {
    check: &'a Check,
    tripwire: Arc<Tripwire>,
    /// By controller and subject.
    memories: HashMap<(usize, Key), Memory>,
}

impl Run<'_> {
    fn restart_host(&mut self) {
        self.memories.clear();
        for assignment in &self.check.assignments {
            assignment.revision.environment.clear_memo();
        }
    }

    async fn begin(&mut self, stage: Stage) -> anyhow::Result<()> {
        let Check {
            objects, manifests, ..
        } = self.check;
        if stage == Stage::Move {
            moving::make_anew(objects, &manifests.objects, &manifests.crds).await?;
            self.restart_host();
        }
        for object in manifests.objects.iter().filter(|_| stage == Stage::Create) {
            objects.create(object).await?;
        }
        for mut cluster in objects.list(&crds::clusters()).await? {
            let pause = json!({"spec": {"paused": stage == Stage::Pause}});
            match stage {
                Stage::Delete => objects.delete(&mut cluster).await?,
                _ => objects.amend(&mut cluster, pause).await?,
            }
        }
        Ok(())
    }

    /// Gives everyone turns until nobody writes or waits.
    async fn settle(&mut self, stage: Stage) -> anyhow::Result<()> {
        let Check {
            objects,
            plane,
            patience,
            ..
        } = self.check;
        let capi = Capi {
            objects,
            kubeconfig: &plane.kubeconfig,
        };
        let began = Instant::now();
        loop {
            let written = objects.writes();
            garbage::step(objects).await?;
            ipam::step(objects).await?;
            let awaited = capi.step().await?;
            let mut details = self.pass_over_all(stage).await?;
            let writes = self.tripwire.take_writes();
            let is_quiet = writes.is_empty() && objects.writes() == written;
            details.extend(
                writes
                    .into_iter()
                    .map(|write| format!("it still does: {write}")),
            );
            details.extend(awaited);
            for item in objects.all().await? {
                let (kind, key) = (&item.resource.kind, &item.key);
                if is_terminating(&item) {
                    details.push(format!(
                        "{kind} {key} is held by {}",
                        item["metadata"]["finalizers"]
                    ));
                } else if stage == Stage::Pause && is_annotated(&item, BLOCK_MOVE) {
                    details.push(format!("{kind} {key} blocks a move"));
                }
            }
            if is_quiet && details.is_empty() {
                return Ok(());
            }
            if began.elapsed() > *patience {
                let problem = format!("it did not settle within {patience:?}");
                return Err(Failure {
                    stage,
                    problem,
                    details,
                }
                .into());
            }
            if is_quiet {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// Returns what is not done.
    async fn pass_over_all(&mut self, stage: Stage) -> anyhow::Result<Vec<String>> {
        let (
            Check {
                shared,
                objects,
                assignments,
                ..
            },
            mut undone,
        ) = (self.check, Vec::new());
        for (index, assignment) in assignments.iter().enumerate() {
            for item in objects.list(&assignment.binding.resource).await? {
                let subject = format!("{} {}", item.resource.kind, item.key);
                self.tripwire.begin_pass(stage, subject.clone());
                let mut tracker = Tracker::default();
                tracker.interrupter = Some(self.tripwire.clone());
                let memory = self.memories.entry((index, item.key.clone())).or_default();
                let result = tokio::select! {
                    trace = single_pass(shared, assignment, &item.key, &mut tracker, memory) => trace.result,
                    () = self.tripwire.tripped() => {
                        self.restart_host();
                        return Ok(vec!["the host has just crashed".into()]);
                    }
                };
                let is_done = match result.state {
                    explanation::State::Done | explanation::State::Ignored => true,
                    // What belongs to no Cluster is not paused, and may wait for what is.
                    explanation::State::Held | explanation::State::Waiting => stage == Stage::Pause,
                    explanation::State::Failed => false,
                };
                if !is_done {
                    undone.push(format!("{subject} {result}"));
                }
            }
        }
        Ok(undone)
    }
}
