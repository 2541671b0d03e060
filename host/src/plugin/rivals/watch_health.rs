//! Whether the watches on the rivals' Leases are open. Only then would the host see a rival start.
//!
//! Most gaps last a moment, so a pass waits for them to end, and nothing is repeated.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::kube::{CallError, CallResult, Code, Trigger, WatchState};
use crate::sandbox::Rival;

/// How long a gap lasts before calls fail for it, and the status reports it.
const GAP_TIMEOUT: Duration = Duration::from_secs(5);

struct Gap {
    deadline: Instant,
    /// The first error is kept, so that the status does not change with every try.
    cause: Option<CallError>,
}

#[derive(Default)]
pub struct WatchHealth(watch::Sender<BTreeMap<Rival, Gap>>);

impl WatchHealth {
    pub fn note(&self, rival: &Rival, state: WatchState<'_>) {
        let WatchState::Closed(cause) = state else {
            return self.forget(rival);
        };
        self.0.send_modify(|gaps| {
            let gap = gaps.entry(rival.clone()).or_insert_with(|| Gap {
                deadline: Instant::now() + GAP_TIMEOUT,
                cause: None,
            });
            gap.cause = gap.cause.take().or(cause.cloned());
        });
    }

    pub fn forget(&self, rival: &Rival) {
        self.0.send_if_modified(|gaps| gaps.remove(rival).is_some());
    }

    /// Returns once there is no gap.
    pub async fn open(&self) {
        _ = self.0.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    /// Returns once there is no gap, or fails once a gap has lasted for [`GAP_TIMEOUT`].
    pub async fn open_or_timeout(&self) -> CallResult<()> {
        let deadline = || self.0.borrow().values().map(|gap| gap.deadline).min();
        while let Some(deadline) = deadline() {
            _ = timeout_at(deadline, self.open()).await;
            self.check()?;
        }
        Ok(())
    }

    /// Fails if a gap has lasted for [`GAP_TIMEOUT`].
    pub fn check(&self) -> CallResult<()> {
        let gaps = self.0.borrow();
        let now = Instant::now();
        let Some((rival, gap)) = gaps.iter().find(|(_, gap)| gap.deadline <= now) else {
            return Ok(());
        };
        let cause = gap.cause.as_ref();
        let cause = cause.map_or("the watch has not opened", |cause| &cause.message);
        Err(Code::NotSent.because(format!(
            "the host cannot see whether a rival holds the Lease {rival}: {cause}"
        )))
    }

    /// Fires `trigger` whenever the result of [`Self::check`] changes. It never returns.
    pub async fn report_changes(&self, trigger: Trigger) {
        let mut changes = self.0.subscribe();
        let mut reported = Ok(());
        loop {
            let answer = self.open_or_timeout().await;
            if answer != reported {
                reported = answer;
                trigger.fire();
            }
            _ = changes.changed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_brief_gap_delays_calls_and_fails_none() {
        let health = WatchHealth::default();
        let rival = "leader".to_owned().try_into().unwrap();
        let refused = Code::NotSent.because("refused");
        health.note(&rival, WatchState::Closed(Some(&refused)));
        let mut call = Box::pin(health.open_or_timeout());
        assert_eq!((&mut call).now_or_never(), None);
        assert_eq!(health.check(), Ok(()));
        health.note(&rival, WatchState::Open);
        assert_eq!(call.await, Ok(()));
    }
}
