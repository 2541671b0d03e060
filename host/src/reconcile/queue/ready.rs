//! The subjects that are due. Namespaces take turns, and within each, news goes before routine.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::kube::selection::Key;

/// One of a namespace's turns in this many goes to routine work, so that news cannot starve it.
const ROUTINE_SHARE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Something changed, or a plugin's own timer is due.
    Change,
    /// A resync, a swap, or an object found by a list.
    Routine,
}

/// A subject's priority, and the number of its arrival.
pub type Position = (Priority, u64);

#[derive(Default)]
struct Line {
    subjects: BTreeMap<Position, Key>,
    turns: u64,
}

#[derive(Default)]
pub struct Ready {
    /// None of these is empty.
    lines_by_namespace: HashMap<Arc<str>, Line>,
    /// The namespaces of those lines, in the order of their next turns.
    order: VecDeque<Arc<str>>,
    arrivals: u64,
    count: usize,
}

impl Ready {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds a subject, or moves one that stands at `previous`.
    pub fn put(&mut self, key: &Key, priority: Priority, previous: Option<Position>) -> Position {
        let line = self.lines_by_namespace.entry(Arc::clone(&key.namespace));
        let line = line.or_insert_with(|| {
            self.order.push_back(Arc::clone(&key.namespace));
            Line::default()
        });
        match previous {
            Some(previous) => _ = line.subjects.remove(&previous),
            None => self.count += 1,
        }
        self.arrivals += 1;
        line.subjects.insert((priority, self.arrivals), key.clone());
        (priority, self.arrivals)
    }

    /// Takes a subject of the first namespace that `has_room`. Those before it keep their places.
    pub fn take(&mut self, has_room: impl Fn(&str) -> bool) -> Option<Key> {
        let index = self
            .order
            .iter()
            .position(|namespace| has_room(namespace))?;
        let namespace = self.order.remove(index)?;
        let line = self.lines_by_namespace.get_mut(&namespace)?;
        line.turns += 1;
        let first_routine = line.subjects.range((Priority::Routine, 0)..).next();
        let overdue = first_routine.filter(|_| line.turns.is_multiple_of(ROUTINE_SHARE));
        let (&position, _) = overdue.or(line.subjects.first_key_value())?;
        let key = line.subjects.remove(&position);
        if line.subjects.is_empty() {
            self.lines_by_namespace.remove(&namespace);
        } else {
            self.order.push_back(namespace);
        }
        self.count -= 1;
        key
    }
}
