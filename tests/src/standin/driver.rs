//! The loop that runs a stand-in.

use std::{sync::Arc, thread, time::Duration};

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::ApiError;

pub(super) type Result<T = ()> = std::result::Result<T, ApiError>;

/// What a stand-in's watches, passes and owner share.
#[derive(Default)]
pub(super) struct Driver {
    changed: Notify,
    complaints: Mutex<Vec<String>>,
    /// Held during a pass. Whoever else holds it has the stand-in's objects alone.
    pub turn: tokio::sync::Mutex<()>,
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

    /// Notes something that must fail the test.
    pub fn complain(&self, complaint: String) {
        let mut complaints = self.complaints.lock();
        if !complaints.contains(&complaint) {
            complaints.push(complaint);
        }
    }

    /// Does the work for each object, a few at a time.
    pub async fn finish(self: &Arc<Self>, work: Vec<impl Future<Output = Result>>) {
        let mut results = stream::iter(work).buffer_unordered(8);
        while let Some(result) = results.next().await {
            match result {
                Ok(()) => {}
                // A view was behind, and its watch is about to say so.
                Err(ApiError {
                    code: 404 | 409, ..
                }) => {}
                Err(ApiError {
                    code: 0 | 429 | 500..,
                    ..
                }) => self.wake_after(Duration::from_millis(200)),
                Err(error) => self.complain(error.to_string()),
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
                let _turn = driver.turn.lock().await;
                pass().await;
            }
        });
        Running {
            task: AbortOnDropHandle::new(task),
            driver: self.clone(),
        }
    }
}

/// Dropping it stops the stand-in, and fails the test if there were complaints.
pub(super) struct Running {
    task: AbortOnDropHandle<()>,
    driver: Arc<Driver>,
}

impl Running {
    pub fn take_complaints(&self) -> Vec<String> {
        std::mem::take(&mut self.driver.complaints.lock())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut complaints = self.take_complaints();
        if self.task.is_finished() {
            complaints.push("its loop panicked".into());
        }
        if !complaints.is_empty() {
            eprintln!("a stand-in complains:\n{}", complaints.join("\n"));
            assert!(thread::panicking(), "a stand-in had complaints");
        }
    }
}
