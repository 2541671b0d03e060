//! A VM, a template or a container.

use std::{collections::BTreeMap, time::Instant};

use super::{Iso, properties, world::SHARED_STORAGE};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guest {
    pub id: u32,
    pub kind: Kind,
    /// The guest's node. Changing it migrates the guest, and ISOs on local storage stay behind.
    pub node: String,
    /// The options as the API shows them, including `lock`, `protection`, `template` and `agent`.
    pub config: BTreeMap<String, String>,
    pub power: Power,
    /// Whether HA manages the guest, so that destroying it needs `purge`.
    pub ha: bool,
    pub pool: Option<String>,
    /// The names of its snapshots.
    pub snapshots: Vec<String>,
    /// The state of the guest agent, which a clone inherits.
    pub agent: Agent,
    /// The state of cloud-init, which a clone inherits.
    pub cloud_init: CloudInit,
    /// Each start through the API, oldest first.
    pub boots: Vec<Boot>,
    pub(super) cloned_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Vm,
    Container,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    Stopped,
    Running,
    Paused,
}

/// The state of the agent inside the guest. The option `agent` must be on as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Running,
    NotRunning,
}

/// What `cloud-init status` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloudInit {
    NotStarted,
    Running,
    Done,
    /// It prints `done`, with exit code 2.
    DoneWithWarnings,
    /// It prints `running`, with exit code 2.
    RunningWithWarnings,
    /// It prints `error`, with exit code 1.
    Error,
    /// The guest lacks the program, as Flatcar does.
    Missing,
}

/// What a VM had when it was started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boot {
    pub config: BTreeMap<String, String>,
    /// The first ISO that was in a drive.
    pub iso: Option<Iso>,
}

impl Guest {
    pub(super) fn new(id: u32, node: &str, name: &str) -> Self {
        let net0 = format!("virtio={},bridge=vmbr0", properties::new_mac());
        let scsi0 = format!("{SHARED_STORAGE}:vm-{id}-disk-0,size=10G");
        let config = [
            ("name", name),
            ("agent", "1"),
            ("boot", "order=scsi0"),
            ("cores", "2"),
            ("memory", "2048"),
            ("net0", &net0),
            ("scsi0", &scsi0),
            ("smbios1", &format!("uuid={}", properties::new_uuid())),
        ];
        Self {
            id,
            kind: Kind::Vm,
            node: node.into(),
            config: config.map(|(key, value)| (key.into(), value.into())).into(),
            power: Power::Running,
            ha: false,
            pool: None,
            snapshots: Vec::new(),
            agent: Agent::Running,
            cloud_init: CloudInit::Done,
            boots: Vec::new(),
            cloned_at: None,
        }
    }

    pub fn get(&self, option: &str) -> Option<&str> {
        self.config.get(option).map(String::as_str)
    }

    /// Sets an option unchecked, such as `lock` to `backup` or `protection` to `1`.
    pub fn set(&mut self, option: &str, value: &str) -> &mut Self {
        self.config.insert(option.into(), value.into());
        self
    }

    pub fn unset(&mut self, option: &str) -> &mut Self {
        self.config.remove(option);
        self
    }

    /// One part of an option, such as the `bridge` of `net0` or the `size` of `scsi0`.
    pub fn property(&self, option: &str, key: &str) -> Option<&str> {
        properties::find(self.get(option)?, key)
    }

    /// Returns the guest's name. A clone has none until its task ends.
    pub fn name(&self) -> Option<&str> {
        self.get("name")
    }

    pub fn uuid(&self) -> Option<&str> {
        self.property("smbios1", "uuid")
    }

    /// Returns the MAC of a device such as `net0`, in upper case.
    pub fn mac(&self, device: &str) -> Option<&str> {
        let mut models = properties::NIC_MODELS.iter();
        models.find_map(|model| self.property(device, model))
    }

    pub fn tags(&self) -> Vec<&str> {
        properties::list(self.get("tags").unwrap_or_default()).collect()
    }

    pub fn memory_mib(&self) -> u64 {
        let memory = self.get("memory").and_then(properties::memory_mib);
        memory.unwrap_or(512)
    }

    pub fn is_template(&self) -> bool {
        self.get("template") == Some("1")
    }

    /// Suspends it to disk, which leaves it stopped and locked until it is started.
    pub fn hibernate(&mut self) {
        self.power = Power::Stopped;
        self.set("lock", "suspended");
    }
}
