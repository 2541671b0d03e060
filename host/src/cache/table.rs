//! The newest known state of each object, merged from a watch and from replies.
//!
//! Replies run ahead of the watch, or behind it, in any order. Versions decide, so
//! an object never goes back to an older state and a deleted one never returns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::object::Object;
use crate::model::selection::Key;

/// What a reply of the API server proved.
#[derive(Clone, Debug)]
pub enum Fact {
    Present(Arc<Object>),
    /// This object has been deleted. The API server does not say at which version.
    Deleted(Arc<Object>),
    /// Nothing had this key at this version.
    Absent(Key, u64),
}

impl Fact {
    pub fn key(&self) -> &Key {
        match self {
            Self::Present(object) | Self::Deleted(object) => &object.key,
            Self::Absent(key, _) => key,
        }
    }
}

#[derive(Debug)]
pub struct Change {
    pub key: Key,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

/// Hides what the watch may yet say about a key, until it reports the deletion too.
struct Tombstone {
    up_to: u64,
    /// Later versions of this object are hidden as well.
    uid: Option<Box<str>>,
}

#[derive(Default)]
pub struct Table {
    objects: BTreeMap<Key, Arc<Object>>,
    tombstones: HashMap<Key, Tombstone>,
    /// The watch has delivered everything up to this version.
    position: u64,
}

impl Table {
    pub fn objects(&self) -> &BTreeMap<Key, Arc<Object>> {
        &self.objects
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Takes in a complete list, and reports what vanished since the last one too.
    pub fn listed(&mut self, version: u64, objects: Vec<Arc<Object>>) -> Vec<Change> {
        let listed: HashMap<_, _> = objects.into_iter().map(|o| (o.key.clone(), o)).collect();
        // A list is never behind an earlier one, unless etcd was restored from a
        // backup. Then no version that we hold means anything.
        let is_restored = version < self.position;
        self.position = version;
        self.tombstones.retain(|key, tombstone| {
            let listed_uid = listed.get(key).map(|object| &object.uid);
            let undead = listed_uid.is_some() && listed_uid == tombstone.uid.as_ref();
            !is_restored && (tombstone.up_to > version || undead)
        });
        let is_gone = |known: &&Arc<Object>| {
            is_restored || (known.version <= version && !listed.contains_key(&known.key))
        };
        let gone: Vec<_> = self.objects.values().filter(is_gone).cloned().collect();
        let mut changes: Vec<_> = gone.iter().filter_map(|o| self.remove(&o.key)).collect();
        changes.extend(listed.into_values().filter_map(|object| self.put(object)));
        changes
    }

    pub fn watched(&mut self, object: Arc<Object>) -> Option<Change> {
        self.position = self.position.max(object.version);
        self.put(object)
    }

    /// `object` carries the version of its deletion.
    pub fn watched_deletion(&mut self, object: &Object) -> Option<Change> {
        self.position = self.position.max(object.version);
        if (self.tombstones.get(&object.key)).is_some_and(|t| t.up_to <= object.version) {
            self.tombstones.remove(&object.key);
        }
        self.remove_up_to(&object.key, object.version)
    }

    pub fn bookmarked(&mut self, version: u64) {
        self.position = self.position.max(version);
        (self.tombstones)
            .retain(|_, tombstone| tombstone.uid.is_some() || tombstone.up_to > version);
    }

    pub fn learn(&mut self, fact: Fact) -> Option<Change> {
        match fact {
            Fact::Present(object) if object.version > self.position => self.put(object),
            Fact::Absent(key, version) if version > self.position => self.bury(key, version, None),
            Fact::Deleted(object) => {
                let known = self.objects.get(&object.key);
                let up_to = match known.filter(|known| known.uid == object.uid) {
                    Some(known) => known.version.max(object.version),
                    None if object.version > self.position => object.version,
                    // The watch has passed this object, and it is gone from here.
                    None => return None,
                };
                self.bury(object.key.clone(), up_to, Some(object.uid.clone()))
            }
            Fact::Present(_) | Fact::Absent(..) => None,
        }
    }

    fn put(&mut self, object: Arc<Object>) -> Option<Change> {
        let key = object.key.clone();
        let hides =
            |t: &Tombstone| object.version <= t.up_to || t.uid.as_ref() == Some(&object.uid);
        if self.tombstones.get(&key).is_some_and(hides)
            || (self.objects.get(&key)).is_some_and(|known| known.version >= object.version)
        {
            return None;
        }
        self.tombstones.remove(&key);
        let old = self.objects.insert(key.clone(), Arc::clone(&object));
        let new = Some(object);
        Some(Change { key, old, new })
    }

    fn bury(&mut self, key: Key, up_to: u64, uid: Option<Box<str>>) -> Option<Change> {
        let known = self.objects.get(&key).map(|object| object.version);
        let buried = self.tombstones.get(&key).map(|tombstone| tombstone.up_to);
        if known.max(buried).is_some_and(|newest| newest > up_to) {
            return None;
        }
        let change = self.remove(&key);
        self.tombstones.insert(key, Tombstone { up_to, uid });
        change
    }

    fn remove_up_to(&mut self, key: &Key, version: u64) -> Option<Change> {
        (self.objects.get(key)?.version <= version).then(|| self.remove(key))?
    }

    fn remove(&mut self, key: &Key) -> Option<Change> {
        let (key, old) = self.objects.remove_entry(key)?;
        let (old, new) = (Some(old), None);
        Some(Change { key, old, new })
    }
}
