//! The cache's promises, tested against a model of the API server and no network.

mod quotas;
mod random_runs;
mod server;
mod waking;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

#[derive(Default)]
pub struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Alarm {
    pub fn waker(self: &Arc<Self>) -> Waker {
        Arc::clone(self).into()
    }

    /// Says whether it has rung since the last time.
    pub fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}
