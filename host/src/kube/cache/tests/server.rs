//! A model of the API server, whose watch and replies arrive when a test says so.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::kube::cache::accounting::Payer;
use crate::kube::cache::latest_objects::Fact;
use crate::kube::cache::read_set::{Effect, ReadSet};
use crate::kube::cache::{Object, Store};
use crate::kube::{Key, Predicate, Projection, Quota, Resource, Selection};
use crate::util::merge_patch;

/// The state of one key as of one version.
#[derive(Clone)]
pub struct Entry {
    pub object: Arc<Object>,
    pub is_deleted: bool,
}

pub struct Server {
    pub store: Arc<Store>,
    /// Entry `n` has the version `n + 1`.
    pub log: Vec<Entry>,
    /// How much of the log the watch has delivered.
    pub watched: usize,
    /// The version of a list that is on its way.
    listing: Option<usize>,
}

/// A write that has been committed, and whose reply is on its way.
pub struct Reply {
    pub entry: Entry,
    effect: Effect,
}

impl Reply {
    pub fn is_create(&self) -> bool {
        self.effect.patch.is_none()
    }
}

pub fn key(name: impl ToString) -> Key {
    Key::new("", &name.to_string())
}

pub fn having(path: &[&str], value: &str) -> Selection {
    Selection::matching(Predicate::equals(path, value), Projection::default())
}

/// Returns a store that has seen an empty list.
pub fn store_of(resource: Resource, payer: Payer) -> Arc<Store> {
    let store = Store::new(resource.into(), None, payer);
    store.listed(0, Vec::new());
    store
}

impl Server {
    pub fn new() -> Self {
        let things = Resource::new("a.io/v1", "Thing", "things", false);
        Self {
            store: store_of(things, Payer::Namespaces(Quota::unlimited())),
            log: Vec::new(),
            watched: 0,
            listing: None,
        }
    }

    pub fn objects(&self) -> BTreeMap<Key, Arc<Object>> {
        self.objects_at(self.log.len())
    }

    fn objects_at(&self, version: usize) -> BTreeMap<Key, Arc<Object>> {
        let entries = self.log[..version].iter();
        let last = BTreeMap::from_iter(entries.map(|entry| (&entry.object.key, entry)));
        let live = last.into_iter().filter(|(_, entry)| !entry.is_deleted);
        live.map(|(key, entry)| (key.clone(), Arc::clone(&entry.object)))
            .collect()
    }

    /// Creates or patches; `conditional` is on the version that is current.
    pub fn put(&mut self, key: &Key, patch: Value, conditional: bool) -> Reply {
        let current = self.objects().remove(key);
        let fresh =
            || json!({"metadata": {"name": key.name, "uid": format!("u{}", self.log.len())}});
        let mut value = current.as_ref().map_or_else(fresh, |object| object.value());
        merge_patch::apply(&mut value, &patch);
        let mut reply = self.commit(key, value, false);
        reply.effect.patch = current.is_some().then_some(patch);
        reply.effect.precondition = current.filter(|_| conditional).map(|object| object.version);
        reply
    }

    pub fn delete(&mut self, key: &Key) -> Option<Reply> {
        let value = self.objects().get(key)?.value();
        Some(self.commit(key, value, true))
    }

    fn commit(&mut self, key: &Key, mut value: Value, is_deleted: bool) -> Reply {
        value["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
        let object = Object::parse(value.to_string().as_bytes(), &self.store.resource).unwrap();
        let effect = Effect {
            key: key.clone(),
            before: self.store.peek(key),
            after: (!is_deleted).then(|| Arc::clone(&object)),
            patch: None,
            precondition: None,
        };
        let entry = Entry { object, is_deleted };
        self.log.push(entry.clone());
        Reply { entry, effect }
    }

    /// Hands a reply to the cache and to the pass that wrote, as a real write does.
    pub fn acknowledge(&self, reply: Reply, reads: &mut ReadSet) {
        let Reply { entry, effect } = reply;
        let is_same = |known: &&Arc<Object>| known.uid == entry.object.uid;
        let fact = match effect.before.as_ref().filter(is_same) {
            _ if !entry.is_deleted => Fact::Present(entry.object),
            Some(known) => Fact::Deleted(Arc::clone(known)),
            None => self.look_up(&effect.key),
        };
        self.store.learn(fact, "v1");
        reads.wrote(&[Arc::clone(&self.store)], &effect);
    }

    /// The answer to a live read.
    pub fn look_up(&self, key: &Key) -> Fact {
        let absent = || Fact::Absent(key.clone(), self.log.len() as u64);
        let found = self.objects().remove(key);
        found.map_or_else(absent, Fact::Present)
    }

    /// Says whether there was an event left to deliver.
    pub fn deliver_event(&mut self) -> bool {
        if let Some(version) = self.listing.take() {
            self.relist(version);
            return true;
        }
        let Some(Entry { object, is_deleted }) = self.log.get(self.watched).cloned() else {
            return false;
        };
        self.watched += 1;
        self.store.advance(|table| {
            if is_deleted {
                table.watched_deletion(&object)
            } else {
                table.watched(object)
            }
        });
        true
    }

    pub fn catch_up(&mut self) {
        while self.deliver_event() {}
    }

    /// Takes a list now, which arrives in place of the next event.
    pub fn begin_list(&mut self) {
        self.store.begin_list();
        self.listing = Some(self.log.len());
    }

    /// Goes back to the objects of `backup`, as a restore of etcd that bumps its revision.
    pub fn restore(&mut self, backup: usize) {
        self.store.begin_list();
        let objects = self.objects_at(backup).into_values().collect();
        self.store.listed(self.log.len() as u64 + 1000, objects);
    }

    /// Replaces the watch with a list that was taken at `version`.
    pub fn relist(&mut self, version: usize) {
        self.watched = version;
        let objects = self.objects_at(version).into_values().collect();
        self.store.listed(version as u64, objects);
    }
}
