//! The newest known state of each object, merged from a watch and from replies.
//!
//! Replies run ahead of the watch, or behind it, in any order. Versions decide, so
//! an object never goes back to an older state and a deleted one never returns,
//! unless a list says so.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::object::Object;
use crate::kube::selection::Key;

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

impl Change {
    /// Returns the change as readers see it. To them, an object that is left out is absent.
    pub(super) fn visible(&self) -> Option<Self> {
        let [old, new] = [&self.old, &self.new].map(|it| it.clone().filter(|it| !it.is_left_out()));
        let key = self.key.clone();
        (old.is_some() || new.is_some()).then_some(Self { key, old, new })
    }
}

/// Hides a deleted object's late watch events, until the watch reports the deletion too.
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
    /// While a list is in flight, this holds the keys that replies have changed since it began.
    learned_during_list: Option<HashSet<Key>>,
}

/// The version that a table held for one key at some moment.
#[derive(Clone, Copy)]
pub struct KnownVersion {
    version: Option<u64>,
    position: u64,
}

impl KnownVersion {
    /// Whether the reply to a later read is older than this, which only a restore of etcd explains.
    pub fn is_contradicted_by(self, fact: &Fact) -> bool {
        match fact {
            Fact::Present(object) => {
                Some(object.version) < self.version
                    || (object.version <= self.position && Some(object.version) != self.version)
            }
            Fact::Absent(_, version) => *version < self.position || Some(*version) < self.version,
            Fact::Deleted(_) => false,
        }
    }
}

impl Table {
    pub fn objects(&self) -> &BTreeMap<Key, Arc<Object>> {
        &self.objects
    }

    /// Returns the objects that are not left out.
    pub fn visible(&self) -> impl Iterator<Item = (&Key, &Arc<Object>)> {
        self.objects.iter().filter(|(_, it)| !it.is_left_out())
    }

    pub fn get_visible(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key).filter(|it| !it.is_left_out())
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The caller must call this before it sends a list request.
    pub fn begin_list(&mut self) {
        self.learned_during_list = Some(HashSet::new());
    }

    /// Applies a complete list. The changes include the objects that have vanished since the last
    /// one.
    ///
    /// A list overrides everything that was known when it began, whatever the versions say, because
    /// a restore of etcd takes objects back to older versions.
    pub fn listed(&mut self, version: u64, objects: Vec<Arc<Object>>) -> Vec<Change> {
        let listed: HashMap<_, _> = objects.into_iter().map(|o| (o.key.clone(), o)).collect();
        let recent = self.learned_during_list.take();
        // A list that is behind the watch proves a restore, so no reply before it counts.
        let is_restored = version < self.position;
        let recent = recent.filter(|_| !is_restored).unwrap_or_default();
        self.position = version;
        self.tombstones.retain(|key, tombstone| {
            let listed_uid = listed.get(key).map(|object| &object.uid);
            let is_still_listed = listed_uid.is_some() && listed_uid == tombstone.uid.as_ref();
            recent.contains(key) && (tombstone.up_to > version || is_still_listed)
        });
        let is_outdated = |known: &&Arc<Object>| {
            (known.version <= version || !recent.contains(&known.key))
                && listed.get(&known.key) != Some(known)
        };
        let outdated = self.objects.values().filter(is_outdated);
        let outdated = Vec::from_iter(outdated.map(|old| old.key.clone()));
        let mut changes = Vec::new();
        for key in outdated {
            changes.extend(match listed.get(&key) {
                Some(new) => Some(self.insert(Arc::clone(new))),
                None => self.remove(&key),
            });
        }
        changes.extend(listed.into_values().filter_map(|object| self.put(object)));
        changes
    }

    /// Returns what is known of `key`, for comparison with the reply to a later read.
    pub fn known_version(&self, key: &Key) -> KnownVersion {
        KnownVersion {
            version: self.objects.get(key).map(|object| object.version),
            position: self.position,
        }
    }

    pub fn watched(&mut self, object: Arc<Object>) -> Option<Change> {
        self.position = self.position.max(object.version);
        self.put(object)
    }

    /// `object` carries the version of its deletion.
    pub fn watched_deletion(&mut self, object: &Object) -> Option<Change> {
        self.position = self.position.max(object.version);
        let tombstone = self.tombstones.get(&object.key);
        if tombstone.is_some_and(|it| it.up_to <= object.version) {
            self.tombstones.remove(&object.key);
        }
        let known = self.objects.get(&object.key)?;
        (known.version <= object.version).then(|| self.remove(&object.key))?
    }

    pub fn bookmarked(&mut self, version: u64) {
        self.position = self.position.max(version);
        self.tombstones
            .retain(|_, tombstone| tombstone.uid.is_some() || tombstone.up_to > version);
    }

    /// Applies a reply, unless the watch or another reply has brought something newer.
    pub fn learn(&mut self, fact: Fact) -> Option<Change> {
        match fact {
            Fact::Present(object) if self.is_left_out(&object) => Some(self.insert(object)),
            Fact::Present(object) if object.version > self.position => self.put(object),
            Fact::Absent(key, version) if version > self.position => {
                self.add_tombstone(key, version, None)
            }
            Fact::Deleted(object) => {
                let known = self.objects.get(&object.key);
                let up_to = match known.filter(|known| known.uid == object.uid) {
                    Some(known) => known.version.max(object.version),
                    None if object.version > self.position => object.version,
                    // The watch has passed this object, and it is gone from here.
                    None => return None,
                };
                self.add_tombstone(object.key.clone(), up_to, Some(object.uid.clone()))
            }
            Fact::Present(_) | Fact::Absent(..) => None,
        }
    }

    fn is_left_out(&self, object: &Object) -> bool {
        let known = self.objects.get(&object.key);
        known.is_some_and(|known| known.is_left_out() && known.version == object.version)
    }

    /// Stores `object`, unless a tombstone hides it or the table has it in the same or a later
    /// version.
    fn put(&mut self, object: Arc<Object>) -> Option<Change> {
        let key = &object.key;
        let hides =
            |it: &Tombstone| object.version <= it.up_to || it.uid.as_ref() == Some(&object.uid);
        let known = self.objects.get(key).map(|known| known.version);
        if self.tombstones.get(key).is_some_and(hides) || known >= Some(object.version) {
            return None;
        }
        self.tombstones.remove(key);
        self.note_reply(key);
        Some(self.insert(object))
    }

    fn insert(&mut self, object: Arc<Object>) -> Change {
        let key = object.key.clone();
        let old = self.objects.insert(key.clone(), Arc::clone(&object));
        let new = Some(object);
        Change { key, old, new }
    }

    fn add_tombstone(&mut self, key: Key, up_to: u64, uid: Option<Box<str>>) -> Option<Change> {
        let known = self.objects.get(&key).map(|object| object.version);
        let tombstoned = self.tombstones.get(&key).map(|tombstone| tombstone.up_to);
        if known.max(tombstoned).is_some_and(|newest| newest > up_to) {
            return None;
        }
        let change = self.remove(&key);
        self.note_reply(&key);
        self.tombstones.insert(key, Tombstone { up_to, uid });
        change
    }

    fn note_reply(&mut self, key: &Key) {
        if let Some(keys) = &mut self.learned_during_list {
            keys.insert(key.clone());
        }
    }

    fn remove(&mut self, key: &Key) -> Option<Change> {
        let (key, old) = self.objects.remove_entry(key)?;
        Some(Change {
            key,
            old: Some(old),
            new: None,
        })
    }
}
