//! A cache that namespaces share, and that none of them can empty for the others.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use lru::LruCache;

use super::units::Size;

/// The bytes that an entry takes in addition to the size that its owner states.
const ENTRY_OVERHEAD: usize = 192;

struct Part<K, V> {
    /// Each value is kept with its cost.
    entries: LruCache<K, (V, usize)>,
    bytes: usize,
}

/// When it is full, the namespace that holds the most loses its least recently used entry.
pub struct FairLru<K, V> {
    by_namespace: HashMap<Arc<str>, Part<K, V>>,
    bytes: usize,
    capacity: Size,
}

impl<K: Hash + Eq, V> FairLru<K, V> {
    pub fn new(capacity: Size) -> Self {
        Self {
            by_namespace: HashMap::new(),
            bytes: 0,
            capacity,
        }
    }

    pub fn get(&mut self, namespace: &str, key: &K) -> Option<&mut V> {
        let part = self.by_namespace.get_mut(namespace)?;
        part.entries.get_mut(key).map(|(value, _)| value)
    }

    /// `size` is what the key and the value hold on the heap.
    pub fn insert(&mut self, namespace: &Arc<str>, key: K, value: V, size: usize) {
        let cost = size + ENTRY_OVERHEAD;
        let part = self.by_namespace.entry(Arc::clone(namespace));
        let part = part.or_insert_with(|| Part {
            entries: LruCache::unbounded(),
            bytes: 0,
        });
        let replaced = part.entries.put(key, (value, cost));
        let freed = replaced.map_or(0, |(_, cost)| cost);
        part.bytes = part.bytes + cost - freed;
        self.bytes = self.bytes + cost - freed;
        while self.bytes > self.capacity.0 {
            self.evict();
        }
    }

    fn evict(&mut self) {
        let largest = self.by_namespace.iter_mut().max_by_key(|it| it.1.bytes);
        let (namespace, part) = largest.expect("some namespace holds the bytes");
        let (_, (_, cost)) = part.entries.pop_lru().expect("empty parts are removed");
        part.bytes -= cost;
        self.bytes -= cost;
        if part.entries.is_empty() {
            let namespace = Arc::clone(namespace);
            self.by_namespace.remove(&namespace);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 1000 - ENTRY_OVERHEAD;

    fn kept(cache: &mut FairLru<u32, ()>, namespace: &str) -> Vec<u32> {
        let is_kept = |key: &u32| cache.get(namespace, key).is_some();
        (0..100).filter(is_kept).collect()
    }

    #[test]
    fn the_least_recently_used_entries_make_room_by_their_size() {
        let mut cache = FairLru::new(Size(4000));
        let namespace = "a".into();
        for key in [0, 1, 2, 3, 3] {
            cache.insert(&namespace, key, (), SIZE);
        }
        cache.get("a", &0);
        cache.insert(&namespace, 4, (), SIZE + 1000);
        assert_eq!(kept(&mut cache, "a"), [0, 3, 4]);
    }

    #[test]
    fn a_flood_from_one_namespace_evicts_its_own_entries() {
        let mut cache = FairLru::new(Size(5000));
        for (namespace, count) in [("quiet", 2), ("loud", 100)] {
            for key in 0..count {
                cache.insert(&namespace.into(), key, (), SIZE);
            }
        }
        cache.insert(&"huge".into(), 0, (), 6000);
        assert_eq!(kept(&mut cache, "quiet"), [0, 1]);
        assert_eq!(kept(&mut cache, "loud"), [97, 98, 99]);
        assert!(!cache.by_namespace.contains_key("huge"));
    }
}
