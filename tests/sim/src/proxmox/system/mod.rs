//! The operating system in a VM: what it reads as it boots, and what it tells the agent.

mod iso9660;
mod network;
mod programs;
mod seed;

use std::collections::BTreeMap;

pub use self::{
    network::{Dhcp, Interface, Link},
    seed::Seed,
};
use super::{
    Datacenter, Guest, Iso, Power,
    error::{Result, ensure},
    properties,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Ubuntu,
    /// Debian's cloud kernel has no AHCI driver. It sees no SATA drive, and no IDE drive on q35.
    DebianCloud,
    /// It has no cloud-init, and reads `user-data` as an Ignition config.
    Flatcar,
}

/// The state of the agent inside the guest. The option `agent` must be on as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Running,
    /// Each question waits for `agent_timeout`.
    NotRunning,
    /// It runs, but neither executes commands nor opens files, as on RHEL.
    ExecForbidden,
}

/// What `cloud-init status` says if cloud-init has a data source.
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
    /// It prints `disabled`, with exit code 0, and reads no seed.
    Disabled,
    /// The guest lacks the program.
    Missing,
}

/// What a VM had when it was started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Boot {
    pub config: BTreeMap<String, String>,
    /// The first ISO that was in a drive.
    pub iso: Option<Iso>,
    /// The seed that the guest read, which need not be that ISO.
    pub seed: Option<Seed>,
}

impl System {
    /// The `ID` and the `VERSION_ID` of `/etc/os-release`.
    pub(super) fn release(self) -> (&'static str, &'static str) {
        match self {
            Self::Ubuntu => ("ubuntu", "24.04"),
            Self::DebianCloud => ("debian", "13"),
            Self::Flatcar => ("flatcar", "4230.2.0"),
        }
    }
}

impl Guest {
    pub(super) fn start(&mut self, dc: &Datacenter) -> Result<()> {
        ensure(
            !self.is_template(),
            "you can't start a vm if it's a template",
        )?;
        let is_hibernated = self.is_hibernated();
        if is_hibernated {
            self.unset("lock");
        }
        self.ensure_unlocked()?;
        ensure(
            self.power == Power::Stopped,
            format!("VM {} already running", self.id),
        )?;
        if !is_hibernated {
            self.apply_pending();
        }
        let mut iso = None;
        for (_, drive) in self.drives() {
            if let Some(storage) = drive.storage() {
                dc.active_storage(&self.node, storage)?;
            }
            if drive.is_iso() {
                iso.get_or_insert(dc.existing_iso(&self.node, &drive.file)?.clone());
            }
        }
        // Only the task's log has the reason.
        ensure(self.suits_qemu(dc), "start failed: QEMU exited with code 1")?;
        self.boots.push(Boot {
            config: self.config.clone(),
            iso,
            seed: Seed::read(dc, self),
        });
        self.power = Power::Running;
        Ok(())
    }

    pub(super) fn stop(&mut self) -> Result<()> {
        if self.power != Power::Stopped {
            self.ensure_unlocked()?;
            self.power = Power::Stopped;
            self.apply_pending();
        }
        Ok(())
    }

    /// The last seed that the guest read. Its settings outlast the drive.
    pub fn seed(&self) -> Option<&Seed> {
        self.boots.iter().rev().find_map(|boot| boot.seed.as_ref())
    }

    pub(super) fn is_arm(&self, dc: &Datacenter) -> bool {
        match self.get("arch") {
            Some(arch) => arch == "aarch64",
            None => dc.nodes.get(&self.node).is_some_and(|node| node.is_arm),
        }
    }

    /// ARM's machine type has no IDE bus, and no machine has more CPUs than its sockets hold.
    fn suits_qemu(&self, dc: &Datacenter) -> bool {
        let count = |option| {
            self.get(option)
                .and_then(|it| it.parse().ok())
                .unwrap_or(1_u64)
        };
        let has_ide = self.drives().any(|(option, _)| option.starts_with("ide"));
        !(has_ide && self.is_arm(dc)) && count("vcpus") <= count("sockets") * count("cores")
    }

    /// Whether the kernel has a driver for a drive such as `ide0`.
    fn sees(&self, option: &str) -> bool {
        let is_q35 = self.get("machine").is_some_and(|it| it.contains("q35"));
        let bus = properties::family(option);
        let is_ahci = bus == "sata" || (bus == "ide" && is_q35);
        !(is_ahci && self.system == System::DebianCloud)
    }
}
