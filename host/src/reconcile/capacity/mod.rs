//! How many passes run at once, and in how much memory.

mod pool;
mod threads;

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use self::pool::{Permit, Pool, Supply};
use self::threads::Threads;
use crate::sandbox::Budget;
use crate::util::{Size, WeakMap};

const MEBIBYTE: usize = 1024 * 1024;
/// The memory that a namespace's first pass is expected to need. An interpreter needs about this.
const INITIAL_ESTIMATE: usize = 32 * MEBIBYTE;
const MAX_ESTIMATES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// Adds a reserve of a quarter. A limit of one has no reserve, since it means one pass at a time.
fn slots_with_reserve(limit: usize) -> Supply {
    let reserve = if limit > 1 { limit.div_ceil(4) } else { 0 };
    Supply { limit, reserve }
}

/// The slots and the memory of the whole host or of one plugin.
struct Allowance {
    /// This counts the memory that passes are expected to need.
    pool: Arc<Pool>,
    /// These count the memory that passes have taken. One namespace cannot take the reserve.
    budget: Arc<Budget>,
    budgets_by_namespace: WeakMap<Arc<str>, Budget>,
    namespace_budget_name: &'static str,
}

impl Allowance {
    /// `names` are those of the whole budget and of one namespace's part.
    fn new(slots: Supply, memory: Supply, names: [&'static str; 2]) -> Self {
        Self {
            pool: Pool::new(slots, memory),
            budget: Budget::new(names[0], Size(memory.total())),
            budgets_by_namespace: WeakMap::default(),
            namespace_budget_name: names[1],
        }
    }

    fn budgets(&self, namespace: &Arc<str>) -> [Arc<Budget>; 2] {
        let create = || Budget::new(self.namespace_budget_name, Size(self.pool.memory.limit));
        let key = Arc::clone(namespace);
        let of_namespace = self.budgets_by_namespace.get_or_create(key, create);
        [of_namespace, Arc::clone(&self.budget)]
    }
}

pub struct Capacity {
    whole: Allowance,
    allowances_by_plugin: WeakMap<Box<str>, Allowance>,
    threads: Threads,
}

impl Capacity {
    /// The reserve of memory lies within `budget`, since the container has no more.
    pub fn of_host(slots: usize, Size(budget): Size) -> Arc<Self> {
        let reserve = budget / 8;
        let limit = budget - reserve;
        let memory = Supply { limit, reserve };
        let names = [
            "the host's --memory-budget",
            "a namespace's part of the host's --memory-budget",
        ];
        Arc::new(Self {
            whole: Allowance::new(slots_with_reserve(slots), memory, names),
            allowances_by_plugin: WeakMap::default(),
            threads: Threads::default(),
        })
    }

    /// The most passes that run at once, with those in reserved slots.
    pub fn most_passes(&self) -> usize {
        self.whole.pool.slots.total()
    }

    /// All revisions of a plugin together get half of the host, so that it cannot starve the others.
    fn plugin_allowance(&self, plugin: &str) -> Arc<Allowance> {
        self.allowances_by_plugin.get_or_create(plugin.into(), || {
            let whole = &self.whole.pool;
            let slots = Supply {
                limit: whole.slots.limit.div_ceil(2),
                reserve: whole.slots.reserve.div_ceil(2),
            };
            let memory = Supply {
                limit: whole.memory.total() / 2,
                reserve: whole.memory.reserve,
            };
            let names = [
                "the plugin's half of the host's --memory-budget with its reserve",
                "the plugin's half of the host's --memory-budget",
            ];
            Arc::new(Allowance::new(slots, memory, names))
        })
    }
}

/// A pass's slot and memory: the permits of its revision, its plugin and the host.
pub type Admission = [Permit; 3];

/// One revision's part of the host.
pub struct Share {
    revision: Arc<Pool>,
    plugin: Arc<Allowance>,
    host: Arc<Capacity>,
    /// What a pass is expected to need: the recent peak in its own namespace, so that one
    /// tenant's large passes do not make another's wait for as much memory.
    estimates_by_namespace: Mutex<LruCache<Arc<str>, usize>>,
}

impl Share {
    pub fn of(host: &Arc<Capacity>, plugin: &str, slots: usize) -> Self {
        let unlimited = Supply {
            limit: usize::MAX,
            reserve: 0,
        };
        Self {
            revision: Pool::new(slots_with_reserve(slots), unlimited),
            plugin: host.plugin_allowance(plugin),
            host: Arc::clone(host),
            estimates_by_namespace: Mutex::new(LruCache::sparse(MAX_ESTIMATES)),
        }
    }

