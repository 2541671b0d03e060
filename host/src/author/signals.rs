//! Lets a command clean up when it is asked to end.

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The signals that ask a process to end.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn listen() -> anyhow::Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    /// Returns `None` if a signal arrives before the work is done.
    pub async fn unless_received<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let received = select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv())));
        tokio::select! {
            biased;
            _ = received => None,
            result = work => Some(result),
        }
    }
}
