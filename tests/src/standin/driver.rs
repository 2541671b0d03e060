//! The loop that runs a stand-in.

use std::{sync::Arc, thread, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, Notify, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::{ApiError, wait::PATIENCE};

pub(super) type Result<T = ()> = std::result::Result<T, ApiError>;

/// Asks a view for a new list and watch, and is answered when it has the list.
pub(super) type Relist = oneshot::Sender<()>;

/// What a stand-in's watches, passes and owner share.
#[derive(Default)]
pub(super) struct Driver {
    changed: Notify,
    complaints: Mutex<Vec<String>>,
    views: Mutex<Vec<mpsc::UnboundedSender<Relist>>>,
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

    pub fn add_view(&self) -> mpsc::UnboundedReceiver<Relist> {
        let (sender, requests) = mpsc::unbounded_channel();
        self.views.lock().push(sender);
        requests
    }

    pub async fn stop(&self) -> Stopped<'_> {
        Stopped {
            driver: self,
            _turn: self.turn.lock().await,
        }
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
                // Its objects are about to be deleted.
                Err(error) if error.message.contains("because it is being terminated") => {}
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

/// A stand-in that does nothing until it is restarted.
#[must_use = "the stand-in goes on with its old views when this is dropped"]
pub struct Stopped<'a> {
    driver: &'a Driver,
    _turn: MutexGuard<'a, ()>,
}

impl Stopped<'_> {
    /// Like a new process, it lists everything before it acts again.
    pub async fn restart(self) {
        let views = self.driver.views.lock().clone();
        let lists = views.iter().map(|view| {
            let (request, listed) = oneshot::channel();
            // A view that has been dropped needs no list.
            let _ = view.send(request);
            listed
        });
        let listed = tokio::time::timeout(PATIENCE, join_all(lists)).await;
        listed.expect("gave up waiting for a stand-in's lists");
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
