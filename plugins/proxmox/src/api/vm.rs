//! API calls for one VM: its configuration and its power state.

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sdk::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::description::Description;
use super::drive::Drive;
use super::guests::{missing_field, tag_set};
use super::task::Task;
use super::{Form, Proxmox, lenient_numbers, node_path};
use crate::names::PROVIDER_ID_PREFIX;

/// A VM on a node, with its configuration as it was read.
pub struct Vm<'a> {
    pub api: &'a Proxmox,
    pub node: String,
    pub id: u64,
    /// The VM's options. Proxmox omits those that have their default value.
    config: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Power {
    Running,
    Paused,
    Hibernated,
    Stopped,
}

impl<'a> Vm<'a> {
    pub fn read(api: &'a Proxmox, node: &str, id: u64) -> Result<Self> {
        let mut vm = Self {
            api,
            node: node.to_owned(),
            id,
            config: BTreeMap::new(),
        };
        vm.reload()?;
        Ok(vm)
    }

    fn reload(&mut self) -> Result<()> {
        // Without `current`, a change that is still pending would look done.
        let query = Form::of("current", 1);
        self.config = self.api.call("GET", &self.path("/config"), query)?;
        Ok(())
    }

    pub(super) fn path(&self, rest: &str) -> String {
        format!("{}/qemu/{}{rest}", node_path(&self.node), self.id)
    }

    /// Returns an option's value, or an empty string if it is not set.
    pub fn option(&self, name: &str) -> String {
        match self.config.get(name) {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ => String::new(),
        }
    }

    /// Returns the value of `key` in an option such as `local:vm-1-disk-0,size=20G`.
    pub fn property(&self, option: &str, key: &str) -> Option<String> {
        let option = self.option(option);
        let mut pairs = option.split(',').filter_map(|pair| pair.split_once('='));
        Some(pairs.find(|(name, _)| *name == key)?.1.to_owned())
    }

    /// Whether a flag such as `template` is on.
    pub fn is_set(&self, name: &str) -> bool {
        let flag = self.config.get(name).and_then(lenient_numbers::of);
        flag.is_some_and(|flag| flag != 0)
    }

    pub fn uuid(&self) -> Option<String> {
        Some(self.property("smbios1", "uuid")?.to_lowercase())
    }

    pub fn provider_id(&self) -> Option<String> {
        Some(format!("{PROVIDER_ID_PREFIX}{}", self.uuid()?))
    }

    pub fn description(&self) -> Description {
        Description::parse(&self.option("description"), self.id)
    }

    pub fn memory_mib(&self) -> u64 {
        let current = self.property("memory", "current");
        let plain = || self.option("memory").split(',').next().map(str::to_owned);
        let memory = current.or_else(plain).and_then(|text| text.parse().ok());
        memory.unwrap_or(512)
    }

    pub fn tags(&self) -> BTreeSet<String> {
        tag_set(&self.option("tags"))
    }

    pub fn drives(&self) -> impl Iterator<Item = Drive> {
        let options = self.config.iter();
        options.filter_map(|(name, value)| Drive::parse(name, value.as_str()?))
    }

    /// Changes the given options, if any. It fails if the VM has changed since it was read.
    pub fn configure(&mut self, options: Form) -> Result<()> {
        if options.is_empty() {
            return Ok(());
        }
        self.change::<Value>("PUT", options)?;
        self.reload()
    }

    /// Works like [`configure`](Self::configure), for a change that may take long.
    pub fn configure_in_task(&self, options: Form) -> Result<Option<Task>> {
        self.change("POST", options)
    }

    fn change<T: DeserializeOwned>(&self, method: &str, options: Form) -> Result<T> {
        let form = options.with_non_empty("digest", &self.option("digest"));
        self.api.call(method, &self.path("/config"), form)
    }

    pub fn clone_as(&self, options: Form) -> Result<Task> {
        self.api.call("POST", &self.path("/clone"), options)
    }

    /// Requests `start`, `stop` or `resume`.
    pub fn change_power(&self, action: &str) -> Result<Task> {
        let path = self.path(&format!("/status/{action}"));
        self.api.call("POST", &path, Form::default())
    }

    /// Grows a disk. Older servers resize at once, without a task.
    pub fn resize(&self, disk: &str, gib: u64) -> Result<Option<Task>> {
        let form = Form::of("disk", disk).with("size", format!("{gib}G"));
        self.api.call("PUT", &self.path("/resize"), form)
    }

    /// Starts destroying the VM. It also removes the VM from HA, replication and backup jobs, which
    /// would otherwise block that.
    pub fn destroy(&self) -> Result<Task> {
        self.api
            .call("DELETE", &self.path(""), Form::of("purge", 1))
    }

    pub fn power(&self) -> Result<Power> {
        let status: Value = self.api.get(&self.path("/status/current"))?;
        let qemu_status = status["qmpstatus"].as_str();
        let is_paused = matches!(qemu_status, Some("paused" | "suspended" | "prelaunch"));
        Ok(match status["status"].as_str() {
            Some("running") if is_paused => Power::Paused,
            Some("running") => Power::Running,
            Some("stopped") if status["lock"] == "suspended" => Power::Hibernated,
            Some("stopped") => Power::Stopped,
            _ => return Err(missing_field("the VM's status")),
        })
    }
}
