//! Spaces requests out, with namespaces taking turns.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::tenant;
use crate::model::weak_map::WeakMap;

#[derive(Clone, Copy)]
pub struct Rate {
    pub interval: Duration,
    /// How many may go at once after a quiet spell.
    pub burst: NonZeroU32,
}

pub(super) struct Throttle {
    rate: Rate,
    /// A request holds its namespace's lock while it waits for `paid_until`. Both kinds of lock
    /// serve in order of arrival, so at most one request of each other namespace is ahead of it.
    namespaces: WeakMap<Arc<str>, Mutex<()>>,
    /// When the requests so far would end, at one per interval.
    paid_until: Mutex<Instant>,
}

impl Throttle {
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            namespaces: WeakMap::default(),
            paid_until: Mutex::new(Instant::now()),
        }
    }

    /// Whoever gives up costs the others nothing.
    pub async fn turn(&self) {
        let Rate { interval, burst } = self.rate;
        let namespace = self
            .namespaces
            .get_or_create(tenant::current(), Arc::default);
        let _first_of_its_namespace = namespace.lock().await;
        let mut paid_until = self.paid_until.lock().await;
        let debt = paid_until.saturating_duration_since(Instant::now());
        let wait = debt.saturating_sub(interval.saturating_mul(burst.get() - 1));
        if !wait.is_zero() {
            sleep(wait).await;
        }
        *paid_until = Instant::now().max(*paid_until) + interval;
    }
}

#[cfg(test)]
mod tests {
    use futures::future::{join, join_all};

    use super::*;

    #[tokio::test]
    async fn namespaces_take_turns_however_many_requests_one_has_waiting() {
        let throttle = Throttle::new(Rate {
            interval: Duration::from_millis(1),
            burst: NonZeroU32::MIN,
        });
        let order = parking_lot::Mutex::new(String::new());
        let requests = ["a", "a", "a", "a", "a", "b", "b", "c"].map(|namespace| {
            tenant::scope(namespace.into(), async {
                throttle.turn().await;
                order.lock().push_str(&tenant::current());
            })
        });
        // This keeps the first from going until all of them wait.
        let earlier_request = throttle.paid_until.lock().await;
        join(join_all(requests), async { drop(earlier_request) }).await;
        assert_eq!(order.into_inner(), "abcabaaa");
    }
}