    /// Waits for a slot and for memory, so that a full host queues passes rather than
    /// failing them halfway. Both are held until the result is dropped.
    pub async fn admit(&self, namespace: &Arc<str>) -> Admission {
        let of_revision = self.revision.acquire(namespace, 0).await;
        let estimate = self.estimates_by_namespace.lock().get(namespace).copied();
        let bytes = estimate.unwrap_or(INITIAL_ESTIMATE);
        let bytes = bytes.min(self.plugin.pool.memory.limit);
        let of_plugin = self.plugin.pool.acquire(namespace, bytes).await;
        let of_host = self.host.whole.pool.acquire(namespace, bytes).await;
        [of_revision, of_plugin, of_host]
    }

    pub fn threads(&self) -> &Threads {
        &self.host.threads
    }

    pub fn budgets(&self, namespace: &Arc<str>) -> Vec<Arc<Budget>> {
        let allowances = [&*self.plugin, &self.host.whole];
        allowances.map(|it| it.budgets(namespace)).concat()
    }

    pub fn record_peak(&self, namespace: &Arc<str>, Size(peak): Size) {
        let mut estimates = self.estimates_by_namespace.lock();
        let estimate = estimates.get_or_insert_mut(Arc::clone(namespace), || INITIAL_ESTIMATE);
        *estimate = peak.max(*estimate - *estimate / 4);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn admitted(share: &Share, namespace: &str) -> Vec<Admission> {
        std::iter::from_fn(|| share.admit(&namespace.into()).now_or_never()).collect()
    }

    #[test]
    fn a_plugin_gets_half_of_the_slots_and_fewer_if_its_passes_are_large() {
        let host = Capacity::of_host(8, Size(1024 * MEBIBYTE));
        let [small, large] = ["small", "large"].map(|name| Share::of(&host, name, usize::MAX));
        large.record_peak(&"a".into(), Size(200 * MEBIBYTE));
        let held = [&large, &small].map(|share| admitted(share, "a"));
        assert_eq!(held.each_ref().map(Vec::len), [2, 4]);
    }

    #[test]
    fn the_revisions_of_a_plugin_have_their_own_slots_and_estimates_within_one_half() {
        let host = Capacity::of_host(64, Size(1024 * MEBIBYTE));
        let a = "a".into();
        let [stable, canary] = [32, 2].map(|slots| Share::of(&host, "plugin", slots));
        canary.record_peak(&a, Size(128 * MEBIBYTE));
        let held = [&canary, &stable].map(|share| admitted(share, "a"));
        assert_eq!(held.each_ref().map(Vec::len), [2, 8]);
        assert!(Arc::ptr_eq(&stable.budgets(&a)[1], &canary.budgets(&a)[1]));
        assert_eq!(admitted(&Share::of(&host, "other", 32), "a").len(), 12);
    }

    #[test]
    fn a_namespace_that_holds_all_it_can_of_every_plugin_leaves_room_for_another() {
        for (peak, expected) in [(1, [32, 32, 0]), (32, [16, 12, 0]), (256, [2, 1, 0])] {
            let host = Capacity::of_host(64, Size(1024 * MEBIBYTE));
            let shares = ["x", "y", "z"].map(|plugin| Share::of(&host, plugin, 32));
            for share in &shares {
                (0..20).for_each(|_| share.record_peak(&"a".into(), Size(peak * MEBIBYTE)));
            }
            let held = shares.each_ref().map(|share| admitted(share, "a"));
            assert_eq!(held.each_ref().map(Vec::len), expected, "{peak} MiB");
            for share in &shares {
                assert!(admitted(share, "b").len() >= 2, "{peak} MiB");
            }
        }
    }

    #[test]
    fn a_limit_of_one_slot_holds_across_namespaces() {
        for (of_host, of_revision) in [(1, 32), (64, 1)] {
            let host = Capacity::of_host(of_host, Size(1024 * MEBIBYTE));
            let share = Share::of(&host, "plugin", of_revision);
            let held = ["a", "b"].map(|namespace| admitted(&share, namespace));
            assert_eq!(held.each_ref().map(Vec::len), [1, 0]);
        }
    }
}
