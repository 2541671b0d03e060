//! The real programs that other tests replace with stand-ins, from the folder that
//! `CAPWASM_ORIGINALS` names. `tests/README.md` has its layout.

mod boot_files;
mod clusterctl;
mod computer;
mod manager;
mod proxmox_ve;

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
pub use clusterctl::Clusterctl;
pub use computer::Computer;
pub use manager::Manager;
pub use proxmox_ve::ProxmoxVe;

use crate::Backend;

/// A provider, in clusterctl's sense.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Original {
    /// The flag of `clusterctl init` for its type.
    role: &'static str,
    pub name: &'static str,
    /// What the names of its Deployment, Service and webhook configurations begin with.
    pub prefix: &'static str,
    pub namespace: &'static str,
    /// The manager's flags, with `{metrics}`, `{port}` and `{certificates}` to fill in.
    /// Without `{port}`, its
    /// webhooks listen on controller-runtime's default.
    flags: &'static str,
}

const USUAL_FLAGS: &str = "--health-addr=0 --insecure-diagnostics --diagnostics-address={metrics} \
                           --webhook-port={port} --webhook-cert-dir={certificates}";

pub const CORE: Original = Original {
    role: "core",
    name: "cluster-api",
    prefix: "capi",
    namespace: "capi-system",
    flags: USUAL_FLAGS,
};

pub const BOOTSTRAP: Original = Original {
    role: "bootstrap",
    name: "kubeadm",
    prefix: "capi-kubeadm-bootstrap",
    namespace: "capi-kubeadm-bootstrap-system",
    flags: USUAL_FLAGS,
};

pub const CONTROL_PLANE: Original = Original {
    role: "control-plane",
    name: "kubeadm",
    prefix: "capi-kubeadm-control-plane",
    namespace: "capi-kubeadm-control-plane-system",
    flags: USUAL_FLAGS,
};

pub const IPAM: Original = Original {
    role: "ipam",
    name: "in-cluster",
    prefix: "capi-ipam-in-cluster",
    namespace: "capi-ipam-in-cluster-system",
    flags: "--health-probe-bind-address=0 --insecure-diagnostics --diagnostics-address={metrics} \
            --webhook-port={port}",
};

pub const TALOS_BOOTSTRAP: Original = Original {
    name: "talos",
    prefix: "cabpt",
    namespace: "cabpt-system",
    ..BOOTSTRAP
};

pub const TALOS_CONTROL_PLANE: Original = Original {
    name: "talos",
    prefix: "cacppt",
    namespace: "cacppt-system",
    ..CONTROL_PLANE
};

/// The second manager in Sidero's release, which the metal plugin does not replace.
pub const METAL_MANAGER: Original = Original {
    role: "infrastructure",
    name: "sidero",
    prefix: "sidero",
    namespace: "sidero-system",
    flags: USUAL_FLAGS,
};

impl Backend {
    /// The provider that its plugin replaces.
    pub fn original(self) -> Original {
        let (name, prefix, namespace, flags) = match self {
            Self::Metal => ("sidero", "caps", "sidero-system", USUAL_FLAGS),
            Self::Byo => (
                "byoh",
                "byoh",
                "byoh-system",
                "--health-probe-bind-address=0 --metrics-addr={metrics}",
            ),
            Self::CloudStack => (
                "cloudstack",
                "capc",
                "capc-system",
                "--health-probe-bind-address=0 --insecure-diagnostics \
                 --diagnostics-address={metrics} --webhook-cert-dir={certificates}",
            ),
            Self::Proxmox => (
                "proxmox",
                "capmox",
                "capmox-system",
                "--health-probe-bind-address=0 --insecure-diagnostics \
                 --diagnostics-address={metrics}",
            ),
        };
        Original {
            role: "infrastructure",
            name,
            prefix,
            namespace,
            flags,
        }
    }
}

impl Original {
    /// The value of `cluster.x-k8s.io/provider` on its objects.
    fn label(self) -> String {
        match self.role {
            "core" => self.name.into(),
            role => format!("{role}-{}", self.name),
        }
    }

    /// The path of one of its release's programs.
    pub fn program(self, name: &str) -> Result<PathBuf> {
        let path = self.release()?.join(name);
        ensure!(path.is_file(), "{} is missing", path.display());
        Ok(path)
    }

    /// The folder of its one version.
    fn release(self) -> Result<PathBuf> {
        let folder = folder()?.join(self.label());
        let versions = fs::read_dir(&folder).ok();
        let version = versions.and_then(|mut versions| versions.next()?.ok());
        let missing = || format!("{} holds no release", folder.display());
        Ok(version.with_context(missing)?.path())
    }
}

fn folder() -> Result<PathBuf> {
    let folder = env::var_os("CAPWASM_ORIGINALS").filter(|folder| !folder.is_empty());
    folder
        .map(PathBuf::from)
        .context("run this with `make test-originals ORIGINALS=dir`")
}
