//! Who waits for one view to change, and what each of them saw.
//!
//! A thousand machines may wait for one free host. Waking them all for each host
//! would take a million passes, so they are released a few at a time. Once the host
//! is taken, the view is again what the rest saw, and they stay asleep.

use std::collections::{HashSet, VecDeque};
use std::task::Waker;

use crate::model::selection::Window;

pub type WaiterId = u64;

/// A digest of a read's result, or `None` for a read that failed.
pub type Seen = Option<u64>;

/// So many waiters are no crowd, and go all at once.
const FEW: usize = 4;

/// Waiters that saw the same, and so are outdated or not all together.
struct Group {
    window: Window,
    seen: Seen,
    /// In the order of their ids.
    members: VecDeque<(WaiterId, Waker)>,
}

/// Most views have one waiter, and there are several views for each object, so nothing
/// here starts out with room for more.
#[derive(Default)]
pub struct Waiters {
    /// The longest waiting go first.
    groups: Vec<Group>,
    /// Woken, and not yet through their next pass.
    released: HashSet<WaiterId>,
}

impl Waiters {
    /// `id` must be higher than any before.
    pub fn join(&mut self, id: WaiterId, window: &Window, seen: Seen, waker: Waker) {
        let mut recent = self.groups.iter_mut().rev();
        match recent.find(|group| group.seen == seen && group.window == *window) {
            Some(alike) => alike.members.push_back((id, waker)),
            None => {
                self.groups.reserve_exact(1);
                self.groups.push(Group {
                    window: window.clone(),
                    seen,
                    members: [(id, waker)].into(),
                });
            }
        }
    }

    pub fn leave(&mut self, id: WaiterId) -> Option<Waker> {
        let place_in = |group: &Group| group.members.binary_search_by_key(&id, |it| it.0).ok();
        let mut groups = self.groups.iter().enumerate();
        let (index, place) = groups.find_map(|(index, group)| Some((index, place_in(group)?)))?;
        let (_, waker) = self.groups[index].members.remove(place)?;
        if self.groups[index].members.is_empty() {
            self.groups.remove(index);
        }
        Some(waker)
    }

    /// Forgets a waiter, and says whether it had been released.
    pub fn finish(&mut self, id: WaiterId) -> bool {
        self.leave(id);
        self.released.remove(&id)
    }

    /// Wakes `count` of those whose result differs from `current`, or all if they are few.
    /// Says whether any are left.
    pub fn release(&mut self, count: usize, current: impl Fn(&Window) -> u64) -> bool {
        let mut outdated: Vec<_> = (self.groups.iter())
            .filter(|group| group.seen != Some(current(&group.window)))
            .flat_map(|group| group.members.iter().map(|(id, _)| *id))
            .take(count.max(FEW) + 1)
            .collect();
        let is_crowd = outdated.len() > count.max(FEW);
        if is_crowd {
            outdated.truncate(count);
        }
        for id in outdated {
            self.released.insert(id);
            self.leave(id).into_iter().for_each(Waker::wake);
        }
        is_crowd
    }
}
