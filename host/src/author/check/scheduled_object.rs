//! One object of one controller, and when its next pass is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::crash_points::CrashPoints;
use super::outage::Outage;
use crate::debug::crash_injector::run_until_crash;
use crate::kube::{Key, Subscriptions, Tracker, TriggerFlag};
use crate::reconcile::pass::Summary;
use crate::reconcile::process_state::Shared;
use crate::reconcile::queue::backoff;
use crate::reconcile::{
    ControllerConfig, ObjectState, Pass, PassOptions, PassResult, ReconcileRequest,
};

/// A delay that a plugin asks for is cut to a limit, which grows from the first of these values to
/// the second while the result stays the same.
const MIN_DELAY_LIMIT: Duration = Duration::from_millis(25);
const MAX_DELAY_LIMIT: Duration = Duration::from_secs(5);

/// As in a host, a subject gets another pass only after a change of what it read, a delay or a retry.
#[derive(Default)]
pub struct Subject {
    /// The result of the latest pass, if there has been one.
    pub result: Option<PassResult>,
    /// How many of its passes have sent a request to a backend that was down.
    pub outages_met: usize,
    memory: ObjectState,
    subscriptions: Subscriptions,
    triggered: TriggerFlag,
    timer: Option<Instant>,
    /// How many passes in a row have had the same result.
    repeats: u32,
}

impl Subject {
    pub fn is_due(&self) -> bool {
        self.result.is_none()
            || self.triggered.is_set()
            || self.timer.is_some_and(|at| at <= Instant::now())
    }

    pub fn has_timer(&self) -> bool {
        self.timer.is_some()
    }

    /// Runs one pass, whose HTTP requests meet `outage` if there is one. Returns false if the host
    /// has crashed during it.
    pub async fn pass(
        &mut self,
        shared: &Shared,
        config: &ControllerConfig,
        key: &Key,
        options: PassOptions,
        crash_points: Arc<CrashPoints>,
        outage: Option<Outage>,
    ) -> bool {
        self.subscriptions.suspend();
        self.triggered.take();
        let trigger = self.triggered.trigger();
        let mut tracker = Tracker::default();
        let pass = Pass {
            shared,
            config,
            request: ReconcileRequest {
                key,
                lane: 0,
                tracker: &mut tracker,
                state: &mut self.memory,
                trigger: &trigger,
            },
            options,
        };
        let response = outage.map(Outage::answer);
        let ended = run_until_crash(pass, crash_points, response).await;
        let Some(Summary { next, result, .. }) = ended else {
            return false;
        };
        self.subscriptions.renew(tracker, next.failed, &trigger);

        let is_repeat = self.result.replace(result) == self.result;
        self.repeats = if is_repeat {
            self.repeats.saturating_add(1)
        } else {
            0
        };
        let limit = backoff(MIN_DELAY_LIMIT, MAX_DELAY_LIMIT, self.repeats);
        let delay = next.after.or(next.retry.then_some(limit));
        self.timer = delay.map(|delay| Instant::now() + delay.min(limit));
        true
    }
}
