//! Which CRDs a management cluster has.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    Kind, Plugin,
    cloudstack::CLOUDSTACK,
    cluster::ControlPlane,
    kinds,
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

    /// The one of two values that goes with this shape.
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
pub struct Flavour {
    pub origin: Origin,
    pub shape: Shape,
}

/// Where a provider's CRDs come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Provider {
    /// The plugin that describes ours, together with its add-ons, `plugins/NAME-*`.
    pub plugin: &'static str,
    /// The folder of upstream's, under `crds/`.
    pub upstream: &'static str,
    /// The labels that upstream's release process adds: the end of a CRD's name,
    /// and a label's key and value for the CRDs that it matches.
    pub upstream_labels: &'static [(&'static str, &'static str, &'static str)],
}

impl Provider {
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
    /// For tests that do not care.
    pub const DEFAULT: Self = Self {
        origin: Origin::Ours,
        shape: Shape::V1Beta2,
    };

    pub(crate) async fn install(self, plane: &ControlPlane, providers: &[Provider]) -> Result<()> {
        let apply = async |file: PathBuf, input: &str| {
            plane
                .kubectl(
                    &["apply", "--server-side", "-f", &file.to_string_lossy()],
                    input,
                )
                .await
        };
        let shape = self.shape;
        // No other provider reads what owns a Machine, and upstream's CRDs for that are large.
        let has_owners = providers.contains(&CLOUDSTACK);
        let has_ipam = providers.contains(&PROXMOX);
        let providers = Vec::from_iter(providers.iter().map(|&provider| match provider {
            PROXMOX => shape.pick(PROXMOX_V1ALPHA1, PROXMOX),
            _ => provider,
        }));
        if self.origin == Origin::Ours {
            let version = shape.pick("v1beta1", "v1beta2");
            apply(tools::source(format!("tests/crds/{version}.yaml")), "").await?;
            if has_owners {
                let owners = format!("tests/crds/{version}-owners.yaml");
                apply(tools::source(owners), "").await?;
            }
            if has_ipam {
                let ipam = format!("tests/crds/ipam-{version}.yaml");
                apply(tools::source(ipam), "").await?;
            }
            for provider in providers {
                for plugin in provider.plugins()? {
                    let mut plugin = Plugin::try_built(&plugin)?;
                    if provider == PROXMOX_V1ALPHA1 {
                        plugin = plugin.set("crds", "v1alpha1");
                    }
                    apply("-".into(), &plugin.crds().await?).await?;
                }
            }
            return Ok(());
        }

        let release = shape.pick("cluster-api-v1.10", "cluster-api-v1.14");
        let mut core = vec![shape.cluster(), shape.machine()];
        if has_owners {
            core.extend([shape.machine_set(), shape.control_plane()]);
        }
        for kind in core {
            let file = format!("crds/{release}/{}_{}.yaml", kind.group(), kind.plural);
            apply(upstream(&file)?, "").await?;
        }
        if has_ipam {
            for (folder, plural) in [
                (release, "ipaddressclaims"),
                (release, "ipaddresses"),
                ("ipam-in-cluster", "inclusterippools"),
                ("ipam-in-cluster", "globalinclusterippools"),
            ] {
                let file = format!("crds/{folder}/ipam.cluster.x-k8s.io_{plural}.yaml");
                apply(upstream(&file)?, "").await?;
            }
        }
        label_new_crds(plane, &[]).await?;
        for provider in &providers {
            apply(upstream(&format!("crds/{}", provider.upstream))?, "").await?;
            label_new_crds(plane, provider.upstream_labels).await?;
        }
        Ok(())
    }
}

/// As a release does. Those that have clusterctl's label have had their turn.
async fn label_new_crds(plane: &ControlPlane, more: &[(&str, &str, &str)]) -> Result<()> {
    const CLUSTERCTL: &str = "clusterctl.cluster.x-k8s.io";
    let api = plane.api()?;
    for crd in api.try_list_metadata(kinds::CRD).await? {
        if crd.name().ends_with(kinds::WASM_PLUGIN.group()) || crd.label(CLUSTERCTL).is_some() {
            continue;
        }
        let mut labels = json!({CLUSTERCTL: ""});
        for &(_, key, value) in more.iter().filter(|(end, ..)| crd.name().ends_with(end)) {
            labels[key] = value.into();
        }
        let patch = json!({"metadata": {"labels": labels}});
        api.try_patch(kinds::CRD, crd.name(), patch).await?;
    }
    Ok(())
}

/// Turns each `async fn(Flavour)` into one test on our CRDs and one on upstream's.
/// After `both_shapes:`, each of those runs against both shapes of Cluster API, and
/// after `upstream_shapes:` only the second does. After `v1beta1:` or `v1beta2:`, both
/// run against that shape alone.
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
            let (origin, shape) = ($crate::Origin::$origin, $crate::Shape::$shape);
            super::$scenario($crate::Flavour { origin, shape }).await;
        }
    };
}
