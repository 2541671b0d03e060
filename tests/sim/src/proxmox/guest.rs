//! A VM, a template or a container.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    Agent, Boot, CloudInit, HaOptions, System,
    error::{Error, Result},
    properties,
    world::BRIDGE,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guest {
    pub id: u32,
    pub kind: Kind,
    /// The guest's node. Changing it migrates the guest, and ISOs on local storage stay behind.
    pub node: String,
    /// The options in force, including `lock`, `protection`, `template` and `agent`.
    pub config: BTreeMap<String, String>,
    /// The options that are set, and take effect at the next start or stop.
    pub pending: BTreeMap<String, String>,
    /// The options that are deleted, and go at the next start or stop.
    pub pending_deletes: BTreeSet<String>,
    pub power: Power,
    /// Whether the guest is an HA resource.
    pub ha: bool,
    /// The resource's options, such as `state` and `group`.
    pub ha_options: HaOptions,
    pub pool: Option<String>,
    /// The names of its snapshots.
    pub snapshots: Vec<String>,
    /// The options of the snapshots that differ from `config`.
    pub snapshot_configs: BTreeMap<String, BTreeMap<String, String>>,
    /// The operating system. A clone inherits it, and the four fields that follow.
    pub system: System,
    pub agent: Agent,
    pub cloud_init: CloudInit,
    /// Whether cloud-init runs without a seed, as it does if the image lists `None` as a data
    /// source. Otherwise it is then disabled.
    pub has_fallback_source: bool,
    /// Addresses that programs in the guest have added, as an interface and a CIDR.
    pub other_addresses: Vec<(String, String)>,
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

impl Guest {
    pub(super) fn new(id: u32, node: &str, name: &str) -> Self {
        let net0 = format!("virtio={},bridge={BRIDGE}", properties::new_mac());
        let config = [
            ("name", name),
            ("agent", "1"),
            ("boot", "order=scsi0"),
            ("cores", "2"),
            ("memory", "2048"),
            ("net0", &net0),
            ("scsihw", "virtio-scsi-pci"),
            ("smbios1", &format!("uuid={}", properties::new_uuid())),
        ];
        Self {
            id,
            kind: Kind::Vm,
            node: node.into(),
            config: config.map(|(key, value)| (key.into(), value.into())).into(),
            pending: BTreeMap::new(),
            pending_deletes: BTreeSet::new(),
            power: Power::Running,
            ha: false,
            ha_options: HaOptions::new(),
            pool: None,
            snapshots: Vec::new(),
            snapshot_configs: BTreeMap::new(),
            system: System::Ubuntu,
            agent: Agent::Running,
            cloud_init: CloudInit::Done,
            has_fallback_source: false,
            other_addresses: Vec::new(),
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

    /// Records the options in force under a snapshot's name.
    pub fn take_snapshot(&mut self, name: &str) -> &mut Self {
        self.snapshots.push(name.into());
        self.snapshot_configs
            .insert(name.into(), self.config.clone());
        self
    }

    pub(super) fn snapshot(&self, name: &str) -> Result<&BTreeMap<String, String>> {
        if !self.snapshots.iter().any(|snapshot| snapshot == name) {
            return Err(Error::failed(format!("snapshot '{name}' does not exist")));
        }
        Ok(self.snapshot_configs.get(name).unwrap_or(&self.config))
    }

    pub(super) fn is_hibernated(&self) -> bool {
        self.get("lock") == Some("suspended")
    }

    /// Whether the option `agent` gives the VM a channel for the agent.
    pub(super) fn has_agent_channel(&self) -> bool {
        let first = self.get("agent").and_then(|it| it.split(',').next());
        let enabled = self.property("agent", "enabled").or(first);
        enabled.is_some_and(|it| properties::flag(it) == "1")
    }

    pub(super) fn ensure_unlocked(&self) -> Result<()> {
        let locked = |lock| Err(Error::failed(format!("VM is locked ({lock})")));
        self.get("lock").map_or(Ok(()), locked)
    }

    /// `what` is the thing to be removed, such as `drive 'ide2'`.
    pub(super) fn ensure_unprotected(&self, what: &str) -> Result<()> {
        if self.get("protection") != Some("1") {
            return Ok(());
        }
        let text = format!("can't remove {what} - protection mode enabled");
        Err(Error::failed(text))
    }
}
