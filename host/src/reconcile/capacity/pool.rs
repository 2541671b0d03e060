//! Shares slots and memory fairly among namespaces, with a reserve for those that hold little.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How much there is of slots, or of bytes.
#[derive(Clone, Copy)]
pub struct Supply {
    /// Any one namespace may take all of this.
    pub limit: usize,
    /// This comes on top, for the others while the limit is used up by passes that do not end.
    pub reserve: usize,
}

impl Supply {
    pub fn total(self) -> usize {
        self.limit.saturating_add(self.reserve)
    }

    /// A namespace that already holds as much as is left gets no more. So each one that hangs
    /// leaves some of the reserve to the next.
    fn reserve_allows(self, needed: usize, held: usize, used: usize) -> bool {
        let left = self.total() - used;
        needed <= left && held < left && held + needed <= self.limit
    }
}

#[derive(Clone, Copy, Default)]
struct Usage {
    slots: usize,
    bytes: usize,
}

#[derive(Default)]
struct Account {
    held: Usage,
    /// How many bytes each of the namespace's waiting passes needs, in order of arrival.
    waiting: VecDeque<(usize, oneshot::Sender<Permit>)>,
    last_admitted: u64,
}

#[derive(Default)]
struct State {
    used: Usage,
    /// A namespace has an account while it holds or waits for something.
    accounts: HashMap<Arc<str>, Account>,
    /// A counter that orders arrivals and admissions.
    sequence: u64,
}

pub struct Pool {
    pub slots: Supply,
    pub memory: Supply,
    state: Mutex<State>,
}

/// One slot and some bytes, which go back when this is dropped.
pub struct Permit {
    pool: Arc<Pool>,
    namespace: Arc<str>,
    bytes: usize,
}

impl Pool {
    pub fn new(slots: Supply, memory: Supply) -> Arc<Self> {
        Arc::new(Self {
            slots,
            memory,
            state: Mutex::default(),
        })
    }

    /// `bytes` must be within the limit. Cancelling this leaves nothing held.
    pub async fn acquire(self: &Arc<Self>, namespace: &Arc<str>, bytes: usize) -> Permit {
        let (sender, receiver) = oneshot::channel();
        self.update(|state| {
            let account = state.accounts.entry(Arc::clone(namespace));
            let account = account.or_insert_with(|| Account {
                last_admitted: state.sequence,
                ..Account::default()
            });
            account.waiting.push_back((bytes, sender));
            state.sequence += 1;
        });
        receiver.await.expect("the pool outlives its waiters")
    }

