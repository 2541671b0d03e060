//! The subjects that wait for one view to change, and what each of them saw.
//!
//! A thousand machines may wait for one free host. Waking them all for each host
//! would take a million passes, so they are released a few at a time. Once the host
//! is taken, the view is again what the rest saw, and they stay asleep. Namespaces take turns
//! at being released, so a machine does not wait for the thousand of another tenant.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use crate::kube::{Trigger, Window};

#[derive(Clone)]
pub struct WaiterId {
    pub namespace: Arc<str>,
    /// No other waiter of the store has it.
    pub number: u64,
}

/// A digest of a read's result, or `None` for a read that failed.
pub type Seen = Option<u64>;

/// Up to this many outdated waiters are released at once. More are released one by one.
const MAX_RELEASED_TOGETHER: usize = 4;

/// Waiters of one namespace that saw the same result, and so become outdated together.
struct Group {
    namespace: Arc<str>,
    window: Window,
    seen: Seen,
    /// The members are sorted by their numbers.
    members: VecDeque<(u64, Trigger)>,
}

/// Most views have one waiter, and there are several views for each object, so nothing
/// here starts out with room for more.
#[derive(Default)]
pub struct Waiters {
    /// The groups are sorted by namespace, and within a namespace by how long they have waited.
    groups: Vec<Group>,
    /// The namespace of the waiter that was released last.
    last_released: Option<Arc<str>>,
    /// The waiters that have been released and have not finished their next pass.
    released: HashSet<u64>,
}

impl Waiters {
    /// The number of `id` must be higher than any before.
    pub fn join(&mut self, id: &WaiterId, window: &Window, seen: Seen, trigger: Trigger) {
        let range = self.groups_of(&id.namespace);
        let mut recent = self.groups[range.clone()].iter_mut().rev();
        match recent.find(|group| group.seen == seen && group.window == *window) {
            Some(alike) => alike.members.push_back((id.number, trigger)),
            None => {
                let group = Group {
                    namespace: Arc::clone(&id.namespace),
                    window: window.clone(),
                    seen,
                    members: [(id.number, trigger)].into(),
                };
                self.groups.reserve_exact(1);
                self.groups.insert(range.end, group);
            }
        }
    }

    pub fn leave(&mut self, id: &WaiterId) -> Option<Trigger> {
        let (index, place) = self.groups_of(&id.namespace).find_map(|index| {
            let members = &self.groups[index].members;
            let place = members.binary_search_by_key(&id.number, |it| it.0).ok()?;
            Some((index, place))
        })?;
        let (_, trigger) = self.groups[index].members.remove(place)?;
        if self.groups[index].members.is_empty() {
            self.groups.remove(index);
        }
        Some(trigger)
    }

    /// Forgets a waiter, and says whether it had been released.
    pub fn finish(&mut self, id: &WaiterId) -> bool {
        self.leave(id);
        self.released.remove(&id.number)
    }

    /// Triggers `count` of the waiters whose result differs from `current`, or all if they are few.
    /// Says whether any are left.
    pub fn release(&mut self, count: usize, current: impl Fn(&Window) -> u64) -> bool {
        let mut outdated = self.outdated(count.max(MAX_RELEASED_TOGETHER) + 1, current);
        let has_more = outdated.len() > count.max(MAX_RELEASED_TOGETHER);
        if has_more {
            outdated.truncate(count);
        }
        for id in outdated {
            self.released.insert(id.number);
            if let Some(trigger) = self.leave(&id) {
                trigger.fire();
            }
            self.last_released = Some(id.namespace);
        }
        has_more
    }

    /// Returns the next `limit` outdated waiters: the first of each namespace, then the second, and
    /// so on.
    fn outdated(&self, limit: usize, current: impl Fn(&Window) -> u64) -> Vec<WaiterId> {
        let last = self.last_released.as_ref();
        let start = last.map_or(0, |namespace| self.groups_of(namespace).end);
        let (earlier, next) = self.groups.split_at(start);
        let is_same_namespace = |one: &Group, other: &Group| one.namespace == other.namespace;
        let is_outdated = |group: &&Group| group.seen != Some(current(&group.window));
        let namespaces = [next, earlier].map(|groups| groups.chunk_by(is_same_namespace));
        let queues = namespaces.into_iter().flatten().map(|groups| {
            let ids = groups.iter().filter(is_outdated).flat_map(|group| {
                group.members.iter().map(|&(number, _)| WaiterId {
                    namespace: Arc::clone(&group.namespace),
                    number,
                })
            });
            Vec::from_iter(ids.take(limit).enumerate())
        });
        let mut ranked = Vec::from_iter(queues.filter(|it| !it.is_empty()).take(limit).flatten());
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().take(limit).map(|(_, id)| id).collect()
    }

    fn groups_of(&self, namespace: &str) -> Range<usize> {
        let start = self.groups.partition_point(|it| *it.namespace < *namespace);
        let length = self.groups[start..].partition_point(|it| *it.namespace == *namespace);
        start..start + length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_take_turns_at_being_released_and_still_go_one_at_a_time() {
        let mut waiters = Waiters::default();
        // The first hundred are of `b`, and each of them saw something else.
        let namespaces = std::iter::repeat_n("b", 100).chain(["a", "a", "c"]);
        for (number, namespace) in (0..).zip(namespaces) {
            let namespace = namespace.into();
            let id = WaiterId { namespace, number };
            waiters.join(&id, &Window::default(), Some(number), Trigger::none());
        }
        let released = [1, 1, 1, 4].map(|count| {
            assert!(waiters.release(count, |_| u64::MAX));
            let mut numbers = Vec::from_iter(waiters.released.drain());
            numbers.sort_unstable();
            numbers
        });
        let expected = [vec![100], vec![0], vec![102], vec![1, 2, 3, 101]];
        assert_eq!(released, expected);
    }
}
