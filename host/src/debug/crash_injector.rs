//! Ends a pass just before or after one of its effects, as a crash of the host would.

use std::future::pending;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::Notify;

use crate::kube::cache::{Operation, Stored, Write};
use crate::kube::{Cache, CallResult, Interceptor, Tracker};
use crate::reconcile::{HostState, Invocation, Pass, PluginRunner, Summary};
use crate::sandbox::{Call, HostCalls, HttpResponse, Reply, RunResult};

/// Something that a pass does outside the process.
pub struct Effect {
    /// One line that describes the effect, without secrets.
    pub summary: String,
    pub kind: EffectKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EffectKind {
    /// A write to an API server, by the plugin or by the host on its behalf.
    Write,
    /// An HTTP `GET` or `HEAD`. Some backends change things on those too.
    HttpRead,
    HttpWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Moment {
    Before,
    /// The effect has happened, but the pass has not learnt its result.
    After,
}

/// Is told of each effect, and chooses the one at which to crash.
pub trait CrashPlan: Send + Sync {
    /// Is called before each effect. Returns when to crash, if this is the chosen effect.
    fn crash_at(&self, effect: &Effect) -> Option<Moment>;

    fn succeeded(&self, effect: Effect);
}

/// Runs `pass`, and returns `None` if `plan` has crashed it. With `http_response`, every HTTP
/// request gets that answer and none is sent.
pub async fn run_until_crash(
    pass: Pass<'_>,
    plan: Arc<dyn CrashPlan>,
    http_response: Option<CallResult<HttpResponse>>,
) -> Option<Summary> {
    let injector = Arc::new(CrashInjector {
        plan,
        http_response,
        crashed: Notify::new(),
    });
    pass.request.tracker.intercept(injector.clone());
    let mut runner = Arc::clone(&injector);
    tokio::select! {
        summary = pass.run(&mut runner) => Some(summary),
        () = injector.crashed.notified() => None,
    }
}

struct CrashInjector {
    plan: Arc<dyn CrashPlan>,
    http_response: Option<CallResult<HttpResponse>>,
    crashed: Notify,
}

impl CrashInjector {
    /// Runs `action`, which has `effect`. At a crash this never returns, and the pass is dropped.
    async fn around<T>(
        &self,
        effect: Effect,
        action: impl Future<Output = CallResult<T>>,
    ) -> CallResult<T> {
        let moment = self.plan.crash_at(&effect);
        if moment != Some(Moment::Before) {
            let result = action.await;
            if result.is_ok() {
                self.plan.succeeded(effect);
            }
            if moment.is_none() {
                return result;
            }
        }
        self.crashed.notify_one();
        pending().await
    }
}

#[async_trait::async_trait]
impl Interceptor for CrashInjector {
    async fn write(
        &self,
        tracker: &mut Tracker,
        cache: &Arc<Cache>,
        write: Write,
    ) -> CallResult<Stored> {
        let effect = Effect {
            summary: describe(&write),
            kind: EffectKind::Write,
        };
        self.around(effect, tracker.send(cache, write)).await
    }
}

#[async_trait::async_trait]
impl PluginRunner for Arc<CrashInjector> {
    async fn run(
        &mut self,
        invocation: Invocation<'_>,
        mut host: HostState,
    ) -> RunResult<HostState> {
        host.fixed_http_response.clone_from(&self.http_response);
        let injector = Arc::clone(self);
        let ended = invocation.run(CrashLayer { host, injector }).await;
        ended.map_host(|layer| layer.host)
    }
}

/// Shows the plugin's HTTP requests to the injector.
struct CrashLayer {
    host: HostState,
    injector: Arc<CrashInjector>,
}

#[async_trait::async_trait]
impl HostCalls for CrashLayer {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        let kind = match &call {
            Call::Http(request) if request.is_read_only() => EffectKind::HttpRead,
            Call::Http(_) => EffectKind::HttpWrite,
            _ => return self.host.call(call).await,
        };
        let summary = call.summary(&self.host.redactor);
        let effect = Effect { summary, kind };
        self.injector.around(effect, self.host.call(call)).await
    }
}

/// Describes a write by the names of its fields, without their values.
fn describe(write: &Write) -> String {
    let kind = &write.resource.kind;
    let key = &write.key;
    match &write.operation {
        Operation::Create(_) => format!("create {kind} {key}"),
        Operation::Delete { .. } => format!("delete {kind} {key}"),
        Operation::Patch { patch, .. } => {
            let parts = patch.as_object().into_iter().flatten();
            let fields = parts.flat_map(|(part, fields)| match fields.as_object() {
                Some(fields) => fields.keys().map(|it| format!("{part}.{it}")).collect(),
                None => vec![part.clone()],
            });
            format!("patch {kind} {key}: {}", Vec::from_iter(fields).join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    struct CrashAfterRequest;

    impl CrashPlan for CrashAfterRequest {
        fn crash_at(&self, effect: &Effect) -> Option<Moment> {
            (effect.kind == EffectKind::HttpWrite).then_some(Moment::After)
        }

        fn succeeded(&self, _: Effect) {}
    }

    #[test]
    fn a_crash_after_a_request_happens_even_if_the_host_writes_on_the_way() {
        let injector = CrashInjector {
            plan: Arc::new(CrashAfterRequest),
            http_response: None,
            crashed: Notify::new(),
        };
        let effect = |kind| Effect {
            summary: String::new(),
            kind,
        };
        let write = injector.around(effect(EffectKind::Write), async { Ok(()) });
        let request = injector.around(effect(EffectKind::HttpWrite), write);
        assert_eq!(request.now_or_never(), None);
        assert_eq!(injector.crashed.notified().now_or_never(), Some(()));
    }
}
