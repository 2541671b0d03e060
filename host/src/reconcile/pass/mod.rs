//! One pass: judge the subject, run the plugin if it may, and write what came of it.

mod choice;
mod conclusion;
mod gates;
mod outage;
mod probation;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use self::choice::choose;
use self::probation::Faulted;
use super::assignment::Assignment;
use super::calls::host_state::HostState;
use super::calls::ownership::Ownership;
use super::calls::reader::remove_role_of_deleted;
use super::dispatch::Turn;
use super::event_filter::{Report, Reported};
use super::outages::Participant;
use super::queue::{Next, Priority};
use super::reader_role::ReaderRbac;
use super::repeated_failures::Streak;
use super::shared::Shared;
use crate::capi::controller_spec::Role;
use crate::capi::credentials::{CREDENTIALS, listed};
use crate::capi::gates::{Verdict, why_ignored};
use crate::capi::outcome::{Cause, Outcome, Phase};
use crate::capi::subject::Subject;
use crate::debug::explain::explanation::{Conclusion, RIVAL_ACTIVE, State};
use crate::debug::explain::journal::Trace;
use crate::debug::record::layer::RecordingLayer;
use crate::debug::record::recorder::Recorder;
use crate::debug::record::recording::{self, Recording};
use crate::kube::cache::{Freshness, Tracker};
use crate::kube::field_path::Projection;
use crate::kube::metadata::has_finalizer;
use crate::kube::selection::Key;
use crate::kube::trigger::Trigger;
use crate::reconcile::supervisor::RevisionEvent;
use crate::sandbox::Fault;
use crate::util::json_diff::Change;

/// What is remembered of one object. Losing it costs a few requests and nothing else.
#[derive(Default)]
pub struct ObjectState {
    uid: Box<str>,
    first_seen: Option<Instant>,
    /// The API server has confirmed that nothing forbids a delete pass.
    deletion_checked: bool,
    /// The plugin has run on it in this process.
    has_run: bool,
    /// Its last pass was denied another namespace's Secret.
    was_denied: bool,
    reported: Reported,
    streak: Streak,
    /// Its last pass met an outage of the backend, or it is the one that shows such.
    outage: Option<Participant>,
}

pub async fn run(
    shared: &Shared,
    assignment: &Assignment,
    turn: Turn<'_, ObjectState>,
    trace: &mut Trace,
) -> Next {
    let (cache, binding) = (&shared.clusters.management, &assignment.binding);
    let Turn {
        key,
        lane,
        tracker,
        memory,
        trigger,
    } = turn;
    // This ends with the pass, unless the pass renews it.
    let outage = memory.outage.take();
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
        Ok(None) => {
            let rbac = ReaderRbac {
                plugin: &assignment.revision.plugin,
                resource: &binding.resource,
                subject: key,
            };
            if let Err(error) = remove_role_of_deleted(rbac, cache, tracker).await {
                tracing::warn!(%error, "the role of its reader stays, bound to nobody");
            }
            return Next::GONE;
        }
        Err(error) => {
            // The watch has logged it, and wakes the subject when it recovers.
            tracing::debug!(%error, "the subject cannot be read");
            assignment.note(&error);
            trace.result = State::Failed.because(Cause::new("SubjectUnavailable", error.message));
            return Next::RETRY;
        }
    };
    if memory.uid != object.uid {
        *memory = ObjectState {
            uid: object.uid.clone(),
            ..ObjectState::default()
        };
    }
    let subject = Subject::new(Arc::clone(binding), Arc::clone(cache), object);
    let filter = shared.shard.watch_filter.as_deref();
    if let Some(cause) = why_ignored(&binding.spec, subject.staged.base(), filter) {
        trace.result = State::Ignored.because(cause);
        return Next::IDLE;
    }
    if let Err(rival) = assignment.rivals.check() {
        trace.result = State::Held.because(Cause::new(RIVAL_ACTIVE, rival.message));
        return Next::IDLE;
    }
    let choice = choose(
        assignment,
        subject,
        &mut memory.streak,
        tracker,
        cache,
        trace,
    );
    let (choice, subject) = match choice.await {
        Ok(chosen) => chosen,
        Err(next) => return next,
    };
    let (assignment, binding) = (choice.assignment, &choice.assignment.binding);
    trace.revision = Some(Arc::clone(&assignment.revision));
    let revision = assignment.revision.digest.short();
    tracing::Span::current().record("revision", tracing::field::display(revision));

    let mut report = Report::new(subject.reference());
    let mut has_succeeded = false;
    let next = match assignment.check_reach(key) {
        Ok(()) => {
            let pass = Pass {
                is_trial: choice.trial.is_some(),
                has_succeeded: &mut has_succeeded,
                shared,
                assignment,
                memory,
                outage,
                trigger,
                report: &mut report,
                trace,
            };
            pass.judge_and_run(subject, lane, tracker).await
        }
        // The canary went just after it was chosen, and the next pass chooses anew.
        Err(_) if trace.is_canary && assignment.is_withdrawn() => Next::RETRY,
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
    match choice.trial {
        Some(_) if !has_succeeded => Next::RETRY,
        Some((suspect, trial)) => probation::strike(suspect, key, trial.fault, next),
        None => next,
    }
}

