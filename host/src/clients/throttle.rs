//! Spaces requests out.

use std::num::NonZeroU32;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

#[derive(Clone, Copy)]
pub struct Rate {
    pub interval: Duration,
    /// How many may go at once after a quiet spell.
    pub burst: NonZeroU32,
}

pub(super) struct Throttle {
    rate: Rate,
    /// When the requests so far would end, at one per interval.
    paid_until: Mutex<Instant>,
}

impl Throttle {
    pub fn new(rate: Rate) -> Self {
        let paid_until = Mutex::new(Instant::now());
        Self { rate, paid_until }
    }

    /// In order of arrival. Whoever gives up costs the others nothing.
    pub async fn turn(&self) {
        let Rate { interval, burst } = self.rate;
        let mut paid_until = self.paid_until.lock().await;
        let debt = paid_until.saturating_duration_since(Instant::now());
        let wait = debt.saturating_sub(interval.saturating_mul(burst.get() - 1));
        if !wait.is_zero() {
            sleep(wait).await;
        }
        *paid_until = Instant::now().max(*paid_until) + interval;
    }
}
