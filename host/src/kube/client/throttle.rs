//! Spaces requests out, with namespaces taking turns.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::kube::tenant;
use crate::util::weak_map::WeakMap;

#[derive(Clone, Copy)]
pub struct Rate {
    pub interval: Duration,
    /// How many may go at once after a quiet spell.
    pub burst: NonZeroU32,
}

pub struct Throttle {
    rate: Rate,
    /// A request holds its namespace's lock while it waits for its time, so at most one request
    /// of each other namespace is ahead of it.
    namespaces: WeakMap<Arc<str>, Mutex<()>>,
    /// When the requests so far would end, at one per interval.
    paid_until: parking_lot::Mutex<Instant>,
}

impl Throttle {
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            namespaces: WeakMap::default(),
            paid_until: parking_lot::Mutex::new(Instant::now()),
        }
    }

    /// A namespace whose first request gives up costs the others one interval.
    pub async fn turn(&self) {
        let Rate { interval, burst } = self.rate;
        let namespace = self
            .namespaces
            .get_or_create(tenant::current(), Arc::default);
        let _first_of_its_namespace = namespace.lock().await;
        // Nothing shared is held while it waits, since a busy namespace's pass may be polled late.
        let debt = {
            let (mut paid_until, now) = (self.paid_until.lock(), Instant::now());
            let debt = paid_until.saturating_duration_since(now);
            *paid_until = now + debt + interval;
            debt
        };
        let wait = debt.saturating_sub(interval.saturating_mul(burst.get() - 1));
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_namespace_has_one_place_in_line_however_many_requests_it_has_waiting() {
        let (interval, burst) = (Duration::from_secs(3600), NonZeroU32::MIN);
        let throttle = Throttle::new(Rate { interval, burst });
        throttle.turn().await;
        let before = *throttle.paid_until.lock();

        let mut requests = ["a", "a", "a", "b", "b", "c"]
            .map(|namespace| Box::pin(tenant::scope(namespace.into(), throttle.turn())));
        for request in &mut requests {
            assert!(futures::poll!(request).is_pending());
        }
        assert_eq!(*throttle.paid_until.lock(), before + interval * 3);
    }
}
