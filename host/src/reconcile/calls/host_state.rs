//! The state of one pass while its plugin runs, and the dispatch of the plugin's host calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backend::BackendHealth;
use super::shared::PassLocks;
use super::target::{check_text_size, json_object};
use crate::capi::gates::data_secret_name;
use crate::capi::rules::Stop;
use crate::capi::rules::operation::OperationState;
use crate::capi::{
    Cause, Condition, Context, ContractResult, CoreKind, Phase, Refusal, Subject, conditions,
    provider_results,
};
use crate::kube::events::{Event, Notice};
use crate::kube::protected::check_secret;
use crate::kube::{CallError, CallResult, Code, Freshness, Key, Resource, Tracker};
use crate::reconcile::credentials::Credentials;
use crate::reconcile::http::origins::Unanswered;
use crate::reconcile::metrics::RevisionMetrics;
use crate::reconcile::pass::PassOptions;
use crate::reconcile::process_state::Clusters;
use crate::reconcile::revision::environment::Environment;
use crate::reconcile::revision::memo::MemoValue;
use crate::reconcile::sharing::Denials;
use crate::reconcile::supervisor::{RIVAL_WITHOUT_NAMES, RivalCheck};
use crate::sandbox::call::Level;
use crate::sandbox::{Call, HostCalls, HttpResponse, Query, Reply};
use crate::util::Redactor;
use crate::util::base64_bytes::decode;
use crate::util::clock::since_epoch;
use crate::util::text::shorten;

/// This is the limit of an event's message, and is plenty for a condition's.
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_REASON_BYTES: usize = 128;

/// Answers the host calls of one pass, within the plugin's grants.
pub struct HostState {
    pub subject: Subject,
    pub tracker: Tracker,
    pub phase: Phase,
    pub lane: usize,
    pub options: PassOptions,
    /// The plugin has not run on the subject before, in this process.
    pub is_first_pass: bool,
    /// The pass's events, which are sent when it ends.
    pub notices: Vec<Notice>,
    pub requeue_after: Option<Duration>,
    /// Whether the management cluster refused the host something that was granted.
    pub lacked_rbac: bool,
    /// Knows every secret that the pass has read.
    pub redactor: Redactor,
    pub backend: BackendHealth,
    pub operation: OperationState,
    pub locks: PassLocks,
    /// The HTTP origins that have not answered.
    pub unanswered: Unanswered,
    /// If this is set, every HTTP request gets it as its answer, and none is sent.
    pub fixed_http_response: Option<CallResult<HttpResponse>>,
    pub credentials: Credentials,
    pub denials: Denials,
    /// A provider ID that the pass has reported, and why it is not the subject's.
    pub refusal: Option<(String, Refusal)>,
    /// The namespace that the latest call was confined to, if it had a query.
    pub queried_namespace: Option<Arc<str>>,
    pub clusters: Arc<Clusters>,
    pub environment: Arc<Environment>,
    pub context: Context,
    pub rivals: Arc<dyn RivalCheck>,
    pub metrics: Arc<RevisionMetrics>,
}

#[async_trait::async_trait]
impl HostCalls for HostState {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        let is_workload = call.is_in_workload_cluster();
        self.queried_namespace = None;
        let result = self.answer(call).await;
        if let Err(error) = &result
            && !matches!(error.code, Code::Pending | Code::Failed)
        {
            self.metrics.call_failed(error.code);
        }
        let limit = self.environment.limits.subscriptions;
        if self.tracker.distinct_reads() > limit {
            let message = format!("it went past limits.subscriptions, {limit}");
            return Err(Code::LimitExceeded.because(message));
        }
        result.inspect_err(|error| {
            self.lacked_rbac |= error.code == Code::MissingRbac && !is_workload
        })
    }
}

impl HostState {
    /// Shortens a plugin's text and removes secrets and the settings' URLs, so that tenants may see
    /// it.
    pub fn sanitize(&self, message: String) -> String {
        // Hiding URLs is slow in a long text. A URL that this first cut splits is far past the
        // second.
        let message = shorten(self.redactor.clean(message), 16 * MAX_MESSAGE_BYTES);
        let message = self.environment.setting_urls.hide(message);
        shorten(message, MAX_MESSAGE_BYTES)
    }

    pub fn sanitize_cause(&self, cause: Cause) -> Cause {
        let reason = self.redactor.clean(cause.reason);
        Cause::new(&reason, self.sanitize(cause.message))
    }

    /// Returns the error that tells the plugin of `stop`, and arranges the pass after it.
    pub(super) fn stopped(&mut self, stop: Stop) -> CallError {
        let (code, reason, message, delay) = match stop {
            Stop::Invalid(message) => (Code::Invalid, None, message, None),
            Stop::NotOwner(message) => (Code::NotOwner, None, message, None),
            Stop::Pending {
                reason,
                message,
                delay,
            } => (Code::Pending, Some(reason.into()), message, delay),
            Stop::Failed {
                reason,
                message,
                delay,
            } => (Code::Failed, Some(reason), message, Some(delay)),
        };
        delay.inspect(|delay| self.requeue_within(*delay));
        CallError {
            reason,
            ..code.because(self.sanitize(message))
        }
    }

