//! Notices when a task that the host depends on has ended in a panic.
//!
//! Nothing starts such a task again, so the host reports itself unhealthy, and is restarted.

use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;

use futures::FutureExt;

static FIRST_FAILURE: OnceLock<&'static str> = OnceLock::new();

/// Runs `task`, and reports a panic in it.
pub async fn watch(name: &'static str, task: impl Future) {
    if AssertUnwindSafe(task).catch_unwind().await.is_err() {
        report(name);
    }
}

pub fn report(name: &'static str) {
    _ = FIRST_FAILURE.set(name);
    tracing::error!("{name} has failed, which is a bug; the host is unhealthy until it restarts");
}

/// Returns the name of the first task that has failed.
pub fn failure() -> Option<&'static str> {
    FIRST_FAILURE.get().copied()
}
