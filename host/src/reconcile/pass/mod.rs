//! One pass, which is one reconcile of one object: the subject.
//!
//! [`Pass::run`] reads the subject and picks a revision. [`ActivePass::run`] then checks the gates,
//! runs the plugin and writes the outcome. Any step can end the pass early, with an [`End`].

mod check_gates;
mod events;
mod previous_revision_trial;
mod run_plugin;
mod select_revision;
mod summary;
mod write_outcome;

use std::sync::Arc;
use std::time::Instant;

use self::events::{PassEvents, SentEvents};
pub use self::run_plugin::Invocation;
use self::summary::{End, Step};
pub use self::summary::{PassResult, PassState, Summary};
use super::outages::{Listener, Reporter};
use super::reader::RbacStore;
use super::reader::rbac::ReaderRbac;
use super::revision::repeated_failures::FaultHistory;
use super::supervisor::RIVAL_ACTIVE;
use super::{ControllerConfig, Next, PluginRunner, ReconcileRequest, Shared};
use crate::capi::gates::why_ignored;
use crate::capi::{Cause, Subject};
use crate::kube::{Freshness, Projection};

/// Everything that one pass needs.
pub struct Pass<'a> {
    pub shared: &'a Shared,
    pub config: &'a ControllerConfig,
    pub request: ReconcileRequest<'a, ObjectState>,
    pub options: PassOptions,
}

/// The parts of a pass that a caller other than a controller can turn off.
#[derive(Clone, Copy)]
pub struct PassOptions {
    /// A closed gate is not reported during an object's first moments.
    pub delays_gate_reports: bool,
    /// The host notes which Secrets the subject depends on, and holds them with a finalizer.
    pub tracks_secret_use: bool,
    /// A reader gets rights only while the plugin's ClusterRole is installed.
    pub requires_plugin_role: bool,
    /// A machine is refused if another object has a better claim to its provider ID.
    pub compares_provider_ids: bool,
}

impl PassOptions {
    pub const ALL: Self = Self {
        delays_gate_reports: true,
        tracks_secret_use: true,
        requires_plugin_role: true,
        compares_provider_ids: true,
    };
}

/// What is remembered of an object between its passes. Losing it costs only a few requests.
#[derive(Default)]
pub struct ObjectState {
    uid: Box<str>,
    /// When a gate first kept the plugin from running on the object.
    first_held: Option<Instant>,
    /// The API server has confirmed that nothing forbids a delete pass.
    is_deletion_confirmed: bool,
    /// The plugin has run on the object in this process.
    has_run: bool,
    /// The last pass was denied another namespace's Secret.
    was_denied_secret: bool,
    sent_events: SentEvents,
    faults: FaultHistory,
    outage: OutageRoles,
}

/// How an object takes part in the outages of its Cluster's backend.
#[derive(Default)]
struct OutageRoles {
    /// This is set if the last pass could not reach the backend.
    reporter: Option<Reporter>,
    /// This is set for the infrastructure cluster, which shows the outages.
    listener: Option<Listener>,
}