    /// Applies `change`, and then admits every waiting pass that fits.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let admitted = Vec::from_iter(std::iter::from_fn(|| self.admit_next(&mut state)));
        // A permit whose waiter has just gone is dropped below, which takes the lock.
        drop(state);
        for (sender, permit) in admitted {
            _ = sender.send(permit);
        }
    }

    fn admit_next(
        self: &Arc<Self>,
        state: &mut State,
    ) -> Option<(oneshot::Sender<Permit>, Permit)> {
        state.accounts.retain(|_, account| {
            let waiting = &mut account.waiting;
            while waiting.pop_front_if(|(_, it)| it.is_closed()).is_some() {}
            account.held.slots > 0 || !account.waiting.is_empty()
        });
        let namespace = self.choose(state)?;
        let account = state.accounts.get_mut(&namespace)?;
        let (bytes, sender) = account.waiting.pop_front()?;
        for usage in [&mut account.held, &mut state.used] {
            usage.slots += 1;
            usage.bytes += bytes;
        }
        account.last_admitted = state.sequence;
        state.sequence += 1;
        let permit = Permit {
            pool: Arc::clone(self),
            namespace,
            bytes,
        };
        Some((sender, permit))
    }

    /// Picks the namespace that holds the fewest slots, and among equals the one that has waited
    /// longest. Others can overtake it only within the reserve, so that small
    /// passes do not take all the memory that comes free while a large one waits.
    fn choose(&self, state: &State) -> Option<Arc<str>> {
        let used = state.used;
        let waiting = state.accounts.iter().filter_map(|(namespace, account)| {
            let &(bytes, _) = account.waiting.front()?;
            Some((namespace, account, bytes))
        });
        let rank = |(_, account, _): &(_, &Account, _)| (account.held.slots, account.last_admitted);
        let within_limit = waiting.clone().min_by_key(rank).filter(|(_, _, bytes)| {
            used.slots < self.slots.limit && used.bytes + bytes <= self.memory.limit
        });
        let within_reserve = waiting.filter(|&(_, Account { held, .. }, bytes)| {
            self.slots.reserve_allows(1, held.slots, used.slots)
                && self.memory.reserve_allows(bytes, held.bytes, used.bytes)
        });
        let (namespace, ..) = within_limit.or_else(|| within_reserve.min_by_key(rank))?;
        Some(Arc::clone(namespace))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pool.update(|state| {
            let held = state.accounts.get_mut(&self.namespace);
            let held = held.map(|account| &mut account.held);
            for usage in held.into_iter().chain([&mut state.used]) {
                usage.slots -= 1;
                usage.bytes -= self.bytes;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::BoxFuture;

    use super::*;

    fn pool(slots: [usize; 2], memory: [usize; 2]) -> Arc<Pool> {
        let supply = |[limit, reserve]: [usize; 2]| Supply { limit, reserve };
        Pool::new(supply(slots), supply(memory))
    }

    fn take_all(pool: &Arc<Pool>, namespace: &str, bytes: usize) -> Vec<Permit> {
        std::iter::from_fn(|| pool.acquire(&namespace.into(), bytes).now_or_never()).collect()
    }

    fn wait<'a>(pool: &'a Arc<Pool>, namespace: &'a str, bytes: usize) -> BoxFuture<'a, Permit> {
        let mut waiting = async move { pool.acquire(&namespace.into(), bytes).await }.boxed();
        assert!((&mut waiting).now_or_never().is_none());
        waiting
    }

    #[test]
    fn one_namespace_gets_the_whole_limit_and_each_further_one_half_of_what_is_left() {
        let few_slots = pool([32, 8], [999, 0]);
        let little_memory = pool([999, 0], [320, 80]);
        for (pool, bytes) in [(few_slots, 1), (little_memory, 10)] {
            let held = ["a", "b", "c", "d", "e", "f"].map(|it| take_all(&pool, it, bytes));
            assert_eq!(held.each_ref().map(Vec::len), [32, 4, 2, 1, 1, 0]);
            drop(held);
            assert!(pool.state.lock().accounts.is_empty());
        }
    }

    #[test]
    fn a_freed_slot_goes_to_the_namespace_that_holds_least_and_then_round_robin() {
        let pool = pool([3, 0], [999, 0]);
        let mut held = take_all(&pool, "a", 1);
        let mut waiting = Vec::from(["a", "a", "b", "b", "c", "c"].map(|it| wait(&pool, it, 1)));
        let mut freed = held.pop();
        let mut order = String::new();
        while let Some(permit) = freed.take() {
            drop(permit);
            waiting.retain_mut(|it| it.now_or_never().map(|it| freed = Some(it)).is_none());
            order.extend(freed.as_ref().map(|permit| &*permit.namespace));
        }
        assert_eq!(order, "bcbcaa");
    }

    #[test]
    fn small_passes_do_not_take_what_a_large_one_waits_for() {
        let pool = pool([999, 0], [100, 0]);
        let mut held = take_all(&pool, "a", 10);
        let mut small = wait(&pool, "a", 10);
        let mut large = wait(&pool, "b", 30);
        held.truncate(7);
        let admitted = (&mut large).now_or_never();
        assert!(admitted.is_some() && (&mut small).now_or_never().is_none());
    }

    #[test]
    fn a_waiter_that_gives_up_keeps_nothing_even_if_it_was_admitted() {
        let pool = pool([1, 0], [999, 0]);
        let held = take_all(&pool, "a", 1);
        let [early, late] = ["b", "c"].map(|it| wait(&pool, it, 1));
        drop(early);
        drop(held);
        drop(late);
        assert_eq!(take_all(&pool, "d", 1).len(), 1);
    }
}
