//! The subjects that are due. Namespaces go round robin, and within each, changes go first.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::kube::Key;

/// One in this many of a namespace's passes is routine work, so that changes cannot starve it.
const ROUTINE_PERIOD: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Something changed, or a plugin's own timer is due.
    Change,
    /// A resync, a new revision, or an object found by a list.
    Routine,
}

/// A subject's priority, and the number of its arrival.
pub type Position = (Priority, u64);

#[derive(Default)]
struct NamespaceQueue {
    subjects: BTreeMap<Position, Key>,
    taken: u64,
}

#[derive(Default)]
pub struct Ready {
    /// None of these queues is empty.
    queues_by_namespace: HashMap<Arc<str>, NamespaceQueue>,
    /// The namespaces that have a queue, in the order in which they are served.
    order: VecDeque<Arc<str>>,
    arrivals: u64,
    pub count: usize,
}

impl Ready {
    /// Adds a subject, or moves one that is at `previous`.
    pub fn put(&mut self, key: &Key, priority: Priority, previous: Option<Position>) -> Position {
        let queue = self.queues_by_namespace.entry(Arc::clone(&key.namespace));
        let queue = queue.or_insert_with(|| {
            self.order.push_back(Arc::clone(&key.namespace));
            NamespaceQueue::default()
        });
        match previous {
            Some(previous) => _ = queue.subjects.remove(&previous),
            None => self.count += 1,
        }
        self.arrivals += 1;
        let position = (priority, self.arrivals);
        queue.subjects.insert(position, key.clone());
        position
    }

    /// Takes a subject of the first namespace that `has_room`. Skipped namespaces keep their places.
    pub fn take(&mut self, has_room: impl Fn(&str) -> bool) -> Option<Key> {
        let index = self.order.iter().position(|it| has_room(it))?;
        let namespace = self.order.remove(index)?;
        let queue = self.queues_by_namespace.get_mut(&namespace)?;
        queue.taken += 1;
        let first_routine = queue.subjects.range((Priority::Routine, 0)..).next();
        let overdue = first_routine.filter(|_| queue.taken.is_multiple_of(ROUTINE_PERIOD));
        let (&position, _) = overdue.or(queue.subjects.first_key_value())?;
        let key = queue.subjects.remove(&position);
        if queue.subjects.is_empty() {
            self.queues_by_namespace.remove(&namespace);
        } else {
            self.order.push_back(namespace);
        }
        self.count -= 1;
        key
    }
}
