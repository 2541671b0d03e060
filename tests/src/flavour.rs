//! Which CRDs and which API server a management cluster has, and the macro that runs a scenario
//! on each set of CRDs.

use std::{env, fs, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    Kind, Plugin,
    cloudstack::CLOUDSTACK,
    example::JOBS,
    manifests,
    proxmox::{PROXMOX, PROXMOX_V1ALPHA1},
    tools,
};

/// The version in which Cluster API stores Clusters and Machines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    V1Beta1,
    V1Beta2,
}

impl Shape {
    pub fn cluster(self) -> Kind {
        Kind::namespaced(self.api_version(), "Cluster", "clusters")
    }

    pub fn machine(self) -> Kind {
        Kind::namespaced(self.api_version(), "Machine", "machines")
    }

    pub fn machine_set(self) -> Kind {
        Kind::namespaced(self.api_version(), "MachineSet", "machinesets")
    }

    pub fn control_plane(self) -> Kind {
        let api_version = self.pick(
            "controlplane.cluster.x-k8s.io/v1beta1",
            "controlplane.cluster.x-k8s.io/v1beta2",
        );
        Kind::namespaced(api_version, "KubeadmControlPlane", "kubeadmcontrolplanes")
    }

    /// Returns whichever of the two values belongs to this version.
    pub fn pick<T>(self, v1beta1: T, v1beta2: T) -> T {
        match self {
            Self::V1Beta1 => v1beta1,
            Self::V1Beta2 => v1beta2,
        }
    }

    fn api_version(self) -> &'static str {
        self.pick("cluster.x-k8s.io/v1beta1", "cluster.x-k8s.io/v1beta2")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// `tests/crds`, and what `capwasm crds` prints.
    Ours,
    /// The original projects' CRDs, from the folder that `CAPWASM_UPSTREAM` names.
    Upstream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApiServer {
    /// The in-memory simulator of `tests/kubernetes`.
    Simulated,
    /// etcd, kube-apiserver and kube-controller-manager.
    Real,
}

/// The choice of CRDs and of the API server for one test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flavour {
    pub origin: Origin,
    pub shape: Shape,
    pub server: ApiServer,
}

/// Where a provider's CRDs come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Provider {
    /// The plugin that describes our CRDs, together with its add-ons, `plugins/NAME-*`.
    pub plugin: &'static str,
    /// The folder of upstream's CRDs, under `crds/`.
    pub upstream: &'static str,
    /// The labels that upstream's release process adds: the end of a CRD's name,
    /// and a label's key and value for the CRDs that it matches.
    pub upstream_labels: &'static [(&'static str, &'static str, &'static str)],
}

impl Provider {
    async fn our_crds(self) -> Result<Vec<Arc<Value>>> {
        let mut crds = Vec::new();
        for name in self.plugins()? {
            let mut plugin = Plugin::try_built(&name)?;
            if self == PROXMOX_V1ALPHA1 {
                plugin = plugin.set("crds", "v1alpha1");
            }
            crds.extend(manifests::parse(&plugin.crds().await?)?);
        }
        Ok(crds)
    }

    fn plugins(self) -> Result<Vec<String>> {
        let mut names = vec![self.plugin.to_owned()];
        for entry in fs::read_dir(tools::source("plugins"))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with(&format!("{}-", self.plugin)) {
                names.push(name);
            }
        }
        Ok(names)
    }
}

/// A path in the folder that `CAPWASM_UPSTREAM` names.
pub fn upstream(path: &str) -> Result<PathBuf> {
    let folder = env::var_os("CAPWASM_UPSTREAM").filter(|folder| !folder.is_empty());
    let folder =
        folder.context("CAPWASM_UPSTREAM is not set; set it, or pass `--skip ::upstream_`")?;
    Ok(PathBuf::from(folder).join(path))
}

impl Flavour {
    /// The flavour for tests that do not depend on it.
    pub const DEFAULT: Self = Self::new(Origin::Ours, Shape::V1Beta2);

    /// These CRDs on the API server simulator.
    pub const fn new(origin: Origin, shape: Shape) -> Self {
        Self {
            origin,
            shape,
            server: ApiServer::Simulated,
        }
    }

    /// The same CRDs on a real control plane.
    pub const fn on_real_server(self) -> Self {
        Self {
            server: ApiServer::Real,
            ..self
        }
    }

    /// The CRDs of Cluster API and of these providers.
    pub(crate) async fn crds(self, providers: &[Provider]) -> Result<Vec<Arc<Value>>> {
        let mut crds = match self.origin {
            Origin::Ours => self.our_cluster_api_crds(providers)?,
            Origin::Upstream => self.upstream_cluster_api_crds(providers)?,
        };
        for &provider in providers {
            let provider = match provider {
                PROXMOX => self.shape.pick(PROXMOX_V1ALPHA1, PROXMOX),
                _ => provider,
            };
            crds.extend(match self.origin {
                Origin::Ours => provider.our_crds().await?,
                Origin::Upstream => released_crds(
                    &format!("crds/{}", provider.upstream),
                    provider.upstream_labels,
                )?,
            });
        }
        Ok(crds)
    }

