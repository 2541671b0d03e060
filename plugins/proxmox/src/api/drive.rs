//! A VM's drives, as its configuration lists them.

const DEVICES: [&str; 6] = ["ide", "sata", "scsi", "virtio", "efidisk", "tpmstate"];

pub struct Drive {
    /// The option's name, such as `scsi0`.
    pub slot: String,
    /// The volume, such as `local-lvm:vm-100-disk-0`. An empty CD drive has `none`.
    pub volume: String,
    pub is_cd: bool,
}

impl Drive {
    /// Returns the drive that an option describes, if it describes one.
    pub(super) fn parse(name: &str, value: &str) -> Option<Self> {
        let bus = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let volume = value
            .split(',')
            .find_map(|part| match part.split_once('=') {
                None => Some(part),
                Some(("file" | "volume", volume)) => Some(volume),
                Some(_) => None,
            })?;
        DEVICES.contains(&bus).then(|| Self {
            slot: name.to_owned(),
            volume: volume.to_owned(),
            is_cd: value.split(',').any(|part| part == "media=cdrom"),
        })
    }

    pub fn storage(&self) -> Option<&str> {
        Some(self.volume.split_once(':')?.0)
    }

    pub fn is_empty(&self) -> bool {
        self.volume == "none"
    }

    pub fn is_disk_on(&self, bus: &str) -> bool {
        !self.is_cd && self.slot.starts_with(bus)
    }

    /// Returns the file's name, if the drive holds an ISO.
    pub fn iso(&self) -> Option<&str> {
        Some(self.volume.split_once(":iso/")?.1)
    }

    /// Whether this is the cloud-init drive that Proxmox itself generates.
    pub fn is_cloud_init(&self) -> bool {
        let mut words = self.volume.split([':', '/', '-', '.']);
        self.iso().is_none() && words.any(|word| word == "cloudinit") && self.is_cd
    }
}
