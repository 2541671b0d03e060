//! The locks that a plugin's passes take. They belong to the plugin and not to a revision, so that
//! they also hold during a swap and between a canary and the others.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use crate::kube::Trigger;
use crate::kube::cache::Awaited;
use crate::util::WeakMap;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LockKey {
    /// The plugin has asked for the lock.
    Named(String),
    /// The lock picks the pass that makes a shared fetch.
    Fetch(String),
}

#[derive(Default)]
pub struct Locks(WeakMap<(Arc<str>, LockKey), Lock>);

impl Locks {
    pub fn get(&self, plugin: &Arc<str>, key: LockKey) -> Arc<Lock> {
        let create = || {
            Arc::new(Lock {
                permit: Arc::new(Semaphore::new(1)),
                taken_at: Mutex::new(Instant::now()),
                sleepers: Mutex::default(),
            })
        };
        self.0.get_or_create((Arc::clone(plugin), key), create)
    }
}

pub struct Lock {
    permit: Arc<Semaphore>,
    taken_at: Mutex<Instant>,
    /// The subjects whose passes have given up waiting, with the earliest first.
    sleepers: Mutex<VecDeque<Weak<Trigger>>>,
}

impl Lock {
    pub fn try_acquire(self: &Arc<Self>) -> Option<LockGuard> {
        let permit = Arc::clone(&self.permit).try_acquire_owned().ok()?;
        Some(self.guard(permit))
    }

    /// Waits in line for at most `patience`. A waiting pass occupies a slot, so none waits for a
    /// holder that has already taken longer than that.
    pub async fn acquire(self: &Arc<Self>, patience: Duration) -> Option<LockGuard> {
        if self.taken_at.lock().elapsed() >= patience {
            return self.try_acquire();
        }
        let permit = timeout(patience, Arc::clone(&self.permit).acquire_owned());
        Some(self.guard(permit.await.ok()?.ok()?))
    }

    fn guard(self: &Arc<Self>, permit: OwnedSemaphorePermit) -> LockGuard {
        *self.taken_at.lock() = Instant::now();
        LockGuard {
            lock: Arc::clone(self),
            permit: Some(permit),
        }
    }
}

pub struct LockGuard {
    lock: Arc<Lock>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Drop for LockGuard {
    /// Wakes one sleeper, whose own release wakes the next.
    fn drop(&mut self) {
        let mut sleepers = self.lock.sleepers.lock();
        self.permit = None;
        if let Some(trigger) =
            std::iter::from_fn(|| sleepers.pop_front()).find_map(|it| it.upgrade())
        {
            trigger.fire();
        }
    }
}

/// A subject that gets another pass when a lock is released, for as long as this is kept.
pub struct Sleeper {
    lock: Arc<Lock>,
    trigger: Option<Arc<Trigger>>,
}

impl Sleeper {
    pub fn new(lock: Arc<Lock>) -> Self {
        let trigger = None;
        Self { lock, trigger }
    }
}

impl Awaited for Sleeper {
    fn fire_when_available(&mut self, trigger: &Trigger) {
        let mut sleepers = self.lock.sleepers.lock();
        if self.lock.permit.available_permits() > 0 {
            trigger.fire();
        } else {
            let kept = self.trigger.insert(Arc::new(trigger.clone()));
            sleepers.push_back(Arc::downgrade(kept));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::TriggerFlag;

    const PATIENCE: Duration = Duration::from_secs(5);

    fn lock(locks: &Locks, plugin: &str) -> Arc<Lock> {
        locks.get(&plugin.into(), LockKey::Named("placing".into()))
    }

    #[tokio::test]
    async fn a_waiting_pass_gets_the_lock_when_its_holder_ends() {
        let locks = Locks::default();
        let held = lock(&locks, "a").try_acquire();
        assert!(held.is_some() && lock(&locks, "a").try_acquire().is_none());
        assert!(lock(&locks, "other").try_acquire().is_some());
        let same = lock(&locks, "a");
        let (taken, ()) = tokio::join!(same.acquire(PATIENCE), async { drop(held) });
        assert!(taken.is_some());
    }

    #[tokio::test]
    async fn each_release_wakes_the_earliest_subject_that_still_sleeps() {
        let lock = lock(&Locks::default(), "a");
        let held = lock.try_acquire();
        assert!(lock.acquire(Duration::ZERO).await.is_none());
        let flags = [(); 3].map(|()| TriggerFlag::default());
        let [gone, _first, _second] = flags.each_ref().map(|flag| {
            let mut sleeper = Sleeper::new(Arc::clone(&lock));
            sleeper.fire_when_available(&flag.trigger());
            sleeper
        });
        drop((gone, held));
        assert_eq!(
            flags.each_ref().map(TriggerFlag::take),
            [false, true, false]
        );
        drop(lock.try_acquire());
        assert_eq!(
            flags.each_ref().map(TriggerFlag::take),
            [false, false, true]
        );

        Sleeper::new(lock).fire_when_available(&flags[0].trigger());
        assert!(flags[0].is_set(), "the lock was released during the pass");
    }
}
