//! Which rivals are active, judging by the renewals of their leader Leases.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use parking_lot::Mutex;

use super::watch_health::WatchHealth;
use crate::kube::{CallResult, Code, Key, Trigger};
use crate::reconcile::RivalCheck;
use crate::util::units::LONGEST_DELAY;

/// How far a rival's clock may be behind this host's. It matters only until a renewal is seen.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(60);
/// How long a rival's own standby may take to notice that the Lease is free.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_LEASE_DURATION: Duration = Duration::from_secs(15);

struct HeldLease {
    holder: String,
    /// When the rival counts as stopped, unless the Lease is renewed.
    expires: Instant,
    handover: Duration,
    /// The Lease's `renewTime`, until it is released.
    renewed: Option<MicroTime>,
}

pub struct ActiveRivals {
    pub watches: WatchHealth,
    leases: Mutex<BTreeMap<Key, HeldLease>>,
    /// A rival has been active since [`Self::take_all_gone`] last returned true.
    was_active: AtomicBool,
    /// It fires when a rival starts or stops, or its Lease will expire sooner than it seemed.
    trigger: Trigger,
}

impl ActiveRivals {
    pub fn new(trigger: Trigger) -> Self {
        Self {
            watches: WatchHealth::default(),
            leases: Mutex::default(),
            was_active: false.into(),
            trigger,
        }
    }

    /// Returns true once after the last rival has stopped, when the passes that it held are due.
    pub fn take_all_gone(&self) -> bool {
        let leases = self.leases.lock();
        leases.is_empty() && self.was_active.swap(false, Relaxed)
    }

    pub fn expiries(&self) -> Vec<(Key, Instant)> {
        let leases = self.leases.lock();
        Vec::from_iter(leases.iter().map(|(key, it)| (key.clone(), it.expires)))
    }

    /// Records the present state of a Lease, which is `None` if it was deleted.
    pub fn update(&self, key: &Key, lease: Option<&LeaseSpec>, is_new: bool) {
        let mut leases = self.leases.lock();
        let Some(lease) = lease else {
            if leases.remove(key).is_some() {
                self.trigger.fire();
            }
            return;
        };
        let holder = lease.holder_identity.as_deref().unwrap_or_default();
        if holder.is_empty() {
            if let Some(known) = leases.get_mut(key)
                && known.renewed.take().is_some()
            {
                known.expires = Instant::now() + known.handover;
                self.trigger.fire();
            }
            return;
        }
        let is_known =
            |known: &HeldLease| known.renewed == lease.renew_time && known.holder == holder;
        if leases.get(key).is_some_and(is_known) || is_new && is_long_expired(lease) {
            return;
        }
        let duration = duration_of(lease);
        let handover = duration.min(HANDOVER_TIMEOUT);
        let expires = Instant::now() + duration + handover;
        let held = HeldLease {
            holder: holder.into(),
            expires,
            handover,
            renewed: lease.renew_time.clone(),
        };
        let old = leases.insert(key.clone(), held);
        if old.is_none_or(|old| expires < old.expires) {
            self.was_active.store(true, Relaxed);
            self.trigger.fire();
        }
    }

    /// Forgets a rival, unless a renewal has moved its expiry past `expired`.
    pub fn expire(&self, key: &Key, expired: Instant) {
        let mut leases = self.leases.lock();
        leases.retain(|other, lease| other != key || lease.expires > expired);
    }
}

#[async_trait::async_trait]
impl RivalCheck for ActiveRivals {
    fn check(&self) -> CallResult<()> {
        match self.leases.lock().first_key_value() {
            None => Ok(()),
            Some((key, HeldLease { holder, .. })) => Err(Code::NotSent.because(format!(
                "{holder} does the same job and holds the Lease {key}; stop it first"
            ))),
        }
    }

    async fn watches_open(&self) {
        self.watches.open().await;
    }

    async fn watches_open_or_timeout(&self) -> CallResult<()> {
        self.watches.open_or_timeout().await
    }
}

fn duration_of(lease: &LeaseSpec) -> Duration {
    match lease.lease_duration_seconds.map(u64::try_from) {
        Some(Ok(seconds)) => Duration::from_secs(seconds).min(LONGEST_DELAY),
        _ => DEFAULT_LEASE_DURATION,
    }
}

/// Whether a Lease has expired even if its holder's clock is behind.
pub fn is_long_expired(lease: &LeaseSpec) -> bool {
    lease.renew_time.as_ref().is_some_and(|MicroTime(renewed)| {
        let age = Timestamp::now().duration_since(*renewed) - MAX_CLOCK_SKEW;
        age.is_positive() && age.unsigned_abs() > duration_of(lease)
    })
}
