//! Who waits for one view to change, and what each of them saw.
//!
//! A thousand machines may wait for one free host. Waking them all for each host
//! would take a million passes, so they are released a few at a time. Once the host
//! is taken, the view is again what the rest saw, and they stay asleep.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::task::Waker;

use crate::model::selection::Window;

pub type WaiterId = u64;

/// A digest of a read's result, or `None` for a read that failed.
pub type Seen = Option<u64>;

/// Waiters that saw the same, and so are outdated or not all together.
struct Group {
    window: Window,
    seen: Seen,
    members: BTreeMap<WaiterId, Waker>,
}

#[derive(Default)]
pub struct Waiters {
    /// By the first waiter's id, so that the longest waiting go first.
    groups: BTreeMap<WaiterId, Group>,
    group_by_waiter: HashMap<WaiterId, WaiterId>,
    /// Woken, and not yet through their next pass.
    released: HashSet<WaiterId>,
}

impl Waiters {
    /// `id` must be higher than any before.
    pub fn join(&mut self, id: WaiterId, window: &Window, seen: Seen, waker: Waker) {
        let mut recent = self.groups.iter().rev();
        let alike = recent.find(|(_, group)| group.seen == seen && group.window == *window);
        let group_id = alike.map_or(id, |(&group_id, _)| group_id);
        let group = self.groups.entry(group_id).or_insert_with(|| Group {
            window: window.clone(),
            seen,
            members: BTreeMap::new(),
        });
        group.members.insert(id, waker);
        self.group_by_waiter.insert(id, group_id);
    }

    pub fn leave(&mut self, id: WaiterId) -> Option<Waker> {
        let group_id = self.group_by_waiter.remove(&id)?;
        let members = &mut self.groups.get_mut(&group_id)?.members;
        let waker = members.remove(&id);
        if members.is_empty() {
            self.groups.remove(&group_id);
        }
        waker
    }

    /// Forgets a waiter, and says whether it had been released.
    pub fn finish(&mut self, id: WaiterId) -> bool {
        self.leave(id);
        self.released.remove(&id)
    }

    /// Wakes up to `count` of those whose result differs from `current`, and says
    /// whether any are left.
    pub fn release(&mut self, count: usize, current: impl Fn(&Window) -> u64) -> bool {
        let outdated: Vec<_> = (self.groups.values())
            .filter(|group| group.seen != Some(current(&group.window)))
            .flat_map(|group| group.members.keys().copied())
            .take(count + 1)
            .collect();
        for &id in outdated.iter().take(count) {
            self.released.insert(id);
            self.leave(id).into_iter().for_each(Waker::wake);
        }
        outdated.len() > count
    }
}
