//! Limits the rate of requests. Namespaces take turns, so that one cannot starve the others.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::kube::tenant;
use crate::util::WeakMap;

#[derive(Clone, Copy)]
pub struct Rate {
    pub interval: Duration,
    /// This many requests may go at once after an idle period.
    pub burst: NonZeroU32,
}

pub struct Throttle {
    rate: Rate,
    /// A request holds its namespace's lock while it waits for its time, so at most one request
    /// of each other namespace is ahead of it.
    namespaces: WeakMap<Arc<str>, Mutex<()>>,
    /// When the requests so far would end, at one per interval.
    next_free: parking_lot::Mutex<Instant>,
}

impl Throttle {
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            namespaces: WeakMap::default(),
            next_free: parking_lot::Mutex::new(Instant::now()),
        }
    }

    /// Waits until the current namespace may send a request. If the future is dropped, it costs the
    /// other namespaces at most one interval.
    pub async fn acquire(&self) {
        let Rate { interval, burst } = self.rate;
        let tenant = tenant::current();
        let namespace = self.namespaces.get_or_create(tenant, Arc::default);
        let _first_of_its_namespace = namespace.lock().await;
        // Nothing shared is held while it waits, since a busy namespace's pass may be polled late.
        let backlog = {
            let mut next_free = self.next_free.lock();
            let now = Instant::now();
            let backlog = next_free.saturating_duration_since(now);
            *next_free = now + backlog + interval;
            backlog
        };
        let wait = backlog.saturating_sub(interval.saturating_mul(burst.get() - 1));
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
        let interval = Duration::from_secs(3600);
        let burst = NonZeroU32::MIN;
        let throttle = Throttle::new(Rate { interval, burst });
        throttle.acquire().await;
        let before = *throttle.next_free.lock();

        let mut requests = ["a", "a", "a", "b", "b", "c"]
            .map(|namespace| Box::pin(tenant::scope(namespace.into(), throttle.acquire())));
        for request in &mut requests {
            assert!(futures::poll!(request).is_pending());
        }
        assert_eq!(*throttle.next_free.lock(), before + interval * 3);
    }
}
