//! How the namespaces share one controller's concurrency, on a clock that the caller supplies.
//!
//! A pass cannot be interrupted, and nobody knows beforehand that it will hang. So a namespace may
//! use every worker, and what it holds beyond its share does not keep another from starting.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::kube::Key;

/// A pass that has run this long counts against its own namespace alone. That matters when so many
/// namespaces hang at once that their shares add up to the whole.
const SLOW_PASS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Workers {
    running_by_namespace: HashMap<Arc<str>, usize>,
    /// The running passes that are not slow yet, and when each will be, in that order.
    recent: Vec<(Key, Instant)>,
}

impl Workers {
    pub fn begin(&mut self, key: &Key, now: Instant) {
        let namespace = Arc::clone(&key.namespace);
        *self.running_by_namespace.entry(namespace).or_default() += 1;
        self.recent.push((key.clone(), now + SLOW_PASS));
    }

    pub fn end(&mut self, key: &Key) {
        self.recent.retain(|(other, _)| other != key);
        match self.running_by_namespace.get_mut(&key.namespace) {
            Some(running) if *running > 1 => *running -= 1,
            _ => _ = self.running_by_namespace.remove(&key.namespace),
        }
    }

    pub fn advance(&mut self, now: Instant) {
        self.recent.retain(|&(_, slow_at)| slow_at > now);
    }

    /// Returns when there may be room although no pass has ended.
    pub fn next_change(&self) -> Option<Instant> {
        self.recent.first().map(|&(_, slow_at)| slow_at)
    }

    /// Says whether `namespace` may begin a pass. `None` stands for any namespace with no running
    /// pass. If there is no room for that, there is no room for any other.
    pub fn has_room(&self, namespace: Option<&str>, concurrency: usize) -> bool {
        // A plugin that asks for a concurrency of one may rely on its passes never overlapping.
        if concurrency == 1 {
            return self.running_by_namespace.is_empty();
        }
        let mut others: HashMap<&str, usize> = HashMap::new();
        for (key, _) in &self.recent {
            if namespace != Some(&key.namespace) {
                *others.entry(&key.namespace).or_default() += 1;
            }
        }
        let share = concurrency.div_ceil(others.len() + 1);
        let taken: usize = others.into_values().map(|passes| passes.min(share)).sum();
        let own = namespace.and_then(|namespace| self.running_by_namespace.get(namespace));
        own.unwrap_or(&0) + taken < concurrency
    }
}
