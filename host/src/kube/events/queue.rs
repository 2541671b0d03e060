//! The events that wait to be sent. Namespaces take turns, and the namespace with the most waiting
//! events loses one when the queue is full.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

pub struct EventQueue<T> {
    /// No namespace's queue is empty.
    by_namespace: HashMap<Arc<str>, VecDeque<T>>,
    rotation: VecDeque<Arc<str>>,
    length: usize,
    capacity: usize,
}

impl<T> EventQueue<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            by_namespace: HashMap::new(),
            rotation: VecDeque::new(),
            length: 0,
            capacity,
        }
    }

    /// If the queue is full, this returns the newest event of the namespace that has the most.
    pub fn push(&mut self, namespace: &Arc<str>, event: T) -> Option<T> {
        let mut dropped = None;
        if self.length < self.capacity {
            self.length += 1;
        } else {
            let own = self.by_namespace.get(namespace).map_or(0, VecDeque::len);
            let queues = self.by_namespace.values_mut();
            let longest = queues.max_by_key(|queue| queue.len());
            match longest.filter(|queue| queue.len() > own + 1) {
                Some(queue) => dropped = queue.pop_back(),
                None => return Some(event),
            }
        }
        let queue = self.by_namespace.entry(Arc::clone(namespace)).or_default();
        if queue.is_empty() {
            self.rotation.push_back(Arc::clone(namespace));
        }
        queue.push_back(event);
        dropped
    }

    pub fn pop(&mut self) -> Option<T> {
        let namespace = self.rotation.pop_front()?;
        let queue = self.by_namespace.get_mut(&namespace)?;
        let event = queue.pop_front();
        if queue.is_empty() {
            self.by_namespace.remove(&namespace);
        } else {
            self.rotation.push_back(namespace);
        }
        self.length -= 1;
        event
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_fills_the_queue_neither_drops_nor_delays_anothers_events() {
        let mut queue = EventQueue::new(6);
        let loud = "loud".into();
        let quiet = "quiet".into();
        let dropped = Vec::from_iter((1..=7).filter_map(|event| queue.push(&loud, event)));
        assert_eq!(dropped, [7]);
        assert_eq!(queue.push(&quiet, 101), Some(6));
        assert_eq!(queue.push(&quiet, 102), Some(5));
        assert_eq!(queue.push(&loud, 8), Some(8));
        let sent = Vec::from_iter(std::iter::from_fn(|| queue.pop()));
        assert_eq!(sent, [1, 101, 2, 102, 3, 4]);
        assert_eq!(queue.push(&loud, 9), None);
    }
}
