//! Runs the stand-ins and the plugin in rounds, until a stage has settled.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use capwasm_testenv::{Client, GroupKind, Object, garbage_collector};

use super::crash_points::{CrashPoints, Point};
use super::failure::Failure;
use super::outage::Outage;
use super::scheduled_object::Subject;
use super::setup::Check;
use super::snapshot::Snapshot;
use super::stage::Stage;
use crate::author::progress;
use crate::author::test_cluster::{CLUSTER_API_KINDS, IPAM_KINDS};
use crate::capi::credentials::CREDENTIALS;
use crate::capi::metadata::BLOCK_MOVE;
use crate::kube::metadata::{has_finalizer, is_annotated};
use crate::kube::{Key, Tracker};
use crate::reconcile::{PassOptions, PassState};

/// How often the check looks for a pass that is due, after a round in which nothing was written.
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How long it waits for such a pass, before it runs the stand-ins again anyway.
const MAX_ROUND_INTERVAL: Duration = Duration::from_millis(250);
/// How often a slow stage says what it waits for.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// Selects the objects whose passes and deletions must be done.
type Selector<'a> = &'a dyn Fn(&Object) -> bool;

/// The simulated host during one lifecycle.
pub struct Run<'a> {
    pub check: &'a Check,
    pub crash_points: Arc<CrashPoints>,
    pub stage: Stage,
    /// The outage that every HTTP request meets for now.
    pub outage: Option<Outage>,
    /// A line for each object whose delete pass was done although it had met an outage.
    pub released_in_outage: Vec<String>,
    /// Whether the host keeps a second object from holding a provider ID.
    pub guards_provider_ids: bool,
    /// Whether [`Check::stop`] ends this run.
    pub is_interruptible: bool,
    has_crash_point: bool,
    /// The subjects, by the index of their controller and their UID.
    subjects: HashMap<(usize, String), Subject>,
    progress_shown_at: Instant,
}

/// The result of running each stand-in, and each pass that was due, once.
struct Round {
    /// Whether nothing was written.
    is_quiet: bool,
    /// A line for each thing that is not done yet.
    pending: Vec<String>,
}

impl<'a> Run<'a> {
    pub fn new(check: &'a Check, crash: Option<Point>) -> Self {
        let mut run = Self {
            check,
            has_crash_point: crash.is_some(),
            crash_points: Arc::new(CrashPoints::new(crash)),
            stage: Stage::default(),
            outage: None,
            released_in_outage: Vec::new(),
            guards_provider_ids: true,
            is_interruptible: true,
            subjects: HashMap::new(),
            progress_shown_at: Instant::now(),
        };
        run.restart_host();
        run
    }

    /// Forgets all that a host keeps in memory.
    pub fn restart_host(&mut self) {
        self.subjects.clear();
        for config in &self.check.configs {
            config.revision.environment.clear_memo();
        }
    }

    pub fn begin(&mut self, stage: Stage) {
        self.stage = stage;
        if !self.has_crash_point {
            progress::show(&format!("  {}", stage.activity()));
            self.progress_shown_at = Instant::now();
        }
    }

    pub fn has_crashed(&self) -> bool {
        self.has_crash_point && !self.crash_points.has_target()
    }

    fn failure(&self, problem: impl Into<String>, details: Vec<String>) -> anyhow::Error {
        anyhow::Error::new(Failure {
            stage: self.stage,
            problem: problem.into(),
            details,
            advice: self.stage.advice(),
            follows_crash: self.has_crashed(),
        })
    }

    /// Takes a snapshot, and fails with the first problem for which `find_problems` returns details. A
    /// problem does not count if it goes away within the time by which an inventory may lag.
    pub async fn expect<P: Into<String>>(
        &self,
        find_problems: impl Fn(&Snapshot) -> Vec<(P, Vec<String>)>,
    ) -> Result<Snapshot> {
        let problem = |snapshot: &Snapshot| {
            let mut problems = find_problems(snapshot).into_iter();
            problems.find(|(_, details)| !details.is_empty())
        };
        let is_right = |snapshot: &Snapshot| problem(snapshot).is_none();
        let snapshot = self.check.wait_for_snapshot(is_right).await?;
        match problem(&snapshot) {
            Some((problem, details)) => Err(self.failure(problem, details)),
            None => Ok(snapshot),
        }
    }

    /// Runs rounds until nothing writes or waits, not even in a resync. It fails at the timeout.
    pub async fn settle(&mut self) -> Result<()> {
        self.settle_for(&|_| true).await
    }

    /// Settles, but waits only for the passes and deletions of the objects that are `selected`.
    pub async fn settle_for(&mut self, selected: Selector<'_>) -> Result<()> {
        let pending = self.run_rounds(selected, Duration::MAX).await?;
        if pending.is_empty() {
            return Ok(());
        }
        let problem = format!("it did not settle within {:?}", self.check.options.timeout);
        Err(self.failure(problem, pending))
    }

    /// Gives each subject one pass, whatever its result.
    pub async fn resync(&mut self) -> Result<()> {
        self.round(&|_| false, true).await.map(drop)
    }

