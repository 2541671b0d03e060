//! The points at which other code can wrap a controller's passes, or the plugin within one pass.
//!
//! A pass behaves the same whatever wraps it. Its reads and writes of objects can be wrapped too,
//! with an [`Interceptor`](crate::kube::cache::Interceptor) on its tracker.

use std::sync::Arc;

use super::controller::RunningController;
use super::{HostState, Invocation, Next, Pass, Revision};
use crate::kube::{Key, Subscriptions};
use crate::sandbox::RunResult;

/// Makes the layer of each controller that starts. The layer is dropped when the controller stops.
pub type LayerFactory =
    Box<dyn Fn(&Arc<RunningController>) -> Box<dyn ControllerLayer> + Send + Sync>;

/// Wraps every pass of one controller.
#[async_trait::async_trait]
pub trait ControllerLayer: Send + Sync {
    /// Must run `pass`, and return what it asks of the queue.
    async fn run_pass(&self, pass: Pass<'_>) -> Next;

    /// Is told after each pass which changes will cause the subject's next one.
    fn subscribed(&self, _key: &Key, _subscriptions: &Subscriptions) {}
}

/// Runs the plugin for one pass, and can put wrappers around its host calls.
#[async_trait::async_trait]
pub trait PluginRunner: Send {
    /// Must call [`Invocation::run`] with `host` or a wrapper around it, and hand `host` back. A
    /// wrapper that answers a call with `Code::Cancelled` stops the plugin, and the pass then ends
    /// without a further write.
    async fn run(&mut self, invocation: Invocation<'_>, host: HostState) -> RunResult<HostState>;

    /// Says whether `earlier` is known to fault on the answers that the plugin has just been
    /// given. Finding out must have no effect outside the process.
    async fn would_also_fault(&mut self, _earlier: &Revision) -> bool {
        false
    }
}

/// Runs passes and plugins with nothing around them.
pub struct NoLayer;

#[async_trait::async_trait]
impl ControllerLayer for NoLayer {
    async fn run_pass(&self, pass: Pass<'_>) -> Next {
        pass.run(&mut Self).await.next
    }
}

#[async_trait::async_trait]
impl PluginRunner for NoLayer {
    async fn run(&mut self, invocation: Invocation<'_>, host: HostState) -> RunResult<HostState> {
        invocation.run(host).await
    }
}
