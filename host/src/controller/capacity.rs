//! How many passes run at once, and in how much memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::model::limits::Size;
use crate::sandbox::Budget;

const MEBIBYTE: usize = 1024 * 1024;
/// Assumed until a revision's passes have shown better; about what an interpreter needs.
const FIRST_ESTIMATE: usize = 32 * MEBIBYTE;

/// Instances and memory, for the whole host or for one plugin. Waiters are served
/// in order, so plugins take turns.
struct Pool {
    slots: Semaphore,
    /// The memory that running passes are not expected to need, in mebibytes.
    unreserved: Semaphore,
    /// The memory that they have not actually taken.
    budget: Arc<Budget>,
    size: (usize, Size),
}

impl Pool {
    fn new(slots: usize, memory: Size, name: &'static str) -> Self {
        Self {
            slots: Semaphore::new(slots),
            unreserved: Semaphore::new(memory.0 / MEBIBYTE),
            budget: Budget::new(name, memory),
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

pub struct Capacity {
    whole: Pool,
    halves: Mutex<HashMap<Box<str>, Weak<Pool>>>,
}

impl Capacity {
    pub fn of_host(slots: usize, memory: Size) -> Arc<Self> {
        Arc::new(Self {
            whole: Pool::new(slots, memory, "the host's --memory-budget"),
            halves: Mutex::default(),
        })
    }

    /// What all revisions of a plugin get together, so that it cannot shut the others out.
    fn half(&self, plugin: &str) -> Arc<Pool> {
        let mut halves = self.halves.lock();
        halves.retain(|_, half| half.strong_count() > 0);
        let known = halves.get(plugin).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let (slots, Size(memory)) = self.whole.size;
            let name = "the plugin's half of the host's --memory-budget";
            let half = Arc::new(Pool::new(slots.div_ceil(2), Size(memory / 2), name));
            halves.insert(plugin.into(), Arc::downgrade(&half));
            half
        })
    }
}

/// One revision's part of the host.
pub struct Share {
    slots: Semaphore,
    plugin: Arc<Pool>,
    host: Arc<Capacity>,
    /// What a pass is expected to need: the recent peak.
    estimate: AtomicUsize,
}

impl Share {
    pub fn of(host: &Arc<Capacity>, plugin: &str, slots: usize) -> Self {
        Self {
            slots: Semaphore::new(slots.min(Semaphore::MAX_PERMITS)),
            plugin: host.half(plugin),
            host: Arc::clone(host),
            estimate: FIRST_ESTIMATE.into(),
        }
    }

    /// Waits for a slot and for room, so that a full host queues passes rather than
    /// failing them halfway. Both are held until the result is dropped.
    pub async fn admit(&self) -> impl Send {
        let slot = self.slots.acquire().await;
        let bytes = self.estimate.load(Relaxed).min(self.plugin.size.1.0);
        let of_plugin = self.plugin.admit(bytes).await;
        (slot, of_plugin, self.host.whole.admit(bytes).await)
    }

    pub fn budgets(&self) -> Vec<Arc<Budget>> {
        vec![self.plugin.budget.clone(), self.host.whole.budget.clone()]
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
        let [small, large] = ["small", "large"].map(|name| Share::of(&host, name, usize::MAX));
        large.record_peak(Size(200 * MEBIBYTE));
        let held = (admitted(&large), admitted(&small));
        assert_eq!((held.0.len(), held.1.len()), (2, 4));
    }

    #[test]
    fn the_revisions_of_a_plugin_have_their_own_slots_and_estimates_within_one_half() {
        let host = Capacity::of_host(64, Size(1024 * MEBIBYTE));
        let [stable, canary] = [32, 2].map(|slots| Share::of(&host, "plugin", slots));
        canary.record_peak(Size(128 * MEBIBYTE));
        let held = (admitted(&canary), admitted(&stable));
        assert_eq!((held.0.len(), held.1.len()), (2, 8));
        assert!(Arc::ptr_eq(&stable.budgets()[0], &canary.budgets()[0]));
        assert_eq!(admitted(&Share::of(&host, "other", 32)).len(), 16);
    }
}
