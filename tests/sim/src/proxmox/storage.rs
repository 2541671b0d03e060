//! Storages, their free space, and the ISOs in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use bytes::Bytes;

use super::{
    Datacenter,
    error::{Error, Result, ensure},
    world::ISO_STORAGE,
};

#[derive(Clone, Debug)]
pub struct Storage {
    pub kind: StorageKind,
    /// The content types, such as `images,iso`.
    pub content: String,
    pub shared: bool,
    pub enabled: bool,
    /// Whether an enabled storage can be reached.
    pub active: bool,
    /// The nodes that it is restricted to.
    pub nodes: Option<BTreeSet<String>>,
    /// The resource pools that it belongs to.
    pub pools: BTreeSet<String>,
    /// The size in bytes, which unshared storage has on each node.
    pub total: u64,
    /// The bytes that other data takes, by the place that [`Self::place`] returns.
    filled: BTreeMap<Option<String>, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageKind {
    Dir,
    Nfs,
    LvmThin,
    /// The only kind whose disks take all their space at once, and that has no linked clones.
    Lvm,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Iso {
    /// The node that has the file, or `None` on shared storage.
    pub node: Option<String>,
    pub storage: String,
    /// The file's name, such as `seed.iso`.
    pub name: String,
    pub bytes: Bytes,
    /// When the file was written. Lists show it as `ctime`, in whole seconds.
    pub written: SystemTime,
}

impl Storage {
    /// A directory of 100 GiB on each node.
    pub fn local(content: &str) -> Self {
        Self {
            kind: StorageKind::Dir,
            content: content.into(),
            shared: false,
            enabled: true,
            active: true,
            nodes: None,
            pools: BTreeSet::new(),
            total: 100 << 30,
            filled: BTreeMap::new(),
        }
    }

    /// An NFS export of 100 GiB.
    pub fn shared(content: &str) -> Self {
        Self {
            kind: StorageKind::Nfs,
            shared: true,
            ..Self::local(content)
        }
    }

    pub(super) fn holds(&self, content: &str) -> bool {
        self.content.split(',').any(|held| held == content)
    }

    pub(super) fn has_files(&self) -> bool {
        matches!(self.kind, StorageKind::Dir | StorageKind::Nfs)
    }

    pub(super) fn is_enabled_on(&self, node: &str) -> bool {
        self.enabled && self.nodes.as_ref().is_none_or(|it| it.contains(node))
    }

    /// The node that keeps what a node writes, or `None` if all nodes share it.
    pub(super) fn place(&self, node: &str) -> Option<String> {
        (!self.shared).then(|| node.into())
    }
}

impl StorageKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Dir => "dir",
            Self::Nfs => "nfs",
            Self::LvmThin => "lvmthin",
            Self::Lvm => "lvm",
        }
    }
}

impl Datacenter {
    pub fn storage_mut(&mut self, name: &str) -> &mut Storage {
        let storage = self.storages.get_mut(name);
        storage.unwrap_or_else(|| panic!("there is no storage {name:?}"))
    }

    /// Fills a storage with other data until the node finds this many bytes free.
    pub fn leave_free(&mut self, node: &str, name: &str, bytes: u64) {
        let taken = self.taken(node, name) + bytes;
        let storage = self.storage_mut(name);
        let rest = storage.total.saturating_sub(taken);
        storage.filled.insert(storage.place(node), rest);
    }

    /// The ISO that a node finds under an ID such as `local:iso/a.iso`.
    pub fn iso(&self, node: &str, volume: &str) -> Option<&Iso> {
        self.isos.iter().find(|iso| iso.is(node, volume))
    }

    /// Replaces any ISO of this name in the same place.
    pub fn add_iso(&mut self, node: &str, storage: &str, name: &str, bytes: &[u8]) -> &Iso {
        let iso = Iso {
            node: self.storages[storage].place(node),
            storage: storage.into(),
            name: name.into(),
            bytes: Bytes::copy_from_slice(bytes),
            written: SystemTime::now(),
        };
        self.isos.retain(|old| !old.is(node, &iso.volume()));
        self.isos.push_mut(iso)
    }

    pub(super) fn existing_iso(&self, node: &str, volume: &str) -> Result<&Iso> {
        let missing = || Error::failed(format!("volume '{volume}' does not exist"));
        self.iso(node, volume).ok_or_else(missing)
    }

    pub(super) fn free(&self, node: &str, name: &str) -> u64 {
        let storage = &self.storages[name];
        let filled = storage.filled.get(&storage.place(node)).unwrap_or(&0);
        (storage.total).saturating_sub(filled + self.taken(node, name))
    }

    /// The bytes that ISOs and thick disks take.
    fn taken(&self, node: &str, name: &str) -> u64 {
        let isos = self.isos_in(node, name).map(|iso| iso.bytes.len() as u64);
        if self.storages[name].kind != StorageKind::Lvm {
            return isos.sum();
        }
        let disks = self.disks_in(node, name);
        disks.map(|(_, disk)| disk.size()).sum()
    }

    pub(super) fn isos_in(&self, node: &str, name: &str) -> impl Iterator<Item = &Iso> {
        let isos = self.isos.iter();
        isos.filter(move |iso| iso.storage == name && iso.is_on(node))
    }

    pub(super) fn defined_storage(&self, name: &str) -> Result<&Storage> {
        let missing = || Error::failed(format!("storage '{name}' does not exist"));
        self.storages.get(name).ok_or_else(missing)
    }

    pub(super) fn enabled_storage(&self, node: &str, name: &str) -> Result<&Storage> {
        let storage = self.defined_storage(name)?;
        ensure(storage.enabled, format!("storage '{name}' is disabled"))?;
        ensure(
            storage.is_enabled_on(node),
            format!("storage '{name}' is not available on node '{node}'"),
        )?;
        Ok(storage)
    }

    pub(super) fn active_storage(&self, node: &str, name: &str) -> Result<&Storage> {
        let storage = self.enabled_storage(node, name)?;
        let refusal = match storage.kind {
            StorageKind::Dir => format!(
                "unable to activate storage '{name}' - directory is expected to be a mount point \
                but is not mounted: '{}'",
                folder(name)
            ),
            _ => format!("storage '{name}' is not online"),
        };
        ensure(storage.active, refusal)?;
        Ok(storage)
    }
}

fn folder(storage: &str) -> String {
    match storage {
        ISO_STORAGE => "/var/lib/vz".into(),
        other => format!("/mnt/pve/{other}"),
    }
}

pub fn iso_path(storage: &str, file: &str) -> String {
    format!("{}/template/iso/{file}", folder(storage))
}

impl Iso {
    /// Returns the volume ID, such as `local:iso/seed.iso`.
    pub fn volume(&self) -> String {
        format!("{}:iso/{}", self.storage, self.name)
    }

    fn is_on(&self, node: &str) -> bool {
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
