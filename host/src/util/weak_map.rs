//! Values that are shared by key for as long as somebody holds them.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// It needs no limit and evicts nothing, because its size follows the number of values in use.
pub struct WeakMap<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> WeakMap<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key).and_then(Weak::upgrade)
    }

    /// `create` runs under the map's lock.
    pub fn get_or_create(&self, key: K, create: impl FnOnce() -> Arc<V>) -> Arc<V> {
        let mut entries = self.0.lock();
        if let Some(value) = entries.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        if entries.len() == entries.capacity() {
            entries.retain(|_, value| value.strong_count() > 0);
            // With room for as many again, the cost of this sweep is spread over them.
            let in_use = entries.len();
            entries.reserve(in_use);
        }
        let value = create();
        entries.insert(key, Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_it_is_held_and_the_others_are_forgotten() {
        let map = WeakMap::default();
        let held = map.get_or_create(0, || Arc::new("first"));
        for key in 1..10_000 {
            map.get_or_create(key, || Arc::new("passing"));
        }
        assert!(map.0.lock().len() < 16);
        assert_eq!(*map.get_or_create(0, || Arc::new("second")), "first");
        drop(held);
        assert_eq!(map.get(&0), None);
    }
}
