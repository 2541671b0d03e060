//! High availability: its groups and rules, and the manager that starts and stops its VMs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{Datacenter, Guest, Power, error::Result, properties, server::State};

/// A group's or a rule's options as the API shows them, such as `nodes` and `resources`.
pub type HaOptions = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Ha {
    pub groups: BTreeMap<String, HaOptions>,
    pub rules: BTreeMap<String, HaOptions>,
    /// Whether the manager leaves every request undone for now.
    pub is_paused: bool,
    /// The resources that the manager has seen.
    known: BTreeSet<u32>,
    /// The VMs that the manager has been told to stop, and whose `state` it has yet to change.
    stops: BTreeSet<u32>,
    /// Since when each VM has not been in the state that is wanted.
    due: BTreeMap<u32, Instant>,
}

impl Ha {
    pub(super) fn request_stop(&mut self, vm: u32) {
        self.stops.insert(vm);
    }

    /// The state that the manager has brought about. A resource that is new to it has none.
    pub(super) fn state_of(&self, vm: &Guest) -> Option<&'static str> {
        self.known.get(&vm.id)?;
        Some(match (vm.wanted_state()?, vm.power) {
            ("disabled", Power::Stopped) => "disabled",
            (_, Power::Stopped) => "stopped",
            _ => "started",
        })
    }

    /// Takes a resource out of every rule, and removes the rules that it leaves empty.
    pub(super) fn purge(&mut self, sid: &str) {
        self.rules.retain(|_, rule| {
            let resources = rule.entry("resources".into()).or_default();
            let others = properties::list(resources).filter(|it| *it != sid);
            *resources = Vec::from_iter(others).join(",");
            !resources.is_empty()
        });
    }
}

impl Guest {
    /// The state that is wanted of it, if the manager looks after it.
    pub(super) fn wanted_state(&self) -> Option<&str> {
        match self.ha_options.get("state").map(String::as_str) {
            _ if !self.ha => None,
            Some("ignored") => None,
            None | Some("enabled") => Some("started"),
            state => state,
        }
    }
}

impl State {
    /// Starts and stops the VMs that have waited for `ha_delay`.
    pub fn run_ha_manager(&mut self) {
        let dc = &mut self.dc;
        if !dc.ha.is_paused {
            for id in std::mem::take(&mut dc.ha.stops) {
                if let Some(vm) = dc.guests.get_mut(&id).filter(|vm| vm.ha) {
                    vm.ha_options.insert("state".into(), "stopped".into());
                }
            }
            let resources = dc.guests.values().filter(|vm| vm.ha);
            dc.ha.known = resources.map(|vm| vm.id).collect();
        }
        let waiting = dc.guests.values().filter(|vm| {
            let is_up = dc.nodes.get(&vm.node).is_some_and(|node| node.online);
            let is_running = vm.power != Power::Stopped;
            let wanted = vm.wanted_state();
            is_up && wanted.is_some_and(|state| (state == "started") != is_running)
        });
        let since = |id| dc.ha.due.get(&id).copied().unwrap_or_else(Instant::now);
        dc.ha.due = waiting.map(|vm| (vm.id, since(vm.id))).collect();
        for (id, since) in dc.ha.due.clone() {
            let is_due = since.elapsed() >= self.options.ha_delay && !self.tasks.locks(id);
            if is_due && !self.dc.ha.is_paused {
                // A VM that cannot follow, such as a locked one, is tried again in the next round.
                if let Ok(Some(change)) = self.finish(Some(id), Box::new(move |dc| switch(dc, id)))
                {
                    tokio::spawn(change);
                }
            }
        }
    }
}

fn switch(dc: &mut Datacenter, id: u32) -> Result<()> {
    let mut vm = dc.guests[&id].clone();
    match vm.power {
        Power::Stopped => vm.start(dc)?,
        Power::Running | Power::Paused => vm.stop()?,
    }
    dc.guests.insert(id, vm);
    Ok(())
}