    fn requeue_within(&mut self, delay: Duration) {
        self.requeue_after = Some(self.requeue_after.map_or(delay, |set| set.min(delay)));
    }

    pub(super) async fn save(&mut self) -> CallResult<()> {
        self.check_provider_id().await?;
        self.subject.save(&mut self.tracker).await
    }

    /// Adds a Warning event of the host's own about the subject.
    pub fn warn(&mut self, reason: &str, message: String) {
        let event = Event {
            warning: true,
            reason: reason.into(),
            message,
        };
        let about = self.subject.reference();
        self.notices.push(Notice { about, event });
    }

    pub(super) fn check_writable(&self) -> CallResult<()> {
        if self.subject.binding.spec.read_only {
            let message = "a read-only controller cannot stage changes to its subject";
            return Err(Code::Invalid.because(message));
        }
        Ok(())
    }

    async fn answer(&mut self, call: Call) -> CallResult<Reply> {
        // Only calls with outside effects are refused. The subject is still saved, so that a rival
        // finds what the plugin has done so far.
        if call.has_external_effect() {
            let rivals = self.rivals.watches_open_or_timeout().await;
            // The error can end up in a condition, so it does not say whose Lease it is.
            let unnamed = |error: CallError| error.code.because(RIVAL_WITHOUT_NAMES);
            rivals.and_then(|()| self.rivals.check()).map_err(unnamed)?;
            self.check_not_refused()?;
        }
        if call.stages_a_change() {
            self.check_writable()?;
        }
        let nothing = |()| Reply::Nothing;
        let environment = Arc::clone(&self.environment);
        let withheld = &self.denials.settings;
        match call {
            Call::Phase => Ok(Reply::Phase(self.phase)),
            Call::Subject => Ok(Reply::Json(self.subject.stored().json().into())),
            Call::Settings => Ok(Reply::Json(environment.settings.json_without(withheld))),
            Call::Lane => Ok(Reply::Number(self.lane as u64)),
            Call::Context(core_kind, fields) => {
                check_text_size(fields.iter())?;
                let context = &self.context;
                let found = context.read(&mut self.tracker, core_kind, &fields, Freshness::Cached);
                let json = found.await?.map(|found| found.to_string());
                Ok(json.map_or(Reply::Nothing, Reply::Json))
            }
            Call::BootstrapData => self.bootstrap_data().await,
            Call::Stage(patch) => self.subject.stage(&json_object(&patch)?).map(nothing),
            Call::Mark => self.mark().await,
            Call::CheckOwner {
                what,
                mark,
                provider_id,
            } => self
                .check_owner(&what, mark.as_deref(), provider_id.as_deref())
                .map(nothing),
            Call::SetBackend(id) => self.set_backend(id).map(nothing),
            Call::CheckBackend(id) => self.check_backend(&id).map(Reply::Flag),
            Call::ReportBackendUnavailable => {
                self.backend.is_reported_unavailable = true;
                Ok(Reply::Nothing)
            }
            Call::SetReader(reader) => self.set_reader(reader).await.map(nothing),
            Call::Save => self.save().await.map(nothing),
            Call::StageEdit(edit) => self.stage_edit(&edit).map(nothing),
            Call::State => self.provider_state(),
            Call::SetState(state) => self.set_state(&state).map(nothing),
            Call::ClaimAddress(request) => self.claim_address(&request).await,
            Call::SetNodeProviderId { node, id } => {
                self.set_node_provider_id(&node, &id).await.map(nothing)
            }
            Call::Operation(call) => self.operation_call(call).await,
            Call::Shared(call) => self.shared_call(call).await,
            Call::SetCondition(condition) => self.set_condition(condition).map(nothing),
            Call::RemoveCondition(type_) => {
                self.subject.staged.remove_condition(type_);
                Ok(Reply::Nothing)
            }
            Call::SetResult(result) => self.set_result(result).await.map(nothing),
            Call::BlockMove(blocked) => {
                self.subject.staged.block_move(blocked);
                Ok(Reply::Nothing)
            }
            Call::RequeueAfter(delay) => {
                self.requeue_within(delay);
                Ok(Reply::Nothing)
            }
            Call::Get(query) => self.get(query).await,
            Call::List(query) => self.list(query).await,
            Call::Create(query, object) => self.create(query, &object).await,
            Call::Patch(query, patch) => self.patch(query, &patch).await,
            Call::Update(query, stored, edit) => self.update(query, &stored, &edit).await,
            Call::Delete(query) => self.delete(query).await,
            Call::Http(request) => self.send_http(request).await.map(Reply::Http),
            Call::Log(level, message) => Ok(log(level, &self.redactor.clean(message))),
            Call::Event(about, event) => self.event(about, event).await.map(nothing),
            Call::Now => Ok(Reply::Number(since_epoch().as_millis() as u64)),
            Call::Random(length) => {
                let mut bytes = vec![0; length];
                getrandom::fill(&mut bytes)
                    .map_err(|error| Code::NotSent.because(error.to_string()))?;
                Ok(Reply::Bytes(bytes))
            }
            Call::MemoGet(key) => {
                let memo = environment.memo.lock();
                let found = memo.get(&key, Instant::now());
                Ok(found.map_or(Reply::Nothing, |value| Reply::Bytes(value.into())))
            }
            Call::MemoSet {
                key,
                value,
                lifetime,
                replace,
            } => {
                let mut memo = environment.memo.lock();
                let now = Instant::now();
                let sets = replace || memo.get(&key, now).is_none();
                if sets {
                    let namespace = &self.subject.stored().key.namespace;
                    memo.set(namespace, &key, MemoValue::Bytes(value), lifetime, now);
                }
                Ok(Reply::Flag(sets))
            }
        }
    }

