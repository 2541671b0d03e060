//! A guest without Kubernetes and without cloud-init, as its owner would offer it.

use std::{collections::BTreeSet, env, fs};

use anyhow::Result;
use async_trait::async_trait;
use capwasm_real::{Guest, site};
use capwasm_testbed::{standin::byoh::RootShell, tools};

const DHCP: &str = "[Match]\nName=eth0\n[Network]\nDHCP=ipv4\n";

/// The key of the plugin's setting `bundles` that matches these computers.
pub fn system() -> String {
    let architecture = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "amd64"
    };
    format!("Debian GNU/Linux 12/{architecture}")
}

#[derive(Clone)]
pub struct Computer {
    pub guest: Guest,
}

impl Computer {
    pub async fn boot(name: &str) -> Self {
        let guest = Guest::create(name).await;
        guest
            .write("/etc/cloud/cloud-init.disabled", "0644", "")
            .await;
        guest
            .write("/etc/systemd/network/eth0.network", "0644", DHCP)
            .await;
        let path = env::var_os("PATH").unwrap_or_default();
        let mut programs = env::split_paths(&path).map(|folder| folder.join("oras"));
        let oras = programs
            .find(|oras| oras.is_file())
            .expect("`make test-real` installs oras");
        for program in [oras, tools::source("tests/real/byoh/imgpkg")] {
            guest.copy_into("/usr/local/bin", &program).await;
        }
        guest.start().await;
        guest.wait_booted().await;
        guest
            .exec("/lib/systemd/systemd-networkd-wait-online --ipv4 --interface=eth0:routable")
            .await;
        let computer = Self { guest };
        computer.run_script("prepare-computer").await;
        computer
    }

    pub fn name(&self) -> &str {
        self.guest.name()
    }

    /// Its files, packages, services, containers, addresses and rules, each as a line.
    pub async fn describe(&self) -> BTreeSet<String> {
        let lines = self.run_script("describe-computer").await;
        lines.lines().map(String::from).collect()
    }

    pub async fn assert_unchanged(&self, before: &BTreeSet<String>) {
        let now = self.describe().await;
        let gained = Vec::from_iter(now.difference(before));
        let lost = Vec::from_iter(before.difference(&now));
        assert!(
            now == *before,
            "{} has gained {gained:#?}\nand lost {lost:#?}",
            self.name()
        );
    }

    async fn run_script(&self, name: &str) -> String {
        let script = fs::read_to_string(tools::source("tests/real/byoh").join(name));
        let script = script.expect("reading a script");
        let output = self.run(&["bash", "-c", &script], "").await;
        output.unwrap_or_else(|error| panic!("{error:#}"))
    }
}

#[async_trait]
impl RootShell for Computer {
    async fn run(&self, command: &[&str], input: &str) -> Result<String> {
        site::try_lxc(&[&["exec", self.name(), "--"], command].concat(), input).await
    }
}
