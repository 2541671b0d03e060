//! The memo: a small key-value cache with expiry, which all passes of one revision share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use crate::capi::Cause;
use crate::util::Size;

/// What an entry costs beside its key and value.
const ENTRY_OVERHEAD: usize = 128;

/// What a member of a fetched object costs beside its name and value.
const MEMBER_OVERHEAD: usize = 64;

pub enum MemoValue {
    Bytes(Vec<u8>),
    Fetched(Fetched),
}

/// The result of a fetch that passes share.
pub enum Fetched {
    /// The members are kept apart, so that a pass can read one without decoding the others.
    Object(BTreeMap<String, Box<RawValue>>),
    Other(Box<RawValue>),
    Failure {
        cause: Cause,
        is_outage: bool,
    },
}

impl MemoValue {
    fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Fetched(Fetched::Object(members)) => members
                .iter()
                .map(|(name, value)| name.len() + value.get().len() + MEMBER_OVERHEAD)
                .sum(),
            Self::Fetched(Fetched::Other(value)) => value.get().len(),
            Self::Fetched(Fetched::Failure { cause, .. }) => cause.message.len(),
        }
    }
}

struct Entry {
    value: MemoValue,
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
        match &self.entries.get(key).filter(|it| it.expiry > now)?.value {
            MemoValue::Bytes(bytes) => Some(bytes),
            MemoValue::Fetched(_) => None,
        }
    }

    /// Returns the result of a fetch, and how long it is still kept.
    pub fn fetched(&self, key: &str, now: Instant) -> Option<(&Fetched, Duration)> {
        let entry = self.entries.get(key).filter(|it| it.expiry > now)?;
        match &entry.value {
            MemoValue::Fetched(fetched) => Some((fetched, entry.expiry - now)),
            MemoValue::Bytes(_) => None,
        }
    }

    /// Stores an entry. To make room, it drops what has expired, and then what expires first in the
    /// namespace that holds the most.
    pub fn set(
        &mut self,
        namespace: &Arc<str>,
        key: &str,
        value: MemoValue,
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

fn cost(key: &str, value: &MemoValue) -> usize {
    key.len() + value.size() + ENTRY_OVERHEAD
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(count: usize) -> MemoValue {
        MemoValue::Bytes(vec![0; count])
    }

    #[test]
    fn entries_expire_and_the_soonest_to_expire_makes_room() {
        let mut memo = Memo::new(Size(2 * cost("a", &bytes(1))));
        let now = Instant::now();
        let seconds = Duration::from_secs;
        for (key, lifetime) in [("a", 30), ("b", 10), ("c", 20)] {
            memo.set(&"a".into(), key, bytes(1), seconds(lifetime), now);
        }
        memo.set(&"a".into(), "huge", bytes(1000), seconds(60), now);
        let present = |at| ["a", "b", "c", "huge"].map(|key| memo.get(key, at).is_some());
        assert_eq!(present(now), [true, false, true, false]);
        assert_eq!(present(now + seconds(20)), [true, false, false, false]);
    }

    #[test]
    fn a_flood_from_one_namespace_drops_its_own_entries() {
        let mut memo = Memo::new(Size(10 * cost("00", &bytes(0))));
        let now = Instant::now();
        let minute = Duration::from_secs(60);
        memo.set(&"quiet".into(), "ok", bytes(0), minute, now);
        let loud = "loud".into();
        for key in 10..100 {
            memo.set(&loud, &key.to_string(), bytes(0), minute * 2, now);
        }
        let present = ["ok", "10", "99"].map(|key| memo.get(key, now).is_some());
        assert_eq!(present, [true, false, true]);
    }
}
