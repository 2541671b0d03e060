//! The loop that runs a stand-in.

use std::{sync::Arc, thread, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, Notify, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::{ApiError, wait::WAIT_TIMEOUT};

const RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_CONCURRENT_RECONCILES: usize = 8;

pub(super) type Result<T = ()> = std::result::Result<T, ApiError>;

/// Asks a reflector for a new list and watch, and is answered when it has the list.
pub(super) type Relist = oneshot::Sender<()>;

/// Starts a stand-in's pass after each change, and collects the violations that it finds.
#[derive(Default)]
pub(super) struct Driver {
    changed: Notify,
    violations: Mutex<Vec<String>>,
    reflectors: Mutex<Vec<mpsc::UnboundedSender<Relist>>>,
    /// It is held during a pass. A test holds it to keep the stand-in from acting.
    pub pass_lock: tokio::sync::Mutex<()>,
}

impl Driver {
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    pub fn wake_after(self: &Arc<Self>, delay: Duration) {
        let driver = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            driver.wake();
        });
    }

    pub fn add_reflector(&self) -> mpsc::UnboundedReceiver<Relist> {
        let (sender, requests) = mpsc::unbounded_channel();
        self.reflectors.lock().push(sender);
        requests
    }

    pub async fn stop(&self) -> Stopped<'_> {
        Stopped {
            driver: self,
            _guard: self.pass_lock.lock().await,
        }
    }

    /// Notes something that must fail the test.
    pub fn report_violation(&self, violation: String) {
        let mut violations = self.violations.lock();
        if !violations.contains(&violation) {
            violations.push(violation);
        }
    }

    /// Runs reconciles, a few at a time. A transient error leads to another pass, and any other to a
    /// violation.
    pub async fn finish(self: &Arc<Self>, work: Vec<impl Future<Output = Result>>) {
        let mut results = stream::iter(work).buffer_unordered(MAX_CONCURRENT_RECONCILES);
        while let Some(result) = results.next().await {
            match result {
                Ok(()) => {}
                // A reflector was behind, and its watch is about to say so.
                Err(ApiError {
                    code: 404 | 409, ..
                }) => {}
                Err(ApiError {
                    code: 0 | 429 | 500..,
                    ..
                }) => self.wake_after(RETRY_DELAY),
                // Its objects are about to be deleted.
                Err(error) if error.message.contains("because it is being terminated") => {}
                Err(error) => self.report_violation(error.to_string()),
            }
        }
    }

    pub fn run<Pass>(self: &Arc<Self>, pass: impl Fn() -> Pass + Send + 'static) -> Running
    where
        Pass: Future<Output = ()> + Send,
    {
        let driver = self.clone();
        let task = tokio::spawn(async move {
            loop {
                driver.changed.notified().await;
                let _guard = driver.pass_lock.lock().await;
                pass().await;
            }
        });
        Running {
            task: AbortOnDropHandle::new(task),
            driver: self.clone(),
        }
    }
}

/// A stand-in that does nothing until it is restarted.
#[must_use = "the stand-in goes on with its old reflectors when this is dropped"]
pub struct Stopped<'a> {
    driver: &'a Driver,
    _guard: MutexGuard<'a, ()>,
}

impl Stopped<'_> {
    /// Restarts the stand-in. Like a new process, it lists everything before it acts again.
    pub async fn restart(self) {
        let reflectors = self.driver.reflectors.lock().clone();
        let lists = reflectors.iter().map(|reflector| {
            let (request, listed) = oneshot::channel();
            // A reflector that has been dropped needs no list.
            let _ = reflector.send(request);
            listed
        });
        let listed = tokio::time::timeout(WAIT_TIMEOUT, join_all(lists)).await;
        listed.expect("gave up waiting for a stand-in's lists");
    }
}

/// A stand-in's task. Dropping it stops the stand-in, and fails the test if there were violations.
pub(super) struct Running {
    task: AbortOnDropHandle<()>,
    driver: Arc<Driver>,
}

impl Running {
    pub fn take_violations(&self) -> Vec<String> {
        std::mem::take(&mut self.driver.violations.lock())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut violations = self.take_violations();
        if self.task.is_finished() {
            violations.push("its loop panicked".into());
        }
        if !violations.is_empty() {
            eprintln!("a stand-in found violations:\n{}", violations.join("\n"));
            assert!(thread::panicking(), "a stand-in found violations");
        }
    }
}