struct Pass<'a> {
    shared: &'a Shared,
    assignment: &'a Assignment,
    memory: &'a mut ObjectState,
    outage: Option<Participant>,
    trigger: &'a Trigger,
    report: &'a mut Report,
    trace: &'a mut Trace,
    /// The earlier revision runs, to show whether it does better than the later one.
    is_trial: bool,
    /// The plugin has run, and has neither faulted nor failed.
    has_succeeded: &'a mut bool,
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
        let Some(verdict) = verdict else {
            let message = "the API server does not show this being deleted, so it is read again";
            self.trace.result = State::Waiting.because(Cause::new("SubjectChanged", message));
            return Next::RETRY;
        };
        let (cache, home) = (
            &self.shared.clusters.management,
            &self.shared.plugin_namespace,
        );
        let claim = subject.claim();
        let title = match Ownership::of(&claim, &subject.binding, tracker, cache, home).await {
            Ok(Ownership::Owner(title)) => title,
            Ok(Ownership::Refused(refusal)) => {
                return self.refuse(refusal, verdict, &mut subject, tracker).await;
            }
            Err(error) => return self.host_failure("ContextUnavailable", &error, None),
        };
        let phase = match verdict {
            Verdict::Open => Phase::Normal,
            Verdict::Delete => Phase::Delete,
            Verdict::Paused if subject.binding.spec.while_paused => Phase::Paused,
            held => return self.hold(held, &mut subject, tracker).await,
        };
        let is_handed_over = phase == Phase::Delete && title.mark != claim.mark;
        if (phase == Phase::Normal || is_handed_over)
            && let Err(error) = subject.admit(tracker, &title).await
        {
            return self.save_failure(&error, None);
        }
        let cluster = context.cluster().cloned();

        let revision = &self.assignment.revision;
        let (clusters, environment) = (self.shared.clusters.clone(), revision.environment.clone());
        let mut live = HostState::new(
            clusters,
            environment,
            Arc::clone(&self.assignment.rivals),
            Arc::clone(&self.assignment.metrics),
            subject,
            context,
            std::mem::take(tracker),
        );
        (live.phase, live.lane) = (phase, lane);
        live.is_first_pass = !std::mem::replace(&mut self.memory.has_run, true);
        if let Err(error) = live.withhold_settings().await {
            *tracker = live.tracker;
            return self.host_failure("ContextUnavailable", &error, None);
        }
        let (mut live, result, recording) = self.run_plugin(live).await;
        // What a rehearsal would have made of its own end is no news.
        let dry_run = live.tracker.dry_run.as_ref();
        if dry_run.is_some_and(|it| it.stop.is_some() || self.trace.unsent.is_some()) {
            let staged = &live.subject.staged;
            self.trace.staged = Change::all(staged.base(), staged.wanted());
            *tracker = live.tracker;
            return Next::IDLE;
        }
        let faulted = result.as_ref().err().map(|fault| Faulted {
            fault,
            message: live.presentable(fault.cause(revision).message),
            recording,
        });
        let (key, generation) = (
            &live.subject.stored().key,
            probation::generation(&live.subject),
        );
        self.note_ending(key, generation, faulted).await;
        let has_returned = result.is_ok();
        let mut outcome = result.unwrap_or_else(|fault| {
            live.subject.discard_staged();
            Outcome::retry(fault.cause(revision))
        });
        if let Err(error) = live.vet_provider_id().await {
            outcome = match &live.refusal {
                Some((_, refusal)) => refusal.outcome(),
                None => {
                    live.subject.discard_staged();
                    Outcome::retry(Cause::new("ContextUnavailable", error.message))
                }
            };
        }
        live.forget_replaced_credentials();
        self.review_unwatched(&live.credentials.used);
        self.review_denied(&live);
        if let Outcome::Failure { cause, .. } = &mut outcome {
            live.denials.explain(cause);
        }
        if let Some(cause) = outcome.cause_mut() {
            *cause = Cause::new(
                &live.redactor.clean(cause.reason.clone()),
                live.presentable(cause.message.clone()),
            );
        }
        if live.lacked_rbac {
            self.assignment.listener.notify(RevisionEvent::MissingRbac);
        }
        self.trace.result = Conclusion::from(&outcome);
        *self.has_succeeded = !outcome.is_failure();
        let outage = match &outcome {
            Outcome::Failure { cause, .. } if has_returned && live.keeps_last_known_state() => {
                live.notices.retain(|notice| !notice.event.warning);
                live.warn_of_unshared_secret();
                cluster.as_ref().map(|cluster| (cluster, cause))
            }
            _ => None,
        };
        *tracker = live.tracker;
        self.report.add(live.notices, live.redactor);

        let subject = &mut live.subject;
        let mut next = if let Some((cluster, cause)) = outage {
            self.report_outage(cluster, cause, subject, tracker).await
        } else {
            if let Some(cluster) = &cluster
                && subject.binding.spec.role == Role::InfraCluster
                && phase == Phase::Normal
            {
                self.show_outage(cluster, live.answers.show_service(), &outcome, subject);
            }
            self.conclude(phase, &outcome, subject, tracker).await
        };
        next.after = [next.after, live.requeue_after].into_iter().flatten().min();
        log(&outcome, next);
        next
    }

    /// Also returns the pass's calls, if the earlier revision may have to be given them.
    async fn run_plugin(
        &mut self,
        mut live: HostState,
    ) -> (HostState, Result<Outcome, Fault>, Option<Recording>) {
        let may_be_compared = self.may_be_compared(&live.subject.stored().key);
        let Assignment {
            revision, binding, ..
        } = self.assignment;
        let quotas = &self.shared.clusters.management.quotas;
        let quota = quotas.of_plugin(&revision.plugin, revision.environment.limits.cache_size);
        let account = quota.account(&live.subject.stored().key.namespace);
        live.tracker.charge_to(Some(account));
        let annotations = &live.subject.staged.base()["metadata"]["annotations"];
        let is_recorded = annotations[recording::ANNOTATION]
            .as_str()
            .is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
        let (mut witness, began) = (RecordingLayer::new(live), Timestamp::now());
        witness.sendable.clone_from(&self.shared.sendable);
        if (is_recorded || may_be_compared)
            && witness.sendable.is_none()
            && let Ok(tape) = Recorder::new()
        {
            witness.record_on(tape).await;
        }
        let mut ended = revision.reconcile(&binding.spec.name(), witness).await;
        let recording = revision.recording(began, &mut ended);
        let for_comparison = recording.as_ref().filter(|_| may_be_compared).cloned();
        self.trace.recording = recording.filter(|_| is_recorded);
        let RecordingLayer {
            mut live,
            notes,
            unsent,
            sendable,
            ..
        } = ended.host;
        live.tracker.charge_to(None);
        (self.trace.calls, self.trace.unsent) = (notes.into(), unsent);
        if sendable.is_some() {
            self.trace.secrets = live.redactor.clone();
        }
        (live, ended.result, for_comparison)
    }

    /// A Secret that was held for the subject may have been closed by a change of grants, which
    /// wakes nothing else.
    fn review_denied(&mut self, live: &HostState) {
        let denied = live.denials.secret.as_ref().map(|(secret, _)| secret);
        if !std::mem::replace(&mut self.memory.was_denied, denied.is_some())
            && let Some(secret) = denied
            && listed(live.subject.staged.base(), CREDENTIALS).contains(secret)
        {
            self.shared.held_secrets.push(secret, Priority::Routine);
        }
    }

    /// A host that is confined to a namespace does not see other Secrets arrive.
    fn review_unwatched(&self, secrets: &BTreeSet<Key>) {
        let home = self.shared.shard.namespace.as_deref();
        for secret in secrets {
            if home.is_some_and(|home| home != &*secret.namespace) {
                self.shared.held_secrets.push(secret, Priority::Routine);
            }
        }
    }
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
