//! One pass: judge the subject, run the plugin if it may, and write what came of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::assignment::Assignment;
use super::dispatch::Turn;
use super::journal::Trace;
use super::queue::Next;
use super::report::{Report, Reported};
use super::shared::Shared;
use super::strikes::Streak;
use crate::cache::{Freshness, Tracker};
use crate::calls::{Context, Live, Tape, Witness};
use crate::clients::resource::Resource;
use crate::contract::conditions::{self, PAUSED};
use crate::contract::gates::{self, Verdict};
use crate::contract::metadata::{has_finalizer, is_terminating};
use crate::contract::results::is_provisioned;
use crate::model::call::Condition;
use crate::model::change::Change;
use crate::model::error::{CallError, CallResult};
use crate::model::explanation::{Conclusion, State};
use crate::model::outcome::{Cause, Outcome, Phase};
use crate::model::path::Projection;
use crate::model::recording;
use crate::model::selection::Key;
use crate::sandbox::Fault;
use crate::write::Subject;

/// Cluster API opens most gates within moments of making an object. Keeping quiet
/// for this long spares each of those objects a write or two.
const GATE_GRACE: Duration = Duration::from_secs(2);

/// What is remembered of one object. Losing it costs a few requests and nothing else.
#[derive(Default)]
pub struct Memory {
    uid: Box<str>,
    first_seen: Option<Instant>,
    /// The API server has confirmed that nothing forbids a delete pass.
    deletion_checked: bool,
    reported: Reported,
    streak: Streak,
}

pub async fn run(
    shared: &Shared,
    assignment: &Assignment,
    turn: Turn<'_, Memory>,
    trace: &mut Trace,
) -> Next {
    let (cache, binding) = (&shared.clusters.management, &assignment.binding);
    let Turn {
        key,
        lane,
        tracker,
        memory,
        ..
    } = turn;
    let object = match tracker
        .get(
            cache,
            &binding.resource,
            key,
            Projection::default(),
            Freshness::Cached,
        )
        .await
    {
        Ok(Some(object)) => object,
        Ok(None) => return Next::GONE,
        Err(error) => {
            // The watch has logged it, and wakes the subject when it recovers.
            tracing::debug!(%error, "the subject cannot be read");
            assignment.note(&error);
            trace.result = State::Failed.because(Cause::new("SubjectUnavailable", error.message));
            return Next::RETRY;
        }
    };
    if memory.uid != object.uid {
        *memory = Memory {
            uid: object.uid.clone(),
            ..Memory::default()
        };
    }
    let subject_of = |assignment: &Assignment| {
        Subject::new(
            Arc::clone(&assignment.binding),
            Arc::clone(cache),
            Arc::clone(&object),
        )
    };
    let mut subject = subject_of(assignment);
    let filter = shared.shard.watch_filter.as_deref();
    if let Some(cause) = gates::why_ignored(&binding.spec, subject.staged.base(), filter) {
        trace.result = State::Ignored.because(cause);
        return Next::IDLE;
    }
    if let Err(rival) = assignment.rivals.check() {
        trace.result = State::Held.because(Cause::new("RivalActive", rival.message));
        return Next::IDLE;
    }
    let mut assignment = assignment;
    if let Some((selector, canary)) = assignment.canary.as_deref() {
        match Context::cluster_labels(tracker, cache, &subject).await {
            Ok(Some(cluster)) if selector.matches(&cluster) => {
                let Some(canary) = canary else {
                    let cause = Cause::new("WaitingForCanary", "its Cluster's revision is loading");
                    trace.result = State::Held.because(cause);
                    return Next::IDLE;
                };
                trace.is_canary = true;
                (assignment, subject) = (canary, subject_of(canary));
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(%error, "it is not known whether the canary serves this");
                trace.result =
                    State::Failed.because(Cause::new("ContextUnavailable", error.message));
                return Next::RETRY;
            }
        }
    }
    let revision = assignment.revision.manifest.digest.short();
    tracing::Span::current().record("revision", tracing::field::display(revision));

    let mut report = Report::new(subject.reference());
    let next = match assignment.check_reach(key) {
        Ok(()) => {
            let pass = Pass {
                shared,
                assignment,
                memory,
                report: &mut report,
                trace,
            };
            pass.judge_and_run(subject, lane, tracker).await
        }
        Err(refusal) => {
            // An object that was never the plugin's is not waiting for it.
            let finalizer = binding.spec.finalizer.as_deref();
            let cause = Cause::new("NotGranted", refusal.message);
            trace.result = State::Ignored.because(cause.clone());
            if finalizer.is_some_and(|name| has_finalizer(subject.staged.base(), name)) {
                trace.result.state = State::Failed;
                report.failure(cause);
            }
            Next::IDLE
        }
    };
    report.send(&shared.recorder, assignment, &mut memory.reported);
    next
}

