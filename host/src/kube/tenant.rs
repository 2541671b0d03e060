//! The namespace that a task works for, so that namespaces can take turns wherever it waits.

use std::sync::Arc;

tokio::task_local! {
    static NAMESPACE: Arc<str>;
}

/// Returns the namespace of the current task. It is empty for the host's own work and for
/// cluster-scoped subjects.
pub fn current() -> Arc<str> {
    NAMESPACE.try_with(Arc::clone).unwrap_or_default()
}

/// Runs `work` for `namespace`. A task that `work` spawns does not inherit that.
pub fn scope<F: Future>(namespace: Arc<str>, work: F) -> impl Future<Output = F::Output> {
    NAMESPACE.scope(namespace, work)
}
