//! The state of a simulated Proxmox cluster. A method panics if it names something that is missing.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Dhcp, Grant, Guest, Ha, Iso, Kind, Power, Storage, TagPolicy, Token,
    statistics::Statistics,
    world::{LOCAL_STORAGE, SHARED_STORAGE},
};

#[derive(Clone, Debug, Default)]
pub struct Datacenter {
    pub nodes: BTreeMap<String, Node>,
    /// The node that receives every request, if not the first that is online.
    pub receiver: Option<String>,
    pub storages: BTreeMap<String, Storage>,
    /// VMs, templates and containers, by ID. Removing one destroys it.
    pub guests: BTreeMap<u32, Guest>,
    pub isos: Vec<Iso>,
    /// Every ISO that was ever uploaded, oldest first.
    pub uploads: Vec<Iso>,
    pub pools: BTreeSet<String>,
    pub users: BTreeSet<String>,
    /// The API tokens, by their ID `user@realm!name`.
    pub tokens: BTreeMap<String, Token>,
    /// The privileges of each role that is not built in.
    pub roles: BTreeMap<String, BTreeSet<String>>,
    pub acl: Vec<Grant>,
    pub tag_policy: TagPolicy,
    pub ha: Ha,
    pub dhcp: Dhcp,
    /// The PEM of `pve-root-ca.pem`, which all nodes share. Each simulator has its own.
    pub root_ca: String,
    pub(super) statistics: Statistics,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub memory_mib: u64,
    /// Whether the node is up. Calls for a node that is down return 595.
    pub online: bool,
    /// Whether its VMs are ARM machines unless they set `arch`.
    pub is_arm: bool,
    pub ssh: Ssh,
}

/// How a node answers the SSH calls with which another passes an upload on to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ssh {
    Quick,
    /// The calls outlast `idle_timeout`. The client is cut off, and the task finds no file.
    Slow,
    Refused,
}

/// A snapshot of everything that a client could leak or damage, to compare before and after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holdings {
    pub guests: BTreeMap<u32, Guest>,
    pub isos: BTreeSet<Iso>,
}

impl Datacenter {
    pub fn holdings(&self) -> Holdings {
        Holdings {
            guests: self.guests.clone(),
            isos: self.isos.iter().cloned().collect(),
        }
    }

    /// Every guest with this name.
    pub fn named(&self, name: &str) -> Vec<&Guest> {
        let guests = self.guests.values();
        guests.filter(|guest| guest.name() == Some(name)).collect()
    }

    /// The guest with this name, if any. Panics if there are two.
    pub fn vm(&self, name: &str) -> Option<&Guest> {
        let mut guests = self.named(name);
        assert!(guests.len() < 2, "several are called {name}: {guests:#?}");
        guests.pop()
    }

    pub fn vm_mut(&mut self, name: &str) -> &mut Guest {
        let id = self.vm(name).map(|guest| guest.id);
        self.guest_mut(id.unwrap_or_else(|| panic!("there is no guest {name:?}")))
    }

    pub fn guest_mut(&mut self, id: u32) -> &mut Guest {
        let guest = self.guests.get_mut(&id);
        guest.unwrap_or_else(|| panic!("there is no guest {id}"))
    }

    pub fn node_mut(&mut self, name: &str) -> &mut Node {
        let node = self.nodes.get_mut(name);
        node.unwrap_or_else(|| panic!("there is no node {name:?}"))
    }

    pub(super) fn receiving_node(&self) -> &str {
        let mut online = self.nodes.iter().filter(|(_, node)| node.online);
        let first = online.next().map(|(name, _)| name);
        self.receiver.as_ref().or(first).map_or("", String::as_str)
    }

    pub fn add_node(&mut self, name: &str, memory_mib: u64) {
        let node = Node {
            memory_mib,
            online: true,
            is_arm: false,
            ssh: Ssh::Quick,
        };
        self.nodes.insert(name.into(), node);
    }

    /// Adds [`SHARED_STORAGE`] for disks and ISOs, and moves every guest's `scsi0` there.
    pub fn add_shared_storage(&mut self) {
        let storage = Storage::shared("images,iso,rootdir");
        self.storages.insert(SHARED_STORAGE.into(), storage);
        for id in Vec::from_iter(self.guests.keys().copied()) {
            self.give_disk(id);
        }
    }

    /// Gives a guest a new `scsi0`, on the shared storage if there is one.
    fn give_disk(&mut self, id: u32) -> &mut Guest {
        let mut names = [SHARED_STORAGE, LOCAL_STORAGE].into_iter();
        let found = names.find_map(|name| Some((name, self.storages.get(name)?.clone())));
        let (name, storage) = found.expect("a storage for disks");
        let guest = self.guest_mut(id).unset("scsi0");
        let volume = storage.volume_id(name, id, &guest.next_disk_name(name), "raw");
        guest.set("scsi0", &format!("{volume},size=10G"))
    }

    /// Adds a running VM with a new UUID. It replaces any guest with this ID.
    pub fn add_vm(&mut self, id: u32, node: &str, name: &str) -> &mut Guest {
        assert!(self.nodes.contains_key(node), "there is no node {node:?}");
        self.guests.insert(id, Guest::new(id, node, name));
        self.statistics.forget(id);
        self.give_disk(id)
    }

    pub fn add_template(&mut self, id: u32, node: &str, name: &str, tags: &[&str]) -> &mut Guest {
        self.add_vm(id, node, name).set("template", "1").power = Power::Stopped;
        let template = self.give_disk(id);
        if !tags.is_empty() {
            template.set("tags", &tags.join(";"));
        }
        template
    }

    pub fn add_container(&mut self, id: u32, node: &str, memory_mib: u64) -> &mut Guest {
        let container = self.add_vm(id, node, &format!("ct{id}"));
        container.kind = Kind::Container;
        container.set("memory", &memory_mib.to_string())
    }
}
