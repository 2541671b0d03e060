//! Indexes objects and views by field values. A new view finds the objects that may match it, and a
//! changed object finds the views that it may affect, without a scan.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::kube::{Charge, FieldPath, Key, Operator, Predicate, Selection};
use crate::util::compact_set::Set;

pub type ViewId = u64;

/// A hash of one value for each indexed path. A collision only costs a comparison.
type Bucket = u64;

/// This bucket holds objects with very many values, or with several values at several paths, which
/// would otherwise fill a bucket for each combination. They are candidates for every view.
const CATCH_ALL: Bucket = 0;
const MAX_VALUES: usize = 64;

/// The bytes that an object or a view takes when it is alone in its bucket.
pub const ENTRY_COST: usize = 192;

/// The position of a selection: the index over `paths`, and its buckets in that index.
pub struct IndexPosition {
    pub paths: Vec<FieldPath>,
    buckets: Vec<Bucket>,
}

impl IndexPosition {
    /// Uses all of the selection's equalities together, so that it does not matter
    /// which of them is the selective one.
    pub fn of(selection: &Selection) -> Self {
        let in_namespace = |name: &str| Predicate::equals(&["metadata", "namespace"], name);
        let namespace = selection.namespace.as_deref().map(in_namespace);
        let predicates = selection.predicates.iter().chain(&namespace);
        let (mut used, alternatives): (Vec<_>, Vec<_>) = predicates
            .filter(|predicate| predicate.operator == Operator::In)
            .partition(|predicate| predicate.values.len() == 1);
        used.extend(alternatives.first());
        Self {
            paths: used.iter().map(|it| it.path.clone()).collect(),
            buckets: combinations(used.iter().map(|predicate| &predicate.values)),
        }
    }

    /// Estimates the bytes that the position takes, here and in its index.
    pub fn size(&self) -> usize {
        let paths: usize = self.paths.iter().map(FieldPath::size).sum();
        paths + self.buckets.len() * ENTRY_COST
    }
}

pub struct Index {
    paths: Vec<FieldPath>,
    objects: HashMap<Bucket, HashSet<Key>>,
    views: HashMap<Bucket, HashSet<ViewId>>,
    /// The charge is never refused. It follows the number of objects, which their own quota bounds.
    charge: Charge,
}

impl Index {
    pub fn new<'a>(
        paths: Vec<FieldPath>,
        objects: impl Iterator<Item = (&'a Key, Value)>,
        charge: Charge,
    ) -> Self {
        let mut index = Self {
            paths,
            objects: HashMap::new(),
            views: HashMap::new(),
            charge,
        };
        for (key, object) in objects {
            index.update(key, None, Some(&object), &mut BTreeSet::new());
        }
        index
    }

    pub fn candidates(&self, position: &IndexPosition) -> impl Iterator<Item = &Key> {
        let buckets = position.buckets.iter().chain([&CATCH_ALL]);
        buckets.filter_map(|it| self.objects.get(it)).flatten()
    }

    pub fn attach(&mut self, position: &IndexPosition, view: ViewId) {
        for &bucket in &position.buckets {
            self.views.entry(bucket).or_default().insert(view);
        }
    }

    pub fn detach(&mut self, position: &IndexPosition, view: ViewId) {
        for bucket in &position.buckets {
            remove(&mut self.views, bucket, &view);
        }
    }

    pub fn is_used(&self) -> bool {
        !self.views.is_empty()
    }

    /// Moves an object between buckets, and adds the views of both to `affected`.
    pub fn update(
        &mut self,
        key: &Key,
        old: Option<&Value>,
        new: Option<&Value>,
        affected: &mut BTreeSet<ViewId>,
    ) {
        let [old, new] = [old, new].map(|object| object.map_or_else(Vec::new, |o| self.buckets(o)));
        if old != new {
            let amount = self.charge.amount() + new.len() * ENTRY_COST - old.len() * ENTRY_COST;
            self.charge.set(amount);
            for bucket in &old {
                remove(&mut self.objects, bucket, key);
            }
            for &bucket in &new {
                self.objects.entry(bucket).or_default().insert(key.clone());
            }
        }
        for bucket in old.iter().chain(&new) {
            match *bucket {
                CATCH_ALL => affected.extend(self.views.values().flatten()),
                _ => affected.extend(self.views.get(bucket).into_iter().flatten()),
            }
        }
    }

    fn buckets(&self, object: &Value) -> Vec<Bucket> {
        let texts = |path: &FieldPath| path.values(object).iter().map(|v| v.to_string()).collect();
        let values: Vec<Set<String>> = self.paths.iter().map(texts).collect();
        let paths_with_several = values.iter().filter(|values| values.len() > 1).count();
        if paths_with_several > 1 || values.iter().any(|values| values.len() > MAX_VALUES) {
            return vec![CATCH_ALL];
        }
        combinations(values.iter())
    }
}

fn combinations<'a>(values_by_path: impl Iterator<Item = &'a Set<String>>) -> Vec<Bucket> {
    let extend = |bucket: Bucket, value: &String| {
        let mut hasher = DefaultHasher::new();
        (bucket, value).hash(&mut hasher);
        hasher.finish()
    };
    values_by_path.fold(vec![!CATCH_ALL], |buckets, values| {
        let each = |&bucket| values.iter().map(move |value| extend(bucket, value));
        buckets.iter().flat_map(each).collect()
    })
}

pub(super) fn remove<K: Hash + Eq, V: Hash + Eq>(
    map: &mut HashMap<K, HashSet<V>>,
    key: &K,
    value: &V,
) {
    if let Some(set) = map.get_mut(key) {
        set.remove(value);
        if set.is_empty() {
            map.remove(key);
        }
    }
}
