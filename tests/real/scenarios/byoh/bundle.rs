//! A bundle of the node image's programs, in a real registry.

use std::fs;

use capwasm_real::{site, wait_for};
use capwasm_testbed::{
    process::{self, Process},
    tools,
};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;

pub const NAME: &str = "byoh-bundle-debian_12_k8s";

fn address() -> String {
    format!("{}:5000", site::ADDRESS)
}

pub fn repository() -> String {
    format!("{}/byoh", address())
}

/// Dropping it stops the registry.
pub struct Bundle {
    _registry: Process,
    _storage: TempDir,
}

impl Bundle {
    pub async fn serve() -> Self {
        // The usual temporary folder may be in memory.
        let folder = || TempDir::new_in(site::path("")).expect("making a folder in the site's");
        let storage = folder();
        let config = json!({
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": storage.path()}},
            "http": {"addr": address()},
        });
        let file = storage.path().join("registry.yml");
        fs::write(&file, config.to_string()).expect("writing a file");
        let mut command = process::command("docker-registry");
        let registry = Process::spawn(command.arg("serve").arg(file), &storage.path().join("log"));
        let registry = registry.expect("starting the registry");
        wait_for("the registry to listen", async || {
            TcpStream::connect(address())
                .await
                .map_err(|_| registry.log_tail())
        })
        .await;

        let parts = folder();
        let mut make = process::command(tools::source("tests/real/byoh/make-bundle"));
        make.current_dir(&parts).arg(site::built("node/rootfs.tar"));
        make.arg(format!(
            "{}/{NAME}:{}",
            repository(),
            site::KUBERNETES_VERSION
        ));
        process::output(make, "").await.expect("making the bundle");
        Self {
            _registry: registry,
            _storage: storage,
        }
    }
}
