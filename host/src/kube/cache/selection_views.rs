//! Keeps the result of each selection that a reader has subscribed to up to date.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::index::{self, Index, IndexPosition, ViewId};
use super::latest_objects::{Change, Table};
use super::waiters::Waiters;
use crate::kube::{
    Account, CallResult, Charge, FieldPath, Key, Predicate, Projection, Selection, Window,
};

/// Each index costs time on every watch event. Selections beyond this limit scan all objects.
const MAX_INDEXES: usize = 32;
/// Views share at most this many projections. Any further view keeps its own copy.
const MAX_PROJECTIONS: usize = 64;

/// The bytes that a view takes in addition to its selection and its members.
const VIEW_OVERHEAD: usize = 896;
const MEMBER_COST: usize = 64;
/// Indexes serve all namespaces, so they have an account of their own. No namespace has this name.
const INDEX_ACCOUNT: &str = "(indexes)";

/// Hashes the fields that a reader of `selection` sees, or returns `None` if the object does not
/// match.
pub fn fingerprint(selection: &Selection, key: &Key, object: &Value) -> Option<u64> {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    selection.matches(key, object).then(|| {
        let mut hasher = KEYS.build_hasher();
        key.hash(&mut hasher);
        selection.fields.hash_visible(object, &mut hasher);
        hasher.finish()
    })
}

/// A result's digest is the sum of its fingerprints, so one change adjusts it.
pub fn digest(fingerprints: impl Iterator<Item = u64>) -> u64 {
    fingerprints.fold(0, u64::wrapping_add)
}

pub struct View {
    pub selection: Arc<Selection>,
    /// The fingerprint of each matching object.
    pub members: BTreeMap<Key, u64>,
    pub waiters: Waiters,
    total: u64,
    users: usize,
    /// A view of one object by name is in no index.
    position: Option<IndexPosition>,
    /// The view is charged to its first reader. If it outgrows that reader's quota, it loses its
    /// charge and its members. It then triggers its waiters a last time, and their next reads get a
    /// new view.
    charge: Option<Charge>,
}

impl View {
    pub fn digest(&self, window: &Window) -> u64 {
        let members = self.charge.is_some().then_some(&self.members);
        window_digest(members, self.total, window)
    }

    /// Triggers up to `count` outdated waiters, and says whether any are left.
    pub fn release(&mut self, count: usize) -> bool {
        let members = self.charge.is_some().then_some(&self.members);
        let current = |window: &Window| window_digest(members, self.total, window);
        self.waiters.release(count, current)
    }

    /// Says whether the result changed.
    fn update(&mut self, key: &Key, object: Option<&Value>) -> bool {
        let Some(charge) = &mut self.charge else {
            return false;
        };
        let new = object.and_then(|object| fingerprint(&self.selection, key, object));
        let old = match new {
            Some(new) => self.members.insert(key.clone(), new),
            None => self.members.remove(key),
        };
        self.total = self.total.wrapping_sub(old.unwrap_or(0));
        self.total = self.total.wrapping_add(new.unwrap_or(0));
        match (old, new) {
            // Its one member is part of its overhead.
            _ if self.selection.name.is_some() => {}
            (Some(_), None) => charge.set(charge.amount() - MEMBER_COST),
            (None, Some(_)) if charge.grow(MEMBER_COST).is_err() => {
                self.charge = None;
                self.members = BTreeMap::new();
            }
            _ => {}
        }
        old != new
    }
}

fn window_digest(members: Option<&BTreeMap<Key, u64>>, total: u64, window: &Window) -> u64 {
    match members {
        None => u64::MAX,
        Some(_) if *window == Window::default() => total,
        Some(members) => digest(window.over(members).map(|(_, &fingerprint)| fingerprint)),
    }
}

#[derive(Default)]
pub struct Views {
    views: HashMap<ViewId, View>,
    by_selection: HashMap<Arc<Selection>, ViewId>,
    /// Views of one object by name need no index.
    by_key: HashMap<Key, HashSet<ViewId>>,
    indexes: HashMap<Vec<FieldPath>, Index>,
    /// Thousands of views select the same fields, and share one copy of that.
    projections: HashSet<Projection>,
    last_id: ViewId,
}

impl Views {
    pub fn is_empty(&self) -> bool {
        self.views.is_empty()
    }

    pub fn ids(&self) -> Vec<ViewId> {
        self.views.keys().copied().collect()
    }

    pub fn get(&mut self, id: ViewId) -> Option<&mut View> {
        self.views.get_mut(&id)
    }

