//! Notices when a task that the host depends on has ended in a panic.
//!
//! Nothing starts such a task again, so the host reports itself unhealthy, and is restarted.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use parking_lot::Mutex;

static FAILED: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());

/// Runs `task`, and reports a panic in it.
pub async fn watch(name: &'static str, task: impl Future) {
    if AssertUnwindSafe(task).catch_unwind().await.is_err() {
        report(name);
    }
}

pub fn report(name: &'static str) {
    FAILED.lock().insert(name);
    tracing::error!("{name} has failed, which is a bug; the host is unhealthy until it restarts");
}

/// Says which tasks have failed, if any has.
pub fn failure() -> Option<String> {
    let names = Vec::from_iter(FAILED.lock().iter().copied());
    (!names.is_empty()).then(|| format!("failed: {}", names.join(", ")))
}
