//! Proxmox VE's own API server, through the entry program that `tests/README.md` describes.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use crate::{
    eventually,
    process::{self, Process},
};

/// A new Proxmox cluster. Dropping it ends the cluster.
pub struct ProxmoxVe {
    /// The major version.
    pub version: u8,
    program: PathBuf,
    ready: Ready,
    _server: Process,
    folder: TempDir,
}

#[derive(Deserialize)]
struct Ready {
    urls: BTreeMap<String, String>,
    root_ca: String,
}

impl ProxmoxVe {
    /// Starts the nodes `pve1`, `pve2` and so on.
    pub async fn start(version: u8, nodes: usize) -> Result<Self> {
        let program = super::folder()?.join(format!("proxmox-ve/{version}/server"));
        ensure!(
            program.is_file(),
            "Proxmox VE {version} is missing: tests/README.md says what {} must do",
            program.display()
        );
        let folder = process::scratch("proxmox-ve");
        let mut command = process::command(&program);
        command.arg("start").arg(folder.path());
        command.arg(nodes.to_string());
        let mut server = Process::spawn(&mut command, &folder.path().join("log"))?;
        let ready = eventually("Proxmox VE to start", async || {
            let ready = fs::read(folder.path().join("ready.json"));
            match server.status() {
                Some(_) => Ok(None),
                None => ready.map(Some).map_err(|_| server.log_tail()),
            }
        });
        let ready = ready.await;
        let ready = ready.with_context(|| format!("Proxmox VE ended:\n{}", server.log_tail()))?;
        Ok(Self {
            version,
            program,
            ready: serde_json::from_slice(&ready).context("reading ready.json")?,
            _server: server,
            folder,
        })
    }

    /// The command that runs a script as root on a node.
    pub fn shell(&self, node: &str, script: &str) -> Command {
        let mut command = self.command("exec", node);
        command.args(["bash", "-euc", script]);
        command
    }

    /// Runs a script as root on a node, and returns what it prints.
    pub async fn run(&self, node: &str, script: &str) -> String {
        let output = process::output(self.shell(node, script), "").await;
        output.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Cuts a node off from the others.
    pub async fn unplug(&self, node: &str) {
        let output = process::output(self.command("down", node), "").await;
        output.unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// A token's `url`, `token`, `secret` and `root_ca`. The URL is the first node's.
    pub async fn secret_of(&self, token: &str) -> BTreeMap<String, String> {
        let tokens = self.run("pve1", "cat /etc/pve/priv/token.cfg").await;
        let mut tokens = tokens.lines().filter_map(|line| line.split_once(' '));
        let found = tokens.find(|(id, _)| *id == token);
        let (_, secret) = found.unwrap_or_else(|| panic!("there is no token {token}"));
        let values = [
            ("url", self.ready.urls["pve1"].as_str()),
            ("token", token),
            ("secret", secret),
            ("root_ca", &self.ready.root_ca),
        ];
        values.map(|(key, value)| (key.into(), value.into())).into()
    }

    fn command(&self, verb: &str, node: &str) -> Command {
        let mut command = process::command(&self.program);
        command.arg(verb).arg(self.folder.path()).arg(node);
        command
    }
}
