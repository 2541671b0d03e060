//! API calls for Proxmox's HA manager.

use capwasm_sdk::Result;
use serde_json::Value;

use super::guests::missing_field;
use super::{Form, Proxmox, segment};

/// One of the HA manager's lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HaList {
    Resources,
    /// Before version 9, a resource names the group that has its nodes.
    Groups,
    /// From version 9 on, a rule names its resources and their nodes.
    Rules,
}

impl HaList {
    fn path(self) -> &'static str {
        match self {
            Self::Resources => "/cluster/ha/resources",
            Self::Groups => "/cluster/ha/groups",
            Self::Rules => "/cluster/ha/rules",
        }
    }

    /// The field that identifies an entry.
    fn key(self) -> &'static str {
        match self {
            Self::Resources => "sid",
            Self::Groups => "group",
            Self::Rules => "rule",
        }
    }

    fn path_of(self, name: &str) -> String {
        format!("{}/{}", self.path(), segment(name))
    }
}

impl Proxmox {
    /// Returns the list in which this server keeps the nodes that a resource may use.
    pub fn ha_affinities(&self) -> Result<HaList> {
        let reply: Value = self.get("/version")?;
        let version = reply["version"].as_str().unwrap_or_default();
        match version.split('.').next().map(str::parse::<u32>) {
            Some(Ok(9..)) => Ok(HaList::Rules),
            Some(Ok(_)) => Ok(HaList::Groups),
            _ => Err(missing_field("its version")),
        }
    }

    /// Searches the whole list, since a request for a missing entry fails like any other.
    pub fn ha_entry(&self, list: HaList, name: &str) -> Result<Option<Value>> {
        let entries: Vec<Value> = self.get(list.path())?;
        Ok(entries.into_iter().find(|it| it[list.key()] == name))
    }

    /// Adds an entry unless one has this name.
    pub fn add_to_ha(&self, list: HaList, name: &str, fields: Form) -> Result<()> {
        if self.ha_entry(list, name)?.is_none() {
            self.call::<Value>("POST", list.path(), fields.with(list.key(), name))?;
        }
        Ok(())
    }

    pub fn change_in_ha(&self, list: HaList, name: &str, fields: Form) -> Result<()> {
        self.call::<Value>("PUT", &list.path_of(name), fields)
            .map(drop)
    }

    /// Removes an entry if it exists.
    pub fn remove_from_ha(&self, list: HaList, name: &str) -> Result<()> {
        if self.ha_entry(list, name)?.is_some() {
            self.call::<Value>("DELETE", &list.path_of(name), Form::default())?;
        }
        Ok(())
    }
}
