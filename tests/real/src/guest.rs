//! A system container in the site's LXD.

use std::{net::IpAddr, path::Path};

use anyhow::Result;
use capwasm_testbed::tools;
use serde_json::Value;

use crate::{
    site::{IMAGE, lxc, or_panic, try_lxc},
    wait_for,
};

/// The name of a guest. Dropping it leaves the guest as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Guest {
    name: String,
}

impl Guest {
    pub fn named(name: &str) -> Self {
        Self { name: name.into() }
    }

    pub async fn all() -> Vec<Self> {
        let names = lxc(&["list", "--format=csv", "--columns=n"]).await;
        names.lines().map(Self::named).collect()
    }

    /// Makes a stopped guest that stands for a VM or a computer. It has the files of `vm/`, which
    /// hide the container from kubeadm, and a NIC `eth0` on the site's bridge.
    ///
    /// LXD is its cloud-init's data source, unless `security.devlxd` is set to `false`.
    pub async fn create(name: &str) -> Self {
        lxc(&["init", IMAGE, name, "--config=security.nesting=true"]).await;
        let guest = Self::named(name);
        for folder in ["etc", "usr"] {
            let folder = tools::source("tests/real/vm").join(folder);
            guest.copy_into("/", &folder).await;
        }
        let containerd = include_str!("../node/etc/containerd/config.toml");
        let containerd = containerd.replace("= false", "= true");
        guest
            .write("/etc/containerd/config.toml", "0644", &containerd)
            .await;
        guest
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets a key of LXD's configuration of this guest.
    pub async fn set(&self, key: &str, value: &str) {
        lxc(&["config", "set", &self.name, &format!("{key}={value}")]).await;
    }

    /// Adds one of LXD's devices, whose settings are like `KEY=VALUE`. One named `eth0` replaces
    /// the guest's first NIC.
    pub async fn add_device(&self, name: &str, kind: &str, settings: &[&str]) {
        lxc(&[
            &["config", "device", "add", &self.name, name, kind],
            settings,
        ]
        .concat())
        .await;
    }

    /// Writes a file and its folders, whether or not the guest runs.
    pub async fn write(&self, path: &str, mode: &str, text: &str) {
        let target = format!("{}{path}", self.name);
        let options = ["--create-dirs", "--uid=0", "--gid=0", "--mode", mode];
        or_panic(
            try_lxc(
                &[&["file", "push", "-", &target], &options[..]].concat(),
                text,
            )
            .await,
        );
    }

    /// Copies a file or a folder of this machine into a folder of the guest.
    pub async fn copy_into(&self, folder: &str, source: &Path) {
        let target = format!("{}{folder}", self.name);
        lxc(&[
            "file",
            "push",
            "--recursive",
            &source.to_string_lossy(),
            &target,
        ])
        .await;
    }

    pub async fn start(&self) {
        lxc(&["start", &self.name]).await;
    }

    /// Stops the guest as a power cut would.
    pub async fn kill(&self) {
        lxc(&["stop", "--force", &self.name]).await;
    }

    /// Shuts the guest down, starts it again, and waits until it has booted.
    pub async fn reboot(&self) {
        // `lxc restart` gives up on a guest that is slow to shut down. This command fails if the
        // shutdown ends it.
        let _ = self.try_exec("systemctl poweroff").await;
        wait_for(&format!("{} to halt", self.name), async || {
            let pattern = format!("^{}$", self.name);
            let state = lxc(&["list", &pattern, "--format=csv", "--columns=s"]).await;
            (state.trim() == "STOPPED").then_some(()).ok_or(state)
        })
        .await;
        // LXD refuses until it has cleaned up after the guest.
        wait_for(&format!("{} to start", self.name), async || {
            let started = try_lxc(&["start", &self.name], "").await;
            started.map_err(|error| error.to_string())
        })
        .await;
        self.wait_booted().await;
    }

    pub async fn destroy(&self) {
        lxc(&["delete", "--force", &self.name]).await;
    }

    /// Waits until systemd has run or failed all that a boot starts, cloud-init included.
    pub async fn wait_booted(&self) {
        wait_for(&format!("{} to boot", self.name), async || {
            let state = self.try_exec("systemctl is-system-running || true").await;
            match state.map_err(|error| error.to_string())?.trim() {
                "running" | "degraded" => Ok(()),
                state => Err(state.into()),
            }
        })
        .await;
    }

    /// Runs a shell script as root, and returns what it prints. It stops at the first failure.
    pub async fn try_exec(&self, script: &str) -> Result<String> {
        try_lxc(&["exec", &self.name, "--", "sh", "-ec", script], "").await
    }

    pub async fn exec(&self, script: &str) -> String {
        or_panic(self.try_exec(script).await)
    }

    /// The global addresses of `eth0`, as the guest's kernel has them.
    pub async fn addresses(&self) -> Vec<IpAddr> {
        let links = self
            .exec("ip -json address show dev eth0 scope global")
            .await;
        let links: Value = serde_json::from_str(&links).expect("ip prints JSON");
        let addresses = links[0]["addr_info"].as_array().into_iter().flatten();
        addresses
            .filter_map(|address| address["local"].as_str()?.parse().ok())
            .collect()
    }
}