    /// The view of `selection`, which lasts until each `open` has had its `close`.
    pub fn open(
        &mut self,
        selection: Selection,
        table: &Table,
        account: &Account,
    ) -> CallResult<(ViewId, &View)> {
        let id = match self.by_selection.get(&selection) {
            Some(&id) if self.views[&id].charge.is_some() => id,
            _ => self.create(selection, table, account)?,
        };
        let view = self.views.get_mut(&id).expect("both maps hold every view");
        view.users += 1;
        Ok((id, view))
    }

    pub fn close(&mut self, id: ViewId) {
        let Entry::Occupied(mut view) = self.views.entry(id) else {
            return;
        };
        view.get_mut().users -= 1;
        if view.get().users > 0 {
            return;
        }
        let view = view.remove();
        if self.by_selection.get(&view.selection) == Some(&id) {
            self.by_selection.remove(&view.selection);
        }
        if let Some(key) = view.selection.key() {
            return index::remove(&mut self.by_key, &key, &id);
        }
        if let Some(position) = view.position
            && let Some(index) = self.indexes.get_mut(&position.paths)
        {
            index.detach(&position, id);
        }
    }

    /// An index outlives its last view until this is called, since building one
    /// parses every object.
    pub fn drop_unused(&mut self) {
        self.projections.retain(Projection::is_shared);
        self.indexes.retain(|_, index| index.is_used());
    }

    /// Returns the views whose result changed.
    pub fn apply(&mut self, change: &Change) -> BTreeSet<ViewId> {
        let key = &change.key;
        let by_name = self.by_key.get(key).into_iter().flatten();
        let mut affected = BTreeSet::from_iter(by_name.copied());
        if affected.is_empty() && self.indexes.is_empty() {
            return affected;
        }
        let new = change.new.as_ref().map(|object| object.value());
        if !self.indexes.is_empty() {
            let old = change.old.as_ref().map(|object| object.value());
            for index in self.indexes.values_mut() {
                index.update(key, old.as_ref(), new.as_ref(), &mut affected);
            }
        }
        let update = |view: &mut View| view.update(key, new.as_ref());
        affected.retain(|&id| self.get(id).is_some_and(update));
        affected
    }

    fn create(
        &mut self,
        mut selection: Selection,
        table: &Table,
        account: &Account,
    ) -> CallResult<ViewId> {
        let predicates: usize = selection.predicates.iter().map(Predicate::size).sum();
        let mut size = VIEW_OVERHEAD + predicates;
        match self.projections.get(&selection.fields) {
            Some(known) => selection.fields = known.clone(),
            None => {
                size += selection.fields.size();
                if self.projections.len() < MAX_PROJECTIONS {
                    self.projections.insert(selection.fields.clone());
                }
            }
        }
        let selection = Arc::new(selection);
        let is_list = selection.name.is_none();
        let position = is_list.then(|| self.index_for(&selection, table, account));
        size += position.as_ref().map_or(0, IndexPosition::size);
        let mut view = View {
            selection: Arc::clone(&selection),
            members: BTreeMap::new(),
            waiters: Waiters::default(),
            total: 0,
            users: 0,
            position: None,
            charge: Some(account.charge(size)?),
        };
        self.last_id += 1;
        let id = self.last_id;
        let mut consider = |key: &Key| {
            let object = table.get_visible(key).map(|object| object.value());
            view.update(key, object.as_ref());
        };
        if let Some(key) = selection.key() {
            consider(&key);
            self.by_key.entry(key).or_default().insert(id);
        } else if let Some(position) = position {
            let index = self.indexes.get_mut(&position.paths);
            let index = index.expect("it was just built");
            index.candidates(&position).for_each(consider);
            if view.charge.is_none() {
                return Err(account.refusal());
            }
            index.attach(&position, id);
            view.position = Some(position);
        }
        self.by_selection.insert(selection, id);
        self.views.insert(id, view);
        Ok(id)
    }

    /// Returns the position of `selection`, and builds that index if it is new. If there is no
    /// room for one, the selection looks at every object.
    fn index_for(
        &mut self,
        selection: &Selection,
        table: &Table,
        reader: &Account,
    ) -> IndexPosition {
        let account = reader.quota.account(&INDEX_ACCOUNT.into());
        let mut position = IndexPosition::of(selection);
        let has_room = || {
            self.indexes.len() < MAX_INDEXES
                && account.has_room(table.objects().len() * index::ENTRY_COST)
        };
        if !self.indexes.contains_key(&position.paths) && !has_room() {
            position = IndexPosition::of(&Selection::default());
        }
        let index = self.indexes.entry(position.paths.clone());
        index.or_insert_with(|| {
            let objects = table.visible().map(|(key, object)| (key, object.value()));
            Index::new(position.paths.clone(), objects, account.empty_charge())
        });
        position
    }
}
