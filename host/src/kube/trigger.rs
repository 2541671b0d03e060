//! How the cache and the clients ask for a subject to be reconciled again, without knowing of
//! its queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

/// Asks for one subject to be reconciled again.
///
/// It may be fired under a lock, so its action must return at once and must not call back into
/// whatever fired it.
#[derive(Clone)]
pub struct Trigger(Arc<dyn Fn() + Send + Sync>);

impl Trigger {
    pub fn new(action: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(action))
    }

    /// A trigger that does nothing, for a pass that will not be repeated.
    pub fn none() -> Self {
        Self::new(|| {})
    }

    pub fn fire(&self) {
        self.0();
    }
}

/// Remembers that one of its triggers has fired, for a caller that has no queue.
#[derive(Default)]
pub struct TriggerFlag(Arc<AtomicBool>);

impl TriggerFlag {
    pub fn trigger(&self) -> Trigger {
        let flag = Arc::clone(&self.0);
        Trigger::new(move || flag.store(true, Relaxed))
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Clears the flag, and says whether it was set.
    pub fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

/// The triggers of the subjects that wait for a server to recover.
#[derive(Default)]
pub struct TriggerSet(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    triggers: HashMap<u64, Trigger>,
    last_id: u64,
}

/// Keeps a trigger in its [`TriggerSet`].
#[must_use = "the trigger is removed when this is dropped"]
pub struct Registration {
    entries: Arc<Mutex<Entries>>,
    id: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.entries.lock().triggers.remove(&self.id);
    }
}

impl TriggerSet {
    /// Fires `trigger` now if the server `has_recovered`, and otherwise at the next
    /// [`Self::fire_all`]. The question is asked under the lock, so a recovery cannot be missed.
    pub fn add(&self, trigger: &Trigger, has_recovered: impl FnOnce() -> bool) -> Registration {
        let mut entries = self.0.lock();
        entries.last_id += 1;
        let id = entries.last_id;
        if has_recovered() {
            trigger.fire();
        } else {
            entries.triggers.insert(id, trigger.clone());
        }
        let entries = Arc::clone(&self.0);
        Registration { entries, id }
    }

    pub fn fire_all(&self) {
        let triggers = std::mem::take(&mut self.0.lock().triggers);
        triggers.values().for_each(Trigger::fire);
    }
}