    /// Runs rounds until all is settled, the stage times out, or nothing has been written for
    /// `idle_time`. It returns what is still pending.
    pub async fn run_rounds(
        &mut self,
        selected: Selector<'_>,
        idle_time: Duration,
    ) -> Result<Vec<String>> {
        let started = Instant::now();
        let mut last_write = started;
        let mut is_resync = false;
        loop {
            let Round { is_quiet, pending } = self.round(selected, is_resync).await?;
            if !is_quiet {
                last_write = Instant::now();
            }
            let is_settled = is_quiet && pending.is_empty();
            let is_late =
                started.elapsed() > self.check.options.timeout || last_write.elapsed() > idle_time;
            if is_settled && is_resync || !pending.is_empty() && is_late {
                return Ok(pending);
            }
            if let Some(first) = pending.first()
                && started.elapsed().min(self.progress_shown_at.elapsed()) > PROGRESS_INTERVAL
            {
                let seconds = started.elapsed().as_secs();
                progress::show(&format!("    after {seconds}s: {first}"));
                self.progress_shown_at = Instant::now();
            }
            is_resync = is_settled;
            if is_quiet && !is_settled {
                self.wait_for_due_pass().await;
            }
        }
    }

    async fn wait_for_due_pass(&self) {
        let started = Instant::now();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let is_due = self.subjects.values().any(Subject::is_due);
            if is_due || self.subjects.is_empty() || started.elapsed() > MAX_ROUND_INTERVAL {
                return;
            }
        }
    }

    async fn round(&mut self, selected: Selector<'_>, is_resync: bool) -> Result<Round> {
        let check = self.check;
        let objects = &check.objects;
        // A run stops only between rounds, because a pass that is cut short can lose what it has made.
        let must_stop = self.is_interruptible && check.stop.is_cancelled();
        ensure!(!must_stop, "interrupted");
        let written = objects.write_count();
        garbage_collector::collect(objects, &objects.all().await?).await?;
        let mut awaited = check.run_stand_ins(&IPAM_KINDS).await?;
        for secret in objects.list(GroupKind::SECRET).await? {
            if has_finalizer(&secret, CREDENTIALS) {
                let key = Key::new(secret.namespace(), secret.name());
                let mut tracker = Tracker::default();
                check.held_secrets.review(&key, &mut tracker).await?;
            }
        }
        awaited.extend(check.run_stand_ins(&CLUSTER_API_KINDS).await?);
        let mut pending = self.run_passes(selected, is_resync).await?;
        let writes = self.crash_points.take_writes();
        let is_quiet = writes.is_empty() && objects.write_count() == written;
        pending.extend(writes.iter().map(|write| format!("it still does: {write}")));
        pending.extend(awaited);
        for object in objects.all().await? {
            if object.is_terminating() && selected(&object) {
                let finalizers = &object["metadata"]["finalizers"];
                pending.push(format!("{} is held by {finalizers}", object.display_name()));
            } else if self.stage == Stage::Pause
                && is_annotated(&object, BLOCK_MOVE)
                // A cluster-scoped object is not paused with the Cluster.
                && !object.namespace().is_empty()
            {
                pending.push(format!("{} blocks a move", object.display_name()));
            }
        }
        Ok(Round { is_quiet, pending })
    }

    /// Runs each pass that is due, and returns a line for each selected subject that is not done.
    async fn run_passes(&mut self, selected: Selector<'_>, is_resync: bool) -> Result<Vec<String>> {
        use PassState::{Done, Failed, Held, Ignored, Unknown, Waiting};

        let check = self.check;
        let stage = self.stage;
        let mut pending = Vec::new();
        let mut existing = HashSet::new();
        for (index, config) in check.configs.iter().enumerate() {
            let resource = &config.binding.resource;
            for object in check.objects.list_resource(resource).await? {
                let name = object.display_name();
                let id = (index, object.uid().to_owned());
                existing.insert(id.clone());
                let subject = self.subjects.entry(id).or_default();
                // Each subject meets the outages for itself. If all met them at once, those
                // that wait for others would only start when the backend is up again.
                let is_down_at_first = match stage {
                    Stage::CreateInOutage => true,
                    Stage::DeleteInOutage => object.is_terminating(),
                    _ => false,
                };
                let next_outage = Outage::ALL.get(subject.outages_met).copied();
                let outage = self.outage.or(next_outage.filter(|_| is_down_at_first));
                let mut met_outage = None;
                if is_resync || subject.is_due() {
                    self.crash_points.begin_pass(stage, name.clone());
                    let options = PassOptions {
                        compares_provider_ids: self.guards_provider_ids,
                        ..PassOptions::ALL
                    };
                    let key = Key::new(object.namespace(), object.name());
                    let points = Arc::clone(&self.crash_points);
                    let pass = subject.pass(&check.shared, config, &key, options, points, outage);
                    let has_ended = pass.await;
                    if !has_ended {
                        self.restart_host();
                        return Ok(vec!["the host has just crashed".into()]);
                    }
                    met_outage = outage.filter(|_| self.crash_points.has_pass_sent_request());
                }
                let result = subject.result.clone().unwrap_or_default();
                if let Some(outage) = met_outage {
                    subject.outages_met += 1;
                    let has_finalizer = config.binding.spec.finalizer.is_some();
                    if result.state == Done && has_finalizer && object.is_terminating() {
                        self.released_in_outage
                            .push(format!("{name} was released while {outage}"));
                    }
                }
                let is_done = match result.state {
                    Done | Ignored => true,
                    // An object outside any Cluster is not paused, and may wait for one that is.
                    Held | Waiting => stage == Stage::Pause,
                    Failed | Unknown => false,
                };
                if !is_done && selected(&object) {
                    let timer = if subject.has_timer() {
                        ""
                    } else {
                        " (with no delay or retry)"
                    };
                    pending.push(format!("{name} {result}{timer}"));
                }
            }
        }
        self.subjects.retain(|id, _| existing.contains(id));
        Ok(pending)
    }
}