    /// Returns the key of the Machine's bootstrap data Secret, and subscribes to the Machine's
    /// `fields`.
    pub async fn bootstrap_secret(&mut self, fields: &[&str]) -> CallResult<Option<Key>> {
        let tracker = &mut self.tracker;
        let context = &self.context;
        let machine = context.read(tracker, CoreKind::Machine, fields, Freshness::Cached);
        let machine = machine.await?.unwrap_or_default();
        Ok(data_secret_name(&machine).map(|name| self.subject.stored().key.sibling(name)))
    }

    async fn bootstrap_data(&mut self) -> CallResult<Reply> {
        self.environment.authorizer.check_bootstrap_data()?;
        let fields = ["spec.bootstrap.dataSecretName"];
        let Some(key) = self.bootstrap_secret(&fields).await? else {
            return Ok(Reply::Nothing);
        };
        self.check_secret_name(&key).await?;
        let cache = &self.clusters.management;
        let secrets = Resource::secrets();
        let secret = self.tracker.value(cache, &secrets, &key).await?;
        check_secret(&key, secret.as_ref().unwrap_or_default())?;
        let missing =
            |what| CallError::not_found(format!("the bootstrap data Secret {key} {what}"));
        let secret = secret.ok_or_else(|| missing("does not exist"))?;
        self.redactor.learn_secret(&secret);
        let format = decode(&secret["data"]["format"]);
        Ok(Reply::Bootstrap {
            data: decode(&secret["data"]["value"]).ok_or_else(|| missing("has no key value"))?,
            format: format.map(|format| String::from_utf8_lossy(&format).trim().into()),
        })
    }

    fn set_condition(&mut self, mut condition: Condition) -> CallResult<()> {
        condition.message = self.sanitize(condition.message);
        condition.reason = shorten(self.redactor.clean(condition.reason), MAX_REASON_BYTES);
        self.subject.staged.set_condition(condition.clone())?;
        if !conditions::are_supported(&self.subject.binding.served_kind) {
            let event = condition.into_event();
            let about = self.subject.reference();
            self.notices.push(Notice { about, event });
        }
        Ok(())
    }

    async fn set_result(&mut self, mut result: ContractResult) -> CallResult<()> {
        let is_provider_id = matches!(result, ContractResult::ProviderId(_));
        if let ContractResult::TerminalFailure { reason, message } = &mut result {
            *reason = self.redactor.clean(std::mem::take(reason));
            *message = self.sanitize(std::mem::take(message));
        }
        let binding = &self.subject.binding;
        let wanted = self.subject.staged.wanted();
        let patch =
            provider_results::patch_for(result, binding.spec.role, &binding.served_kind, wanted)?;
        self.subject.stage(&patch)?;
        if is_provider_id {
            self.check_provider_id().await?;
        }
        Ok(())
    }

    async fn event(&mut self, about: Option<Query>, mut event: Event) -> CallResult<()> {
        let about = match about {
            Some(query) => self.reference(query).await?,
            None => Some(self.subject.reference()),
        };
        event.reason = shorten(self.redactor.clean(event.reason), MAX_REASON_BYTES);
        event.message = self.sanitize(event.message);
        let notice = about.map(|about| Notice { about, event });
        self.notices.extend(notice);
        Ok(())
    }
}

/// Logs line by line and without control characters, so that a plugin cannot forge the host's own
/// lines.
fn log(level: Level, message: &str) -> Reply {
    for line in message.lines() {
        let line = line.replace(char::is_control, " ");
        match level {
            Level::Debug => tracing::debug!(target: "plugin", "{line}"),
            Level::Info => tracing::info!(target: "plugin", "{line}"),
            Level::Warn => tracing::warn!(target: "plugin", "{line}"),
            Level::Error => tracing::error!(target: "plugin", "{line}"),
        }
    }
    Reply::Nothing
}
