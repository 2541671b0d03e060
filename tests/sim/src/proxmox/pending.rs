//! Changes of a VM's configuration that are recorded, and take effect later.

use std::collections::BTreeMap;

use super::{
    Guest,
    drive::{Drive, is_drive},
    error::{Error, Result},
    properties,
};

/// The options that mean nothing to a running QEMU process.
const DESCRIPTIVE: [&str; 5] = ["description", "name", "onboot", "protection", "tags"];

impl Guest {
    /// The configuration as it will be once the pending changes are applied.
    pub(super) fn future_config(&self) -> BTreeMap<String, String> {
        let mut config = self.config.clone();
        config.extend(self.pending.clone());
        config.retain(|option, _| !self.pending_deletes.contains(option));
        config
    }

    /// Applies every pending change to a VM that is not running.
    pub(super) fn apply_pending(&mut self) {
        for option in self.pending_options() {
            self.apply(&option);
        }
    }

    /// Applies those of these pending changes that a running VM can take.
    pub(super) fn hotplug(&mut self, changed: &[String]) -> Result<()> {
        let mut errors = BTreeMap::new();
        for option in self.pending_options() {
            let new = self.pending.get(&option).map(String::as_str);
            let is_cd = |value| Drive::parse(value).is_cd();
            let media = self.get(&option).map(is_cd).zip(new.map(is_cd));
            let can = match (properties::family(&option), media) {
                _ if DESCRIPTIVE.contains(&&*option) || new == self.get(&option) => true,
                _ if !changed.contains(&option) => false,
                (_, Some((old, new))) if old != new => {
                    let why = "hotplug problem - unable to change media type\n";
                    errors.insert(option.clone(), why.into());
                    false
                }
                ("scsi" | "virtio", _) if new.is_none() && self.boots_from(&option) => {
                    let why = format!("hotplug problem - can't unplug bootdisk '{option}'\n");
                    errors.insert(option.clone(), why);
                    false
                }
                ("net" | "scsi" | "virtio", _) | (_, Some((true, true))) => true,
                _ => false,
            };
            if can {
                self.apply(&option);
            }
        }
        if errors.is_empty() {
            return Ok(());
        }
        Err(Error::parameters(errors))
    }

    fn boots_from(&self, option: &str) -> bool {
        let order = self.property("boot", "order").unwrap_or_default();
        properties::list(order).any(|device| device == option)
    }

    fn pending_options(&self) -> Vec<String> {
        let options = self.pending_deletes.iter().chain(self.pending.keys());
        options.cloned().collect()
    }

    fn apply(&mut self, option: &str) {
        self.pending_deletes.remove(option);
        let old = match self.pending.remove(option).filter(|new| !new.is_empty()) {
            Some(new) => self.config.insert(option.into(), new),
            None => self.config.remove(option),
        };
        if let Some(old) = old {
            self.keep_as_unused(option, &old);
        }
    }

    /// Keeps the disk that an option had, if it has lost its place.
    pub(super) fn keep_as_unused(&mut self, option: &str, old: &str) {
        let old = Drive::parse(old);
        let is_used = self.drives().any(|(_, drive)| drive.file == old.file);
        if is_drive(option) && old.is_owned() && !old.is_cd() && !is_used {
            let mut options = (0..).map(|number| format!("unused{number}"));
            let free = options.find(|option| self.get(option).is_none());
            self.set(&free.expect("a free number"), &old.file);
        }
    }
}