impl Pass<'_> {
    /// Runs the pass to its end, with `runner` around the plugin.
    ///
    /// The caller must run no other pass over the same object meanwhile, and must afterwards turn
    /// the tracker into subscriptions if it wants to hear of changes. Dropping the future is like
    /// a crash of the host: writes that have begun go on, and staged changes are lost.
    pub async fn run(mut self, runner: &mut dyn PluginRunner) -> Summary {
        // The object gives up these roles when the pass ends, unless the pass renews them.
        let earlier_outage = std::mem::take(&mut self.request.state.outage);
        let selection = async {
            let subject = self.read_subject().await?;
            self.check_is_ours(&subject)?;
            self.select_revision(subject).await
        };
        let (selected, subject) = match selection.await {
            Ok(selection) => selection,
            Err(end) => return end.summary(&self.config.revision, false),
        };
        let key = self.request.key;
        let config = selected.config;
        let digest = tracing::field::display(config.revision.digest.short());
        tracing::Span::current().record("revision", digest);

        let mut pass = ActivePass {
            shared: self.shared,
            config,
            request: self.request,
            options: self.options,
            is_canary: selected.is_canary,
            is_trial: selected.trial.is_some(),
            earlier_outage,
            events: PassEvents::new(subject.reference()),
            has_plugin_succeeded: false,
        };
        let (Ok(mut end) | Err(mut end)) = pass.run(subject, runner).await;
        let sent = &mut pass.request.state.sent_events;
        pass.events.send(&self.shared.recorder, config, sent);
        if let Some((suspect, trial)) = selected.trial {
            let succeeded = pass.has_plugin_succeeded;
            end.next = previous_revision_trial::finish(suspect, key, *trial, succeeded, end.next);
        }
        end.summary(&config.revision, selected.is_canary)
    }

    /// Reads the subject from the cache. The pass ends if it no longer exists.
    async fn read_subject(&mut self) -> Step<Subject> {
        let cache = &self.shared.clusters.management;
        let binding = &self.config.binding;
        let key = self.request.key;
        let tracker = &mut *self.request.tracker;
        let whole = Projection::default();
        let found = tracker.get(cache, &binding.resource, key, whole, Freshness::Cached);
        let found = found.await.map_err(|error| {
            // The watch has logged the error, and queues the subject when it recovers.
            tracing::debug!(%error, "the subject cannot be read");
            self.config.report_missing_rbac(&error);
            let cause = Cause::new("SubjectUnavailable", error.message);
            PassState::Failed.because(cause).then(Next::RETRY)
        })?;
        let Some(object) = found else {
            let rbac = ReaderRbac {
                plugin: &self.config.revision.plugin,
                resource: &binding.resource,
                subject: key,
            };
            let mut store = RbacStore {
                rbac,
                cache,
                tracker,
            };
            if let Err(error) = store.remove_role_of_deleted().await {
                tracing::warn!(%error, "the role of its reader stays, bound to nobody");
            }
            return Err(Next::GONE.into());
        };
        if self.request.state.uid != object.uid {
            *self.request.state = ObjectState {
                uid: object.uid.clone(),
                ..ObjectState::default()
            };
        }
        Ok(Subject::new(Arc::clone(binding), Arc::clone(cache), object))
    }

    /// Ends the pass if the subject is another controller's, or if a rival is active.
    fn check_is_ours(&self, subject: &Subject) -> Step<()> {
        let filter = self.shared.shard.watch_filter.as_deref();
        if let Some(cause) = why_ignored(&subject.binding.spec, subject.staged.base(), filter) {
            return Err(PassState::Ignored.because(cause).then(Next::IDLE));
        }
        self.config.rivals.check().map_err(|rival| {
            let cause = Cause::new(RIVAL_ACTIVE, rival.message);
            PassState::Held.because(cause).then(Next::IDLE)
        })
    }
}

/// A pass that has read its subject and picked a revision.
struct ActivePass<'a> {
    shared: &'a Shared,
    /// The revision that was picked, which may be a canary or an earlier one.
    config: &'a ControllerConfig,
    request: ReconcileRequest<'a, ObjectState>,
    options: PassOptions,
    is_canary: bool,
    /// An earlier revision runs, to show whether it does better than the one that faulted.
    is_trial: bool,
    earlier_outage: OutageRoles,
    events: PassEvents,
    /// The plugin has run, and has neither faulted nor returned a failure.
    has_plugin_succeeded: bool,
}

impl ActivePass<'_> {
    async fn run(&mut self, mut subject: Subject, runner: &mut dyn PluginRunner) -> Step<End> {
        self.check_grants(&subject)?;
        let (context, phase) = self.check_gates(&mut subject).await?;
        let host = self.host_state(subject, context, phase).await?;
        let (mut host, result) = self.run_plugin(host, runner).await?;
        let has_returned = result.is_ok();
        let outcome = self.final_outcome(&mut host, result).await;
        self.has_plugin_succeeded = !outcome.is_failure();
        self.review_used_secrets(&mut host);
        Ok(self.write_outcome(host, &outcome, has_returned).await)
    }
}
