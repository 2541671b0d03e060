//! Remembers the objects that did not fit in a store, so that no reader concludes that they do not
//! exist.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::index;
use super::object::Object;
use crate::kube::selection::{Key, Operator, Selection};
use crate::util::Digest;

#[derive(Default)]
pub struct LeftOutIndex {
    pub sizes_by_namespace: HashMap<Arc<str>, BTreeMap<Key, usize>>,
    by_name: HashMap<Arc<str>, HashSet<Key>>,
    by_provider_id: HashMap<Digest, HashSet<Key>>,
}

impl LeftOutIndex {
    /// Does nothing for an object that is cached in full.
    pub fn insert(&mut self, object: &Object) {
        let (Some(left_out), key) = (object.left_out(), &object.key) else {
            return;
        };
        let sizes = self.sizes_by_namespace.entry(Arc::clone(&key.namespace));
        sizes.or_default().insert(key.clone(), left_out.size);
        let same_name = self.by_name.entry(Arc::clone(&key.name));
        same_name.or_default().insert(key.clone());
        if let Some(id) = &left_out.provider_id {
            let holders = self.by_provider_id.entry(id.clone());
            holders.or_default().insert(key.clone());
        }
    }

    pub fn remove(&mut self, object: &Object) {
        let (Some(left_out), key) = (object.left_out(), &object.key) else {
            return;
        };
        if let Some(sizes) = self.sizes_by_namespace.get_mut(&key.namespace) {
            sizes.remove(key);
            if sizes.is_empty() {
                self.sizes_by_namespace.remove(&key.namespace);
            }
        }
        index::remove(&mut self.by_name, &key.name, key);
        if let Some(id) = &left_out.provider_id {
            index::remove(&mut self.by_provider_id, id, key);
        }
    }

    /// Whether the object with `key` is left out or, without a key, any object of `namespace`.
    pub fn has(&self, namespace: &str, key: Option<&Key>) -> bool {
        let sizes = self.sizes_by_namespace.get(namespace);
        sizes.is_some_and(|sizes| key.is_none_or(|key| sizes.contains_key(key)))
    }

    /// Whether a list across namespaces names a left-out object, or the namespace of one.
    pub fn has_one_named_by(&self, selection: &Selection) -> bool {
        let wanted = |field: &str| {
            let predicate = selection.predicates.iter().find(|predicate| {
                predicate.operator == Operator::In
                    && predicate.path.segments() == ["metadata", field]
            })?;
            let unquote = |text: &String| serde_json::from_str::<String>(text).ok();
            Some(Vec::from_iter(predicate.values.iter().filter_map(unquote)))
        };
        if self.sizes_by_namespace.is_empty() {
            return false;
        }
        match (wanted("namespace"), wanted("name")) {
            (Some(namespaces), _) => namespaces.iter().any(|it| self.has(it, None)),
            (None, Some(names)) => names.iter().any(|it| self.by_name.contains_key(&**it)),
            (None, None) => false,
        }
    }

    pub fn with_provider_id(&self, id: &str) -> Vec<Key> {
        let holders = self.by_provider_id.get(&Digest::of(id.as_bytes()));
        holders.into_iter().flatten().cloned().collect()
    }
}
