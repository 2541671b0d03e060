//! The figures that `/cluster/resources` takes from each node's periodic report.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Datacenter, Guest, Power};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Figures {
    pub name: String,
    pub is_running: bool,
    pub is_template: bool,
    pub memory_mib: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// What is shown of a guest that has changed since the last report, and when it first did.
    stale: BTreeMap<u32, (Instant, Option<Figures>)>,
    /// The last figures of destroyed guests, which the next guest with the ID starts with.
    departed: BTreeMap<u32, Figures>,
}

impl Figures {
    pub fn of(guest: &Guest) -> Self {
        let unnamed = || format!("VM {}", guest.id);
        Self {
            name: guest.name().map_or_else(unnamed, String::from),
            is_running: guest.power != Power::Stopped,
            is_template: guest.is_template(),
            memory_mib: guest.memory_mib(),
        }
    }
}

impl Statistics {
    pub fn expire(&mut self, lag: Duration) {
        self.stale.retain(|_, (since, _)| since.elapsed() < lag);
    }

    pub fn forget(&mut self, id: u32) {
        self.stale.remove(&id);
        self.departed.remove(&id);
    }

    /// Notes that an operation has changed a guest's figures. `None` means that it is missing.
    pub fn note(&mut self, id: u32, old: Option<Figures>, new: Option<&Figures>) {
        if old.as_ref() == new {
            return;
        }
        let old = old.or_else(|| self.departed.remove(&id));
        let (since, shown) = self.stale.remove(&id).unwrap_or((Instant::now(), old));
        if new.is_some() {
            self.stale.insert(id, (since, shown));
        } else {
            self.departed.extend(shown.map(|figures| (id, figures)));
        }
    }
}

impl Datacenter {
    /// Has `/cluster/resources` show a guest's present figures for `resources_lag`. Without this,
    /// an edit shows at once.
    pub fn delay_statistics(&mut self, id: u32) {
        let shown = (Instant::now(), self.figures(id));
        self.statistics.stale.entry(id).or_insert(shown);
    }

    /// Brings `/cluster/resources` up to date.
    pub fn report_statistics(&mut self) {
        self.statistics.stale.clear();
    }

    /// Stops a VM and makes it a template, which `/cluster/resources` is slow to show.
    pub fn convert_to_template(&mut self, id: u32) {
        self.delay_statistics(id);
        self.guest_mut(id).set("template", "1").power = Power::Stopped;
    }

    pub(super) fn figures(&self, id: u32) -> Option<Figures> {
        self.guests.get(&id).map(Figures::of)
    }

    pub(super) fn reported_figures(&self, guest: &Guest) -> Option<Figures> {
        self.nodes.get(&guest.node).filter(|node| node.online)?;
        match self.statistics.stale.get(&guest.id) {
            Some((_, shown)) => shown.clone(),
            None => Some(Figures::of(guest)),
        }
    }

    /// Changes one guest, whose figures then lag.
    pub(super) fn unreported<T>(&mut self, id: u32, change: impl FnOnce(&mut Self) -> T) -> T {
        let old = self.figures(id);
        let result = change(self);
        let new = self.figures(id);
        self.statistics.note(id, old, new.as_ref());
        result
    }
}
