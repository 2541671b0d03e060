//! Whether another controller is doing a plugin's job, going by that one's leader Lease.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;

use super::sight::Sight;
use crate::kube::error::{CallResult, Code};
use crate::kube::selection::Key;
use crate::kube::trigger::Trigger;
use crate::reconcile::supervisor::RivalCheck;
use crate::util::units::LONGEST_DELAY;

/// How far behind this host's clock a rival's may be. That matters only at first sight,
/// when no renewal has been seen yet.
const SKEW: SignedDuration = SignedDuration::from_secs(60);
/// How long a rival's own standby may take to notice that the Lease is free.
const HANDOVER: Duration = Duration::from_secs(10);
const USUAL_DURATION: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub holder: String,
    pub runs_out: Instant,
    handover: Duration,
    renewed: Value,
}

/// The watch adds a rival at once, and removes one whose Lease is deleted.
pub struct Rivals {
    pub sight: Sight,
    present: Mutex<BTreeMap<Key, Sighting>>,
    /// Some have come since [`Self::have_just_left`] last said yes.
    have_come: AtomicBool,
    /// Hears of a rival that comes or goes, or whose Lease will end sooner than it seemed.
    trigger: Trigger,
}

impl Rivals {
    pub fn new(trigger: Trigger) -> Self {
        Self {
            sight: Sight::default(),
            present: Mutex::default(),
            have_come: false.into(),
            trigger,
        }
    }

    /// Says so once, when the passes that were turned away are due.
    pub fn have_just_left(&self) -> bool {
        let present = self.present.lock();
        present.is_empty() && self.have_come.swap(false, Relaxed)
    }

    pub fn check(&self) -> CallResult<()> {
        let present = self.present.lock();
        present.first_key_value().map_or(Ok(()), |(key, sighting)| {
            let holder = &sighting.holder;
            Err(Code::NotSent.because(format!(
                "{holder} does the same job and holds the Lease {key}; stop it first"
            )))
        })
    }

    pub fn present(&self) -> BTreeMap<Key, Sighting> {
        self.present.lock().clone()
    }

    /// Takes in a Lease as it is now, which is null if it is gone.
    pub fn see(&self, key: &Key, lease: &Value, is_first_sight: bool) {
        let spec = &lease["spec"];
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let duration = duration_of(lease);
        let mut present = self.present.lock();
        if lease.is_null() {
            if present.remove(key).is_some() {
                self.trigger.fire();
            }
            return;
        }
        if holder.is_empty() {
            if let Some(known) = present
                .get_mut(key)
                .filter(|known| !known.renewed.is_null())
            {
                known.runs_out = Instant::now() + known.handover;
                known.renewed = Value::Null;
                self.trigger.fire();
            }
            return;
        }
        let renewed = &spec["renewTime"];
        let is_known = |known: &Sighting| known.renewed == *renewed && known.holder == holder;
        if present.get(key).is_some_and(is_known) || is_first_sight && is_long_over(lease) {
            return;
        }
        let handover = duration.min(HANDOVER);
        let sighting = Sighting {
            holder: holder.into(),
            runs_out: Instant::now() + duration + handover,
            handover,
            renewed: renewed.clone(),
        };
        let runs_out = sighting.runs_out;
        if (present.insert(key.clone(), sighting)).is_none_or(|known| runs_out < known.runs_out) {
            self.have_come.store(true, Relaxed);
            self.trigger.fire();
        }
    }

    /// Forgets those for whom `is_gone` holds.
    pub fn dismiss(&self, is_gone: impl Fn(&Key, &Sighting) -> bool) {
        self.present
            .lock()
            .retain(|key, sighting| !is_gone(key, sighting));
    }
}

#[async_trait::async_trait]
impl RivalCheck for Rivals {
    fn check(&self) -> CallResult<()> {
        Self::check(self)
    }

    async fn watches_open(&self) {
        self.sight.clear().await;
    }

    async fn watches_open_or_timeout(&self) -> CallResult<()> {
        self.sight.clear_soon().await
    }
}

fn duration_of(lease: &Value) -> Duration {
    let seconds = lease["spec"]["leaseDurationSeconds"].as_u64();
    seconds
        .map_or(USUAL_DURATION, Duration::from_secs)
        .min(LONGEST_DELAY)
}

/// Whether a Lease has run out even by a clock that is behind.
pub fn is_long_over(lease: &Value) -> bool {
    let renewed = lease["spec"]["renewTime"].as_str();
    let renewed = renewed.and_then(|text| text.parse().ok());
    let age = renewed.map(|renewed: Timestamp| Timestamp::now().duration_since(renewed) - SKEW);
    age.is_some_and(|age| age.is_positive() && age.unsigned_abs() > duration_of(lease))
}
