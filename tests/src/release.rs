//! Builds a release folder as `make dist` does, from the programs and plugins that the tests run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use capwasm_sim::{cloudstack::world as cloud, proxmox::world as datacenter};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{Backend, process, tools};

static DIST: OnceCell<TempDir> = OnceCell::const_new();

/// A folder like `dist`, with the providers alone.
pub async fn dist() -> Result<&'static Path> {
    let plugins = [&Backend::ALL.map(Backend::plugin)[..], &["lxd"]].concat();
    let made = DIST.get_or_try_init(async || lay_out(&plugins).await);
    Ok(made.await?.path())
}

/// A new folder like `dist`, with these plugins.
pub async fn lay_out(plugins: &[&str]) -> Result<TempDir> {
    lay_out_for_image(None, plugins).await
}

/// As [`lay_out`], and `image` replaces the name of the host's image.
pub async fn lay_out_for_image(image: Option<&str>, plugins: &[&str]) -> Result<TempDir> {
    let folder = process::scratch("dist");
    let profile = tools::profile_folder()?;
    let mut script = process::command(tools::source("scripts/dist"));
    script.current_dir(tools::source(""));
    script.env("CAPWASM_CACHE_DIR", tools::compile_cache()?);
    script.env("CAPWASM_IMAGE", image.unwrap_or_default());
    script.arg(folder.path());
    script.args(
        [profile.parent(), profile.file_name().map(Path::new)]
            .iter()
            .flatten(),
    );
    script.args(plugins);
    process::output(script, "").await?;
    Ok(folder)
}

/// The folder of this version in the repository for clusterctl.
pub async fn provider_repository() -> Result<PathBuf> {
    provider_repository_in(dist().await?)
}

/// As [`provider_repository`], for a folder from [`lay_out`].
pub fn provider_repository_in(dist: &Path) -> Result<PathBuf> {
    let version = concat!("v", env!("CARGO_PKG_VERSION"));
    let folder = dist.join("clusterctl/infrastructure-capwasm");
    let folder = Some(folder.join(version)).filter(|folder| folder.is_dir());
    folder.context("the repository lacks this version")
}

impl Backend {
    /// Values for the variables of its cluster template that have no default.
    pub fn template_variables(self) -> &'static [(&'static str, &'static str)] {
        const ENDPOINT: (&str, &str) = ("CONTROL_PLANE_HOST", "192.0.2.9");
        match self {
            Self::Metal => &[ENDPOINT, ("TALOS_VERSION", "v1.11")],
            Self::Byo => &[
                ENDPOINT,
                ("BYOH_BUNDLE_REPOSITORY", "registry.example/byoh"),
            ],
            Self::CloudStack => &[
                ("CLOUDSTACK_ZONE", cloud::ZONES[0]),
                ("CLOUDSTACK_NETWORK", "main"),
                ("CLOUDSTACK_TEMPLATE", cloud::TEMPLATE),
                ("CLOUDSTACK_CONTROL_PLANE_OFFERING", cloud::MEDIUM),
                ("CLOUDSTACK_WORKER_OFFERING", cloud::SMALL),
            ],
            Self::Proxmox => &[
                ENDPOINT,
                ("PROXMOX_NODES", "pve1,pve2,pve3"),
                ("PROXMOX_TEMPLATE_NODE", datacenter::NODES[0]),
                ("PROXMOX_TEMPLATE_ID", "9000"),
                ("PROXMOX_ADDRESSES", "192.0.2.10-192.0.2.99"),
                ("PROXMOX_GATEWAY", "192.0.2.1"),
                ("PROXMOX_DNS_SERVER", "192.0.2.1"),
            ],
        }
    }
}
