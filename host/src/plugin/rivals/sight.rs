//! Whether the host would see a rival come, which it does only while its watches are open.
//!
//! Most gaps last a moment, so what would act waits for them to end, and nothing is redone.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::kube::cache::Feed;
use crate::kube::error::{CallError, CallResult, Code};
use crate::kube::trigger::Trigger;
use crate::sandbox::rival::Rival;

/// How long a gap lasts before calls fail for it, and the status tells of it.
const PATIENCE: Duration = Duration::from_secs(5);

struct Gap {
    patient_until: Instant,
    /// The first, so that the status does not change with every try.
    cause: Option<CallError>,
}

#[derive(Default)]
pub struct Sight(watch::Sender<BTreeMap<Rival, Gap>>);

impl Sight {
    pub fn note(&self, rival: &Rival, feed: Feed<'_>) {
        let Feed::Closed(cause) = feed else {
            return self.forget(rival);
        };
        self.0.send_modify(|gaps| {
            let gap = gaps.entry(rival.clone()).or_insert_with(|| Gap {
                patient_until: Instant::now() + PATIENCE,
                cause: None,
            });
            gap.cause = gap.cause.take().or(cause.cloned());
        });
    }

    pub fn forget(&self, rival: &Rival) {
        self.0.send_if_modified(|gaps| gaps.remove(rival).is_some());
    }

    /// Returns once there is no gap.
    pub async fn clear(&self) {
        _ = self.0.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    /// Like [`Self::clear`], but fails once a gap has lasted.
    pub async fn clear_soon(&self) -> CallResult<()> {
        let deadline = || self.0.borrow().values().map(|gap| gap.patient_until).min();
        while let Some(deadline) = deadline() {
            _ = timeout_at(deadline, self.clear()).await;
            self.check()?;
        }
        Ok(())
    }

    /// Fails if a gap has lasted.
    pub fn check(&self) -> CallResult<()> {
        let (gaps, now) = (self.0.borrow(), Instant::now());
        let Some((rival, gap)) = gaps.iter().find(|(_, gap)| gap.patient_until <= now) else {
            return Ok(());
        };
        let cause = (gap.cause.as_ref()).map_or("the watch has not opened", |cause| &cause.message);
        Err(Code::NotSent.because(format!(
            "the host cannot see whether a rival holds the Lease {rival}: {cause}"
        )))
    }

    /// Wakes `trigger` whenever [`Self::check`] has another answer, forever.
    pub async fn announce(&self, trigger: Trigger) {
        let (mut changes, mut announced) = (self.0.subscribe(), Ok(()));
        loop {
            let answer = self.clear_soon().await;
            if answer != announced {
                announced = answer;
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
    async fn a_brief_gap_holds_calls_up_and_fails_none() {
        let (sight, rival) = (Sight::default(), "leader".to_owned().try_into().unwrap());
        sight.note(
            &rival,
            Feed::Closed(Some(&Code::NotSent.because("refused"))),
        );
        let mut call = Box::pin(sight.clear_soon());
        assert_eq!((&mut call).now_or_never(), None);
        assert_eq!(sight.check(), Ok(()));
        sight.note(&rival, Feed::Open);
        assert_eq!(call.await, Ok(()));
    }
}
