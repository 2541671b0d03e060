//! Gives the plugin and the stand-ins turns, until a stage has settled.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::capi::Capi;
use super::setup::Check;
use super::stage::Stage;
use super::subject::Subject;
use super::tripwire::{Point, Tripwire};
use super::{crds, garbage, ipam, moving};
use crate::contract::metadata::{BLOCK_MOVE, is_annotated, is_terminating};
use crate::model::explanation::State;

/// Between two rounds in which nothing was written.
const PAUSE: Duration = Duration::from_millis(25);

pub struct Run<'a> {
    check: &'a Check,
    pub tripwire: Arc<Tripwire>,
    /// By controller and uid.
    subjects: HashMap<(usize, String), Subject>,
}

impl<'a> Run<'a> {
    pub fn new(check: &'a Check, crash: Option<Point>) -> Self {
        let mut run = Self {
            check,
            tripwire: Arc::new(Tripwire::at(crash)),
            subjects: HashMap::new(),
        };
        run.restart_host();
        run
    }

    fn restart_host(&mut self) {
        self.subjects.clear();
        for assignment in &self.check.assignments {
            assignment.revision.environment.clear_memo();
        }
    }

    pub async fn begin(&mut self, stage: Stage) -> anyhow::Result<()> {
        let Check {
            objects, manifests, ..
        } = self.check;
        if stage == Stage::Move {
            moving::make_anew(objects, manifests).await?;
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

    /// Gives everyone turns until nobody writes or waits, not even in a resync. Returns
    /// what still does when the time is up.
    pub async fn settle(&mut self, stage: Stage) -> anyhow::Result<Vec<String>> {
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
        let (began, mut is_resync) = (Instant::now(), false);
        loop {
            let written = objects.writes();
            garbage::step(objects).await?;
            ipam::step(objects).await?;
            let awaited = capi.step().await?;
            let mut details = self.pass_over_all(stage, is_resync).await?;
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
            let is_calm = is_quiet && details.is_empty();
            if is_calm && is_resync || !details.is_empty() && began.elapsed() > *patience {
                return Ok(details);
            }
            is_resync = is_calm;
            if is_quiet && !is_calm {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    /// Returns what is not done.
    async fn pass_over_all(
        &mut self,
        stage: Stage,
        is_resync: bool,
    ) -> anyhow::Result<Vec<String>> {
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
                let name = format!("{} {}", item.resource.kind, item.key);
                let subject = self.subjects.entry((index, item.uid().into())).or_default();
                if is_resync || subject.is_due() {
                    self.tripwire.begin_pass(stage, name.clone());
                    tokio::select! {
                        () = subject.pass(shared, assignment, &item.key, self.tripwire.clone()) => {}
                        () = self.tripwire.tripped() => {
                            self.restart_host();
                            return Ok(vec!["the host has just crashed".into()]);
                        }
                    }
                }
                let result = subject.result.clone().unwrap_or_default();
                let is_done = match result.state {
                    State::Done | State::Ignored => true,
                    // What belongs to no Cluster is not paused, and may wait for what is.
                    State::Held | State::Waiting => stage == Stage::Pause,
                    State::Failed | State::Unknown => false,
                };
                if !is_done {
                    let timer = if subject.has_timer() {
                        ""
                    } else {
                        " (with no delay or retry)"
                    };
                    undone.push(format!("{name} {result}{timer}"));
                }
            }
        }
        Ok(undone)
    }
}
