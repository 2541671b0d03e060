//! The datacenter's policy on who may add or remove which tags.

use std::collections::BTreeSet;

use super::Caller;
use crate::proxmox::{
    Datacenter,
    error::{Error, Result},
    properties,
};

/// It binds every caller that lacks `Sys.Modify` on `/`.
#[derive(Clone, Debug, Default)]
pub struct TagPolicy {
    pub allow: TagAccess,
    /// The `user-allow-list`.
    pub list: BTreeSet<String>,
    /// The `registered-tags`, which such a caller may never change.
    pub registered: BTreeSet<String>,
}

/// The values of `user-allow`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TagAccess {
    #[default]
    Free,
    /// The listed tags, and those of the guests that the caller can see.
    Existing,
    List,
    None,
}

impl Caller {
    /// Fails unless the caller may add or remove each tag in which the two lists differ.
    pub fn require_tags(&self, dc: &Datacenter, old: &str, new: &str) -> Result<()> {
        if self.may(dc, "/", "Sys.Modify") {
            return Ok(());
        }
        let count = |tags, tag| properties::list(tags).filter(|it| *it == tag).count();
        let mut tags = properties::list(old).chain(properties::list(new));
        match tags.find(|tag| count(old, *tag) != count(new, *tag) && !self.may_tag(dc, tag)) {
            Some(tag) => Err(Error::forbidden(&format!(
                "/, Sys.Modify for modifying tag '{tag}'"
            ))),
            None => Ok(()),
        }
    }

    fn may_tag(&self, dc: &Datacenter, tag: &str) -> bool {
        let policy = &dc.tag_policy;
        let mut carriers = dc.guests.values().filter(|it| it.tags().contains(&tag));
        !policy.registered.contains(tag)
            && match policy.allow {
                TagAccess::Free => true,
                TagAccess::Existing => {
                    policy.list.contains(tag)
                        || carriers.any(|it| self.may(dc, &format!("/vms/{}", it.id), "VM.Audit"))
                }
                TagAccess::List => policy.list.contains(tag),
                TagAccess::None => false,
            }
    }
}
