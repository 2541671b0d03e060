//! Gives the plugin and the stand-ins turns, until a stage has settled.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::capi::Capi;
use super::crash_points::{CrashPoints, Point};
use super::failure::Failure;
use super::objects::Item;
use super::outage::Outage;
use super::setup::Check;
use super::stage::Stage;
use super::state::State;
use super::subject::{Scenario, Subject};
use super::{garbage, ipam, progress};
use crate::capi::credentials::CREDENTIALS;
use crate::capi::metadata::BLOCK_MOVE;
use crate::kube::cache::Tracker;
use crate::kube::client::resource::Resource;
use crate::kube::metadata::{has_finalizer, is_annotated, is_terminating};
use crate::reconcile::pass::{PassOptions, PassState};

/// Between two rounds in which nothing was written.
const PAUSE: Duration = Duration::from_millis(25);
/// How often a slow stage says what it waits for.
const PROGRESS_PERIOD: Duration = Duration::from_secs(10);

/// Selects the objects whose passes and deletions must be done.
type Selector<'a> = &'a dyn Fn(&Item) -> bool;

pub struct Run<'a> {
    pub check: &'a Check,
    pub crash_points: Arc<CrashPoints>,
    pub stage: Stage,
    /// While there is one, every HTTP request meets it.
    pub outage: Option<Outage>,
    /// A line for each object whose delete pass was done although it had met an outage.
    pub released_in_outage: Vec<String>,
    /// Whether the host keeps a second object from holding a provider ID.
    pub guards_provider_ids: bool,
    /// Whether [`Check::interrupt`] ends it.
    pub is_interruptible: bool,
    is_to_crash: bool,
    /// By controller and uid.
    subjects: HashMap<(usize, String), Subject>,
    progress_shown: Instant,
}

/// One turn of everyone.
struct Round {
    /// Whether nobody wrote.
    is_quiet: bool,
    /// What is not done.
    pending: Vec<String>,
}

impl<'a> Run<'a> {
    pub fn new(check: &'a Check, crash: Option<Point>) -> Self {
        let mut run = Self {
            check,
            is_to_crash: crash.is_some(),
            crash_points: Arc::new(CrashPoints::new(crash)),
            stage: Stage::default(),
            outage: None,
            released_in_outage: Vec::new(),
            guards_provider_ids: true,
            is_interruptible: true,
            subjects: HashMap::new(),
            progress_shown: Instant::now(),
        };
        run.restart_host();
        run
    }

    pub fn restart_host(&mut self) {
        self.subjects.clear();
        for config in &self.check.configs {
            config.revision.environment.clear_memo();
        }
    }

    pub fn begin(&mut self, stage: Stage) {
        self.stage = stage;
        if !self.is_to_crash {
            progress::show(&format!("  {}", stage.activity()));
            self.progress_shown = Instant::now();
        }
    }

    pub fn has_crashed(&self) -> bool {
        self.is_to_crash && !self.crash_points.has_target()
    }

    pub fn failure(&self, problem: impl Into<String>, details: Vec<String>) -> anyhow::Error {
        anyhow::Error::new(Failure {
            stage: self.stage,
            problem: problem.into(),
            details,
            advice: self.stage.advice(),
            follows_crash: self.has_crashed(),
        })
    }

    /// `judge` returns problems with their details. This fails with the first that has any,
    /// unless it goes away within the time by which an inventory may lag.
    pub async fn expect<P: Into<String>>(
        &self,
        judge: impl Fn(&State) -> Vec<(P, Vec<String>)>,
    ) -> anyhow::Result<State> {
        let problem = |state: &State| (judge(state).into_iter()).find(|it| !it.1.is_empty());
        let state = self.check.state_once(|it| problem(it).is_none()).await?;
        match problem(&state) {
            Some((problem, details)) => Err(self.failure(problem, details)),
            None => Ok(state),
        }
    }

    /// Gives everyone turns until nobody writes or waits, not even in a resync.
    pub async fn settle(&mut self) -> anyhow::Result<()> {
        self.settle_for(&|_| true).await
    }

    /// As [`Self::settle`], but only what `counts` has to finish.
    pub async fn settle_for(&mut self, counts: Selector<'_>) -> anyhow::Result<()> {
        let pending = self.take_turns(counts, Duration::MAX).await?;
        if pending.is_empty() {
            return Ok(());
        }
        let problem = format!("it did not settle within {:?}", self.check.patience);
        Err(self.failure(problem, pending))
    }

    /// Gives everyone turns until all is settled, or nobody has written for `silence`. Returns
    /// what is still pending.
    pub async fn run_until_stalled(&mut self, silence: Duration) -> anyhow::Result<Vec<String>> {
        self.take_turns(&|_| true, silence).await
    }

    /// Gives each subject one pass, whatever comes of it.
    pub async fn resync(&mut self) -> anyhow::Result<()> {
        self.round(&|_| false, true).await.map(drop)
    }

