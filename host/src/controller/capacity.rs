//! How many passes run at once, and in how much memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::model::limits::Size;
use crate::sandbox::Budget;

const MEBIBYTE: usize = 1024 * 1024;
/// Assumed until a plugin's passes have shown better; about what an interpreter needs.
const FIRST_ESTIMATE: usize = 32 * MEBIBYTE;

/// Instances and memory, for the whole host or for one plugin. Waiters are served
/// in order, so plugins take turns.
pub struct Capacity {
    slots: Semaphore,
    /// The memory that running passes are not expected to need, in mebibytes.
    unreserved: Semaphore,
    /// The memory that they have not actually taken.
    budget: Arc<Budget>,
    size: (usize, Size),
}

impl Capacity {
    pub fn of_host(slots: usize, memory: Size) -> Arc<Self> {
        Arc::new(Self::new(slots, memory, "the host's --memory-budget"))
    }

    fn new(slots: usize, memory: Size, name: &str) -> Self {
        Self {
            slots: Semaphore::new(slots),
            unreserved: Semaphore::new(memory.0 / MEBIBYTE),
            budget: Budget::new(format!("{name}, {memory},"), memory),
            size: (slots, memory),
        }
    }

    async fn admit(&self, bytes: usize) -> [SemaphorePermit<'_>; 2] {
        let mebibytes = bytes.div_ceil(MEBIBYTE).min(self.size.1.0 / MEBIBYTE);
        let memory = self
            .unreserved
            .acquire_many(mebibytes.try_into().unwrap_or(u32::MAX));
        [memory.await, self.slots.acquire().await]
            .map(|permit| permit.expect("they are never closed"))
    }
}

/// One plugin's part of the host: at most half, so that it cannot shut the others out.
pub struct Share {
    own: Capacity,
    host: Arc<Capacity>,
    /// What a pass is expected to need: the recent peak.
    estimate: AtomicUsize,
}

impl Share {
    pub fn of(host: &Arc<Capacity>, slots: usize) -> Self {
        let (all_slots, Size(memory)) = host.size;
        let name = "the plugin's half of the host's --memory-budget";
        Self {
            own: Capacity::new(slots.min(all_slots.div_ceil(2)), Size(memory / 2), name),
            host: Arc::clone(host),
            estimate: FIRST_ESTIMATE.into(),
        }
    }

    /// Waits for a slot and for room, so that a full host queues passes rather than
    /// failing them halfway. Both are held until the result is dropped.
    pub async fn admit(&self) -> impl Send {
        let bytes = self.estimate.load(Relaxed).min(self.own.size.1.0);
        (self.own.admit(bytes).await, self.host.admit(bytes).await)
    }

    pub fn budgets(&self) -> Vec<Arc<Budget>> {
        vec![Arc::clone(&self.own.budget), Arc::clone(&self.host.budget)]
    }

    pub fn record_peak(&self, Size(peak): Size) {
        let decayed = |estimate: usize| Some(peak.max(estimate - estimate / 4));
        _ = self.estimate.fetch_update(Relaxed, Relaxed, decayed);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn admitted(share: &Share) -> Vec<impl Send> {
        std::iter::from_fn(|| share.admit().now_or_never()).collect()
    }

    #[test]
    fn a_plugin_gets_half_of_the_slots_and_fewer_if_its_passes_are_large() {
        let host = Capacity::of_host(8, Size(1024 * MEBIBYTE));
        let (small, large) = (Share::of(&host, 100), Share::of(&host, 100));
        large.record_peak(Size(200 * MEBIBYTE));
        let held = (admitted(&large), admitted(&small));
        assert_eq!((held.0.len(), held.1.len()), (2, 4));
    }
}