    fn our_cluster_api_crds(self, providers: &[Provider]) -> Result<Vec<Arc<Value>>> {
        let version = self.shape.pick("v1beta1", "v1beta2");
        let read = |name: &str| manifests::read(&tools::source(format!("tests/crds/{name}.yaml")));
        let mut crds = read(version)?;
        if providers.contains(&CLOUDSTACK) {
            crds.extend(read(&format!("{version}-owners"))?);
        }
        if providers.contains(&PROXMOX) || providers.contains(&JOBS) {
            crds.extend(read(&format!("ipam-{version}"))?);
        }
        Ok(crds)
    }

    fn upstream_cluster_api_crds(self, providers: &[Provider]) -> Result<Vec<Arc<Value>>> {
        let shape = self.shape;
        let release = shape.pick("cluster-api-v1.10", "cluster-api-v1.14");
        let mut kinds = vec![shape.cluster(), shape.machine()];
        // No other provider reads what owns a Machine, and upstream's CRDs for that are large.
        if providers.contains(&CLOUDSTACK) {
            kinds.extend([shape.machine_set(), shape.control_plane()]);
        }
        let file = |kind: &Kind| format!("{release}/{}_{}", kind.group(), kind.plural);
        let mut files = Vec::from_iter(kinds.iter().map(file));
        if providers.contains(&PROXMOX) {
            for (folder, plural) in [
                (release, "ipaddressclaims"),
                (release, "ipaddresses"),
                ("ipam-in-cluster", "inclusterippools"),
                ("ipam-in-cluster", "globalinclusterippools"),
            ] {
                files.push(format!("{folder}/ipam.cluster.x-k8s.io_{plural}"));
            }
        }
        let mut crds = Vec::new();
        for file in files {
            crds.extend(released_crds(&format!("crds/{file}.yaml"), &[])?);
        }
        Ok(crds)
    }
}

/// Upstream's CRDs in a file or folder, with the labels that a release gives them.
fn released_crds(path: &str, labels: &[(&str, &str, &str)]) -> Result<Vec<Arc<Value>>> {
    let mut crds = manifests::read(&upstream(path)?)?;
    for crd in &mut crds {
        let metadata = &mut Arc::make_mut(crd)["metadata"];
        metadata["labels"]["clusterctl.cluster.x-k8s.io"] = "".into();
        for &(suffix, key, value) in labels {
            if metadata["name"]
                .as_str()
                .is_some_and(|name| name.ends_with(suffix))
            {
                metadata["labels"][key] = value.into();
            }
        }
    }
    Ok(crds)
}

/// Turns each `async fn(Flavour)` into one test on our CRDs and one on upstream's.
///
/// By default our CRDs run with Cluster API v1beta2 and upstream's with v1beta1. A prefix changes that:
/// - `both_shapes:` runs both sets of CRDs with both versions;
/// - `upstream_shapes:` runs upstream's CRDs with both versions;
/// - `v1beta1:` and `v1beta2:` run both sets with that version only.
#[macro_export]
macro_rules! scenarios {
    (upstream_shapes: $($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            $crate::scenarios!(@test $scenario, ours_v1beta2, Ours, V1Beta2);
            $crate::scenarios!(@test $scenario, upstream_v1beta1, Upstream, V1Beta1);
            $crate::scenarios!(@test $scenario, upstream_v1beta2, Upstream, V1Beta2);
        }
    )+};
    (v1beta1: $($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            $crate::scenarios!(@test $scenario, ours_v1beta1, Ours, V1Beta1);
            $crate::scenarios!(@test $scenario, upstream_v1beta1, Upstream, V1Beta1);
        }
    )+};
    (v1beta2: $($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            $crate::scenarios!(@test $scenario, ours_v1beta2, Ours, V1Beta2);
            $crate::scenarios!(@test $scenario, upstream_v1beta2, Upstream, V1Beta2);
        }
    )+};
    (both_shapes: $($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            $crate::scenarios!(@test $scenario, ours_v1beta1, Ours, V1Beta1);
            $crate::scenarios!(@test $scenario, ours_v1beta2, Ours, V1Beta2);
            $crate::scenarios!(@test $scenario, upstream_v1beta1, Upstream, V1Beta1);
            $crate::scenarios!(@test $scenario, upstream_v1beta2, Upstream, V1Beta2);
        }
    )+};
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            $crate::scenarios!(@test $scenario, ours_v1beta2, Ours, V1Beta2);
            $crate::scenarios!(@test $scenario, upstream_v1beta1, Upstream, V1Beta1);
        }
    )+};
    (@test $scenario:ident, $test:ident, $origin:ident, $shape:ident) => {
        #[tokio::test]
        async fn $test() {
            let flavour = $crate::Flavour::new($crate::Origin::$origin, $crate::Shape::$shape);
            super::$scenario(flavour).await;
        }
    };
}
