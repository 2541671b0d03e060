//! The state of a simulated Proxmox cluster. A method panics if it names something that is missing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use bytes::Bytes;

use super::{Guest, Kind, Power, Token};

#[derive(Clone, Debug, Default)]
pub struct Datacenter {
    pub nodes: BTreeMap<String, Node>,
    /// The storages, each of which is defined on every node.
    pub storages: BTreeMap<String, Storage>,
    /// VMs, templates and containers, by ID. Removing one destroys it.
    pub guests: BTreeMap<u32, Guest>,
    pub isos: Vec<Iso>,
    /// Every ISO that was ever uploaded, oldest first.
    pub uploads: Vec<Iso>,
    pub pools: BTreeSet<String>,
    /// The API tokens, by their ID `user@realm!name`.
    pub tokens: BTreeMap<String, Token>,
    /// The PEM of `pve-root-ca.pem`, which all nodes share. Each simulator has its own.
    pub root_ca: String,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub memory_mib: u64,
    /// Whether the node is up. Calls for a node that is down return 595.
    pub online: bool,
}

#[derive(Clone, Debug)]
pub struct Storage {
    /// The content types, such as `images,iso`.
    pub content: String,
    pub shared: bool,
    pub enabled: bool,
    /// Whether an enabled storage can be reached.
    pub active: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Iso {
    /// The node that has the file, or `None` on shared storage.
    pub node: Option<String>,
    pub storage: String,
    /// The file's name, such as `user-data-102.iso`.
    pub name: String,
    pub bytes: Bytes,
    /// When the file was written. Lists show it as `ctime`, in whole seconds.
    pub written: SystemTime,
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

    pub fn token_mut(&mut self, id: &str) -> &mut Token {
        let token = self.tokens.get_mut(id);
        token.unwrap_or_else(|| panic!("there is no token {id:?}"))
    }

    /// The ISO that a node finds under an ID such as `local:iso/a.iso`.
    pub fn iso(&self, node: &str, volume: &str) -> Option<&Iso> {
        self.isos.iter().find(|iso| iso.is(node, volume))
    }

    pub fn add_node(&mut self, name: &str, memory_mib: u64) {
        let node = Node {
            memory_mib,
            online: true,
        };
        self.nodes.insert(name.into(), node);
    }

    /// Adds a running VM with a new UUID. It replaces any guest with this ID.
    pub fn add_vm(&mut self, id: u32, node: &str, name: &str) -> &mut Guest {
        assert!(self.nodes.contains_key(node), "there is no node {node:?}");
        self.guests.insert(id, Guest::new(id, node, name));
        self.guest_mut(id)
    }

    pub fn add_template(&mut self, id: u32, node: &str, name: &str, tags: &[&str]) -> &mut Guest {
        let template = self.add_vm(id, node, name).set("template", "1");
        template.power = Power::Stopped;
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

    /// Replaces any ISO of this name in the same place.
    pub fn add_iso(&mut self, node: &str, storage: &str, name: &str, bytes: &[u8]) -> &Iso {
        let iso = Iso {
            node: (!self.storages[storage].shared).then(|| node.into()),
            storage: storage.into(),
            name: name.into(),
            bytes: Bytes::copy_from_slice(bytes),
            written: SystemTime::now(),
        };
        self.isos.retain(|old| !old.is(node, &iso.volume()));
        self.isos.push_mut(iso)
    }

    /// Adds a token with every privilege and a random secret.
    pub fn add_token(&mut self, id: &str) -> &mut Token {
        self.tokens.entry(id.into()).or_insert_with(Token::new)
    }
}

impl Storage {
    pub fn local(content: &str) -> Self {
        Self {
            content: content.into(),
            shared: false,
            enabled: true,
            active: true,
        }
    }

    pub fn shared(content: &str) -> Self {
        Self {
            shared: true,
            ..Self::local(content)
        }
    }

    pub(super) fn holds(&self, content: &str) -> bool {
        self.content.split(',').any(|held| held == content)
    }
}

impl Iso {
    /// Returns the volume ID, such as `local:iso/user-data-102.iso`.
    pub fn volume(&self) -> String {
        format!("{}:iso/{}", self.storage, self.name)
    }

    pub(super) fn is_on(&self, node: &str) -> bool {
        self.node.as_ref().is_none_or(|own| own == node)
    }

    pub(super) fn is(&self, node: &str, volume: &str) -> bool {
        self.is_on(node) && self.volume() == volume
    }
}

/// Leaves out the bytes, which would make a failed assertion unreadable.
impl std::fmt::Debug for Iso {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let node = self.node.as_deref().unwrap_or("every node");
        write!(f, "{} on {node}, {} bytes", self.volume(), self.bytes.len())
    }
}