    /// Returns what is still pending when the time is up.
    async fn take_turns(
        &mut self,
        counts: Selector<'_>,
        silence: Duration,
    ) -> anyhow::Result<Vec<String>> {
        let began = Instant::now();
        let (mut last_write, mut is_resync) = (began, false);
        loop {
            let Round { is_quiet, pending } = self.round(counts, is_resync).await?;
            if !is_quiet {
                last_write = Instant::now();
            }
            let is_calm = is_quiet && pending.is_empty();
            let is_late = began.elapsed() > self.check.patience || last_write.elapsed() > silence;
            if is_calm && is_resync || !pending.is_empty() && is_late {
                return Ok(pending);
            }
            if let Some(first) = pending.first()
                && began.elapsed().min(self.progress_shown.elapsed()) > PROGRESS_PERIOD
            {
                progress::show(&format!(
                    "    after {}s: {first}",
                    began.elapsed().as_secs()
                ));
                self.progress_shown = Instant::now();
            }
            is_resync = is_calm;
            if is_quiet && !is_calm {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }

    async fn round(&mut self, counts: Selector<'_>, is_resync: bool) -> anyhow::Result<Round> {
        let Check {
            objects,
            plane,
            twins,
            held_secrets,
            ..
        } = self.check;
        // Not within a round, because a pass that is cut short can lose what it has made.
        ensure!(
            !(self.is_interruptible && self.check.is_interrupted()),
            "interrupted"
        );
        let capi = Capi {
            objects,
            twins,
            kubeconfig: &plane.kubeconfig,
        };
        let written = objects.writes();
        garbage::step(objects).await?;
        ipam::step(objects).await?;
        for secret in objects.list(&Resource::secrets()).await? {
            if has_finalizer(&secret, CREDENTIALS) {
                held_secrets
                    .review(&secret.key, &mut Tracker::default())
                    .await?;
            }
        }
        let awaited = capi.step().await?;
        let mut pending = self.pass_over_all(counts, is_resync).await?;
        let writes = self.crash_points.take_writes();
        let is_quiet = writes.is_empty() && objects.writes() == written;
        pending.extend(writes.iter().map(|write| format!("it still does: {write}")));
        pending.extend(awaited);
        for item in objects.all().await? {
            if is_terminating(&item) && counts(&item) {
                let finalizers = &item["metadata"]["finalizers"];
                pending.push(format!("{} is held by {finalizers}", item.name()));
            } else if self.stage == Stage::Pause
                && is_annotated(&item, BLOCK_MOVE)
                // A cluster-scoped object is not paused with the Cluster.
                && item.key.namespace().is_some()
            {
                pending.push(format!("{} blocks a move", item.name()));
            }
        }
        Ok(Round { is_quiet, pending })
    }

    /// Returns what is not done.
    async fn pass_over_all(
        &mut self,
        counts: Selector<'_>,
        is_resync: bool,
    ) -> anyhow::Result<Vec<String>> {
        use PassState::{Done, Failed, Held, Ignored, Unknown, Waiting};

        let Check {
            shared,
            objects,
            configs,
            ..
        } = self.check;
        let (stage, mut undone) = (self.stage, Vec::new());
        for (index, config) in configs.iter().enumerate() {
            for item in objects.list(&config.binding.resource).await? {
                let name = item.name();
                let subject = self.subjects.entry((index, item.uid().into())).or_default();
                // Each subject meets the outages for itself. If all met them at once, those
                // that wait for others would only start when the backend is up again.
                let is_down_at_first = match stage {
                    Stage::CreateInOutage => true,
                    Stage::DeleteInOutage => is_terminating(&item),
                    _ => false,
                };
                let next_outage = Outage::ALL.get(subject.outages_met).copied();
                let outage = self.outage.or(next_outage.filter(|_| is_down_at_first));
                let mut met = None;
                if is_resync || subject.is_due() {
                    self.crash_points.begin_pass(stage, name.clone());
                    let scenario = Scenario {
                        options: PassOptions {
                            compares_provider_ids: self.guards_provider_ids,
                            ..PassOptions::ALL
                        },
                        crash_points: &self.crash_points,
                        outage,
                    };
                    let has_ended = subject.pass(shared, config, &item.key, scenario).await;
                    if !has_ended {
                        self.restart_host();
                        return Ok(vec!["the host has just crashed".into()]);
                    }
                    met = outage.filter(|_| self.crash_points.has_pass_sent_request());
                }
                let result = subject.result.clone().unwrap_or_default();
                if let Some(outage) = met {
                    subject.outages_met += 1;
                    let has_finalizer = config.binding.spec.finalizer.is_some();
                    if result.state == Done && has_finalizer && is_terminating(&item) {
                        (self.released_in_outage)
                            .push(format!("{name} was released while {outage}"));
                    }
                }
                let is_done = match result.state {
                    Done | Ignored => true,
                    // What belongs to no Cluster is not paused, and may wait for what is.
                    Held | Waiting => stage == Stage::Pause,
                    Failed | Unknown => false,
                };
                if !is_done && counts(&item) {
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
