//! A VM's drives, such as `scsi0: local-lvm:vm-100-disk-0,size=10G`, and the volumes behind them.

use std::{collections::BTreeMap, fmt};

use super::{
    Datacenter, Guest, Storage, StorageKind,
    error::{Result, ensure},
    properties,
    schema::{Param, Type, Validation, optional},
};

const BUSES: [&str; 6] = ["efidisk", "ide", "sata", "scsi", "tpmstate", "virtio"];
pub const FORMATS: Type = Type::OneOf(&["raw", "qcow2", "vmdk"]);

const PARTS: &[Param] = &[
    optional("file", Type::Text),
    optional("aio", Type::OneOf(&["native", "threads", "io_uring"])),
    optional("backup", Type::Flag),
    optional(
        "cache",
        Type::OneOf(&["none", "writethrough", "writeback", "unsafe", "directsync"]),
    ),
    optional("discard", Type::OneOf(&["ignore", "on"])),
    optional("format", FORMATS),
    optional("iothread", Type::Flag),
    optional("media", Type::OneOf(&["cdrom", "disk"])),
    optional("replicate", Type::Flag),
    optional("serial", Type::Text),
    optional("size", Type::Pattern(properties::is_size)),
    optional("ssd", Type::Flag),
];

#[derive(Clone)]
pub struct Drive {
    /// A volume's ID, `none`, or `<storage>:<GiB>` for a disk that is yet to be made.
    pub file: String,
    pub parts: BTreeMap<String, String>,
}

/// Validates the value of a drive on a bus that lacks one of the parts.
pub fn check(value: &str, lacking: &str) -> Validation {
    let schema = Vec::from_iter(PARTS.iter().filter(|it| !it.is_called(lacking)).copied());
    properties::parse(value, "file", &schema).map(drop)
}

pub fn is_drive(option: &str) -> bool {
    BUSES.contains(&properties::family(option)) && option != "scsihw"
}

impl Drive {
    pub fn parse(value: &str) -> Self {
        let parts = value.split(',').filter(|part| !part.is_empty());
        let pairs = parts.map(|part| part.split_once('=').unwrap_or(("file", part)));
        let mut parts = BTreeMap::from_iter(pairs.map(|(key, it)| (key.into(), it.into())));
        let file = parts.remove("file").unwrap_or_default();
        Self { file, parts }
    }

    pub fn part(&self, key: &str) -> Option<&str> {
        self.parts.get(key).map(String::as_str)
    }

    pub fn storage(&self) -> Option<&str> {
        Some(self.file.split_once(':')?.0)
    }

    pub fn size(&self) -> u64 {
        self.part("size").and_then(properties::bytes).unwrap_or(0)
    }

    pub fn set_size(&mut self, bytes: u64) {
        self.parts.insert("size".into(), properties::size(bytes));
    }

    pub fn format(&self) -> &str {
        let extension = self.file.rsplit_once('.').map(|(_, it)| it);
        let known = extension.filter(|it| ["qcow2", "vmdk"].contains(it));
        known.unwrap_or("raw")
    }

    /// The bytes of the disk that this value asks for.
    pub fn new_size(&self) -> Option<u64> {
        properties::bytes(&format!("{}G", self.file.split_once(':')?.1))
    }

    pub fn is_cd(&self) -> bool {
        self.part("media") == Some("cdrom")
    }

    pub fn is_iso(&self) -> bool {
        self.file.contains(":iso/")
    }

    /// Whether it is Proxmox's own cloud-init drive.
    pub fn is_cloud_init(&self) -> bool {
        let stem = self.file.trim_end_matches(&format!(".{}", self.format()));
        !self.is_iso() && stem.ends_with("cloudinit")
    }

    /// Whether its volume belongs to the VM, and is cloned and destroyed with it.
    pub fn is_owned(&self) -> bool {
        self.storage().is_some() && !self.is_iso() && (!self.is_cd() || self.is_cloud_init())
    }
}

impl fmt::Display for Drive {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file)?;
        let mut parts = self.parts.iter();
        parts.try_for_each(|(key, value)| write!(f, ",{key}={value}"))
    }
}

impl Guest {
    /// Each drive of the current configuration, with its option.
    pub(super) fn drives(&self) -> impl Iterator<Item = (&str, Drive)> {
        let drives = self.config.iter().filter(|(option, _)| is_drive(option));
        drives.map(|(option, value)| (option.as_str(), Drive::parse(value)))
    }

    /// The volumes that it owns, including pending and unused ones.
    fn volumes(&self) -> impl Iterator<Item = Drive> {
        let options = self.config.iter().chain(&self.pending);
        let drives = options.filter(|(it, _)| is_drive(it) || it.starts_with("unused"));
        let drives = drives.map(|(_, value)| Drive::parse(value));
        drives.filter(Drive::is_owned)
    }

    /// The first name for a disk, such as `vm-100-disk-1`, that it does not use in a storage.
    pub(super) fn next_disk_name(&self, storage: &str) -> String {
        let volumes = self.volumes().filter(|it| it.storage() == Some(storage));
        let used = Vec::from_iter(volumes.map(|it| it.file + "."));
        let is_free = |n: &u32| {
            let end = format!("-{}-disk-{n}.", self.id);
            !used.iter().any(|file| file.contains(&end))
        };
        let number = (0..).find(is_free).expect("a free number");
        let prefix = if self.is_template() { "base" } else { "vm" };
        format!("{prefix}-{}-disk-{number}", self.id)
    }

    /// Adds Proxmox's own cloud-init drive, such as `ide2`, beside the first disk.
    pub fn add_cloud_init_drive(&mut self, option: &str) -> &mut Self {
        let disk = self.volumes().next().expect("a disk");
        let storage = disk.storage().unwrap_or_default();
        let id = self.id;
        let name = if disk.file.contains('/') {
            format!("{id}/vm-{id}-cloudinit.qcow2")
        } else {
            format!("vm-{id}-cloudinit")
        };
        self.set(option, &format!("{storage}:{name},media=cdrom"))
    }
}

impl Storage {
    /// The ID of a guest's volume in this storage, which is called `own`.
    pub(super) fn volume_id(&self, own: &str, guest: u32, name: &str, format: &str) -> String {
        if self.has_files() {
            format!("{own}:{guest}/{name}.{format}")
        } else {
            format!("{own}:{name}")
        }
    }
}

impl Datacenter {
    /// The disks that a node finds in a storage, each with its guest's ID.
    pub(super) fn disks_in(&self, node: &str, name: &str) -> impl Iterator<Item = (u32, Drive)> {
        let shared = self.storages[name].shared;
        let guests = self.guests.values();
        guests
            .filter(move |guest| shared || guest.node == node)
            .flat_map(|guest| guest.volumes().map(|disk| (guest.id, disk)))
            .filter(move |(_, disk)| disk.storage() == Some(name))
    }

    /// Fails unless a storage can take this many more bytes of disks.
    pub(super) fn ensure_room(&self, node: &str, name: &str, bytes: u64) -> Result<()> {
        let is_thick = self.active_storage(node, name)?.kind == StorageKind::Lvm;
        let needed = if is_thick { bytes } else { 1 };
        ensure(
            self.free(node, name) >= needed,
            format!("storage '{name}': No space left on device"),
        )
    }
}
