//! The memo: a small key-value cache with expiry, which all passes of one revision share.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::util::Size;

/// What an entry costs beside its key and value.
const ENTRY_OVERHEAD: usize = 128;

struct Entry {
    value: Vec<u8>,
    expiry: Instant,
    /// The namespace of the subject whose pass set the entry.
    namespace: Arc<str>,
}

/// The entries that the passes of one namespace have set.
#[derive(Default)]
struct NamespaceUsage {
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    used: usize,
}

#[derive(Default)]
pub struct Memo {
    entries: HashMap<Arc<str>, Entry>,
    by_namespace: HashMap<Arc<str>, NamespaceUsage>,
    used: usize,
    capacity: Size,
}

impl Memo {
    pub fn new(capacity: Size) -> Self {
        Self {
            capacity,
            ..Self::default()
        }
    }

    pub fn get(&self, key: &str, now: Instant) -> Option<&[u8]> {
        let entry = self.entries.get(key)?;
        (entry.expiry > now).then_some(&entry.value)
    }

    /// Stores an entry. To make room, it drops what has expired, and then what expires first in the
    /// namespace that holds the most.
    pub fn set(
        &mut self,
        namespace: &Arc<str>,
        key: &str,
        value: Vec<u8>,
        lifetime: Duration,
        now: Instant,
    ) {
        self.remove(key);
        let cost = cost(key, &value);
        if cost > self.capacity.0 {
            return;
        }
        while let Some(usage) = self.by_namespace.get(namespace)
            && let Some((expiry, first)) = usage.by_expiry.first().cloned()
            && expiry <= now
        {
            self.remove(&first);
        }
        let key = Arc::<str>::from(key);
        let expiry = now + lifetime;
        let usage = self.by_namespace.entry(Arc::clone(namespace)).or_default();
        usage.by_expiry.insert((expiry, Arc::clone(&key)));
        usage.used += cost;
        self.used += cost;
        let entry = Entry {
            value,
            expiry,
            namespace: Arc::clone(namespace),
        };
        self.entries.insert(Arc::clone(&key), entry);
        while self.used > self.capacity.0 {
            let victim = self.next_to_drop(&key, now);
            self.remove(&victim);
        }
    }

    /// The entry `newest` goes only when it is the last of its namespace.
    fn next_to_drop(&self, newest: &Arc<str>, now: Instant) -> Arc<str> {
        let candidates = self.by_namespace.values().filter_map(|usage| {
            let older = usage.by_expiry.iter().find(|(_, key)| key != newest);
            let (expiry, key) = older.or(usage.by_expiry.first())?;
            Some((*expiry <= now, usage.used, key))
        });
        let (_, _, key) = candidates.max().expect("some entry holds the bytes");
        Arc::clone(key)
    }

    fn remove(&mut self, key: &str) {
        let Some((key, entry)) = self.entries.remove_entry(key) else {
            return;
        };
        let cost = cost(&key, &entry.value);
        self.used -= cost;
        if let Some(usage) = self.by_namespace.get_mut(&entry.namespace) {
            usage.used -= cost;
            usage.by_expiry.remove(&(entry.expiry, key));
            if usage.by_expiry.is_empty() {
                self.by_namespace.remove(&entry.namespace);
            }
        }
    }
}

fn cost(key: &str, value: &[u8]) -> usize {
    key.len() + value.len() + ENTRY_OVERHEAD
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_expire_and_the_soonest_to_expire_makes_room() {
        let mut memo = Memo::new(Size(2 * cost("a", b"1")));
        let now = Instant::now();
        let seconds = Duration::from_secs;
        for (key, lifetime) in [("a", 30), ("b", 10), ("c", 20)] {
            memo.set(&"a".into(), key, b"1".into(), seconds(lifetime), now);
        }
        memo.set(&"a".into(), "huge", vec![0; 1000], seconds(60), now);
        let present = |at| ["a", "b", "c", "huge"].map(|key| memo.get(key, at).is_some());
        assert_eq!(present(now), [true, false, true, false]);
        assert_eq!(present(now + seconds(20)), [true, false, false, false]);
    }

    #[test]
    fn a_flood_from_one_namespace_drops_its_own_entries() {
        let mut memo = Memo::new(Size(10 * cost("00", b"")));
        let now = Instant::now();
        let minute = Duration::from_secs(60);
        memo.set(&"quiet".into(), "ok", Vec::new(), minute, now);
        let loud = "loud".into();
        for key in 10..100 {
            memo.set(&loud, &key.to_string(), Vec::new(), minute * 2, now);
        }
        let present = ["ok", "10", "99"].map(|key| memo.get(key, now).is_some());
        assert_eq!(present, [true, false, true]);
    }
}
