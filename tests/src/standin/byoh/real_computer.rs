//! Runs an agent's commands on a real computer, in the way that the agent of v0.5.0 does.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::commands::Commands;
use crate::standin::driver::Driver;

/// The default of the agent's `--downloadpath`.
const DOWNLOADS: &str = "/var/lib/byoh/bundles";

/// The way into a real computer.
#[async_trait]
pub trait RootShell: Send + Sync {
    /// Runs a program as root, and returns what it prints. The error has its output.
    async fn run(&self, command: &[&str], input: &str) -> Result<String>;
}

/// A command that fails on it is a violation.
pub(super) struct RealComputer {
    pub shell: Box<dyn RootShell>,
    pub driver: Arc<Driver>,
}

/// The agent is not cloud-init. It knows these two keys, and a command must be one string.
#[derive(Default, Deserialize)]
#[serde(default)]
struct BootstrapData {
    write_files: Vec<File>,
    runcmd: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    path: String,
    encoding: String,
    owner: String,
    permissions: String,
    content: String,
    append: bool,
}

#[async_trait]
impl Commands for RealComputer {
    async fn describe(&self) -> Value {
        let status = self.read_status().await;
        status.unwrap_or_else(|error| panic!("describing the computer: {error:#}"))
    }

    async fn install(&self, script: &str) -> bool {
        self.check("the install script", self.run_script(script).await)
    }

    async fn bootstrap(&self, _secret: &str, data: &str) -> bool {
        self.check("the bootstrap data", self.run_bootstrap_data(data).await)
    }

    async fn reset(&self) -> bool {
        self.check("the reset", self.bash("kubeadm reset --force").await)
    }

    async fn uninstall(&self, script: &str) -> bool {
        self.check("the uninstall script", self.run_script(script).await)
    }

    async fn leave(&self, endpoint: Option<&str>) -> bool {
        self.check("the cleanup", self.remove_marks(endpoint).await)
    }
}

impl RealComputer {
    fn check<T>(&self, what: &str, outcome: Result<T>) -> bool {
        let Err(error) = outcome else {
            return true;
        };
        self.driver
            .report_violation(format!("{what} failed: {error:#}"));
        false
    }

    async fn bash(&self, script: &str) -> Result<String> {
        self.shell.run(&["/bin/bash", "-c", script], "").await
    }

    async fn run_script(&self, script: &str) -> Result<String> {
        self.bash(&expand(script, "BundleDownloadPath", DOWNLOADS)?)
            .await
    }

    async fn run_bootstrap_data(&self, data: &str) -> Result<()> {
        self.bash("shopt -s dotglob; rm -rf /run/kubeadm/* /etc/cni/net.d/*")
            .await?;
        let data: BootstrapData = serde_saphyr::from_str(data)?;
        let interface = self.default_interface().await?;
        for file in &data.write_files {
            let written = self.write(file, &interface).await;
            written.with_context(|| format!("writing {}", file.path))?;
        }
        for command in &data.runcmd {
            self.bash(command).await?;
        }
        Ok(())
    }

    /// Writes a file. The agent does not truncate one that exists, so the end of a longer one stays.
    async fn write(&self, file: &File, interface: &str) -> Result<()> {
        let decode = async |pipeline| self.shell.run(&["sh", "-c", pipeline], &file.content).await;
        let content = match file.encoding.trim().to_lowercase().as_str() {
            "base64" | "b64" => decode("base64 --decode").await?,
            "gz+base64" | "gzip+base64" | "gz+b64" | "gzip+b64" => {
                decode("base64 --decode | gunzip").await?
            }
            _ => file.content.clone(),
        };
        let content = expand(&content, "DefaultNetworkInterfaceName", interface)?;
        // The agent ignores the group that is named, and takes the user's own.
        let user = match file.owner.split_once(':') {
            Some((user, _)) => user,
            None => {
                ensure!(file.owner.is_empty(), "the owner lacks a group");
                ""
            }
        };
        let redirection = if file.append { ">>" } else { "1<>" };
        let script = format!(
            r#"umask 033; mkdir -p "$0"; cat {redirection}"$1"
            test -z "$2" || chmod "$2" "$1"
            test -z "$3" || chown "$3:" "$1""#
        );
        let folder = Path::new(&file.path).parent().and_then(Path::to_str);
        let folder = folder.context("the path names no file")?;
        let command = [
            "sh",
            "-ec",
            &script,
            folder,
            &file.path,
            &file.permissions,
            user,
        ];
        self.shell.run(&command, &content).await.map(drop)
    }

    async fn remove_marks(&self, endpoint: Option<&str>) -> Result<()> {
        self.bash("rm -f /run/cluster-api/bootstrap-success.complete")
            .await?;
        let Some(endpoint) = endpoint else {
            return Ok(());
        };
        let address = format!("{endpoint}/32");
        let interface = self.default_interface().await?;
        let links = self.ip(&["address", "show", "dev", &interface]).await?;
        if links.iter().flat_map(addresses).any(|own| own == address) {
            let command = ["ip", "address", "delete", &address, "dev", &interface];
            self.shell.run(&command, "").await?;
        }
        Ok(())
    }

    async fn read_status(&self) -> Result<Value> {
        let image = self
            .bash(r#". /etc/os-release; printf %s "$PRETTY_NAME""#)
            .await?;
        let architecture = self.bash("dpkg --print-architecture").await?;
        let default = self.default_interface().await?;
        let describe = |link: &Value| {
            json!({
                "networkInterfaceName": link["ifname"], "macAddr": link["address"],
                "ipAddrs": addresses(link), "connected": link["operstate"] != "DOWN",
                "isDefault": link["ifname"] == default,
            })
        };
        let network = Value::from_iter(self.ip(&["address"]).await?.iter().map(describe));
        let hostinfo =
            json!({"osname": "linux", "osimage": image, "architecture": architecture.trim()});
        Ok(json!({"hostinfo": hostinfo, "network": network}))
    }

    async fn default_interface(&self) -> Result<String> {
        let routes = self.ip(&["route", "show", "default"]).await?;
        let name = routes.first().and_then(|route| route["dev"].as_str());
        Ok(name.context("there is no default route")?.into())
    }

    async fn ip(&self, arguments: &[&str]) -> Result<Vec<Value>> {
        let command = [&["ip", "-json"], arguments].concat();
        Ok(serde_json::from_str(&self.shell.run(&command, "").await?)?)
    }
}

fn addresses(link: &Value) -> Vec<String> {
    let entries = link["addr_info"].as_array().into_iter().flatten();
    let with_prefix = |entry: &Value| {
        Some(format!(
            "{}/{}",
            entry["local"].as_str()?,
            entry["prefixlen"]
        ))
    };
    entries.filter_map(with_prefix).collect()
}

/// Expands a Go template that has one field. It refuses any other action, such as cloud-init's
/// `{{ ds.meta_data.hostname }}`.
fn expand(template: &str, field: &str, value: &str) -> Result<String> {
    let mut text = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once("{{") {
        let (action, after) = after.split_once("}}").context("a `{{` is never closed")?;
        let is_known = action.trim().strip_prefix('.') == Some(field);
        ensure!(is_known, "the template's action {action:?} is not .{field}");
        text += before;
        text += value;
        rest = after;
    }
    Ok(text + rest)
}
