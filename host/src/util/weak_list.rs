//! A list of things that are kept alive elsewhere.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub struct WeakList<T>(Mutex<Vec<Weak<T>>>);

impl<T> Default for WeakList<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> WeakList<T> {
    pub fn add(&self, item: &Arc<T>) {
        let mut items = self.0.lock();
        items.retain(|item| item.strong_count() > 0);
        items.push(Arc::downgrade(item));
    }

    /// Returns the items that are still alive, in the order in which they were added.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
