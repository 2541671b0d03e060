//! A plugin's memo: bounded, expiring, and shared by its passes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::limits::Size;

/// What an entry costs beside its key and value.
const ENTRY_OVERHEAD: usize = 128;

pub struct Memo {
    entries: HashMap<Arc<str>, (Instant, Vec<u8>)>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    used: usize,
    capacity: Size,
}

impl Memo {
    pub fn new(capacity: Size) -> Self {
        Self {
            entries: HashMap::new(),
            by_expiry: BTreeSet::new(),
            used: 0,
            capacity,
        }
    }

    pub fn get(&self, key: &str, now: Instant) -> Option<&[u8]> {
        let (expiry, value) = self.entries.get(key)?;
        (*expiry > now).then_some(value)
    }

    /// Makes room by dropping what expires first.
    pub fn set(&mut self, key: &str, value: Vec<u8>, lifetime: Duration, now: Instant) {
        self.remove(key);
        let cost = cost(key, &value);
        if cost > self.capacity.0 {
            return;
        }
        while let Some((expiry, oldest)) = self.by_expiry.first().cloned()
            && (expiry <= now || self.used + cost > self.capacity.0)
        {
            self.remove(&oldest);
        }
        let (key, expiry) = (Arc::<str>::from(key), now + lifetime);
        self.used += cost;
        self.by_expiry.insert((expiry, Arc::clone(&key)));
        self.entries.insert(key, (expiry, value));
    }

    fn remove(&mut self, key: &str) {
        if let Some((key, (expiry, value))) = self.entries.remove_entry(key) {
            self.used -= cost(&key, &value);
            self.by_expiry.remove(&(expiry, key));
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
        let (mut memo, now) = (Memo::new(Size(2 * cost("a", b"1"))), Instant::now());
        let seconds = Duration::from_secs;
        for (key, lifetime) in [("a", 30), ("b", 10), ("c", 20)] {
            memo.set(key, b"1".into(), seconds(lifetime), now);
        }
        memo.set("huge", vec![0; 1000], seconds(60), now);
        let present = |at| ["a", "b", "c", "huge"].map(|key| memo.get(key, at).is_some());
        assert_eq!(present(now), [true, false, true, false]);
        assert_eq!(present(now + seconds(20)), [true, false, false, false]);
    }
}