struct Pass<'a> {
    shared: &'a Shared,
    assignment: &'a Assignment,
    memory: &'a mut Memory,
    report: &'a mut Report,
    trace: &'a mut Trace,
}

impl Pass<'_> {
    async fn judge_and_run(
        mut self,
        mut subject: Subject,
        lane: usize,
        tracker: &mut Tracker,
    ) -> Next {
        let (context, verdict) = match self.judge(&subject, tracker).await {
            Ok(judged) => judged,
            Err(error) => return self.host_failure("ContextUnavailable", &error, None),
        };
        let phase = match verdict {
            Verdict::Open => Phase::Normal,
            Verdict::Delete => Phase::Delete,
            Verdict::Paused if subject.binding.spec.while_paused => Phase::Paused,
            held => return self.hold(held, &mut subject, tracker).await,
        };
        if phase == Phase::Normal
            && let Err(error) = subject.hold_finalizer(tracker).await
        {
            return self.save_failure(&error, None);
        }

        let revision = &self.assignment.revision;
        let (clusters, environment) = (self.shared.clusters.clone(), revision.environment.clone());
        let mut live = Live::new(
            clusters,
            environment,
            Arc::clone(&self.assignment.rivals),
            Arc::clone(&self.assignment.metrics),
            subject,
            context,
            std::mem::take(tracker),
        );
        (live.phase, live.lane) = (phase, lane);
        let (mut live, result) = self.run_plugin(live).await;
        // What a rehearsal would have made of its own end is no news.
        let rehearsal = live.tracker.rehearsal.as_ref();
        if rehearsal.is_some_and(|it| it.stop.is_some() || self.trace.unsent.is_some()) {
            let staged = &live.subject.staged;
            self.trace.staged = Change::all(staged.base(), staged.wanted());
            *tracker = live.tracker;
            return Next::IDLE;
        }
        let is_strike =
            (self.memory.streak).extend(&revision.manifest.digest, result.as_ref().err());
        let mut outcome = result.unwrap_or_else(|fault| {
            live.subject.discard_staged();
            Outcome::retry(fault.cause(revision))
        });
        if let Some(cause) = outcome.cause_mut() {
            *cause = Cause::new(
                &live.redactor.clean(cause.reason.clone()),
                live.presentable(cause.message.clone()),
            );
            if is_strike {
                self.strike(&live.subject, cause);
            }
        }
        if live.lacked_rbac {
            self.assignment.on_missing_rbac.wake_by_ref();
        }
        self.trace.result = Conclusion::from(&outcome);
        *tracker = live.tracker;
        self.report.add(live.notices, live.redactor);

        let mut next = self
            .conclude(phase, &outcome, &mut live.subject, tracker)
            .await;
        next.after = [next.after, live.requeue_after].into_iter().flatten().min();
        log(&outcome, next);
        next
    }

    async fn run_plugin(&mut self, live: Live) -> (Live, Result<Outcome, Fault>) {
        let annotations = &live.subject.staged.base()["metadata"]["annotations"];
        let is_recorded = annotations[recording::ANNOTATION]
            .as_str()
            .is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
        let (mut witness, began) = (Witness::new(live), Timestamp::now());
        witness.sendable.clone_from(&self.shared.sendable);
        if is_recorded
            && witness.sendable.is_none()
            && let Ok(tape) = Tape::new()
        {
            witness.record_on(tape).await;
        }
        let Assignment {
            revision, binding, ..
        } = self.assignment;
        let mut ended = revision.reconcile(&binding.spec.name(), witness).await;
        self.trace.recording = revision.recording(began, &mut ended);
        let Witness {
            live,
            notes,
            unsent,
            sendable,
            ..
        } = ended.host;
        (self.trace.calls, self.trace.unsent) = (notes.into(), unsent);
        if sendable.is_some() {
            self.trace.secrets = live.redactor.clone();
        }
        (live, ended.result)
    }

    fn strike(&self, subject: &Subject, fault: &Cause) {
        let Assignment {
            revision,
            on_last_strike,
            ..
        } = self.assignment;
        let (kind, key) = (&subject.binding.spec.kind, &subject.stored().key);
        let strike = format!("{kind} {key}: {}", fault.message);
        (revision.strikes).add(strike, revision.manifest.rollback.strikes(), on_last_strike);
    }

    /// The first look at a terminating object is live. Tearing down cannot be undone,
    /// and other kinds' watches may not yet show a pause, or that the CRD is going.
    async fn judge(
        &mut self,
        subject: &Subject,
        tracker: &mut Tracker,
    ) -> CallResult<(Context, Verdict)> {
        let (cache, object) = (&self.shared.clusters.management, subject.staged.base());
        let freshness = match is_terminating(object) && !self.memory.deletion_checked {
            true => Freshness::Live,
            false => Freshness::Cached,
        };
        let (context, relatives) = Context::look_up(tracker, cache, subject, freshness).await?;
        let verdict = gates::judge(&subject.binding.spec, object, &relatives);
        if let (Verdict::Delete, Some(name)) = (&verdict, &subject.binding.crd) {
            let (crds, fields) = (
                Resource::crds(),
                Projection::metadata(&["deletionTimestamp"]),
            );
            let crd = tracker
                .get(cache, &crds, &Key::new("", name), fields, freshness)
                .await?;
            if crd.is_none_or(|crd| is_terminating(&crd.value())) {
                let message = format!(
                    "the CRD {name} is being deleted, which is no reason to destroy what this \
                     stands for; remove the finalizer by hand to let the object go"
                );
                return Ok((
                    context,
                    Verdict::Closed(Cause::new("CRDBeingDeleted", message)),
                ));
            }
        }
        self.memory.deletion_checked |= verdict == Verdict::Delete;
        Ok((context, verdict))
    }

    /// Ends a pass in which the plugin does not run.
    async fn hold(
        &mut self,
        verdict: Verdict,
        subject: &mut Subject,
        tracker: &mut Tracker,
    ) -> Next {
        let waited = self
            .memory
            .first_seen
            .get_or_insert_with(Instant::now)
            .elapsed();
        let is_untouched = conditions::state(subject.staged.base(), PAUSED).is_none();
        self.trace.result = State::Held.because(match &verdict {
            Verdict::Unowned(cause) | Verdict::Closed(cause) => cause.clone(),
            _ => paused(),
        });
        let is_early = waited < GATE_GRACE && tracker.rehearsal.is_none();
        match verdict {
            Verdict::Unowned(_) | Verdict::Closed(_) if is_untouched && is_early => Next {
                after: Some(GATE_GRACE - waited),
                ..Next::IDLE
            },
            Verdict::Unowned(cause) if is_untouched => {
                self.report.wait(cause);
                Next::IDLE
            }
            Verdict::Unowned(cause) | Verdict::Closed(cause) => {
                self.show(Phase::Normal, &Outcome::wait(cause), subject);
                let saved = subject.save(tracker).await;
                saved.map_or_else(|error| self.save_failure(&error, None), |()| Next::IDLE)
            }
            _ => {
                self.conclude(Phase::Paused, &Outcome::Done, subject, tracker)
                    .await
            }
        }
    }

    async fn conclude(
        &mut self,
        phase: Phase,
        outcome: &Outcome,
        subject: &mut Subject,
        tracker: &mut Tracker,
    ) -> Next {
        let is_done = *outcome == Outcome::Done;
        // On a kind that it only assists with, the annotation is somebody else's.
        if phase == Phase::Paused && is_done && subject.binding.spec.is_in_charge() {
            subject.staged.block_move(false);
        }
        if phase == Phase::Normal && !outcome.is_failure() && subject.binding.spec.reports_ready() {
            subject.staged.observe_generation();
        }
        let written = if phase == Phase::Delete && is_done {
            subject.release(tracker).await
        } else {
            self.show(phase, outcome, subject);
            subject.save(tracker).await
        };
        match (written, outcome) {
            (Err(error), Outcome::Failure { cause, .. }) => self.save_failure(&error, Some(cause)),
            (Err(error), _) => self.save_failure(&error, None),
            (Ok(()), Outcome::Done) => Next::IDLE,
            (Ok(()), &Outcome::Wait { delay, .. }) => Next {
                after: delay,
                ..Next::IDLE
            },
            (Ok(()), &Outcome::Failure { retry, .. }) => Next {
                retry,
                ..Next::RETRY
            },
        }
    }

    /// Puts `outcome` where users look: in conditions, or else in an event.
    fn show(&mut self, phase: Phase, outcome: &Outcome, subject: &mut Subject) {
        let Subject {
            binding, staged, ..
        } = subject;
        let has_conditions =
            binding.spec.reports_ready() && conditions::are_supported(&binding.shape);
        let shows_ready = has_conditions && phase != Phase::Paused;
        if shows_ready {
            let is_unfinished =
                binding.spec.role.is_infrastructure() && !is_provisioned(staged.wanted());
            staged.default_condition(match outcome {
                Outcome::Done if is_unfinished => {
                    let message = "the plugin is done, but has not reported this provisioned";
                    Condition::ready(&Outcome::wait(Cause::new("NotProvisioned", message)))
                }
                _ => Condition::ready(outcome),
            });
        }
        if has_conditions {
            staged.default_condition(Condition::paused(phase == Phase::Paused));
        }
        match outcome {
            Outcome::Failure { cause, .. } => _ = self.report.failure(cause.clone()),
            Outcome::Wait { cause, .. } if !shows_ready => self.report.wait(cause.clone()),
            Outcome::Done
                if phase == Phase::Paused && binding.spec.reports_ready() && !has_conditions =>
            {
                self.report.wait(paused());
            }
            Outcome::Wait { .. } | Outcome::Done => {}
        }
    }

    fn save_failure(&mut self, error: &CallError, earlier: Option<&Cause>) -> Next {
        // The subject has changed or gone, which has woken it already.
        if error.is_conflict() || error.is_not_found() {
            tracing::debug!(%error, "the subject changed during the pass");
            let cause = Cause::new(
                "SubjectChanged",
                "another writer came first, so the pass is repeated",
            );
            self.trace.result = State::Waiting.because(cause);
            return Next::RETRY;
        }
        self.host_failure("SaveFailed", error, earlier)
    }

    fn host_failure(&mut self, reason: &str, error: &CallError, earlier: Option<&Cause>) -> Next {
        let message = match earlier {
            Some(earlier) => format!("{error}; before that, {earlier}"),
            None => error.to_string(),
        };
        let cause = self.report.failure(Cause::new(reason, message));
        self.trace.result = State::Failed.because(cause);
        self.assignment.note(error);
        Next::RETRY
    }
}

fn paused() -> Cause {
    Cause::new(PAUSED, "this or its Cluster is paused, so nothing is done")
}

fn log(outcome: &Outcome, next: Next) {
    let (outcome, reason) = match outcome {
        Outcome::Done => ("done", None),
        Outcome::Wait { cause, .. } => ("wait", Some(&cause.reason)),
        Outcome::Failure { cause, .. } => ("failure", Some(&cause.reason)),
    };
    let requeue = match next.after {
        Some(delay) => format!("{delay:?}"),
        None => if next.retry { "backoff" } else { "none" }.into(),
    };
    let reason = reason.map(tracing::field::display);
    tracing::debug!(%outcome, reason, %requeue, "pass finished");
}
